"""SARIF 2.1.0, for code scanning: a rule for each invariant, and a result with a code flow for each violation."""

import os
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from invcheck.explain import wording
from invcheck.explain.story import Story, tell
from invcheck.explain.terminal import printable
from invcheck.project.baseline import Review
from invcheck.report.data import Json, dump
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant, System

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render_sarif(review: Review, app: Path, version: str) -> str:
    """Paths are relative to the working directory, since code scanning takes them from the repository's root."""
    report = review.report
    results = []
    for verdict in report.verdicts:
        results += [
            _violation(tell(each, verdict.invariant, report.system), review, app) for each in verdict.violations
        ]
        results += [_open_question(verdict.invariant, question, app) for question in verdict.open_questions]
    notifications = [_notification(each, "warning", app) for each in (*wording.unread(report), *report.warnings)]
    notifications += [_notification(each, "note", app) for each in report.assumptions]
    notifications += [{"level": "warning", "message": _message(wording.stale_text(entry))} for entry in review.stale]
    rules = [_rule(verdict.invariant, report.system) for verdict in report.verdicts]
    run = {
        "tool": {"driver": {"name": "invcheck", "version": version, "rules": rules}},
        "invocations": [
            {"executionSuccessful": True, "exitCode": review.exit_status, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": {name.lower(): value for name, value in wording.header(report.system).items()},
    }
    return dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(invariant: Invariant, system: System) -> Json:
    return {
        "id": invariant.name,
        "shortDescription": {"text": wording.one_line(invariant.description) or invariant.name},
        "fullDescription": {"text": wording.one_line(invariant.rule.text)},
        "help": {"text": f"{wording.nature(invariant, system)}. {wording.header_text(system)}"},
        "defaultConfiguration": {"level": "error"},
    }


def _violation(story: Story, review: Review, app: Path) -> Json:
    text = f"{story.headline}. False {story.moment}: {story.rule} ({', '.join(story.breach)})."
    reason = review.reason(story.violation)
    result: Json = {
        "ruleId": story.invariant.name,
        "level": "error" if reason is None else "note",  # For readers that ignore suppressions.
        "message": _message(" ".join([text, f"It happens with: {'; '.join(story.conditions)}.", *story.remarks])),
        "locations": [_location(story.culprit, app)],
        "partialFingerprints": {"invcheck/v1": story.violation.id},
        "codeFlows": [_code_flow(story, app)],
    }
    if review.baseline:
        result["baselineState"] = "new" if reason is None else "unchanged"
        result["suppressions"] = [] if reason is None else [{"kind": "external", "justification": reason}]
    return result


def _code_flow(story: Story, app: Path) -> Json:
    """A thread for each request. `executionOrder` runs across the threads, and so gives the schedule."""
    threads = defaultdict(list)
    order = 0
    for scene in story.scenes:
        stops = [(each.span, [each.sql, *(note.text for note in each.notes)]) for each in scene.statements]
        stops = stops or [(scene.step.span, [])]
        stops[0][1][:0] = [note.text for note in scene.opening]
        stops[-1][1].extend(note.text for note in scene.ending)
        for span, texts in stops:
            order += 1
            message = _message(f"Step {scene.number}, {scene.title}: {'; '.join(texts)}")
            location = {**_location(span, app), "message": message}
            threads[scene.step.thread.request].append({"location": location, "executionOrder": order})
    flows = [
        {
            "id": f"request {index + 1}",
            "message": _message(f"{caller.title} ({caller.inputs})"),
            "locations": threads[index],
        }
        for index, caller in enumerate(story.callers)
        if index in threads
    ]
    initial = "; ".join(line for aggregate in story.aggregates for line in aggregate.lines)
    return {"message": _message(f"Initial rows: {initial}"), "threadFlows": flows}


def _open_question(invariant: Invariant, question: Diagnostic, app: Path) -> Json:
    return {
        "ruleId": invariant.name,
        "level": "warning",
        "message": _message(f"{invariant.name} is not settled: {question.message}. Hint: {question.hint}"),
        "locations": [_location(question.span if question.span.path else invariant.rule.span, app)],
    }


def _notification(problem: Diagnostic, level: str, app: Path) -> Json:
    locations = [_location(problem.span, app)] if problem.span.path else []
    return {"level": level, "message": _message(problem.message), "locations": locations}


def _location(span: Span, app: Path) -> Json:
    place: Json = {"artifactLocation": {"uri": quote(os.fsencode(Path(os.path.relpath(app / span.path)).as_posix()))}}
    if span.line:
        place["region"] = {"startLine": span.line, "startColumn": span.column + 1}
    return {"physicalLocation": place}


def _message(text: str) -> Json:
    """SARIF reads `[text](target)` as a link, and `{0}` as a placeholder."""
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": printable(text).translate(str.maketrans(escapes))}
