"""Folds the optional parts of a script into one statement with conditional values.

A selective insert of twenty columns has a million spellings. But each part can be written so that it is always there,
and changes nothing where its condition is false:

    , qty = ?         , qty = CASE WHEN ? THEN ? ELSE qty END
    AND qty > ?       AND (NOT ? OR (qty > ?))
    (qty) VALUES (?)  (qty) VALUES (CASE WHEN ? THEN ? ELSE DEFAULT END)

A part of any other shape stays optional.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.statements import Token
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import boolean
from invcheck_java.libraries.spring_jdbc.scripts import (
    Bound,
    Flat,
    Missing,
    Part,
    Script,
    Trim,
    When,
    cut,
    plain,
    spell,
    tokens,
)

_MOST_VARIANTS = 8
_ENDS_CONDITION = (
    "OR",
    "XOR",
    "|",
    "||",
    ",",
    ";",
    "ORDER",
    "GROUP",
    "HAVING",
    "LIMIT",
    "UNION",
    "FOR",
    "WHERE",
    "JOIN",
)


@dataclass(frozen=True)
class _Item:
    """An element of a list, with the comma that may stand before or after it."""

    before: Flat
    core: Flat
    after: Flat
    words: Sequence[Token]  # Those of the core.

    @property
    def has_comma(self) -> bool:
        return "," in plain((*self.before, *self.after))


@dataclass(frozen=True)
class _Folding:
    assignments: bool
    tests: bool
    before_or: bool = False  # A test that is always there could be the first, and would make an OR after it true.


def merged(m: Machine, script: Script, tests: bool) -> Script:
    """The script with its optional columns and assignments folded in, and with `tests` its optional tests too."""
    words = [word.key for word in tokens(m, tuple(everything(script)))]
    verb = words[0] if words else ""
    if verb in ("INSERT", "REPLACE"):
        script = _with_defaults(m, script)
    return _merge(m, script, None, _Folding(verb != "SELECT", tests))


def everything(script: Script) -> Iterator[str | Bound]:
    """The text and values of a script as if every optional part were there."""
    for part in script:
        if isinstance(part, Trim):
            yield from (f" {part.prefix} ", *everything(part.parts), f" {part.suffix} ")
        elif isinstance(part, When):
            yield from everything(part.parts)
        else:
            yield part if isinstance(part, str | Bound) else " ? "


def _is_optional(m: Machine, part: Part) -> bool:
    terms = m.terms
    return (
        isinstance(part, When)
        and terms.possible(m.guard, part.condition)
        and not terms.implies(m.guard, part.condition)
    )


def _settled(m: Machine, script: Script) -> list[Part]:
    """The script without the conditions that are decided here."""
    parts: list[Part] = []
    for part in script:
        if not isinstance(part, When) or _is_optional(m, part):
            parts.append(part)
        elif m.terms.possible(m.guard, part.condition):
            parts += _settled(m, part.parts)
    return parts


def _variants(m: Machine, part: When) -> list[tuple[Expr, Flat]]:
    found = list(islice(spell(m, part.parts, part.condition), _MOST_VARIANTS + 1))
    return found if len(found) <= _MOST_VARIANTS else []


def _solid(flat: Flat) -> list[Part]:
    return [Trim([], needed=True) if isinstance(each, Missing) else each for each in flat]


def _merge(m: Machine, script: Script, within: Trim | None, folding: _Folding) -> Script:
    parts = _settled(m, script)
    is_set = within is not None and within.prefix.strip().upper() == "SET"
    items = {
        at: _assignment(m, part, is_set)
        for at, part in enumerate(parts)
        if folding.assignments and isinstance(part, When)
    }
    assigned = Counter(_column(item) for item in items.values() if item)
    starts = [[word.key for word in tokens(m, tuple(everything([part])))][:1] for part in parts]
    drops_and = within is not None and "AND" in (word.strip().upper() for word in within.leading)
    result: list[Part] = []
    for at, part in enumerate(parts):
        anchored = any(start and isinstance(each, str) for each, start in zip(parts[:at], starts, strict=False))
        here = replace(folding, before_or=not anchored and (folding.before_or or ["OR"] in starts))
        if isinstance(part, Trim):
            inside = _merge(m, part.parts, part, replace(here, before_or=here.before_or and "(" not in part.prefix))
            result += _unless_all_absent(m, part, inside)
        elif not isinstance(part, When):
            result.append(part)
        elif (item := items.get(at)) and assigned[_column(item)] == 1:
            result += _conditional_assignment(item, part.condition)
        else:
            with m.under(m.terms.and_(m.guard, part.condition)):
                inner = replace(part, parts=_merge(m, part.parts, None, here))
            folds_tests = here.tests and not here.before_or
            result += _conjuncts(m, inner, drops_and and not any(starts[:at])) if folds_tests else [inner]
    return result


def _conditional_assignment(item: _Item, condition: Expr) -> Script:
    column, value = _column(item), cut(item.core, _equals_sign(item) + 1, len(plain(item.core)))
    chosen: Script = [f" {column} = CASE WHEN ", Bound(boolean(condition)), " THEN ", *_solid(value)]
    return [*_solid(item.before), *chosen, f" ELSE {column} END", *_solid(item.after)]


def _column(item: _Item) -> str:
    return plain(item.core)[: _equals_sign(item)].strip()


def _unless_all_absent(m: Machine, trim: Trim, parts: Script) -> Script:
    """With none of its parts, a SET is malformed."""
    original = [each for each in _settled(m, trim.parts) if not isinstance(each, str) or each.strip()]
    conditions = [each.condition if isinstance(each, When) else TRUE for each in original]
    some = m.terms.or_(*conditions) if trim.needed and trim.prefix.strip().upper() == "SET" else TRUE
    return [When(some, [replace(trim, parts=parts)]), When(m.terms.not_(some), [replace(trim, parts=[])])]


def _item(m: Machine, part: When) -> _Item | None:
    variants = _variants(m, part)
    if len(variants) != 1 or Missing() in variants[0][1]:
        return None
    flat = variants[0][1]
    words = list(tokens(m, flat))
    start = words.pop(0).end if words and words[0].key == "," else 0
    end = words.pop().start if words and words[-1].key == "," else len(plain(flat))
    if not words or not _is_whole(words) or any(word.outermost and word.key in _ENDS_CONDITION for word in words):
        return None
    core = cut(flat, start, end)
    return _Item(cut(flat, 0, start), core, cut(flat, end, len(plain(flat))), tokens(m, core))


def _is_whole(words: Sequence[Token]) -> bool:
    depth = 0
    for word in words:
        depth += (word.key in ("(", "CASE")) - (word.key in (")", "END"))
        if depth < 0:
            return False
    return depth == 0


def _assignment(m: Machine, part: When, in_set: bool) -> _Item | None:
    item = _item(m, part)
    keys = [word.key for word in item.words] if item else []
    names_column = keys[1:2] == ["="] or keys[1:4:2] == [".", "="]
    return item if item and names_column and (item.has_comma or in_set) else None


def _equals_sign(item: _Item) -> int:
    return next(word.start for word in item.words if word.key == "=")


def _conjuncts(m: Machine, part: When, opens: bool) -> Script:
    """Each spelling of an optional test as a test of its own. One that `opens` the clause needs no AND."""
    result: list[Part] = []
    for when, flat in _variants(m, part):
        words = tokens(m, flat)
        if not words:
            continue
        start = words[0].end if words[0].key == "AND" else 0
        is_test = _is_whole(words) and not any(word.outermost and word.key in _ENDS_CONDITION for word in words)
        if is_test and (start or opens) and Missing() not in flat:
            result += [" AND (NOT ", Bound(boolean(when)), " OR (", *_solid(cut(flat, start, len(plain(flat)))), ")) "]
        else:
            result.append(When(when, _solid(flat)))
    is_merged = any(isinstance(each, Bound) for each in result)
    return result if is_merged and (not opens or not any(isinstance(each, When) for each in result[:1])) else [part]


def _with_defaults(m: Machine, script: Script) -> Script:
    """An INSERT whose optional columns and values go together lists them all. A generated key stays optional."""
    columns, values, seen = list[When](), list[When](), set[str]()

    def collect(parts: Script) -> None:
        for part in _settled(m, parts):
            if isinstance(part, Trim):
                collect([part.prefix, *part.parts])
            elif isinstance(part, str):
                seen.update(word.text.lower() for word in tokens(m, (part,)))
            elif isinstance(part, When) and seen.isdisjoint(("update", "select")):
                (columns if seen.isdisjoint(("values", "value")) else values).append(part)

    collect(script)
    if [each.condition for each in columns] != [each.condition for each in values]:
        return script
    tables = [table for table in m.environment.schema.values() if table.sql_name in seen]
    generated = {column.name for table in tables for column in table.columns if column.generated}
    swaps: dict[int, Script] = {}
    for column, value in zip(columns, values, strict=True):
        name, given = _item(m, column), _item(m, value)
        if name and given and len(name.words) == 1 and name.words[0].text.lower() not in generated:
            chosen = [
                " CASE WHEN ",
                Bound(boolean(value.condition)),
                " THEN ",
                *_solid(given.core),
                " ELSE DEFAULT END",
            ]
            swaps[id(column)] = _solid((*name.before, *name.core, *name.after))
            swaps[id(value)] = [*_solid(given.before), *chosen, *_solid(given.after)]

    def swapped(parts: Script) -> Iterator[Part]:
        for part in _settled(m, parts):
            yield from (
                [replace(part, parts=[*swapped(part.parts)])] if isinstance(part, Trim) else swaps.get(id(part), [part])
            )

    return list(swapped(script))
