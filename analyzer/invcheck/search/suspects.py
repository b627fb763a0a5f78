"""Where the code looks as if it could lose an update or insert a row twice, judged from the flow of its values.

These are guesses, which tell the solver where to look. One pass over a body finds, for each variable, the cells that
its value comes from, and the cells and queries that it is a test of.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Apply, ColumnRef, Const, Expr, Op, Parameter, Select, Var
from invcheck_ir.footprint import Place
from invcheck_ir.memo import remembered
from invcheck_ir.program import Execute, Functionality, Let, instructions
from invcheck_ir.schema import Schema, Table
from invcheck_ir.statements import Insert, Update
from invcheck_ir.values import Type, Value
from invcheck_ir.walk import aliases_in, find, outer_aliases

_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIVIDE, Op.QUOTIENT)
_LISTED = " listed"  # After a query's name: its later rows are looked at, so the code expects several.


class Style(Enum):
    """How an UPDATE comes by the value that it stores in a column."""

    COMPUTED = "computed"  # By arithmetic on what an earlier query read there.
    ADDED = "added"  # By arithmetic on what is there now.
    CHECKED = "checked"  # It is a constant, stored after a test of what an earlier query read there.
    CONSTANT = "constant"
    WRITTEN_BACK = "written back"  # It is what an earlier query read there.
    OTHER = "other"


@dataclass(frozen=True)
class Store:
    place: Place
    style: Style
    constants: frozenset[Value] = frozenset()


@dataclass(frozen=True)
class CheckedInsert:
    """An INSERT that depends on whether a query finds a row with the same values in these columns."""

    table: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Habits:
    stores: tuple[Store, ...]
    inserts: tuple[CheckedInsert, ...]


@dataclass(frozen=True)
class _Flow:
    copied: frozenset[Place] = frozenset()  # The value may be that of one of these cells.
    computed: frozenset[Place] = frozenset()  # It may be the result of arithmetic on one.
    constants: frozenset[Value] = frozenset()
    tested: frozenset[Place | str] = frozenset()  # The cells, and the queries by name, that it depends on in any way.

    def __or__(self, other: "_Flow") -> "_Flow":
        return _Flow(*(mine | theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass
class _Reader:
    schema: Schema
    flows: dict[str, _Flow] = field(default_factory=dict)  # By variable.
    queries: dict[str, Select] = field(default_factory=dict)

    def flow(self, expr: Expr, arguments: Sequence[Expr] = ()) -> _Flow:
        match expr:
            case Const(value) if value is not None:
                return _Flow(constants=frozenset([value]))
            case Var(name):
                return self.flows.get(name, _Flow())
            case Parameter(index):
                return self.flow(arguments[index])
            case Apply(Op.SAME):  # This is how an ORM tells whether an entity has changed, and no test by the code.
                return _Flow()
            case Apply(op, operands):
                return _combined(op, [self.flow(each, arguments) for each in operands])
            case _:
                return _Flow()

    def note_query(self, execute: Execute, query: Select) -> None:
        self.queries[execute.name] = query
        tables = aliases_in(query)
        filters = {(tables[each.alias], each.column) for each in find(query.where, ColumnRef) if each.alias in tables}
        self.flows[execute.count.name] = found = _Flow(tested=frozenset({execute.name, *filters}))
        for column, output in enumerate(query.outputs):
            flow = found  # Of a count, or of EXISTS.
            if isinstance(output.value, ColumnRef) and output.value.alias in tables:
                cell = frozenset([(tables[output.value.alias], output.value.column)])
                flow = _Flow(copied=cell, tested=cell)
            self.flows[execute.cell(0, column).name] = flow
            listed = flow | _Flow(tested=frozenset([execute.name + _LISTED]))
            self.flows.update((execute.cell(row, column).name, listed) for row in range(1, execute.width))

    def stores(self, execute: Execute, update: Update) -> Iterator[Store]:
        table, tested = self.schema[update.table], self.flow(execute.guard).tested
        for assignment in update.assignments:
            place, flow = (table.name, assignment.column), self.flow(assignment.value, execute.arguments)
            if table.column(assignment.column).type.temporal or assignment.column in table.primary_key:
                continue
            if place in flow.computed:
                yield Store(place, Style.COMPUTED)
            elif _adds_to(assignment.value, assignment.column):
                yield Store(place, Style.ADDED)
            elif flow.constants and place not in flow.copied:
                yield Store(place, Style.CHECKED if place in tested else Style.CONSTANT, flow.constants)
            else:
                yield Store(place, Style.WRITTEN_BACK if place in flow.copied else Style.OTHER)

    def checks(self, execute: Execute, insert: Insert) -> Iterator[CheckedInsert]:
        table = self.schema[insert.table]
        tested = self.flow(execute.guard).tested
        for query in (query for name, query in self.queries.items() if name in tested and name + _LISTED not in tested):
            for inner in find(query, Select):
                columns = _sought_columns(inner, table)
                is_a_key = any(set(key.columns) <= set(columns) for key in table.keys)
                if columns and not is_a_key and set(columns) <= set(insert.columns):
                    yield CheckedInsert(table.name, columns)


@remembered
def habits_of(functionality: Functionality, schema: Schema) -> Habits:
    reader = _Reader(schema)
    stores: list[Store] = []
    inserts: list[CheckedInsert] = []
    for step in instructions(functionality.body):
        if isinstance(step, Let):
            reader.flows[step.target.name] = reader.flow(step.value)
        elif isinstance(step, Execute):
            match statement := step.sql.statement:
                case Select():
                    reader.note_query(step, statement)
                case Update():
                    stores += reader.stores(step, statement)
                case Insert(on_conflict=None):
                    inserts += reader.checks(step, statement)
    return Habits(tuple(dict.fromkeys(stores)), tuple(dict.fromkeys(inserts)))


def _combined(op: Op, operands: Sequence[_Flow]) -> _Flow:
    tested = frozenset().union(*(each.tested for each in operands))
    if op in _ARITHMETIC:
        return _Flow(computed=frozenset().union(*(each.copied | each.computed for each in operands)), tested=tested)
    passed_on = {Op.IF: operands[1:], Op.COALESCE: operands[:1], Op.CAST: operands, Op.FLOOR: operands}.get(op, ())
    result = _Flow(tested=tested)
    for each in passed_on:
        result |= each
    return result


def _adds_to(value: Expr, column: str) -> bool:
    sums = (each for each in find(value, Apply) if each.op in _ARITHMETIC and each.type is not Type.TEXT)
    return any(each.column == column for total in sums for each in find(total, ColumnRef))


def _sought_columns(query: Select, table: Table) -> tuple[str, ...]:
    """The columns of the table that the query equates with given values, if that is all that it asks of them."""
    aliases: Mapping[str, str] = {each.alias: each.relation for each in query.sources if isinstance(each.relation, str)}
    columns = set()
    for condition in conjuncts(query.where):
        own = [each for each in find(condition, ColumnRef) if aliases.get(each.alias) == table.name]
        is_equation = isinstance(condition, Apply) and condition.op is Op.EQ and len(outer_aliases(condition)) == 1
        if not (is_equation and len(own) == 1):
            return ()
        columns.add(own[0].column)
    return tuple(sorted(columns))
