"""Lines of styled text. They stay data until `paint`, so that no control character of a user's gets past it."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from invcheck_ir.source import Diagnostic, Span

_EXCERPT_WIDTH = 160


class Tone(Enum):
    """What a piece of text means to the reader. The values are ANSI codes."""

    PLAIN = ""
    STRONG = "1"
    FAINT = "2"
    BAD = "1;31"
    GOOD = "32"
    CAUTION = "33"
    CHANGE = "36"


@dataclass(frozen=True)
class Styled:
    text: str
    tone: Tone = Tone.PLAIN


Line = Sequence[str | Styled]


def printable(text: str) -> str:
    """The text on one line, with escapes for whatever could drive a terminal, reorder text or break XML."""
    if text.isprintable():
        return text
    return "".join(
        each if each.isprintable() or unicodedata.category(each) == "Zs" else ascii(each)[1:-1] for each in text
    )


def paint(lines: Iterable[Line], colour: bool = False) -> str:
    def painted(part: str | Styled) -> str:
        if isinstance(part, str):
            return printable(part)
        text = printable(part.text)
        return f"\x1b[{part.tone.value}m{text}\x1b[0m" if colour and part.tone.value else text

    return "".join("".join(map(painted, line)).rstrip() + "\n" for line in lines)


def indented(lines: Iterable[Line], by: int) -> Iterator[Line]:
    return ([" " * by, *line] for line in lines)


def source_line(span: Span, sources: Mapping[str, str]) -> str:
    """The line that a span is on; empty if it has none."""
    lines = _lines(sources.get(span.path, ""))
    return lines[span.line - 1].rstrip() if 0 < span.line <= len(lines) else ""


@lru_cache(maxsize=64)
def _lines(text: str) -> Sequence[str]:
    return text.split("\n")


def diagnostic_lines(problem: Diagnostic, severity: Styled, sources: Mapping[str, str]) -> Iterator[Line]:
    span = problem.span
    place = f"{span}:{span.column + 1}" if span.line else str(span)
    heading: Line = [severity, f": {problem.message} ", Styled(f"[{problem.code}]", Tone.FAINT)]
    yield [Styled(f"{place}: ", Tone.STRONG), *heading] if place else heading
    if line := source_line(span, sources).replace("\t", " "):
        # A manifest can be one long line, so the excerpt is a window around the span.
        start = max(len(line) - len(line.lstrip()), span.column - _EXCERPT_WIDTH // 2)
        start = min(start, span.column)
        end = start + _EXCERPT_WIDTH
        before, marked = line[start : span.column], line[span.column : min(span.column + span.length, end)]
        yield [Styled(f"{span.line:>6} | ", Tone.FAINT), line[start:end]]
        carets = "^" * max(1, columns_filled(marked))
        yield [Styled("       | ", Tone.FAINT), " " * columns_filled(before), Styled(carets, severity.tone)]
    if problem.hint:
        yield [f"  hint: {problem.hint}"]


def columns_filled(text: str) -> int:
    """How many columns of a terminal the text fills."""
    if text.isascii():
        return len(printable(text))
    spacing = (each for each in printable(text) if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)
