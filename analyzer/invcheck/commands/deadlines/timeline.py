"""A timed trace as a timeline: a row for each instant in text, and a lane for each process in a drawing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from xml.etree.ElementTree import Element

from invcheck.explain.terminal import Line, Styled, Tone
from invcheck.report.page.markup import tag
from invcheck_timed import Change, Ending, Trace

_MOST_ROWS = 40
_MOST_LOCATIONS = 7  # In one row.
_MOST_COLUMNS = 60
_LANE, _LETTER, _MARGIN = 34, 7.3, 14  # In pixels.


@dataclass(frozen=True)
class Stay:
    location: str
    start: Fraction
    end: Fraction


def number(time: Fraction) -> int | float:
    return int(time) if time.denominator == 1 else float(time)


def ending(trace: Trace) -> str:
    match trace.ending:
        case Ending.DEADLOCK:
            return "the run ends, with no transition left to take"
        case Ending.WAITS:
            return "nothing forces another step, so this can last for ever"
        case Ending.LOOPS:
            assert trace.loop is not None
            steps = len(trace.events) - trace.loop
            return f"the last {f'{steps} steps' if steps > 1 else 'step'} can repeat for ever"
    return "reached"


def stays(trace: Trace) -> dict[str, list[Stay]]:
    """Return where each process is and when, down to its last location."""
    current = {process: (location, Fraction(0)) for process, location in trace.initial.items()}
    found: dict[str, list[Stay]] = {process: [] for process in current}
    for event in trace.events:
        for change in event.changes:
            found[change.process].append(Stay(*current[change.process], event.time))
            current[change.process] = change.target, event.time
    return {process: [*found[process], Stay(*current[process], trace.end)] for process in found}


def _rows(trace: Trace) -> Iterator[tuple[Fraction, str]]:
    """Yield a row for the steps that one process takes in a row at one instant, with the variables that they change."""
    moves = (
        (event.time, change, event.assigned if change is event.changes[-1] else {})
        for event in trace.events
        for change in event.changes
    )
    for (time, process), run in groupby(moves, lambda move: (move[0], move[1].process)):
        changes, assigned = [], dict[str, int]()
        for _, change, values in run:
            changes.append(change)
            assigned |= values
        shown = ", ".join(f"{name.removeprefix(f'{process}.')} = {value}" for name, value in assigned.items())
        yield time, f"{process}: {_path(changes)}{f'  [{shown}]' if shown else ''}"


def _path(changes: list[Change]) -> str:
    """Name the locations passed through. Of those that start with an underscore, only the first and last are kept."""
    between = [change.target for change in changes[:-1] if not change.target.startswith("_")]
    names = [changes[0].source, *(name for name, _ in groupby(between)), changes[-1].target]
    return " -> ".join(names if len(names) <= _MOST_LOCATIONS else [*names[:3], "...", *names[-3:]])


def timeline_lines(trace: Trace) -> Iterator[Line]:
    rows = list(_rows(trace))
    last = ", ".join(f"{process}.{each[-1].location}" for process, each in stays(trace).items())
    width = max(len(str(number(time))) for time in (trace.end, *(time for time, _ in rows)))
    skipped = len(rows) - _MOST_ROWS
    for index, (time, text) in enumerate(rows):
        if not _MOST_ROWS // 2 <= index < _MOST_ROWS // 2 + skipped:
            yield [Styled(f"{number(time):>{width}} | ", Tone.FAINT), text]
        elif index == _MOST_ROWS // 2:
            yield [Styled(f"{'':>{width}} | {skipped} more rows, which --format json has", Tone.FAINT)]
    yield [Styled(f"{number(trace.end):>{width}} | ", Tone.FAINT), Styled(ending(trace), Tone.STRONG), f": {last}"]


def timeline_drawing(trace: Trace) -> Element:
    """Draw a column from each instant to the next. A column's width fits its text, and says nothing of its time."""
    lanes = stays(trace)
    starts = sorted({Fraction(0), trace.end, *(event.time for event in trace.events)})[-_MOST_COLUMNS:]
    cells = {
        process: [next((s for s in own if s.start <= start < s.end), own[-1]) for start in starts]
        for process, own in lanes.items()
    }
    edges = [_width(lanes)]
    for column, start in enumerate(starts):
        edges.append(edges[-1] + _width([str(number(start)), *(own[column].location for own in cells.values())]))
    height = _LANE * (len(lanes) + 1)
    shapes = []
    for start, x in zip(starts, edges, strict=False):
        shapes.append(tag("path", d=f"M{x} 20V{height}", stroke="var(--rule)"))
        shapes.append(_text(str(number(start)), x, 14, "faint"))
    for row, (process, own) in enumerate(cells.items(), 1):
        shapes.append(_text(process, 0, row * _LANE + 13, "ink"))
        for stay, run in groupby(range(len(starts)), own.__getitem__):
            columns = list(run)
            left, right = edges[columns[0]], edges[columns[-1] + 1]
            box = {"x": left + 1, "y": row * _LANE - 4, "width": right - left - 2, "height": _LANE - 8, "rx": 4}
            tip = tag("title", f"{process}.{stay.location}, from {number(stay.start)} to {number(stay.end)}")
            shapes.append(
                tag("rect", tip, fill="var(--change-fill)", **{name: str(size) for name, size in box.items()})
            )
            shapes.append(_text(stay.location, left + _MARGIN // 2, row * _LANE + 13, "ink"))
    drawing = tag("svg", shapes, width=str(edges[-1]), height=str(height), role="img", aria_label="The run's timeline")
    return tag("div.scroll", drawing)


def _width(texts: Iterable[str]) -> int:
    return round(max(map(len, texts), default=0) * _LETTER) + 2 * _MARGIN


def _text(text: str, x: int, y: int, colour: str) -> Element:
    return tag("text", text, x=str(x), y=str(y), fill=f"var(--{colour})", style="font: 12px monospace")
