"""The locks that SQL takes by name: advisory locks, `GET_LOCK` and `LOCK TABLE`.

The SQL reader only marks them. `expand_locks` then turns each advisory call into a `Touch`, and releases those that
last for a transaction after every end of it. A table lock stays a statement, since every other statement heeds it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from invcheck_ir.build import and_, apply, cast, const, if_, null
from invcheck_ir.entries import HOLDER, acquiring, key_of, pieces_of, releasing
from invcheck_ir.expr import (
    FALSE,
    TRUE,
    Apply,
    Const,
    Contended,
    Expr,
    Lock,
    LockMode,
    Op,
    Output,
    Parameter,
    Select,
    Source,
    TableMode,
    Var,
)
from invcheck_ir.gaps import Gap
from invcheck_ir.program import Body, Choose, End, Execute, Instruction, Key, Let, Origin, Send, Touch
from invcheck_ir.source import Diagnostic
from invcheck_ir.statements import Statement
from invcheck_ir.values import Type
from invcheck_ir.walk import find, rewrite, uses

_WAITING = ("pg_advisory_lock", "pg_advisory_xact_lock")
_TRYING = ("pg_try_advisory_lock", "pg_try_advisory_xact_lock", "get_lock")
_RELEASING = ("pg_advisory_unlock", "release_lock")
_RELEASING_ALL = ("pg_advisory_unlock_all", "release_all_locks")
_SHARED = tuple(f"{name}_shared" for name in (*_WAITING, *_TRYING, *_RELEASING) if name.startswith("pg_"))
FUNCTIONS = frozenset((*_WAITING, *_TRYING, *_RELEASING, *_RELEASING_ALL, *_SHARED, "is_free_lock"))
_STORE = "the database's named locks"
_TABLE_LOCKS = 5000  # Added to a connection's number, for the table locks that outlast its transactions.


def call(function: str, *arguments: Expr) -> Expr:
    """A call of one of the `FUNCTIONS`. MySQL's give a number."""
    return Apply(Op.NAMED_LOCK, (const(function), *arguments), Type.BOOL if function.startswith("pg_") else Type.INT)


def lock_table(tables: Sequence[str], mode: TableMode, contended: Contended, until_unlock: bool = False) -> Select:
    lock = Lock(LockMode.KEY_SHARE, tuple(tables), contended, mode, until_unlock)
    return Select((Output("locked", TRUE),), tuple(Source(table, table) for table in tables), FALSE, lock=lock)


def unlock_tables() -> Select:
    return Select((Output("unlocked", Apply(Op.NAMED_LOCK, (const("unlock tables"),), Type.BOOL)),))


def table_lock(statement: Statement) -> Lock | None:
    """What a statement asks for, if it is a `LOCK TABLE`."""
    return statement.lock if isinstance(statement, Select) and statement.lock and statement.lock.table else None


def expand_locks(body: Body, gaps: list[Gap]) -> Body:
    return _Expansion(gaps).of(body)


@dataclass(frozen=True)
class _Hold:
    """A lock that a connection may have taken."""

    touch: Touch
    when: Expr
    holder: Var
    ends_with_transaction: bool


class _Expansion:
    def __init__(self, gaps: list[Gap]) -> None:
        self._gaps = gaps
        self._holders: dict[int, Var] = {}  # By connection.
        self._holds: dict[int, list[_Hold]] = defaultdict(list)
        self._table_locks: dict[int, Execute] = {}  # MySQL's, by the connection that stands for them.
        self._definitions: dict[str, Expr] = {}

    def of(self, body: Body) -> Body:
        result = [each for instruction in body for each in self._expand(instruction)]
        at_end = len(result) - bool(result and isinstance(result[-1], Send))
        result[at_end:at_end] = [End(TRUE, True, each.span, number) for number, each in self._table_locks.items()]
        return tuple(result)

    def _expand(self, instruction: Instruction) -> Iterator[Instruction]:
        match instruction:
            case Send():
                message = _Expansion(self._gaps)
                message._definitions = self._definitions
                yield replace(instruction, body=message.of(instruction.body))
            case Execute() if uses(instruction.sql.statement, Op.NAMED_LOCK):
                yield from self._named(instruction)
            case Execute() if (lock := table_lock(instruction.sql.statement)) and lock.until_unlock:
                yield from self._unlock_tables(instruction)
                self._table_locks[number := instruction.connection + _TABLE_LOCKS] = instruction
                yield replace(instruction, connection=number)
            case End():
                yield instruction
                ending = [each for each in self._holds[instruction.connection] if each.ends_with_transaction]
                yield from self._release(ending, instruction.guard, instruction)
            case Let(target, value):
                self._definitions[target.name] = value
                yield instruction
            case _:
                yield instruction

    def _unlock_tables(self, execute: Execute) -> Iterator[Instruction]:
        """Both to lock tables and to unlock them commits the open transaction, and gives up earlier table locks."""
        for connection in (execute.connection, execute.connection + _TABLE_LOCKS):
            yield End(execute.guard, True, execute.span, connection)

    def _release(self, holds: Sequence[_Hold], guard: Expr, at: End | Execute) -> Iterator[Instruction]:
        for hold in holds:
            name = f"{hold.touch.name}_release{len(self._definitions)}"
            self._definitions[name] = TRUE
            bare = Touch(name, and_(guard, hold.when), _STORE, hold.touch.key, "release", at.span)
            yield releasing(bare, hold.holder)

    def _named(self, execute: Execute) -> Iterator[Instruction]:
        """The statement's own variables are defined from what its calls give."""
        query = execute.sql.statement
        calls = [each for each in find(query, Apply) if each.op is Op.NAMED_LOCK]
        functions = [str(each.operands[0].value) for each in calls if isinstance(each.operands[0], Const)]
        without = rewrite(
            query, lambda node: cast(TRUE, node.type) if isinstance(node, Apply) and node in calls else None
        )
        plain = replace(execute, sql=replace(execute.sql, statement=without))
        alone = isinstance(query, Select) and query == Select(query.outputs) and len(list(find(query, Select))) == 1
        if not isinstance(query, Select) or not alone or not set(functions).isdisjoint(_SHARED):
            message = "a named lock is modelled only where it is exclusive, and is taken by a query that reads no table"
            problem = Diagnostic("unmodelled-lock", message, execute.span, "it is taken to exclude nobody")
            self._gaps.append(Gap(problem, frozenset()))
            yield plain
            return

        if not set(functions).isdisjoint(_WAITING):  # PostgreSQL takes a transaction's snapshot before it waits.
            yield replace(plain, name=f"{execute.name}_start")
        outcomes: dict[object, Expr] = {Parameter(at, each.type): each for at, each in enumerate(execute.arguments)}
        for number, (node, function) in enumerate(zip(calls, functions, strict=True)):
            arguments = [self._filled(each, execute) for each in node.operands[1:]]
            steps, outcome = self._call(f"{execute.name}_lock{number}", function, arguments, execute)
            outcomes[node] = cast(outcome, node.type)
            yield from steps
        yield Let(execute.failure, const(0), execute.span)
        yield Let(execute.count, if_(execute.guard, const(1), const(0)), execute.span)
        for column, output in enumerate(query.outputs):
            yield Let(execute.cell(0, column), rewrite(output.value, outcomes.get), execute.span)

    def _call(
        self, name: str, function: str, arguments: Sequence[Expr], execute: Execute
    ) -> tuple[list[Instruction], Expr]:
        holds, steps = self._holds[execute.connection], list[Instruction]()
        if function == "unlock tables":
            return list(self._unlock_tables(execute)), TRUE
        if function in _RELEASING_ALL:
            lasting = [each for each in holds if not each.ends_with_transaction]
            return list(self._release(lasting, execute.guard, execute)), TRUE
        if execute.connection not in self._holders:
            self._holders[execute.connection] = Var(f"{name}_holder", Type.TEXT)
            steps.append(Choose(self._holders[execute.connection], TRUE, Origin.FRESH, HOLDER[0], execute.span))
        holder = self._holders[execute.connection]
        key = self._key(arguments if function.startswith("pg_") else arguments[:1])
        touch = Touch(name, execute.guard, _STORE, key, function, execute.span, (HOLDER,))
        if function == "is_free_lock":
            return [*steps, touch], apply(Op.IS_NULL, touch.found(*HOLDER))
        if function in _RELEASING:
            touch = releasing(touch, holder)
            unknown = and_(const(function == "release_lock"), apply(Op.IS_NULL, touch.found(*HOLDER)))
            return [*steps, touch], if_(unknown, null(Type.BOOL), touch.writes)
        forever = function == "get_lock" and apply(Op.LT, arguments[1], const(0)) == TRUE
        touch = acquiring(touch, holder, waits=forever or function in _WAITING)
        holds.append(_Hold(touch, and_(execute.guard, touch.writes), holder, "xact" in function))
        return [*steps, touch], touch.writes

    def _filled(self, expr: Expr, execute: Execute) -> Expr:
        return rewrite(expr, lambda node: execute.arguments[node.index] if isinstance(node, Parameter) else None)

    def _key(self, arguments: Sequence[Expr]) -> Key:
        separated = [part for argument in arguments for part in (const(","), *self._parts(argument))]
        return key_of(separated[1:])

    def _parts(self, text: Expr) -> list[Expr]:
        definition = self._definitions.get(text.name, text) if isinstance(text, Var) else text
        return [part for each in pieces for part in self._parts(each)] if (pieces := pieces_of(definition)) else [text]
