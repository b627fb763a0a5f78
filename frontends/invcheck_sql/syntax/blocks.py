"""The bodies of triggers, procedures and DO, in PL/pgSQL or MySQL's stored programs.

Only sequences and IF are read. A loop has no place in the IR, so a body with one is not modelled.
"""

from __future__ import annotations

from dataclasses import dataclass

from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.errors import unsupported
from invcheck_sql.syntax.words import Words

_ENDS = ("END", "ELSE", "ELSIF", "ELSEIF", "EXCEPTION")
_NOT_READ = ("LOOP", "WHILE", "REPEAT", "FOR", "FOREACH", "CASE")


@dataclass(frozen=True)
class Plain:
    words: Words


@dataclass(frozen=True)
class Declaration:
    words: Words  # From the variable's name on.


@dataclass(frozen=True)
class Branch:
    condition: Words
    then: Block
    otherwise: Block


@dataclass(frozen=True)
class Handlers:
    """The EXCEPTION part of a block."""

    bodies: Block


Block = tuple[Plain | Declaration | Branch | Handlers, ...]


def read_block(words: Words) -> Block:
    cursor = Cursor(words)
    declared: list[Declaration] = []
    if cursor.take("DECLARE"):
        while not cursor.done and not cursor.at("BEGIN"):
            cursor.take("DECLARE")
            declared.append(Declaration(_until_semicolon(cursor)))
    block = (*declared, *_sequence(cursor))
    if not cursor.done:
        raise cursor.unexpected("the end of the body")
    return block


def _sequence(cursor: Cursor) -> Block:
    block: Block = ()
    while not cursor.done and not cursor.at(*_ENDS, "WHEN"):
        block += _statement(cursor)
    return block


def _statement(cursor: Cursor) -> Block:
    if keyword := cursor.at(*_NOT_READ):
        raise unsupported(f"{keyword} in a body")
    if cursor.take(";"):
        return ()
    if cursor.take("DECLARE"):
        return (Declaration(_until_semicolon(cursor)),)
    if cursor.take("IF"):
        return (_branch(cursor),)
    if not cursor.take("BEGIN"):
        return (Plain(_until_semicolon(cursor)),)
    block = _sequence(cursor)
    if cursor.take("EXCEPTION"):
        while cursor.take("WHEN"):
            cursor.until("THEN")
            cursor.expect("THEN")
            block += (Handlers(_sequence(cursor)),)
    cursor.expect("END")
    return block


def _branch(cursor: Cursor) -> Branch:
    condition = cursor.until("THEN")
    cursor.expect("THEN")
    then = _sequence(cursor)
    if cursor.take("ELSIF", "ELSEIF"):
        return Branch(condition, then, (_branch(cursor),))
    otherwise = _sequence(cursor) if cursor.take("ELSE") else ()
    cursor.expect("END IF")
    return Branch(condition, then, otherwise)


def _until_semicolon(cursor: Cursor) -> Words:
    words = cursor.until(";")
    cursor.take(";")
    return words
