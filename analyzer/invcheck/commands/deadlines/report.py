"""A survey in words. The text and the page are made from the same sections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from invcheck.commands.deadlines.durations import Duration, Reason, reason, spell
from invcheck.commands.deadlines.findings import Kind, title
from invcheck.commands.deadlines.survey import Application, Finding, Survey
from invcheck.commands.deadlines.timeline import timeline_drawing, timeline_lines
from invcheck.explain.terminal import Line, Styled, Tone, indented, paint
from invcheck.report.page.document import render_document
from invcheck.report.page.markup import listed, tag, verbatim
from invcheck_timed import Answer, Limit, Mutants, Slack, Trace

FAULTS = {Kind.GIVES_UP: "timeout", Kind.LEASE: "expiry"}
_VERDICTS = {True: Styled("holds", Tone.GOOD), False: Styled("fails", Tone.BAD), None: Styled("unknown", Tone.CAUTION)}
_CLASSES = {Tone.GOOD: "good", Tone.BAD: "bad", Tone.CAUTION: "caution"}
_LONGEST_SUM = 300


@dataclass(frozen=True)
class Item:
    label: Styled
    text: str
    details: Sequence[str] = ()
    trace: Trace | None = None


def headline(finding: Finding) -> str:
    obligation, limit = finding.obligation, spell(finding.obligation.limit.value)
    takes = _takes(finding.duration)
    match obligation.kind:
        case Kind.GIVES_UP:
            return f"{obligation.subject} gives up after {limit}, but {obligation.worker} {takes} and can still commit"
        case Kind.LEASE:
            return f"a lease of {limit} guards work in {obligation.worker} that {takes}"
    return f"{obligation.subject} has a deadline of {limit}, but {takes}"


def _takes(duration: Duration) -> str:
    if duration.once == math.inf:
        return "can wait without limit"
    return f"can take {spell(duration.once)}{' for one round of a loop' * duration.loops}"


def _workings(duration: Duration, *notes: Reason) -> list[str]:
    shown = duration.sum if len(duration.sum) <= _LONGEST_SUM else f"{duration.sum[:_LONGEST_SUM]}..."
    total = [f"{spell(duration.once)}{' with one round' * duration.loops} = {shown}"] * (0 < duration.once < math.inf)
    reasons = [each for each in duration.reasons if duration.once < math.inf or each.text.endswith("time-out")]
    return [*total, *(f"{each.span}: {each.text}" for each in (*notes, *reasons))]


def summary(survey: Survey) -> str:
    if app := survey.application:
        unbounded = sum(duration.longest == math.inf for _, duration in app.operations)
        counts = f"{len(app.findings)} finding{'s' * (len(app.findings) != 1)}"
        unknown = "; something is unknown" * (survey.exit_status == 3)
        return f"{counts}; nothing bounds {unbounded} of {len(app.operations)} entry points{unknown}"
    outcomes = [answer.holds for answer in survey.answers]
    if not outcomes:
        return "The model has no query to check"
    unknown = f", {outcomes.count(None)} unknown" * (None in outcomes)
    return f"Queries: {outcomes.count(True)} hold, {outcomes.count(False)} fail{unknown}"


def _sections(survey: Survey) -> dict[str, list[Item]]:
    sections = _application_sections(survey.application) if survey.application else {}
    # An application's findings already tell the answers to its queries.
    shown = [answer for answer in survey.answers if not survey.application or answer.holds is None]
    sections["Queries"] = [_answer_item(answer) for answer in shown]
    return sections | (_mutant_sections(survey.mutants) if survey.mutants else {})


def _answer_item(answer: Answer) -> Item:
    why = (
        f"the search stopped at {answer.states} states; raise --states" if answer.states else "the network is too large"
    )
    return Item(_VERDICTS[answer.holds], " ".join(answer.formula.split()), [why] * (answer.holds is None), answer.trace)


def _application_sections(app: Application) -> dict[str, list[Item]]:
    found = []
    for finding in app.findings:
        obligation = finding.obligation
        details = [f"at {obligation.span}", *_workings(finding.duration, *obligation.notes)]
        if fault := FAULTS.get(obligation.kind):
            details.append(f"to see which invariants this breaks, run invcheck analyze with --faults {fault}")
        found.append(Item(Styled(obligation.kind.value, Tone.BAD), headline(finding), details, finding.trace))
    why_unknown = ["met only if unread code, and services with no stated time, take none"]
    retries = [
        Item(
            Styled(f"{chain.attempts} times", Tone.CAUTION if len(chain.layers) > 1 else Tone.PLAIN),
            f"{chain.operation} can have {chain.call.label} sent, at {chain.call.span}",
            [f"{each.span}: {reason(each, f'{each.value} attempts').text}" for each in chain.layers],
        )
        for chain in app.retries
    ]
    return {
        "Findings": found,
        "Deadlines": [Item(_VERDICTS[met], name, why_unknown * (met is None)) for name, met in app.deadlines.items()],
        "Longest times": list(_operation_items(app)),
        "Retries": retries,
        "Not read": [
            Item(_VERDICTS[None], f"{each.span}: {each.message}", [f"hint: {each.hint}"]) for each in app.unread
        ],
        "Assumed": [Item(Styled("-"), text) for text in assumptions(app)],
    }


def _operation_items(app: Application) -> Iterator[Item]:
    for operation, duration in app.operations:
        if duration.longest:
            label = Styled(spell(duration.longest), Tone.CAUTION if duration.longest == math.inf else Tone.PLAIN)
            period = f", run every {spell(operation.period.value)}" if operation.period else ""
            yield Item(label, f"{title(operation)}{period}, at {operation.span}", _workings(duration))
    if idle := [title(operation) for operation, duration in app.operations if not duration.longest]:
        yield Item(Styled("no waits"), f"only their own work bounds {', '.join(idle)}")


def assumptions(app: Application) -> list[str]:
    found = ["A broker delivers at once, and a read time-out bounds the whole answer."]
    if app.unstated:
        names = ", ".join(app.unstated)
        found.append(f'Own code and database statements take no time in {names}. State their times under "timing".')
    if app.loop:
        found.append(f"A loop with no known count makes at most {app.loop} rounds.")
    return found


def _mutant_sections(mutants: Mutants) -> dict[str, list[Item]]:
    noticed = sum(each.survives is False for each in mutants.deletions)
    deletions = [Item(Styled(f"{noticed} of {len(mutants.deletions)}"), "deletions change the answer to a query")]
    for each in mutants.deletions:
        if each.survives is None:
            deletions.append(Item(_VERDICTS[None], each.name))
        elif each.survives:
            remark = "it is never taken" if each.never_taken else "no query depends on it"
            deletions.append(Item(Styled("survives", Tone.CAUTION), f"{each.name} ({remark})"))
    return {"Deleted transitions": deletions, "Largest timings": [_slack_item(each) for each in mutants.slack]}


def _slack_item(slack: Slack) -> Item:
    label, remark = {
        Limit.FOUND: (Styled(str(slack.value)), ""),
        Limit.OPEN: (Styled("no limit", Tone.GOOD), f"; all queries still hold at {slack.value}"),
        Limit.NONE: (Styled("none", Tone.BAD), "; no value that was tried makes all queries hold"),
        Limit.UNKNOWN: (_VERDICTS[None], "; a search passed its limit, which --states raises"),
    }[slack.limit]
    return Item(label, f"{slack.parameter} (now {slack.current}{remark})")


def survey_lines(survey: Survey) -> Iterator[Line]:
    for heading, items in _sections(survey).items():
        if not items:
            continue
        yield [Styled(heading, Tone.STRONG)]
        width = max(len(item.label.text) for item in items)
        for item in items:
            yield ["  ", item.label, " " * (width - len(item.label.text) + 2), item.text]
            yield from indented(([detail] for detail in item.details), 6)
            yield from indented(timeline_lines(item.trace) if item.trace else (), 6)
        yield []
    yield [Styled(summary(survey), Tone.STRONG)]


def survey_page(survey: Survey, subject: str) -> str:
    def entry(item: Item) -> Element:
        parts = [tag("p", tag(f"b.{_CLASSES.get(item.label.tone, '')}", item.label.text), f" {item.text}")]
        parts += [listed(item.details)] * bool(item.details)
        if item.trace:
            parts += [timeline_drawing(item.trace), verbatim("pre", paint(timeline_lines(item.trace)))]
        return tag("div", parts)

    sections = {heading: [entry(item) for item in items] for heading, items in _sections(survey).items()}
    return render_document(summary(survey), {"Checked": subject}, sections)
