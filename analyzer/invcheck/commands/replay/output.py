"""What `invcheck replay` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from invcheck.commands.replay.check import Recheck, State, exit_status
from invcheck.explain.terminal import Line, Styled, Tone, indented
from invcheck.explain.wording import bounds_text, counted
from invcheck.report.data import FORMAT, diagnostic_data, dump
from invcheck.report.text import problem_lines, story_lines
from invcheck_ir.system import Bounds

_LABELS = {
    State.VIOLATED: Styled("still happens", Tone.BAD),
    State.FIXED: Styled("fixed", Tone.GOOD),
    State.UNKNOWN: Styled("unknown", Tone.CAUTION),
}


def result_lines(results: Sequence[Recheck], bounds: Bounds) -> Iterator[Line]:
    for result in results:
        yield [Styled(result.id, Tone.STRONG), ": ", _LABELS[result.state]]
        yield from indented(_details(result, bounds), 2)
        yield []
    states = Counter(result.state for result in results)
    tally = ", ".join(f"{states[state]} {state.value}" for state in State if states[state])
    summary = f"{counted(len(results), 'saved violation')}: {tally}." if results else "The report has no violation."
    yield [Styled(summary, Tone.STRONG)]


def render_json(results: Sequence[Recheck]) -> str:
    violations = [
        {
            "id": result.id,
            "invariant": result.invariant,
            "status": result.state.value,
            "same_values": result.same_values,
            "rule_changed": result.rule_changed,
            "open_questions": [diagnostic_data(each) for each in result.open_questions],
        }
        for result in results
    ]
    return dump({"format": FORMAT, "violations": violations, "exit_status": exit_status(results)})


def _details(result: Recheck, bounds: Bounds) -> Iterator[Line]:
    if result.rule_changed:
        yield [Styled("The invariant's rule has changed since the report. Today's was checked.", Tone.CAUTION)]
    if result.story:
        if not result.same_values and not result.is_anomaly:
            yield ["The saved rows and inputs no longer break the invariant, but the same requests do with others."]
        yield from story_lines(result.story)
    elif result.state is State.FIXED:
        verb = "shows" if result.is_anomaly else "breaks"
        yield [f"No run of these requests {verb} {result.invariant}, with {bounds_text(bounds)}."]
    yield from problem_lines(result.open_questions, "unknown", {})
