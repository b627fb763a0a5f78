"""What a functionality's statements do to rows, and where their values come from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum

from invcheck.inference.sums import Choices, Stored, Sum, Unknown, choices
from invcheck_ir.build import and_, apply, cast, conjuncts, const, if_, not_, or_
from invcheck_ir.expr import FALSE, TRUE, Aggregate, Apply, ColumnRef, Const, Exists, Expr, Op, Parameter, Select, Var
from invcheck_ir.program import Execute, Functionality, Let, Send, instructions
from invcheck_ir.schema import Schema, Table
from invcheck_ir.source import Span
from invcheck_ir.statements import Insert, Update, outputs_of
from invcheck_ir.values import Type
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
    where: Expr = TRUE  # With the arguments in place of the parameters.
    written: Mapping[str, Expr] = field(default_factory=dict)  # Likewise, by column.
    picked: Mapping[str, Choices] = field(default_factory=dict)  # The values that `where` finds the rows by.
    returned: Mapping[str, Choices] = field(default_factory=dict)

    @property
    def span(self) -> Span:
        return self.execute.span

    def stores(self, column: str) -> Choices:
        return self.flow.choices(self.written[column], self) if column in self.written else ()

    def holds(self, column: str) -> Choices:
        """Every value that the column of this row is known by."""
        return (*self.stores(column), *self.picked.get(column, ()), *self.returned.get(column, ()))

    def changes(self, column: str) -> Choices:
        """What an update may store, over `Stored` columns. Writing back what was read is no change."""
        same = Sum.of(Stored(self.table.name, column))
        return tuple(value for each in self.stores(column) if (value := self.flow.by_column(each)) != same)

    def steps(self, column: str) -> Choices:
        """What an update may add to the column."""
        own = Stored(self.table.name, column)
        return tuple(each - Sum.of(own) for each in self.changes(column) if each.factor(own) == 1)


class Flow:
    def __init__(self, functionality: Functionality, schema: Schema) -> None:
        self.name = functionality.name
        self.accesses: list[Access] = []  # In program order.
        self._schema = schema
        self._lets: dict[Var, Let] = {}
        self._choices: dict[Var, Choices] = {}
        self._cells: dict[Unknown, Stored] = {}
        self._guards: dict[str, Expr] = {}  # Of each statement, with those of the messages that lead to it.
        self._outcomes: dict[tuple[str, bool], dict[Var, Expr]] = {}
        for step in instructions(functionality.body):
            if isinstance(step, Let):
                self._lets[step.target] = step
                if step.target.type is not Type.BOOL:
                    self._choices[step.target] = self.choices(step.value)
            elif isinstance(step, Execute | Send):
                guard = self._guards[step.name] = and_(self._guards.get(step.name, TRUE), step.guard)
                if isinstance(step, Send):
                    self._guards |= {each.name: guard for each in step.body if isinstance(each, Execute | Send)}
                else:
                    self.accesses += self._read(step)

    def choices(self, value: Expr, within: Access | None = None) -> Choices:
        """`within` is the statement whose columns the value may use."""

        def leaf(name: Var | ColumnRef) -> Choices:
            if isinstance(name, Var):
                return self._choices.get(name, (Sum.of(name),))
            ours = within is not None and name.alias == within.alias
            return (Sum.of(Stored(within.table.name, name.column) if within and ours else name),)

        return choices(value, leaf)

    def by_column(self, value: Sum) -> Sum:
        """With each value that was read standing for its column."""
        return value.renamed(self._cells)

    def before(self, access: Access) -> list[Access]:
        return self.accesses[: self.accesses.index(access)]

    def tests(self, write: Access, column: str) -> Iterator[tuple[Apply, Span]]:
        """The operations that decide whether a write happens, or what it stores in the column."""
        pending = [((self._guards[write.execute.name], write.where, write.written[column]), write.span)]
        seen: set[Var] = set()
        for roots, span in pending:
            yield from ((each, span) for each in find(roots, Apply))
            for variable in find(roots, Var):
                if variable in self._lets and variable not in seen:
                    seen.add(variable)
                    pending.append(((self._lets[variable].value, TRUE, TRUE), self._lets[variable].span))

    def runs_only_if(self, write: Access, lookup: Access, *, found: bool) -> bool:
        """Whether the write is ruled out by one outcome of the lookup, and not by the other."""
        return self._is_ruled_out(write, lookup, not found) and not self._is_ruled_out(write, lookup, found)

    def _is_ruled_out(self, write: Access, lookup: Access, found: bool) -> bool:
        outcome = lookup.execute.name, found
        if outcome not in self._outcomes:
            self._outcomes[outcome] = self._constants(lookup.execute, found)
        return _fold(self._guards[write.execute.name], self._outcomes[outcome], {}) == FALSE

    def _constants(self, execute: Execute, found: bool) -> dict[Var, Expr]:
        """The variables whose values follow from a query's finding a row, or none."""
        statement = execute.sql.statement
        known: dict[Var, Expr] = {execute.failure: const(0), execute.count: const(int(found))}
        outputs = [each.value for each in outputs_of(statement)]
        if isinstance(statement, Select) and (statement.group_by == () or not statement.sources):

            def outcome(node: object) -> Expr | None:
                counts = isinstance(node, Aggregate) and node.type is Type.INT
                return const(int(found)) if counts else const(found) if isinstance(node, Exists) else None

            known[execute.count] = const(1)
            known |= {execute.cell(0, at): _fold(rewrite(each, outcome), {}, {}) for at, each in enumerate(outputs)}
        known |= {each: TRUE for each in conjuncts(execute.guard) if isinstance(each, Var)}
        done: dict[int, Expr] = {}
        for variable, let in self._lets.items():
            if variable not in known and isinstance(value := _fold(let.value, known, done), Const):
                known[variable] = value
        return known

    def _read(self, execute: Execute) -> Iterator[Access]:
        def bound(node: object) -> Expr | None:
            return execute.arguments[node.index] if isinstance(node, Parameter) else None

        statement = rewrite(execute.sql.statement, bound)
        tables = aliases_in(statement)
        returned: dict[str, dict[str, Choices]] = defaultdict(dict)
        for at, output in enumerate(outputs_of(statement)):
            if isinstance(column := output.value, ColumnRef) and column.alias in tables:
                cells = [execute.cell(row, at) for row in range(execute.width)]
                returned[column.alias][column.column] = tuple(map(Sum.of, cells))
                self._cells |= dict.fromkeys(cells, Stored(tables[column.alias], column.column))

        def access(verb: Verb, alias: str, where: Expr, written: Mapping[str, Expr]) -> Access:
            where, table = _fold(where, {}, {}), self._schema[tables[alias]]
            return Access(
                self, execute, verb, table, alias, where, written, self._picked(where, alias), returned[alias]
            )

        if isinstance(statement, Select):
            for query in find(statement, Select):
                for source in query.sources:
                    if source.alias in tables:
                        yield access(Verb.SELECT, source.alias, and_(query.where, source.on), {})
        elif isinstance(statement, Insert):
            for row in statement.rows:
                yield access(Verb.INSERT, statement.alias, TRUE, dict(zip(statement.columns, row, strict=True)))
        elif isinstance(statement, Update):
            written = {each.column: each.value for each in statement.assignments}
            yield access(Verb.UPDATE, statement.alias, statement.where, written)
        else:
            yield access(Verb.DELETE, statement.alias, statement.where, {})

    def _picked(self, where: Expr, alias: str) -> dict[str, Choices]:
        picked: dict[str, Choices] = {}
        for test in find(where, Apply):
            if (pair := equated(test, alias)) is not None:
                picked[pair[0]] = (*picked.get(pair[0], ()), *self.choices(pair[1]))
        return picked


def equated(test: Expr, alias: str) -> tuple[str, Expr] | None:
    """The column and the value of a test such as `column = ?`."""
    if isinstance(test, Apply) and test.op in (Op.EQ, Op.SAME):
        for column, value in (test.operands, test.operands[::-1]):
            if isinstance(column, ColumnRef) and column.alias == alias and not any(find(value, ColumnRef)):
                return column.column, value
    return None


def _fold(value: Expr, known: Mapping[Var, Expr], done: dict[int, Expr]) -> Expr:
    """`done` has the results so far by id, since values share their parts."""
    if not isinstance(value, Apply) or not value.operands:
        return known.get(value, value) if isinstance(value, Var) else value
    if id(value) not in done:
        done[id(value)] = _simplified(value, [_fold(each, known, done) for each in value.operands])
    return done[id(value)]


def _simplified(value: Apply, operands: list[Expr]) -> Expr:
    match value.op:
        case Op.AND:
            return and_(*operands)
        case Op.OR:
            return or_(*operands)
        case Op.NOT:
            return not_(*operands)
        case Op.IF:
            return if_(*operands)
        case Op.CAST:
            return cast(operands[0], value.type)
    return apply(value.op, *operands)


class Evidence:
    """An application's tables, and what all of its functionalities do to each."""

    def __init__(self, schema: Schema, functionalities: tuple[Functionality, ...]) -> None:
        self.schema = schema
        self._accesses: dict[str, list[Access]] = defaultdict(list)
        for functionality in functionalities:
            for access in Flow(functionality, schema).accesses:
                self._accesses[access.table.name].append(access)

    def accesses(self, table: Table, *verbs: Verb) -> list[Access]:
        return [each for each in self._accesses[table.name] if each.verb in verbs]
