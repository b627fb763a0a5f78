"""Boxes of text and arrows at fixed places, which Graphviz draws without laying anything out (its `nop2` engine).

Sizes are in points, and y grows downwards. All text is in one fixed-width font, so the place of every line is known.
"""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import graphviz

from invcheck.explain.scenes import Note
from invcheck.explain.terminal import columns_filled, printable
from invcheck.report.drawing import FONT, GREY, label_text

_FONT_SIZE = 11
_CHARACTER = 0.61 * _FONT_SIZE
_LINE = 17
_ARROW = 8

Point = tuple[float, float]


@dataclass(frozen=True)
class Look:
    heading: str = "#e6eaef"  # The colour behind it.
    border: str = GREY


@dataclass(frozen=True)
class Card:
    name: str
    lines: tuple[Note, ...]
    heading: int  # How many of the lines are its heading.
    look: Look
    left: float
    top: float
    width: float

    @property
    def bottom(self) -> float:
        return self.top + len(self.lines) * _LINE

    @property
    def centre(self) -> float:
        return self.left + self.width / 2

    def beside(self, line: int, towards: float) -> Point:
        """The end of a line that is nearer to `towards`."""
        return self.left if towards < self.left else self.left + self.width, self.top + (line + 0.5) * _LINE


@dataclass(frozen=True)
class Column:
    """A strip of the picture, in which cards are stacked."""

    left: float
    width: float

    @property
    def characters(self) -> int:
        return int(self.width / _CHARACTER) - 2

    def card(self, name: str, top: float, look: Look, heading: Iterable[Note], body: Iterable[Note] = ()) -> Card:
        lines = list(self.wrapped(heading))
        return Card(name, (*lines, *self.wrapped(body)), len(lines), look, self.left, top, self.width)

    def wrapped(self, notes: Iterable[Note], limit: int | None = None) -> Iterator[Note]:
        """A note for each line, and at most `limit` of each. Edges stay with the first."""
        room = self.characters
        for note in notes:
            text = printable(note.text)
            hanging = " " * min(6, len(text) - len(text.lstrip()) + 2)
            for length in range(room, room // 2 - 1, -1):  # Some scripts fill two columns with a character.
                lines = textwrap.wrap(
                    text, length, subsequent_indent=hanging, break_on_hyphens=False, max_lines=limit, placeholder=" …"
                )
                if all(columns_filled(line) <= room for line in lines):
                    break
            yield from (replace(note, text=line) for line in lines[:1])
            yield from (Note(line, note.tone) for line in lines[1:])


def width_for(characters: int) -> int:
    """Of a card, which has a blank character at each side."""
    return int((characters + 2) * _CHARACTER) + 1


def new_canvas() -> graphviz.Digraph:
    return graphviz.Digraph(
        "violation",
        graph_attr={"layout": "nop2", "outputorder": "nodesfirst", "pad": "0.2", "bgcolor": "white"},
        node_attr={"shape": "plain", "fontname": FONT, "fontsize": str(_FONT_SIZE)},
        edge_attr={"arrowsize": str(_ARROW / 10)},
    )


def draw_backdrop(canvas: graphviz.Digraph, name: str, under: Card, bottom: float, colour: str) -> None:
    """A plain area from a card down to `bottom`."""
    inches = {"width": f"{under.width / 72:.3f}", "height": f"{(bottom - under.top) / 72:.3f}"}
    position = _position((under.centre, (under.top + bottom) / 2))
    canvas.node(name, label="", shape="box", style="filled", color=colour, pos=position, **inches)


def draw_card(canvas: graphviz.Digraph, card: Card) -> None:
    """A line at which an edge starts or ends is the port `lineN`."""
    rows = []
    size = f'FIXEDSIZE="TRUE" WIDTH="{card.width:.0f}" HEIGHT="{_LINE}"'
    for index, line in enumerate(card.lines):
        fill = f' BGCOLOR="{card.look.heading}"' if index < card.heading else ""
        port = f' PORT="line{index}"' if line.starts or line.ends else ""
        text = label_text(f" {line.text}", line.tone)
        # The break keeps the text at the left even where a machine with no such font measures it as too wide.
        rows.append(f'\n<TR><TD ALIGN="LEFT" {size}{fill}{port}>{text}<BR ALIGN="LEFT"/></TD></TR>')
    frame = f'BORDER="1" COLOR="{card.look.border}" BGCOLOR="white" CELLBORDER="0" CELLSPACING="0" CELLPADDING="0"'
    position = _position((card.centre, (card.top + card.bottom) / 2))
    canvas.node(card.name, label=f"<<TABLE {frame}>{''.join(rows)}</TABLE>>", pos=position)


def draw_arrow(canvas: graphviz.Digraph, tail: str, head: str, route: list[Point], **attributes: str) -> None:
    """Straight from each point of `route` to the next. Graphviz wants a spline that stops short of the arrowhead."""
    (x0, y0), (x1, y1) = route[-2:]
    share = _ARROW / (abs(x1 - x0) + abs(y1 - y0))
    corners = [*route[:-1], (x1 - (x1 - x0) * share, y1 - (y1 - y0) * share)]
    controls = [corners[0], *(point for start, end in pairwise(corners) for point in (start, end, end))]
    canvas.edge(tail, head, pos=f"e,{_position(route[-1])} {' '.join(map(_position, controls))}", **attributes)


def _position(point: Point) -> str:
    return f"{point[0]:g},{-point[1]:g}"
