"""SQL that a library puts together from parts, some of which are there only on some paths."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.source import UnreadableError
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Cell, Value
from invcheck_java.libraries.jdbc.statements import Statement
from invcheck_java.libraries.jdk.strings import concat
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.limits import MOST_SPELLINGS


@dataclass(frozen=True)
class Bound:
    """A `?` with its value."""

    value: Value


@dataclass(frozen=True)
class Spliced:
    """Text that is not known until run time."""

    text: Expr


@dataclass(frozen=True)
class When:
    condition: Expr
    parts: Script


@dataclass(frozen=True)
class Trim:
    """Nothing if its parts are blank. Otherwise they lose a `leading` and a `trailing` word, and are wrapped."""

    parts: Script
    prefix: str = ""
    suffix: str = ""
    leading: Sequence[str] = ()
    trailing: Sequence[str] = ()
    needed: bool = False  # Without it the statement is likely to be malformed, as with `IN ()`.


@dataclass(frozen=True)
class _Missing:
    """Stands where a needed `Trim` came out blank."""


Part = str | Bound | Spliced | When | Trim
Script = Sequence[Part]
_Flat = tuple[str | Bound | Spliced | _Missing, ...]


def prepared(m: Machine, text: Expr, values: Sequence[Value] = (), keys: Sequence[str] | None = None) -> Statement:
    """A JDBC statement in Spring's current transaction."""
    statement = Statement(transactions.connection(m), text, keys)
    statement.parameters = {index: Cell(value) for index, value in enumerate(values, 1)}
    return statement


def each_statement(m: Machine, script: Script, keys: Sequence[str] | None, use: Callable[[Statement], Value]) -> Value:
    """Run an action on whichever statement a script comes to."""
    found = list(islice(_spell(m, script, TRUE), MOST_SPELLINGS + 1))
    if len(found) > MOST_SPELLINGS:
        m.unreadable(f"this SQL has more than {MOST_SPELLINGS} possible texts", "use fewer conditions", "dynamic-sql")

    def run_all(flat: _Flat) -> Value:
        results = [run(each) for each in _separated(flat)]
        return results[0]  # That is what the drivers give.

    def run(flat: _Flat) -> Value:
        pieces = [_text(each) for each in flat]
        text = concat(m, *pieces) if any(isinstance(each, Spliced) for each in flat) else const(_tidy(_plain(flat)))
        values = [each.value for each in flat if isinstance(each, Bound)]
        if _Missing() in flat and _is_malformed(m, _plain(flat), len(values)):
            m.fail("BadSqlGrammarException")
        return use(prepared(m, text, values, keys))

    return m.branch((when, partial(run_all, flat)) for when, flat in found)


def _separated(flat: _Flat) -> list[_Flat]:
    """The statements between its semicolons, as a `<foreach>` around an UPDATE makes them."""
    statements: list[list[str | Bound | Spliced | _Missing]] = [[]]
    for part in flat:
        pieces = re.findall(r"(?s);|(?:'[^']*'|--[^\n]*|/\*.*?\*/|[^;])+", part) if isinstance(part, str) else [part]
        for piece in pieces:
            if piece == ";":
                statements.append([])
            else:
                statements[-1].append(piece)
    return [tuple(each) for each in statements if _plain(tuple(each)).strip()] or [flat]


def _text(part: str | Bound | Spliced | _Missing) -> Expr:
    return part.text if isinstance(part, Spliced) else const(_plain((part,)))


def _plain(flat: _Flat) -> str:
    return "".join(each if isinstance(each, str) else "?" * isinstance(each, Bound) for each in flat)


def _tidy(text: str) -> str:
    """On one line, unless it has a comment that ends with its line."""
    return text if "--" in text else re.sub(r"('[^']*')|\s+", lambda match: match[1] or " ", text).strip()


def _is_malformed(m: Machine, text: str, count: int) -> bool:
    try:
        m.environment.reader.prepare(text, [None] * count, m.span, service=m.service)
    except UnreadableError:
        return True
    return False


def _spell(m: Machine, script: Script, given: Expr) -> Iterator[tuple[Expr, _Flat]]:
    if not m.terms.possible(m.guard, given):
        return
    if not script:
        yield given, ()
        return
    for when, head in _spell_part(m, script[0], given):
        yield from ((whole, (*head, *tail)) for whole, tail in _spell(m, script[1:], when))


def _spell_part(m: Machine, part: Part, given: Expr) -> Iterator[tuple[Expr, _Flat]]:
    if isinstance(part, When):
        yield from _spell(m, part.parts, m.terms.and_(given, part.condition))
        yield m.terms.and_(given, m.terms.not_(part.condition)), ()
    elif isinstance(part, Trim):
        yield from ((when, _trimmed(part, flat)) for when, flat in _spell(m, part.parts, given))
    else:
        yield given, (part,)


def _trimmed(trim: Trim, flat: _Flat) -> _Flat:
    parts = list(flat)
    solid = [
        at for at, each in enumerate(parts) if each != _Missing() and not (isinstance(each, str) and not each.strip())
    ]
    if not solid:
        return (_Missing(),) * trim.needed
    for at, words, pattern in ((solid[0], trim.leading, r"^\s*(?:{})"), (solid[-1], trim.trailing, r"(?:{})\s*$")):
        if words and isinstance(text := parts[at], str):
            parts[at] = re.sub(pattern.format("|".join(map(_word, words))), "", text, count=1, flags=re.IGNORECASE)
    return (f" {trim.prefix} ", *parts, f" {trim.suffix} ")


def _word(text: str) -> str:
    """A pattern for a separator that takes OR, but not the start of ORDER."""
    text = text.strip()
    return rf"\b{re.escape(text)}\b" if text.isalpha() else re.escape(text)
