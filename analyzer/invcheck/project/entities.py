"""Lets a manifest speak of entity classes and their fields, where the analysis speaks of tables and columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from invcheck_ir.schema import Schema, Table
from invcheck_java.libraries.jpa import EntityTable
from invcheck_sql import quote_name

_NAME = r"[^\W\d]\w*"
_STRING = r"'(?:[^']|'')*'"
_RANGE = re.compile(rf"{_STRING}|(?:\b(?:FOR|FROM|JOIN)\b|,)\s*(?:{_NAME}\.)?({_NAME})(?:\s+AS)?\s+({_NAME})", re.I)
_PATH = re.compile(rf"""{_STRING}|"[^"]*"|(\b(?:FOR|FROM|JOIN)\s+|,\s*)?\b({_NAME}(?:\.{_NAME})*)(?![\w(])""", re.I)


@dataclass(frozen=True)
class Mapped:
    """A table, and the classes behind it."""

    table: Table
    entity: EntityTable

    @property
    def classes(self) -> tuple[str, ...]:
        return self.entity.classes

    def stores(self, name: str) -> bool:
        """Whether it holds the class with this simple or qualified name."""
        return any(f".{each}".endswith(f".{name}") for each in self.classes)


def mapped_tables(tables: Schema, entities: Sequence[EntityTable]) -> list[Mapped]:
    found = []
    for entity in entities:
        named = [table for table in tables.values() if table.sql_name == entity.name]
        own = [table for table in named if table.service == entity.service]
        found += [Mapped(table, entity) for table in own or named[:1]]
    return found


def table_named_like(name: str, tables: Schema) -> Table | None:
    """For a class that JPA does not map: `OrderLine` stands for `order_line` or `order_lines`."""
    word = name.rpartition(".")[2].lower()
    spellings = (word, f"{word}s", f"{word}es", f"{word[:-1]}ies")
    return next((table for table in tables.values() if table.sql_name.replace("_", "") in spellings), None)


def in_sql_names(rule: str, tables: Schema, mapped: Sequence[Mapped]) -> str:
    """The rule with a table for each entity that it names, and a column for each field. SQL's own names win."""
    sql_names = {table.sql_name for table in tables.values()}

    def holders(name: str) -> list[Mapped]:
        if name.lower() in sql_names:
            return [each for each in mapped if each.table.sql_name == name.lower()]
        return [each for each in mapped if each.stores(name)]

    aliases = {alias.lower(): found for name, alias in _RANGE.findall(rule) if name and (found := holders(name))}

    def respelled(match: re.Match[str]) -> str:
        if not match[2]:
            return match[0]
        start, (first, *rest) = match[1] or "", match[2].split(".")
        is_alias = bool(rest) and first.lower() in aliases
        found = aliases[first.lower()] if is_alias else holders(first)
        if not found or not (rest or start):
            return match[0]
        if not is_alias and first.lower() not in sql_names:
            first = quote_name(found[0].table.sql_name)
        return start + ".".join((first, *(next(_columns(found, rest), None) or rest)))

    return _PATH.sub(respelled, rule)


def _columns(holders: Sequence[Mapped], path: list[str]) -> Iterator[list[str]]:
    """The column of a field. `order.customer.id` is the column that refers to the customer."""
    for each in holders:
        if len(path) == 1 and any(column.name == path[0].lower() for column in each.table.columns):
            return
        fields = each.entity.fields
        through_key = path[:-1] if path[-1:] == ["id"] else path
        if column := fields.get(".".join(path)) or fields.get(".".join(through_key)):
            yield [quote_name(column)]
