"""Which rows a statement depends on, as predicates: those that its text names, and those that its constraints seek."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

from invcheck_ir.build import and_, apply, conjuncts
from invcheck_ir.expr import TRUE, Aggregate, Apply, ColumnRef, Exists, Expr, In, Op, Select, Source
from invcheck_ir.footprint import EXISTENCE, statement_footprint, tables_of
from invcheck_ir.schema import Action, Schema, Table, references_to
from invcheck_ir.statements import Delete, Insert, Statement, Update
from invcheck_ir.walk import find, outer_aliases

_SOUGHT = "sought row"  # An alias that no statement can have.


@dataclass(frozen=True)
class Read:
    """A row that fails `condition` makes no difference to the statement."""

    table: str
    alias: str
    condition: Expr  # Over this row and the statement's parameters.
    used: frozenset[str] = frozenset()  # The columns whose values matter once the row matches.
    joined: Expr = TRUE  # It has partners in the statement's other tables.
    by_constraint: bool = False  # Then it is the latest committed rows that count, whatever the isolation level.


def increments(statement: Statement) -> frozenset[str]:
    """The columns that it only adds to or takes from. Two such writes give the same result in either order."""
    if not isinstance(statement, Update):
        return frozenset()
    mentions = Counter(each.column for each in find(statement, ColumnRef) if each.alias == statement.alias)
    return frozenset(
        each.column
        for each in statement.assignments
        if isinstance(each.value, Apply) and each.value.op in (Op.ADD, Op.SUB) and mentions[each.column] == 1
        if each.value.operands[0] == ColumnRef(statement.alias, each.column, each.value.operands[0].type)
    )


def reads_of(statement: Statement, schema: Schema) -> list[Read]:
    reads = list(_text_reads(statement, statement, (), ()))
    if not isinstance(statement, Select):
        reads += _constraint_reads(statement, schema)
    return list(dict.fromkeys(reads))


def further_reads(statement: Statement, schema: Schema) -> Iterator[Read]:
    """What else may decide how a write ends: the columns that its checks see, and all that a cascade reaches."""
    if isinstance(statement, Select):
        return
    places = statement_footprint(statement, schema).reads
    cascades = any(
        (key.on_delete, key.on_update) != (Action.RESTRICT, Action.RESTRICT)
        for _, key in references_to(schema, statement.table)
    )
    upserts = isinstance(statement, Insert) and statement.on_conflict and statement.on_conflict.assignments
    for table in tables_of(places):
        columns = frozenset(column for name, column in places if name == table and column != EXISTENCE)
        if upserts or (cascades and not isinstance(statement, Insert)):
            yield Read(table, _SOUGHT, TRUE, columns, by_constraint=True)
        elif table == statement.table and not isinstance(statement, Insert):
            yield Read(table, statement.alias, _own(statement.alias, conjuncts(statement.where)), columns)


def _text_reads(node: object, whole: Statement, around: Sequence[Source], given: Sequence[Expr]) -> Iterator[Read]:
    """`around` are the tables of the enclosing queries, and `given` is what those queries require of them."""
    if isinstance(node, Select | Update | Delete):
        sources = node.sources if isinstance(node, Select) else (Source(node.alias, node.table),)
        inner = [each for each in sources if not each.outer]
        around = [*around, *(Source(each.alias, each.relation) for each in inner if isinstance(each.relation, str))]
        given = [*given, *conjuncts(node.where), *(part for each in inner for part in conjuncts(each.on))]
        for source in sources:
            if isinstance(source.relation, str):
                # A row that an outer join matches takes the place of the padding, whatever WHERE then says of it.
                kept = [each for each in given if not source.outer or source.alias not in outer_aliases(each)]
                yield _read(whole, source.relation, source.alias, around, [*kept, *conjuncts(source.on)])
    if isinstance(node, In) and node.query.limit is None and node.query.offset is None and not node.query.group_by:
        equal = apply(Op.EQ, node.operand, node.query.outputs[0].value)
        given = [*given, apply(Op.COALESCE, equal, TRUE)]
    if isinstance(node, Source) and not isinstance(node.relation, str):
        yield from _text_reads(node.relation, whole, (), ())
        node = node.on
    children = [getattr(node, each.name) for each in fields(node)] if is_dataclass(node) else node
    for child in children if isinstance(children, list | tuple) else ():
        yield from _text_reads(child, whole, around, given)


def _read(whole: Statement, table: str, alias: str, around: Sequence[Source], given: Sequence[Expr]) -> Read:
    partners = tuple(each for each in around if each.alias != alias)
    known = {alias, *(each.alias for each in partners)}
    usable = [each for each in dict.fromkeys(given) if _is_plain(each) and known.issuperset(outer_aliases(each))]
    own = _own(alias, usable)
    joins = [each for each in usable if each not in conjuncts(own)]
    used = Counter(each for each in find(whole, ColumnRef) if each.alias == alias) - Counter(find(own, ColumnRef))
    columns = frozenset(each.column for each in used)
    if isinstance(whole, Update) and alias == whole.alias:
        columns -= increments(whole)
    return Read(table, alias, own, columns, Exists(Select((), partners, and_(*joins))) if joins else TRUE)


def _is_plain(expr: Expr) -> bool:
    return not any(find(expr, Select)) and not any(find(expr, Aggregate))


def _own(alias: str, conditions: Sequence[Expr]) -> Expr:
    return and_(*(each for each in conditions if _is_plain(each) and set(outer_aliases(each)) <= {alias}))


def _constraint_reads(statement: Insert | Update | Delete, schema: Schema) -> Iterator[Read]:
    table = schema[statement.table]
    if isinstance(statement, Insert):
        for row in statement.rows:
            yield from _key_reads(statement, table, dict(zip(statement.columns, row, strict=True)), schema)
        return
    stored = {each.column: each.value for each in statement.assignments} if isinstance(statement, Update) else {}
    yield from _key_reads(statement, table, stored, schema)
    for child, key in references_to(schema, table.name):
        if isinstance(statement, Delete) or not stored.keys().isdisjoint(key.parent_columns):
            target = [ColumnRef(statement.alias, name, table.column(name).type) for name in key.parent_columns]
            links = [_equals(child, name, value) for name, value in zip(key.columns, target, strict=True)]
            where = and_(_own(statement.alias, conjuncts(statement.where)), *links)
            joined = Exists(Select((), (Source(statement.alias, table.name),), where))
            yield Read(child.name, _SOUGHT, TRUE, frozenset(key.columns), joined, by_constraint=True)


def _key_reads(statement: Statement, table: Table, stored: Mapping[str, Expr], schema: Schema) -> Iterator[Read]:
    """The rows that might clash with one that stores these values, and those that it refers to."""
    known = {name: value for name, value in stored.items() if _is_plain(value) and not outer_aliases(value)}
    for key in table.keys:
        partial = frozenset(each.column for each in find(key.where, ColumnRef))
        fresh = isinstance(statement, Insert) and not stored.keys() >= set(key.columns)
        if not fresh and not stored.keys().isdisjoint({*key.columns, *partial}):
            same = and_(*(_equals(table, name, known[name]) for name in key.columns if name in known))
            yield Read(table.name, _SOUGHT, same, partial.union(key.columns), by_constraint=True)
    for reference in table.foreign_keys:
        if not stored.keys().isdisjoint(reference.columns):
            parent, pairs = schema[reference.parent], zip(reference.columns, reference.parent_columns, strict=True)
            same = and_(*(_equals(parent, theirs, known[mine]) for mine, theirs in pairs if mine in known))
            yield Read(parent.name, _SOUGHT, same, frozenset(reference.parent_columns), by_constraint=True)


def _equals(table: Table, column: str, value: Expr) -> Expr:
    return apply(Op.EQ, ColumnRef(_SOUGHT, column, table.column(column).type), value)
