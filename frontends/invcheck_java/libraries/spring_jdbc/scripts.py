"""SQL that a library puts together from parts, some of which are there only on some paths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.schema import Dialect, Table
from invcheck_ir.statements import Token
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Entries, Object, Value
from invcheck_java.libraries.jdk.collections import Collection, by_position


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
class Missing:
    """Stands where a needed `Trim` came out blank."""


Part = str | Bound | Spliced | When | Trim
Script = Sequence[Part]
Flat = tuple[str | Bound | Spliced | Missing, ...]  # One spelling of a script.


class Fragment(Object):
    """A piece of SQL with its values, which the application can hold and hand on."""

    def __init__(self, script: Script) -> None:
        self._script = script

    @property
    def script(self) -> Script:
        return self._script


def spliced(m: Machine, value: Value) -> Script:
    """A value as a piece of the text."""
    if isinstance(value, Fragment):
        return value.script
    text = java.text_of(m, value)
    cases = m.cases(text)
    return [When(when, [each]) for when, each in cases] if cases else [Spliced(text)]


def quoted(m: Machine, name: str) -> str:
    quote = "`" if m.settings.dialect is Dialect.MYSQL else '"'
    return f"{quote}{name}{quote}"


def table_named(m: Machine, name: str) -> Table | None:
    """The running service's table of that name, or else any."""
    named = [table for table in m.environment.schema.values() if table.sql_name == name]
    return next((table for table in named if table.service == m.service), next(iter(named), None))


def several(m: Machine, arguments: Sequence[Value]) -> Entries:
    """Varargs, or the elements of one collection."""
    holds_many = (isinstance(one, Array | Collection) for each in arguments for _, one in m.options(each))
    if len(arguments) == 1 and any(holds_many):
        return java.entries_of(m, arguments[0])
    return [(TRUE, each) for each in arguments]


def joined(scripts: Sequence[Script], separator: str = ", ") -> Script:
    return [part for at, script in enumerate(scripts) for part in (separator * bool(at), *script)]


def value_list(m: Machine, entries: Entries) -> Script:
    """What follows IN. An element that is absent repeats the first, so that one text stands for lists of any size."""
    placed = by_position(m, entries)
    values = [[Bound(m.select(present, value, placed[0][1]))] for present, value in placed]
    return [Trim([When(placed[0][0], joined(values))] if placed else [], "(", ")", needed=True)]


def plain(flat: Flat) -> str:
    """The text, with a `?` for each value and each spliced text."""
    return "".join(each if isinstance(each, str) else "?" * (not isinstance(each, Missing)) for each in flat)


def tokens(m: Machine, flat: Flat) -> Sequence[Token]:
    return m.environment.reader.tokens(plain(flat))


def cut(flat: Flat, start: int, end: int) -> Flat:
    """The parts between two places in the `plain` text."""
    pieces: list[str | Bound | Spliced | Missing] = []
    position = 0
    for part in flat:
        if isinstance(part, str):
            pieces.append(part[max(start - position, 0) : max(end - position, 0)])
        elif start <= position < end + isinstance(part, Missing):
            pieces.append(part)
        position += len(plain((part,)))
    return tuple(each for each in pieces if each != "")


def spell(m: Machine, script: Script, given: Expr) -> Iterator[tuple[Expr, Flat]]:
    """Each spelling that a script may have where a condition holds, with the condition for it."""
    if not m.terms.possible(m.guard, given):
        return
    fixed = next((at for at, part in enumerate(script) if isinstance(part, When | Trim)), len(script))
    start = tuple(part for part in script[:fixed] if not isinstance(part, When | Trim))
    if fixed == len(script):
        yield given, start
        return
    for when, middle in _spell_part(m, script[fixed], given):
        yield from ((whole, (*start, *middle, *end)) for whole, end in spell(m, script[fixed + 1 :], when))


def _spell_part(m: Machine, part: Part, given: Expr) -> Iterator[tuple[Expr, Flat]]:
    if isinstance(part, Trim):
        yield from ((when, _trimmed(part, flat)) for when, flat in spell(m, part.parts, given))
    elif isinstance(part, When) and m.terms.implies(m.guard, part.condition):
        yield from spell(m, part.parts, given)
    elif isinstance(part, When):
        yield from spell(m, part.parts, m.terms.and_(given, part.condition))
        yield m.terms.and_(given, m.terms.not_(part.condition)), ()


def _trimmed(trim: Trim, flat: Flat) -> Flat:
    text = plain(flat)
    if not text.strip():
        return (Missing(),) * trim.needed
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    start += next((len(word) for word in _words(trim.leading) if _starts_with(text[start:], word)), 0)
    end -= next((len(word) for word in _words(trim.trailing) if _starts_with(text[:end][::-1], word[::-1])), 0)
    missing = (Missing(),) * (Missing() in flat)
    return (f" {trim.prefix} ", *cut(flat, start, end), *missing, f" {trim.suffix} ")


def _words(separators: Sequence[str]) -> list[str]:
    return [each.strip() for each in separators if each.strip()]


def _starts_with(text: str, word: str) -> bool:
    """A separator such as OR is not the start of ORDER."""
    after = text[len(word) : len(word) + 1]
    return text[: len(word)].upper() == word.upper() and not (word.isalpha() and (after.isalnum() or after == "_"))
