"""A violation step by step: the source lines on one side, and on the other the rows as they change."""

from collections.abc import Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

from invcheck.explain.rows import Version, free_columns
from invcheck.explain.scenes import Note, Scene, Statement
from invcheck.explain.story import Story
from invcheck.explain.terminal import source_line
from invcheck.report.page.markup import folded, table, tag
from invcheck_ir.footprint import columns_read
from invcheck_ir.schema import Table
from invcheck_ir.source import Span
from invcheck_ir.values import show_value

_LINES_BEFORE = 4  # A statement is placed where it runs, and its SQL and arguments come before that.
_COLUMNS = 5  # A wider table shows only the columns that matter. The skeleton and the JSON have them all.


def stepper(story: Story, sources: Mapping[str, str], ending: Iterable[Element] = ()) -> Element:
    """Every frame is in the page, and the last has the `ending`. The script shows one at a time."""
    start = [tag("p", tag("b", caller.title), " ", tag("code", caller.inputs)) for caller in story.callers]
    frames = [_frame("Before the first step", start, story, 0)]
    for scene in story.scenes:
        frames.append(_frame(f"Step {scene.number}, {scene.title}", _code(scene, story, sources), story, scene.number))
    frames[-1].extend(ending)
    names = [("Start", "initial rows")]
    names += [(f"{each.number}. {each.method}", f"request {each.step.thread.request + 1}") for each in story.scenes]
    tabs = (tag("button", name, " ", tag("small", whose), role="tab") for name, whose in names)
    return tag("div.stepper", tag("div", tabs, role="tablist", aria_label="Steps"), frames)


def _frame(title: str, code: Iterable[Element], story: Story, moment: int) -> Element:
    columns = tag("div.columns", tag("div", code), tag("div", _rows(story, moment)))
    return tag("div.frame", tag("h5", title), columns, role="tabpanel")


def _code(scene: Scene, story: Story, sources: Mapping[str, str]) -> Iterator[Element]:
    """The statements that the violation does not need are folded away, after the others."""
    yield from _notes(scene.opening)
    shown, _ = scene.abridged()
    others = [each for each in scene.statements if each not in shown]
    yield from (_statement(each, sources) for each in shown)
    yield from folded("other statement", (_statement(each, sources) for each in others), len(others))
    if not scene.statements:
        yield _excerpt(story.place_of(scene), sources)
    yield from _notes(scene.ending)


def _statement(statement: Statement, sources: Mapping[str, str]) -> Element:
    sql = tag("p", tag("code", statement.sql))
    return tag("div.statement", _excerpt(statement.span, sources), sql, _notes(statement.notes))


def _notes(notes: Iterable[Note]) -> Iterator[Element]:
    return (tag(f"p.note.{note.tone.name.lower()}", note.text) for note in notes)


def _excerpt(span: Span, sources: Mapping[str, str]) -> Element:
    numbers = range(max(1, span.line - _LINES_BEFORE), span.line + 1)
    lines = {number: source_line(Span(span.path, number), sources).expandtabs(4) for number in numbers}
    last_blank = max((number for number, line in lines.items() if not line), default=0)
    lines = {number: line for number, line in lines.items() if number > last_blank}
    margin = min((len(line) - len(line.lstrip()) for line in lines.values()), default=0)
    shown = (tag("mark" if n == span.line else "span", f"{n:>4}  {line[margin:]}") for n, line in lines.items())
    return tag("div.source", tag("div.faint", str(span)), tag("pre", shown))


def _rows(story: Story, moment: int) -> Iterator[Element]:
    """The tables that the violation does not need are folded away, after the others."""
    others = []
    for aggregate in story.aggregates:
        if aggregate.needed:
            yield tag("h6", aggregate.title)
            yield from (_table(story, name, moment) for name in aggregate.needed)
        others += [_table(story, name, moment) for name in aggregate.tables if name not in aggregate.needed]
    yield from folded("other table", others, len(others))


def _table(story: Story, name: str, moment: int) -> Element:
    state, earlier = story.history.states[moment], story.history.states[max(0, moment - 1)]
    free = free_columns(story.violation.conditions) if moment == 0 else {}
    shape = story.system.schema[name]
    columns = _columns(shape, story)
    rows = [
        _row(label, version, earlier.get(label), shape, columns, free.get(label, set()))
        for label, version in state.items()
        if version.table == name and not (version.deleted and earlier.get(label) == version)
    ]
    return table([name, *columns], rows or [tag("tr", tag("td.faint", "no rows", colspan=str(len(columns) + 1)))])


def _columns(shape: Table, story: Story) -> list[str]:
    """The key, the columns that change, those of the rule, and then as many others as fit without scrolling."""
    events = (event for scene in story.scenes for event in scene.step.events)
    updates = [(c.before, c.after) for e in events for c in e.changes if c.table == shape.name and c.before and c.after]
    free = {column for name, _, column in story.violation.conditions.free_cells if name == shape.name}
    names = [column.name for column in shape.columns if not column.hidden]
    changed = [name for name in names if any(before[name] != after[name] for before, after in updates)]
    watched = columns_read(story.invariant.rule, story.system.schema)
    needed = dict.fromkeys([*shape.primary_key, *changed, *(name for name in names if (shape.name, name) in watched)])
    others = sorted((name for name in names if name not in needed), key=lambda name: name in free)
    return [*needed, *others[: max(0, _COLUMNS - len(needed))]]


def _row(
    label: str, version: Version, earlier: Version | None, shape: Table, columns: list[str], free: set[str]
) -> Element:
    cells = []
    for column in columns:
        kind = shape.column(column).type
        value = show_value(version.row[column], kind)
        if earlier and earlier.row[column] != version.row[column]:
            cells.append(tag("td.changed", tag("del", show_value(earlier.row[column], kind)), " ", tag("ins", value)))
        else:
            cells.append(tag("td", value, [tag("small", " free")] if column in free else []))
    fate = "deleted" if version.deleted else "inserted" if earlier is None else ""
    marks = (tag("small", f" {mark}") for mark in (fate, "uncommitted" * version.pending) if mark)
    return tag(f"tr.{fate}", tag("th", label, marks, scope="row"), cells)
