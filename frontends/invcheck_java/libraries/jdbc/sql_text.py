"""Recovers SQL statements from a text that the application has built.

A text that differs by path gives one statement for each spelling. A value that is spliced in becomes a parameter.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, takewhile

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Apply, Const, Expr, Op
from invcheck_ir.source import Diagnostic
from invcheck_ir.statements import Token
from invcheck_ir.values import Type
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.limits import MOST_SPELLINGS

_HOLE = "\0"
# What may come before a spliced text for it to be a value, and not a piece of SQL such as a table's name.
_BEFORE_VALUE = ("=", "<", ">", "+", "-", "*", "/", "LIKE", "LIMIT", "OFFSET", "BETWEEN")
_AFTER_ORDER = ("LIMIT", "OFFSET", "FETCH", "FOR", "LOCK", ";")
_HINT = "docs/sql.md lists the SQL that is read"
_Pieces = tuple[str | Expr, ...]


@dataclass(frozen=True)
class Spelling:
    condition: Expr
    text: str  # With a `?` for each spliced value.
    spliced: dict[int, Expr]  # By position among all the `?`, counted from 0.
    unread: Diagnostic | None = None  # Why the text is only a likeness of what runs.


def spellings(m: Machine, text: Expr) -> list[Spelling]:
    match m.terms.definition(text):
        case Apply(Op.TRIM, (inner,)):
            return spellings(m, inner)
        case Apply(Op.REPLACE, (inner, Const(str(old)), Const(str(new)))) if old and not {"?", "'"} & {*old, *new}:
            found_inside = spellings(m, inner)
            if all(value.type is not Type.TEXT for each in found_inside for value in each.spliced.values()):
                return [replace(each, text=each.text.replace(old, new)) for each in found_inside]
    found = list(islice(_unfold(m, (text,), TRUE, ()), MOST_SPELLINGS + 1))
    if len(found) > MOST_SPELLINGS:
        message = f"this SQL has more than {MOST_SPELLINGS} possible texts"
        m.unreadable(message, "lower --loop", "dynamic-sql")
    conditions: dict[_Pieces, Expr] = {}
    for condition, pieces in found:
        joined = tuple(
            each
            for literal, run in groupby(pieces, lambda piece: isinstance(piece, str))
            for each in (["".join(map(str, run))] if literal else run)
        )
        conditions[joined] = m.terms.or_(conditions.get(joined, FALSE), condition)
    return [_parameterize(m, condition, pieces) for pieces, condition in conditions.items()]


def _unfold(m: Machine, pending: tuple[Expr, ...], when: Expr, done: _Pieces) -> Iterator[tuple[Expr, _Pieces]]:
    terms = m.terms
    if not terms.possible(m.guard, when):
        return
    if not pending:
        yield when, done
        return
    first, rest = pending[0], pending[1:]
    values = terms.values(first, terms.and_(m.guard, when))
    match terms.definition(first):
        case Const(value):
            yield from _unfold(m, rest, when, (*done, "null" if value is None else str(value)))
        case Apply(Op.CONCAT, parts):
            yield from _unfold(m, (*parts, *rest), when, done)
        case Apply(Op.IF, (condition, then, otherwise)) if not (_in_quotes(done) and values is None):
            yield from _unfold(m, (then, *rest), terms.and_(when, condition), done)
            yield from _unfold(m, (otherwise, *rest), terms.and_(when, terms.not_(condition)), done)
        case Apply(Op.CAST, (inner,)) if not values or (len(values) > 1 and not _in_name(done)):
            yield from _unfold(m, rest, when, (*done, inner))
        case _ if values and not (_in_quotes(done) and len(values) > 1):
            for value in values:
                spelled = Const(value, Type.TEXT)
                yield from _unfold(m, (spelled, *rest), terms.and_(when, terms.apply(Op.SAME, first, spelled)), done)
        case _:
            yield from _unfold(m, rest, when, (*done, first))


def _in_quotes(pieces: _Pieces) -> bool:
    return sum(piece.count("'") for piece in pieces if isinstance(piece, str)) % 2 == 1


def _in_name(pieces: _Pieces) -> bool:
    return bool(pieces) and isinstance(pieces[-1], str) and (pieces[-1][-1:].isalnum() or pieces[-1].endswith("_"))


def _parameterize(m: Machine, condition: Expr, pieces: Sequence[str | Expr]) -> Spelling:
    template = "".join(piece if isinstance(piece, str) else _HOLE for piece in pieces)
    given = [piece for piece in pieces if not isinstance(piece, str)]
    if order := _unknown_order(m.environment.reader.tokens(template)):  # Without it, rows come in any order.
        start, stop = order
        del given[template.count(_HOLE, 0, start) : template.count(_HOLE, 0, stop)]
        template = template[:start] + template[stop:]
    values = iter(given)
    words = m.environment.reader.tokens(template)
    text, end, spliced, unread = "", 0, {}, None
    for at, word in enumerate(words):
        for _ in range(template.count(_HOLE, words[at - 1].end if at else 0, word.start)):
            next(values)  # It is in a comment.
        if _HOLE not in word.text:
            continue
        value = next(values) if word.key else _quoted(m, word.text, values)
        if word.key and value.type is Type.TEXT and not _expects_value(words[:at]):
            unread = Diagnostic("dynamic-sql", "part of this SQL is not known until run time", m.span, _HINT)
        elif value.type is Type.TEXT:
            m.note(
                "spliced-sql",
                "text that is spliced into SQL is taken as one value",
                "text that could change the statement is not searched",
            )
        text, end = text + template[end : word.start], word.end
        spliced[m.environment.reader.count_parameters(text)] = value
        text += "?"
    return Spelling(condition, text + template[end:], spliced, unread)


def _unknown_order(words: Sequence[Token]) -> tuple[int, int] | None:
    """The start and end of an ORDER BY that is not known until run time."""
    start = next((at for at, word in enumerate(words) if word.key == "ORDER" and word.outermost), len(words))
    clause = list(takewhile(lambda word: not (word.outermost and word.key in _AFTER_ORDER), words[start:]))
    is_unknown = any(_HOLE in word.text for word in clause) and not any(word.key == "?" for word in clause)
    return (clause[0].start, clause[-1].end) if is_unknown else None


def _expects_value(before: Sequence[Token]) -> bool:
    keys = [word.key for word in before]
    row = keys[keys.index("VALUES") + 1 :] if "VALUES" in keys else []
    return bool(keys) and (keys[-1] in _BEFORE_VALUE or (row[:1] == ["("] and row.count("(") > row.count(")")))


def _quoted(m: Machine, content: str, values: Iterator[Expr]) -> Expr:
    if content == _HOLE:
        return _unescaped(m, next(values))
    parts = (next(values) if part == _HOLE else const(part) for part in re.split(f"({_HOLE})", content) if part)
    return m.terms.apply(Op.CONCAT, *(m.terms.cast(_unescaped(m, part), Type.TEXT) for part in parts))


def _unescaped(m: Machine, value: Expr) -> Expr:
    """The database undoes the doubling of quotes."""
    match m.terms.definition(value):
        case Apply(Op.REPLACE, (text, Const("'"), Const("''"))):
            return text
    return value
