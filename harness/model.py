"""invcheck's side: reads an application, and runs a request on the IR's concrete interpreter."""

import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from harness.real.databases import FIRST_KEY, Rows
from harness.real.jvm import write_files
from harness.real.runs import End, Log, Statement
from invcheck.project import Overrides, Project, load
from invcheck.project.inputs import read_inputs
from invcheck.replay.engine import Call, Database, ReplayError, Result, contents, identify
from invcheck.replay.machine import Machine
from invcheck.replay.rules import History, find_breach
from invcheck.replay.sqlite import Sqlite
from invcheck.replay.versions import SqliteEngine
from invcheck_ir.program import Body, Choose, Execute, Functionality, Origin, Send
from invcheck_ir.statements import Insert
from invcheck_ir.system import Kind, System
from invcheck_ir.values import Type, Value
from invcheck_ir.witness import Delivery, Move, Request, Thread, Witness

_KEYS = (Origin.FRESH, Origin.SEQUENCE)


class NotModelledError(Exception):
    def __init__(self, message: str, declared: bool) -> None:
        super().__init__(message)
        self.declared = declared  # The model has a gap there. Otherwise it leaves out a run that really happens.


class Model:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    @cached_property
    def _project(self) -> Project:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), self._files)
            return load(Path(folder))

    def run(self, name: str, inputs: Mapping[str, Value], rows: Rows, guess: bool = False) -> Log:
        """Run one request to its end, and then the messages that it sent.

        `guess` answers each question that the model leaves open, such as which of two constraints has failed.
        """
        room = self._project.system.bounds.rows
        while True:
            functionality = self._project.lower(name, partial(_same_for_all, room))
            if functionality.gaps:
                raise NotModelledError(functionality.gaps[0].problem.message, declared=True)
            engine, refusal = _interpret(self._project.system, functionality, inputs, rows, guess)
            if engine.most_rows > room:
                room = engine.most_rows
            elif refusal:
                raise NotModelledError(refusal, declared=False)
            else:
                return engine.log


def _same_for_all(room: int, table: str) -> int:
    return room


class _LoggingEngine(SqliteEngine):
    def __init__(self, sqlite: Sqlite, system: System, initial: Database) -> None:
        super().__init__(sqlite, system.dialect, initial)
        self.log: Log = []

    @property
    def most_rows(self) -> int:
        """The most that any query returned. Loops over rows must have been unrolled that far."""
        return max((len(each.result.rows) for each in self.observations), default=0)

    def execute(self, transaction: int, call: Call) -> Result:
        result = super().execute(transaction, call)
        error = result.failure.name if result.failure else ""
        self.log.append(Statement(str(transaction), " ".join(call.sql.text.split()), result.count, error))
        return result

    def end(self, transaction: int, commit: bool) -> None:
        super().end(transaction, commit)
        self.log.append(End(str(transaction), commit, contents(self.committed)))


def _interpret(
    system: System, functionality: Functionality, inputs: Mapping[str, Value], rows: Rows, guess: bool
) -> tuple[_LoggingEngine, str]:
    """The engine after the run, and why the interpreter refused to go on, if it did."""
    initial = _database(system, rows)
    witness = Witness(contents(initial), (Request(functionality, inputs),), *_in_turn(functionality.body, guess))
    with closing(Sqlite(system.schema)) as sqlite:
        engine = _LoggingEngine(sqlite, system, initial)
        try:
            machine = Machine(system, witness, engine, lambda: None)
            machine.follow(witness.moves)
            machine.finish()
        except ReplayError as error:
            return engine, str(error)
    return engine, ""


def _in_turn(request: Body, guess: bool) -> tuple[tuple[Move, ...], dict[tuple[Thread, str], Value]]:
    """The moves and choices that run a request and then each of its messages, with rising generated keys."""
    keys, threads = count(FIRST_KEY), deque([(Thread(0), request)])
    moves: list[Move] = []
    choices: dict[tuple[Thread, str], Value] = {}
    while threads:
        thread, body = threads.popleft()
        for position, each in enumerate(body):
            if isinstance(each, Execute) and isinstance(each.sql.statement, Insert):
                generated = tuple({"id": next(keys)} for _ in range(max(each.width, len(each.sql.statement.rows))))
                moves.append(Move(thread, position, generated=generated))
            elif isinstance(each, Choose) and each.origin in _KEYS and each.target.type is Type.INT:
                choices[thread, each.target.name] = next(keys)
            elif isinstance(each, Choose) and each.origin is Origin.UNKNOWN and each.target.type is Type.BOOL:
                choices[thread, each.target.name] = guess
            elif isinstance(each, Send):
                threads.append((Thread(0, (*thread.path, Delivery(each.name))), each.body))
        moves.append(Move(thread, len(body)))
    return tuple(moves), choices


def read_system(files: Mapping[str, str]) -> System:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), files)
        return read_inputs(Path(folder), None, Overrides(), [], None).system


def broken_invariants(system: System, states: Sequence[Rows]) -> frozenset[str]:
    """Those that are false in a run, which is given as its initial rows and those after each commit."""
    databases = [_database(system, rows) for rows in states]
    initial = databases[0]
    histories = [History(present, initial, previous) for previous, present in pairwise(databases)]
    with closing(Sqlite(system.schema)) as sqlite:
        rules = (*(each.rule for each in system.invariants), *system.assumptions)
        if any(find_breach(sqlite, rule, History(initial, initial)) for rule in rules):
            raise ValueError("the initial rows already break a rule")
        return frozenset(
            invariant.name
            for invariant in system.invariants
            for history in (histories if invariant.kind is Kind.ABSOLUTE else histories[-1:])
            if find_breach(sqlite, invariant.rule, history)
        )


def _database(system: System, rows: Rows) -> Database:
    return identify(
        {
            name: tuple({each.name: _value(row[each.name], each.type) for each in table.columns} for row in found)
            for name, table in system.schema.items()
            if (found := rows.get(name))
        }
    )


def _value(cell: Any, kind: Type) -> Value:
    if cell is None or isinstance(cell, str):
        return cell
    if kind is Type.BOOL:
        return bool(cell)
    return Fraction(cell) if isinstance(cell, Decimal) else int(cell)
