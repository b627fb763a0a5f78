"""Graphviz, from the copy in pygraphviz's wheel."""

import html
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pygraphviz

from invcheck.explain.terminal import Tone, printable
from invcheck.runtime.cache import Cache
from invcheck.runtime.executor import Executor
from invcheck.runtime.work import Failure

FONT = "Courier"  # It and its usual stand-ins are 0.6 em wide, so the size of a text is known.
GREY = "#8c959f"
INK = {
    Tone.PLAIN: "#1f2328",
    Tone.STRONG: "#1f2328",
    Tone.FAINT: "#59636e",
    Tone.BAD: "#c1121f",
    Tone.GOOD: "#116329",
    Tone.CAUTION: "#9a5b00",
    Tone.CHANGE: "#0550ae",
}


def label_text(text: str, tone: Tone = Tone.PLAIN) -> str:
    """Text for an HTML-like label, in which a backslash would start an escape such as `\\N`."""
    escaped = html.escape(printable(text), quote=False).replace("\\", "\\\\") or " "
    bold = tone in (Tone.STRONG, Tone.BAD, Tone.CAUTION)
    return f'<FONT COLOR="{INK[tone]}">{f"<B>{escaped}</B>" if bold else escaped}</FONT>'


@dataclass(frozen=True)
class _Drawing:
    dot: str
    label = "Drawing the graphs"

    def perform(self) -> str:
        return draw_svg(self.dot)


def draw_all(dots: Sequence[str], jobs: int | None = None, cache: Cache | None = None) -> list[str]:
    keys = {dot: cache.key(("drawing", dot)) for dot in dots} if cache else {}
    drawn: dict[str, str] = {dot: svg for dot, key in keys.items() if cache for svg in cache.load(key)}
    missing = [dot for dot in dots if dot not in drawn]
    with Executor(jobs) as executor:
        for at, outcome in executor.as_done([_Drawing(dot) for dot in missing]):
            dot = missing[at]
            drawn[dot] = draw_svg(dot) if isinstance(outcome, Failure) else outcome  # Here an error is raised in full.
            if cache:
                cache.store(keys[dot], drawn[dot])
    return [drawn[dot] for dot in dots]


def draw_svg(dot: str) -> str:
    graph = pygraphviz.AGraph(string=dot)
    with _hushed():
        svg: str = graph.draw(format="svg", prog=graph.graph_attr["layout"]).decode()
    return svg


@contextmanager
def _hushed() -> Iterator[None]:
    """The wheel's fontconfig complains of newer systems' settings, straight to standard error. Real errors raise."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
