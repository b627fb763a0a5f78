"""What a functionality's statements do to rows, and where their values come from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from invcheck.inference.paths import Definitions, World
from invcheck.inference.sums import Choices, Stored, Sum, Unknown, choices, overlap
from invcheck_ir.build import and_, conjuncts, const
from invcheck_ir.expr import TRUE, Aggregate, Apply, ColumnRef, Const, Exists, Expr, Op, Parameter, Select, Var
from invcheck_ir.program import AsOf, Execute, Functionality, Let, Send, instructions
from invcheck_ir.schema import Schema, Table
from invcheck_ir.source import Span
from invcheck_ir.statements import PROPOSED, Insert, Statement, Update, outputs_of
from invcheck_ir.values import Type, Value
from invcheck_ir.walk import aliases_in, find, rewrite


class Verb(Enum):
    SELECT = "select"
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


@dataclass(frozen=True, eq=False)
class Access:
    """One statement's use of one table."""

    flow: "Flow"
    execute: Execute
    verb: Verb
    table: Table
    alias: str
    guard: Expr  # With those of the messages that lead to it.
    where: Expr = TRUE  # With the arguments in place of the parameters.
    written: Mapping[str, Expr] = field(default_factory=dict)  # Likewise, by column.
    picked: Mapping[str, Choices] = field(default_factory=dict)  # The values that `where` finds the rows by.
    returned: Mapping[str, Choices] = field(default_factory=dict)

    @property
    def span(self) -> Span:
        return self.execute.span

    @cached_property
    def reads(self) -> list["Access"]:
        """The earlier queries that found the row which this statement names by its key."""
        key = self.table.primary_key
        earlier = (each for each in self.flow.before(self) if each.table is self.table and each.verb is Verb.SELECT)
        return [
            each
            for each in (earlier if key and self.picked.keys() >= set(key) else ())
            if all(overlap(self.picked[column], each.holds(column)) for column in key)
        ]

    def stores(self, column: str) -> Choices:
        return self._stored.get(column, ())

    def holds(self, column: str) -> frozenset[Sum]:
        """Every value that the column of this row is known by."""
        return self._held.get(column, frozenset())

    def changes(self, column: str) -> Choices:
        """What an update may store, over `Stored` columns. Writing back what was read is no change."""
        return self._changes.get(column, ())

    def writes_back(self, column: str) -> bool:
        """Whether it may store what an earlier query read there, which by then may be stale."""
        same = Sum.of(Stored(self.table.name, column))
        return any(each != same and self.flow.by_column(each) == same for each in self.stores(column))

    def steps(self, column: str) -> Choices:
        """What an update may add to the column."""
        return self._steps.get(column, ())

    @cached_property
    def _held(self) -> dict[str, frozenset[Sum]]:
        held: dict[str, frozenset[Sum]] = defaultdict(frozenset)
        for known in (self._stored, self.picked, self.returned, *(each._held for each in self.reads)):
            for column, values in known.items():
                held[column] = held[column].union(values)
        return dict(held)

    @cached_property
    def _changes(self) -> dict[str, Choices]:
        changes = {}
        for column, values in self._stored.items():
            same = Sum.of(Stored(self.table.name, column))
            changes[column] = tuple(dict.fromkeys(each for each in map(self.flow.by_column, values) if each != same))
        return changes

    @cached_property
    def _steps(self) -> dict[str, Choices]:
        steps = {}
        for column, values in self._changes.items():
            own = Stored(self.table.name, column)
            steps[column] = tuple(each - Sum.of(own) for each in values if each.factor(own) == 1)
        return steps

    @cached_property
    def _stored(self) -> dict[str, Choices]:
        return {column: self.flow.choices(value, self) for column, value in self.written.items()}


class Flow:
    def __init__(self, functionality: Functionality, schema: Schema) -> None:
        self.functionality, self.name = functionality, functionality.name
        self.accesses: list[Access] = []  # In program order.
        self.cells: dict[Unknown, Stored] = {}  # The column behind each value that a query returns.
        self.folds: dict[Unknown, tuple[Aggregate, Access]] = {}  # Likewise for a query's COUNT or SUM over one table.
        self._schema = schema
        self._choices: dict[Var, Choices] = {}
        self._worlds: dict[object, World] = {}
        guards: dict[str, Expr] = {}
        for step in instructions(functionality.body):
            if isinstance(step, Let):
                self._choices[step.target] = self.choices(step.value) if _carries_data(step.value) else ()
            elif isinstance(step, Execute | Send):
                guard = and_(guards.get(step.name, TRUE), step.guard)
                if isinstance(step, Send):
                    guards |= {each.name: guard for each in step.body if isinstance(each, Execute | Send)}
                elif step.as_of is not AsOf.START:
                    self.accesses += self._read(step, guard)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(step for step in instructions(self.functionality.body) if isinstance(step, Let))

    def choices(self, value: Expr, within: Access | None = None) -> Choices:
        """`within` is the statement whose columns the value may use."""

        def leaf(name: Var | ColumnRef) -> Choices:
            if isinstance(name, Var):
                return self._choices.get(name) or (Sum.of(name),)
            ours = within is not None and name.alias == within.alias
            return (Sum.of(Stored(within.table.name, name.column) if within and ours else name),)

        return choices(value, leaf)

    def by_column(self, value: Sum) -> Sum:
        """With each value that was read standing for its column."""
        return value.renamed(self.cells)

    def on(self, table: Table, *verbs: Verb) -> list[Access]:
        return [each for each in self.accesses if each.table is table and each.verb in verbs]

    def before(self, access: Access) -> list[Access]:
        return self.accesses[: self.accesses.index(access)]

    def tests(self, *conditions: Expr) -> Iterator[tuple[Apply, Span | None]]:
        """The operations that go into these values, each with its place if that is not the values' own."""
        lets = self.definitions.lets
        pending: list[tuple[object, Span | None]] = [(conditions, None)]
        seen: set[Var] = set()
        for roots, span in pending:
            yield from ((each, span) for each in find(roots, Apply))
            for variable in find(roots, Var):
                if variable in lets and variable not in seen:
                    seen.add(variable)
                    pending.append((lets[variable].value, lets[variable].span))

    def world(self, given: Mapping[Expr, Value]) -> World:
        key = frozenset(given.items())
        if key not in self._worlds:
            self._worlds[key] = World(self.definitions, given)
        return self._worlds[key]

    def runs_both(self, first: Access, second: Access) -> bool:
        return self.world({}).allows(first.guard, second.guard)

    def runs_only_if(self, write: Access, lookup: Access, *, found: bool) -> bool:
        """Whether the write is ruled out by one outcome of the lookup, and not by the other."""
        wanted, unwanted = (self.world(_outcome(lookup.execute, found=each)) for each in (found, not found))
        return not unwanted.allows(lookup.guard, write.guard) and wanted.allows(lookup.guard, write.guard)

    def where_all(self, table: Table, column: str, value: Value) -> World:
        """The runs in which every row of a table has this value in a column."""
        own = Stored(table.name, column)
        given: dict[Expr, Value] = {
            cell: value for cell, each in self.cells.items() if each == own and isinstance(cell, Var)
        }
        accesses = self.on(table, Verb.SELECT, Verb.UPDATE, Verb.DELETE)
        given |= {ColumnRef(each.alias, column, table.column(column).type): value for each in accesses}
        world = self.world(given)
        for each in accesses:
            if True not in (world.values(each.where) or {True}):
                given |= _outcome(each.execute, found=False)
        return self.world(given)

    def _read(self, execute: Execute, guard: Expr) -> Iterator[Access]:
        def bound(node: object) -> Expr | None:
            return execute.arguments[node.index] if isinstance(node, Parameter) else None

        statement = rewrite(execute.sql.statement, bound)
        tables = {alias: self._schema[name] for alias, name in aliases_in(statement).items() if name in self._schema}
        returned: dict[str, dict[str, Choices]] = defaultdict(dict)
        for at, output in enumerate(outputs_of(statement)):
            if isinstance(column := output.value, ColumnRef) and column.alias in tables:
                cells = [execute.cell(row, at) for row in range(execute.width)]
                returned[column.alias][column.column] = tuple(map(Sum.of, cells))
                self.cells |= dict.fromkeys(cells, Stored(tables[column.alias].name, column.column))
        for verb, alias, where, written in _uses(statement):
            if alias in tables:
                where = _without_settled(where)
                picked = self._picked(where, alias)
                access = Access(
                    self, execute, verb, tables[alias], alias, guard, where, written, picked, returned[alias]
                )
                if isinstance(statement, Select) and statement.group_by == () and len(tables) == 1:
                    for at, output in enumerate(statement.outputs):
                        if isinstance(fold := bare(output.value), Aggregate):
                            self.folds[execute.cell(0, at)] = fold, access
                yield access

    def _picked(self, where: Expr, alias: str) -> dict[str, Choices]:
        picked: dict[str, Choices] = {}
        for test in find(where, Apply):
            if (pair := equated(test, alias)) is not None:
                picked[pair[0]] = (*picked.get(pair[0], ()), *self.choices(pair[1]))
        return picked


class Evidence:
    """An application's tables, and what all of its functionalities do to each."""

    def __init__(self, schema: Schema, functionalities: Iterable[Functionality]) -> None:
        self.schema = schema
        self.flows = [Flow(each, schema) for each in sorted(functionalities, key=lambda each: each.name)]
        self._accesses: dict[str, list[Access]] = defaultdict(list)
        for flow in self.flows:
            for access in flow.accesses:
                self._accesses[access.table.name].append(access)

    def accesses(self, table: Table, *verbs: Verb) -> list[Access]:
        return [each for each in self._accesses[table.name] if each.verb in verbs]

    def changing(self, table: Table, *columns: str) -> list[Access]:
        """The updates that change one of the columns."""
        return [each for each in self.accesses(table, Verb.UPDATE) if any(map(each.changes, columns))]


def equated(test: Expr, alias: str) -> tuple[str, Expr] | None:
    """The column and the value of a test such as `column = ?`."""
    if isinstance(test, Apply) and test.op in (Op.EQ, Op.SAME):
        for side, value in (test.operands, test.operands[::-1]):
            column = bare(side)
            if isinstance(column, ColumnRef) and column.alias == alias and not any(find(value, ColumnRef)):
                return column.column, bare(value) if column is not side else value
    return None


def bare(value: Expr) -> Expr:
    """The value inside casts, folds of letter case and a COALESCE."""
    while isinstance(value, Apply) and value.op in (Op.CAST, Op.COALESCE, Op.LOWER, Op.UPPER):
        value = value.operands[0]
    return value


def _uses(statement: Statement) -> Iterator[tuple[Verb, str, Expr, Mapping[str, Expr]]]:
    """The verb, alias, condition and written values of each use that a statement makes of a table."""
    if isinstance(statement, Select):
        for query in find(statement, Select):
            yield from ((Verb.SELECT, each.alias, and_(query.where, each.on), {}) for each in query.sources)
    elif isinstance(statement, Insert):
        for values in statement.rows:
            row = dict(zip(statement.columns, values, strict=True))
            yield Verb.INSERT, statement.alias, TRUE, row
            if statement.on_conflict and statement.on_conflict.assignments:
                written = {each.column: _proposed(each.value, row) for each in statement.on_conflict.assignments}
                yield Verb.UPDATE, statement.alias, _proposed(statement.on_conflict.where, row), written
    elif isinstance(statement, Update):
        yield Verb.UPDATE, statement.alias, statement.where, {each.column: each.value for each in statement.assignments}
    else:
        yield Verb.DELETE, statement.alias, statement.where, {}


def _proposed(value: Expr, row: Mapping[str, Expr]) -> Expr:
    """With the inserted values in place of the columns of the row that could not be inserted."""
    return rewrite(
        value, lambda node: row.get(node.column) if isinstance(node, ColumnRef) and node.alias == PROPOSED else None
    )


def _without_settled(where: Expr) -> Expr:
    """A condition without the parts that its constant arguments make true, such as `1 = 1`."""
    world = World(Definitions(()), {})
    return and_(*(each for each in conjuncts(where) if world.values(each) != frozenset({True})))


def _carries_data(value: Expr) -> bool:
    """Most truth values are guards, whose choices would be many and of no use."""
    return value.type is not Type.BOOL or not isinstance(value, Apply) or value.op in (Op.IF, Op.CAST, Op.COALESCE)


def _outcome(execute: Execute, *, found: bool) -> dict[Expr, Value]:
    """What a statement defines when it finds one row, or none."""
    statement = execute.sql.statement
    given: dict[Expr, Value] = {execute.failure: 0, execute.count: int(found)}
    if not isinstance(statement, Select) or (statement.group_by != () and statement.sources):
        return given

    def result(node: object) -> Const | None:
        counts = isinstance(node, Aggregate) and node.type is Type.INT
        return const(int(found)) if counts else const(found) if isinstance(node, Exists) else None

    given[execute.count] = 1
    for at, output in enumerate(statement.outputs):
        values = World(Definitions(()), {}).values(rewrite(output.value, result))
        if values and len(values) == 1:
            given[execute.cell(0, at)] = next(iter(values))
    return given
