"""A survey as JSON. Times from an application are in milliseconds, and null stands for no limit."""

import json
import math

from invcheck.commands.deadlines.durations import Duration, Reason
from invcheck.commands.deadlines.report import FAULTS, assumptions, headline
from invcheck.commands.deadlines.survey import Application, Finding, Survey
from invcheck.commands.deadlines.timeline import number
from invcheck_timed import Limit, Mutants, Trace

Data = dict[str, object]


def survey_json(survey: Survey) -> str:
    data: Data = {"format": 1, "queries": {answer.formula: answer.holds for answer in survey.answers}}
    data |= _mutants(survey.mutants) if survey.mutants else {}
    data |= _application(survey.application) if survey.application else {}
    data["traces"] = {answer.formula: _trace(answer.trace) for answer in survey.answers if answer.trace}
    return json.dumps(data, indent=2) + "\n"


def _mutants(mutants: Mutants) -> Data:
    return {
        "deletions": len(mutants.deletions),
        "survivors": sorted(each.name for each in mutants.deletions if each.survives),
        "never_taken": sorted(each.name for each in mutants.deletions if each.never_taken),
        "undecided": sorted(each.name for each in mutants.deletions if each.survives is None),
        "largest": {each.parameter: each.value if each.limit is Limit.FOUND else None for each in mutants.slack},
        "no_largest": {each.parameter: each.limit.value for each in mutants.slack if each.limit is not Limit.FOUND},
    }


def _trace(trace: Trace) -> Data:
    events = [
        {
            "time": number(event.time),
            "changes": [{"process": each.process, "from": each.source, "to": each.target} for each in event.changes],
            "channel": event.channel,
            "assigned": event.assigned,
        }
        for event in trace.events
    ]
    return {
        "initial": trace.initial,
        "events": events,
        "end": number(trace.end),
        "ending": trace.ending.value,
        "loop": trace.loop,
    }


def _application(app: Application) -> Data:
    endpoints = [
        {
            "name": each.name,
            "service": each.service,
            "source": str(each.span),
            "period": each.period and each.period.value,
        }
        | _duration(duration)
        for each, duration in app.operations
    ]
    retries = [
        {
            "endpoint": chain.operation,
            "call": chain.call.label,
            "source": str(chain.call.span),
            "attempts": chain.attempts,
            "layers": [{"attempts": layer.value, "source": str(layer.span)} for layer in chain.layers],
        }
        for chain in app.retries
    ]
    return {
        "findings": [_finding(each) for each in app.findings],
        "deadlines": app.deadlines,
        "endpoints": endpoints,
        "retries": retries,
        "unread": [{"message": each.message, "source": str(each.span), "hint": each.hint} for each in app.unread],
        "assumptions": assumptions(app),
    }


def _finding(finding: Finding) -> Data:
    obligation = finding.obligation
    own = {
        "kind": obligation.kind.value,
        "message": headline(finding),
        "source": str(obligation.span),
        "limit": obligation.limit.value,
        "fault": FAULTS.get(obligation.kind),
    }
    return {**own, **_duration(finding.duration, *obligation.notes)}


def _duration(duration: Duration, *notes: Reason) -> Data:
    longest, once = (None if each == math.inf else each for each in (duration.longest, duration.once))
    reasons = [{"text": each.text, "source": str(each.span)} for each in (*notes, *duration.reasons)]
    return {"longest": longest, "longest_with_one_round": once, "sum": duration.sum, "reasons": reasons}
