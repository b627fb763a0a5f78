"""A violation as a Graphviz graph: a lane for each request, and time running down.

`dot` bends lanes and runs edges through text, so everything is placed here. Each step has a band of the picture to
itself, so an edge can leave sideways from any line of it, and then it runs up or down in a gutter between two lanes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from graphviz import Digraph

from invcheck.explain import wording
from invcheck.explain.places import file_and_line
from invcheck.explain.scenes import Note, Scene
from invcheck.explain.story import Story
from invcheck.explain.terminal import Tone
from invcheck.report.cards import Card, Column, Look, draw_arrow, draw_backdrop, draw_card, new_canvas, width_for
from invcheck.report.drawing import GREY, INK
from invcheck_ir.system import Kind
from invcheck_ir.trace import Outcome, Trace

_MARGIN = 8  # Between a card and the edge of its lane.
_GAP = 20  # Between one step and the next.
_TRACK = 12  # Between edges in a gutter.
_FAN = 12  # The height that the edges from one write share.
_CHARACTERS = (92, 64, 56)  # In a line of a step, with one lane, two lanes, and more.
_SQL_LINES = 3
_CONDITIONS = 10  # The page and the skeleton have them all.
_WRAP_LOSS = 8  # The characters that a line loses to its indent and to a word that does not fit.

# The backdrop of each lane, and the colour of its headings.
_LANE_COLOURS = (("#f2f7fd", "#cfe3fa"), ("#faf5fd", "#e8d7f6"), ("#f1faf7", "#c9ebdf"), ("#fdf9ef", "#f5e5ba"))
_BARE, _BROKEN = Look("white", "white"), Look("#ffe0de", INK[Tone.BAD])
_LEGEND = (
    "Time runs down. An arrow goes from a write to what saw, overwrote or missed (dashed) it.",
    "A table's name with #1, #2 and so on labels its rows. Where a value is free, any will do.",
)


@dataclass(frozen=True)
class _Lane:
    column: Column
    backdrop: str
    heading: str
    tracks: dict[int, float]  # For each edge that runs in the gutter to its right, where.
    right: float  # Of the gutter.


def render_dot(story: Story) -> str:
    lanes = _lanes(story.violation.trace)
    page = Column(0, lanes[-1].right)
    opening = _opening(story, page)
    callers = list(_callers(story, lanes, opening[-1].bottom + _GAP))
    steps = list(_steps(story, lanes, max(card.bottom for card in callers)))
    last = steps[-1]
    closing = _closing(story, page, last.bottom + _MARGIN + _GAP)

    canvas = new_canvas()
    for number, (lane, caller) in enumerate(zip(lanes, callers, strict=True), 1):
        draw_backdrop(canvas, f"lane{number}", caller, last.bottom + _MARGIN, lane.backdrop)
    for card in (*opening, *callers, *steps, *closing):
        draw_card(canvas, card)
    _draw_lifelines(canvas, story, callers, steps)
    _draw_edges(canvas, story, lanes, steps)
    route = [(last.centre, last.bottom), (last.centre, closing[0].top)]
    draw_arrow(canvas, last.name, closing[0].name, route, color=INK[Tone.BAD], penwidth="2")
    source: str = canvas.source
    return source


def _lanes(trace: Trace) -> list[_Lane]:
    """An edge runs in the gutter beside its reader, on the side of its writer."""
    count = len(trace.requests)
    gutters: list[list[int]] = [[] for _ in range(count)]
    for number, edge in enumerate(trace.edges):
        writer, reader = (trace.steps[step].thread.request for step, _ in (edge.write, edge.read))
        gutters[reader - 1 if writer < reader or 0 < reader == count - 1 else reader].append(number)
    width = width_for(_CHARACTERS[min(count, len(_CHARACTERS)) - 1]) + 2 * _MARGIN
    lanes, left = [], 0
    for index, edges in enumerate(gutters):
        tracks: dict[int, float] = {edge: left + width + place * _TRACK for place, edge in enumerate(edges, 1)}
        right = left + width + ((len(edges) + 1) * _TRACK if edges or index < count - 1 else 0)
        lanes.append(_Lane(Column(left, width), *_LANE_COLOURS[index % len(_LANE_COLOURS)], tracks, right))
        left = right
    return lanes


def _opening(story: Story, page: Column) -> list[Card]:
    description = "" if story.is_anomaly else wording.one_line(story.invariant.description)
    title = page.card(
        "title", 0, _BARE, [Note(story.headline, Tone.BAD), Note(description), Note(story.nature, Tone.FAINT)]
    )
    heading = [Note("Initial rows", Tone.STRONG)]
    return [title, page.card("initial", title.bottom + _MARGIN, Look(), heading, story.initial_rows)]


def _callers(story: Story, lanes: list[_Lane], top: float) -> Iterator[Card]:
    for number, (lane, caller) in enumerate(zip(lanes, story.callers, strict=True), 1):
        heading = [Note(caller.title, Tone.STRONG), Note(caller.inputs)]
        yield lane.column.card(f"request{number}", top, Look(lane.heading, lane.heading), heading)


def _steps(story: Story, lanes: list[_Lane], top: float) -> Iterator[Card]:
    for scene in story.scenes:
        step = scene.step
        lane = lanes[step.thread.request]
        column = Column(lane.column.left + _MARGIN, lane.column.width - 2 * _MARGIN)
        look = Look(lane.heading, _border(scene, story))
        place = story.place_of(scene)
        heading = [
            Note(f"{scene.number}. {scene.method}", Tone.STRONG),
            Note(f"{scene.where} · {file_and_line(place)}"),
        ]
        card = column.card(f"step{scene.number}", top + _GAP, look, heading, _body(scene, column, place.path))
        top = card.bottom
        yield card


def _border(scene: Scene, story: Story) -> str:
    if scene is story.scenes[-1] and story.invariant.kind is Kind.ABSOLUTE:
        return INK[Tone.BAD]
    step = scene.step
    faulty = step.crashed or step.duplicate or any(action.fault for action in step.actions)
    troubled = faulty or step.outcome in (Outcome.ROLLED_BACK, Outcome.WAITING)
    return INK[Tone.CAUTION] if troubled else GREY


def _body(scene: Scene, column: Column, path: str) -> Iterator[Note]:
    """`path` is the file that the heading names."""
    statements, ending = scene.abridged()
    yield from scene.opening
    room = (column.characters - _WRAP_LOSS) * _SQL_LINES
    for statement in statements:
        if statement.span.path != path:
            path = statement.span.path
            yield Note(file_and_line(statement.span), Tone.FAINT)
        yield from column.wrapped([Note(wording.shortened_sql(statement.sql, room))], _SQL_LINES)
        yield from (replace(note, text=f"  ▸ {note.text}") for note in statement.notes)
    yield from ending


def _closing(story: Story, page: Column, top: float) -> list[Card]:
    verdict = [Note(story.outcome if story.is_anomaly else f"{story.invariant.name} is false {story.moment}", Tone.BAD)]
    values = [Note(story.rule), *(Note(f"  {line}", Tone.BAD) for line in story.breach)]
    breach = page.card("breach", top, _BROKEN, verdict, values)
    causes = [Note(line) for line in story.conditions[:_CONDITIONS]]
    if unlisted := len(story.conditions[_CONDITIONS:]):
        causes.append(Note(f"({wording.counted(unlisted, 'more condition')})", Tone.FAINT))
    causes += [Note(line, Tone.FAINT) for line in story.remarks]
    conditions = page.card(
        "conditions", breach.bottom + _MARGIN, Look(), [Note("It happens with", Tone.STRONG)], causes
    )
    footer = [Note(line, Tone.FAINT) for line in (wording.header_text(story.system), *_LEGEND)]
    return [breach, conditions, page.card("legend", conditions.bottom + _MARGIN, _BARE, footer)]


def _draw_lifelines(canvas: Digraph, story: Story, callers: list[Card], steps: list[Card]) -> None:
    """A line down each lane, thick while a transaction is open."""
    latest = list(callers)
    for scene, card in zip(story.scenes, steps, strict=True):
        above = latest[scene.step.thread.request]
        route = [(card.centre, above.bottom), (card.centre, card.top)]
        draw_arrow(canvas, above.name, card.name, route, color=GREY, penwidth="3" if scene.continues else "1")
        latest[scene.step.thread.request] = card


def _draw_edges(canvas: Digraph, story: Story, lanes: list[_Lane], steps: list[Card]) -> None:
    tracks = {edge: track for lane in lanes for edge, track in lane.tracks.items()}
    lines = [(card, index, line) for card in steps for index, line in enumerate(card.lines)]
    ends = {edge: (card, index, line.tone) for card, index, line in lines for edge in line.ends}
    for writer, start, line in lines:
        for place, edge in enumerate(line.starts):
            (reader, end, tone), track = ends[edge], tracks[edge]
            (x0, y0), (x1, y1) = writer.beside(start, track), reader.beside(end, track)
            y0 += _FAN * ((place + 0.5) / len(line.starts) - 0.5)
            style = "solid" if story.violation.trace.edges[edge].seen else "dashed"
            route = [(x0, y0), (track, y0), (track, y1), (x1, y1)]
            ports = f"{writer.name}:line{start}", f"{reader.name}:line{end}"
            draw_arrow(canvas, *ports, route, color=INK[tone], style=style, penwidth="1.6")
