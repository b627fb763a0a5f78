"""How entities and their associations appear in a FROM clause."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from invcheck_ir.values import show_value
from invcheck_java.libraries.jpa.context.database import Database
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Attribute,
    Column,
    Embedded,
    Entity,
    Linked,
    ToOne,
    columns_of,
    named,
)
from invcheck_java.libraries.jpa.sql import nodes
from invcheck_java.libraries.jpa.sql.nodes import Literal, Name, Node, Table

_WORD = re.compile(r"""('[^']*'|`[^`]*`|"[^"]*"|[\w.]+\(?)""")


class Source:
    """An entity under an alias, with the tables and columns of its subclasses."""

    def __init__(self, database: Database, entity: Entity, alias: str) -> None:
        self._database, self.entity, self.alias = database, entity, alias
        self.family = database.mappings.family(entity)
        if any(each.table != entity.table for each in self.family):
            message = f"a query over all subclasses of {entity.name}, each with its own table, is not modelled"
            raise database.unreadable("unsupported-query", message, (each.table for each in self.family))
        self._keys = {table: each.key_in(table) for each in (entity, *self.family) for table in each.tables}
        columns = [*entity.key, *(column for each in self.family for column in columns_of(each.attributes))]
        if len(self.family) > 1 and entity.discriminator:
            columns.append(entity.discriminator[0])
        elif len(self.family) > 1:
            columns += [key[0] for key in self._keys.values()]
        self.columns = list({each.place: each for each in columns}.values())

    def name(self, column: Column) -> Name:
        return Name(self._alias_of(column.table), column.name)

    def names(self, columns: Sequence[Column]) -> tuple[Node, ...]:
        return tuple(map(self.name, columns))

    def _alias_of(self, table: str) -> str:
        position = list(self._keys).index(table) if table in self._keys else 0
        return f"{self.alias}_{position}" if position else self.alias

    def tables(self, outer: bool = False, first: str = "") -> tuple[Table, ...]:
        """The `first` table has no condition, and the others are joined to it."""
        first = first if first in self._keys else self.entity.table
        tables = [Table(first, self._alias_of(first), outer=outer)]
        for table in (each for each in self._keys if each != first):
            on = nodes.equal(self.names(self._keys[table]), self.names(self._keys[first]))
            tables.append(Table(table, self._alias_of(table), on, outer or table not in self.entity.tables))
        return tuple(tables)

    @property
    def condition(self) -> Node | None:
        """What a row must meet to be one of these entities."""
        entity, conditions = self.entity, list[Node | None]()
        if entity.discriminator and entity.cls is not entity.root and len(entity.tables) == 1:
            kinds = (each.discriminator for each in self.family if each.discriminator)
            values = tuple(Literal(show_value(value, column.type)) for column, value in kinds)
            conditions.append(nodes.operation("in", self.name(entity.discriminator[0]), nodes.Listed(values)))
        if entity.soft_delete:
            column, deleted = entity.soft_delete
            conditions.append(nodes.operation("=", self.name(column), Literal(str(not deleted).lower())))
        return nodes.all_of((*conditions, restriction(self._database, entity.restriction, entity.table, self.alias)))

    def select(self, where: Node | None) -> nodes.Select:
        return nodes.Select(self.names(self.columns), self.tables(), nodes.all_of((where, self.condition)))


def restriction(database: Database, text: str, table: str, alias: str) -> Node | None:
    """The SQL of an annotation, with the alias before each of the table's columns."""
    found = database.table(table)
    columns = {each.name for each in found.columns} if found else set()
    parts = (Name(alias, name) if (name := word.strip('`"').lower()) in columns else word for word in _WORD.split(text))
    return nodes.Listed((nodes.Phrase(tuple(parts)),)) if text else None


@dataclass(frozen=True)
class Reach:
    """The tables that lead from an owner to the members of one of its associations."""

    tables: tuple[Table, ...]  # The first has no condition of its own.
    pointing: tuple[Node, ...]  # The columns of the first table that must equal the owner's.
    condition: Node | None  # What else its rows must meet.
    source: Source | None  # The target. With none, a member is the values of `columns`.
    columns: tuple[Column, ...]  # What is selected of each member.
    outputs: tuple[Node, ...]
    order_by: tuple[Node, ...] = ()

    def joined(self, owner: Sequence[Node], also: Node | None = None) -> tuple[Table, ...]:
        first, *rest = self.tables
        tables = [replace(first, on=nodes.all_of((nodes.equal(self.pointing, owner), self.condition))), *rest]
        return (*tables[:-1], replace(tables[-1], on=nodes.all_of((tables[-1].on, also))))

    def select(self, owners: Sequence[Sequence[Node]]) -> nodes.Select:
        where = nodes.all_of((nodes.among(self.pointing, owners), self.condition))
        return nodes.Select(self.outputs, self.tables, where, order_by=self.order_by)


def owner_side(entity: Entity, attribute: ToOne | Linked) -> tuple[Column, ...]:
    """The columns of the owner's row from which an association is followed."""
    return attribute.columns if isinstance(attribute, ToOne) else attribute.owner_referenced or entity.key


def far_side(attribute: ToOne | Linked) -> tuple[Column, ...]:
    """The columns that must equal those of `owner_side`."""
    return attribute.referenced if isinstance(attribute, ToOne) else attribute.owner_columns


def reach(database: Database, attribute: ToOne | Linked, alias: str, outer: bool = False, whole: bool = True) -> Reach:
    """Unless `whole`, it stops at a join table whose targets lie in another service, and gives their keys."""
    pointing = far_side(attribute)
    if isinstance(attribute, ToOne) or not (attribute.element or attribute.target_columns):
        source = Source(database, database.mappings.target(attribute), alias)
        return _to_target(database, attribute, source, pointing, outer)
    link = f"{alias}_link"
    held = columns_of([attribute.element]) if attribute.element else attribute.target_columns
    names = tuple(Name(link, each.name) for each in held)
    table = Table(attribute.table, link, outer=outer)
    condition = restriction(database, attribute.link_restriction, attribute.table, link)
    by_index = (Name(link, attribute.index.name),) if attribute.index else ()
    to_link = Reach((table,), tuple(Name(link, each.name) for each in pointing), condition, None, held, names, by_index)
    if attribute.element:
        parts = attribute.element.attributes if isinstance(attribute.element, Embedded) else ()
        return replace(to_link, order_by=by_index or tuple(_ordering(attribute, parts, held, link, None)))
    target = database.mappings.target(attribute)
    if not whole and database.are_apart(attribute.table, target.table):
        return to_link
    onward = _to_target(database, attribute, Source(database, target, alias), target.key, outer)
    tables, order_by = (table, *onward.joined(names)), by_index or onward.order_by
    return replace(onward, tables=tables, pointing=to_link.pointing, condition=condition, order_by=order_by)


def _to_target(
    database: Database, attribute: ToOne | Linked, source: Source, pointing: Sequence[Column], outer: bool
) -> Reach:
    target, condition, order_by = source.entity, source.condition, tuple[Node, ...]()
    if isinstance(attribute, Linked):
        condition = nodes.all_of((condition, restriction(database, attribute.restriction, target.table, source.alias)))
        if attribute.index and not attribute.target_columns:
            order_by = (source.name(attribute.index),)
        else:
            order_by = tuple(_ordering(attribute, (*target.id, *target.attributes), target.key, source.alias, source))
    tables, columns = source.tables(outer, pointing[0].table), tuple(source.columns)
    return Reach(tables, source.names(pointing), condition, source, columns, source.names(columns), order_by)


def _ordering(
    attribute: Linked, among: Sequence[Attribute], usual: Sequence[Column], alias: str, source: Source | None
) -> Iterator[Node]:
    """The keys of an @OrderBy. A word that names no attribute is a column."""
    for item in attribute.order_by.split(",") if attribute.order_by else ():
        words = item.split()
        path = words.pop(0) if words and words[0].lower() not in ("asc", "desc") else ""
        found: Attribute | None = None
        for step in path.split("."):
            found = named(found.attributes if isinstance(found, Embedded) else among, step)
        columns = columns_of([found]) if found else () if path else usual
        keys = [source.name(each) if source else Name(alias, each.name) for each in columns]
        for key in keys or [Name(alias, path.lower())]:
            yield nodes.operation("desc", key) if "desc" in map(str.lower, words) else key
