"""DDL that a migration runs only if the database still needs it.

MySQL has no `ADD INDEX IF NOT EXISTS`, so migrations ask `information_schema` and then PREPARE the statement, or call
a procedure that does so. On PostgreSQL they use DO. Whichever way the test goes, the schema ends up as the statement
would leave it. So the statement is run, and it is no mistake if its work is already done.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from invcheck_ir.schema import Dialect
from invcheck_sql.syntax.blocks import Block, Branch, Handlers, Plain
from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.errors import unsupported
from invcheck_sql.syntax.words import Kind, Words, split_at_commas, split_words

_VERBS = ("CREATE", "ALTER", "DROP", "RENAME")
_DEFINED = ("table", "index", "trigger", "rule", "view", "type", "domain", "function", "policy")
_CATALOG = re.compile(r"information_schema|pg_\w+|to_reg\w+")
_UNKNOWN_PART = " ? "


@dataclass(frozen=True)
class Variable:
    """A user variable of MySQL's."""

    texts: tuple[str, ...]  # What it may hold, with a `?` for each part that is not known.
    from_catalog: bool  # It was chosen by a look at the database's own definitions.
    chosen: bool  # Its value depends on a condition or a query.


def evaluate(words: Words, variables: Mapping[str, Variable]) -> Variable:
    used = [variables[word.name] for word in words if word.name in variables]
    from_catalog = _asks_catalog(words) or any(each.from_catalog for each in used)
    chosen = any(word.key in ("IF", "CASE", "FROM") for word in words) or any(each.chosen for each in used)
    return Variable(tuple(_texts(Cursor(words), variables)), from_catalog, chosen)


def _texts(cursor: Cursor, variables: Mapping[str, Variable]) -> Iterator[str]:
    while not cursor.done:
        if cursor.take("CONCAT"):
            parts = split_at_commas(cursor.group())
            yield "".join(_sole_text(part, variables) for part in parts)
        elif cursor.take("@"):
            known = variables.get(cursor.next().name)
            yield from known.texts if known else ()
        elif (word := cursor.next()).kind is Kind.STRING:
            yield word.text


def _sole_text(words: Words, variables: Mapping[str, Variable]) -> str:
    if words and words[0].key in ("DATABASE", "SCHEMA"):
        return "current_schema"
    value = evaluate(words, variables)
    return value.texts[0] if len(value.texts) == 1 and not value.chosen else _UNKNOWN_PART


def prepared_ddl(variable: Variable) -> list[Words]:
    """The DDL that EXECUTE runs from a variable: one statement, or none if it only queries."""
    candidates = [split_words(text, Dialect.MYSQL) for text in variable.texts if _is_ddl(text)]
    unknown = not variable.texts or any(_UNKNOWN_PART in text for text in variable.texts if _is_ddl(text))
    if unknown or len(candidates) > 1 or (candidates and variable.chosen and not variable.from_catalog):
        raise unsupported("DDL that is put together or chosen at run time")
    return [[word for word in words if word.key != ";"] for words in candidates]


def statements_in(block: Block, asked: bool = False) -> Iterator[Words]:
    """The statements of a DO or a procedure. `asked` says that an earlier one has looked at the catalog."""
    for each in block:
        if isinstance(each, Plain):
            asked = asked or _asks_catalog(each.words)
            if each.words[0].key not in ("RAISE", "NULL", "PERFORM", "RETURN"):
                yield each.words
        elif isinstance(each, Handlers) and any(statements_in(each.bodies)):
            raise unsupported("an exception handler that runs SQL")
        elif isinstance(each, Branch):
            arms = [list(statements_in(arm, asked)) for arm in (each.then, each.otherwise)]
            defining = [any(words[0].key in (*_VERBS, "EXECUTE") for words in arm) for arm in arms]
            if all(defining) or (any(defining) and not (asked or _asks_catalog(each.condition))):
                raise unsupported("DDL that is chosen at run time")
            yield from (*arms[0], *arms[1])


def defines(body: Words, routines: Mapping[str, Words]) -> bool:
    """Whether a body might change a table's definition. Many only move data or set sequences."""
    mentioned = set(re.findall(r"\w+", " ".join(word.text for word in body).lower()))
    return not mentioned.isdisjoint((*_DEFINED, *routines))


def _asks_catalog(words: Words) -> bool:
    return any(_CATALOG.fullmatch(word.name) for word in words)


def _is_ddl(text: str) -> bool:
    return text.lstrip().upper().startswith(tuple(f"{verb} " for verb in _VERBS))
