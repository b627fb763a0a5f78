"""Follows a witness from its initial rows to the broken invariant."""

from contextlib import ExitStack, closing, suppress
from functools import partial

from invcheck.replay.edges import find_edges
from invcheck.replay.engine import Database, Engine, LeftOutError, ReplayError, contents, identify
from invcheck.replay.machine import Machine
from invcheck.replay.rules import History, find_breach
from invcheck.replay.servers import ServerEngine, open_scratch
from invcheck.replay.sqlite import Sqlite, StatementError
from invcheck.replay.statements import check_scale, run_statement
from invcheck.replay.versions import SqliteEngine
from invcheck_ir.system import Invariant, Kind, System
from invcheck_ir.trace import Breach, Trace
from invcheck_ir.witness import Witness


def replay(system: System, invariant: Invariant, witness: Witness, url: str | None = None) -> Trace:
    """Run a witness on SQLite and, with `url`, also on that PostgreSQL or MySQL server.

    Raises `ReplayError` if the run cannot be followed or does not break the invariant, and `InputError` for a bad URL
    or a server that cannot be used.
    """
    with ExitStack() as stack:
        sqlite = stack.enter_context(closing(Sqlite(system.schema)))
        initial = identify(witness.initial)
        check_initial(sqlite, system, initial)
        model = SqliteEngine(sqlite, system.dialect, initial)
        engine: Engine = model
        if url is not None:
            engine = ServerEngine(stack.enter_context(open_scratch(url, system.schema, system.dialect)), model)
        judge = _Judge(sqlite, invariant, engine)
        machine = Machine(system, witness, engine, judge.after_commit)
        with suppress(_BrokenError):
            machine.follow(witness.moves)
            if invariant.kind is Kind.EVENTUAL:
                machine.finish()
        breach = judge.breach()
        if not breach:
            raise ReplayError(f"the run does not break {invariant.name}")
        steps = tuple(machine.recorder.steps)
        statements = dict(zip(machine.places, model.observations, strict=True))
        rerun = partial(run_statement, sqlite, system.dialect)
        edges = find_edges(system.schema, steps, statements, model.commits, rerun)
        return Trace(witness.initial, machine.requests, steps, edges, contents(engine.committed), breach, engine.name)


def check_initial(sqlite: Sqlite, system: System, initial: Database) -> None:
    """Raise `LeftOutError` unless a run may start from this database."""
    try:
        sqlite.store(initial)
    except StatementError as error:
        raise LeftOutError(f"the initial rows break the schema: {error}") from None
    for table, rows in initial.items():
        for row in rows.values():
            check_scale(system.schema[table], row)
    for rule in (*(invariant.rule for invariant in system.invariants), *system.assumptions):
        if find_breach(sqlite, rule, History(initial, initial)):
            raise LeftOutError(f"the initial rows break the rule {rule.text}")


class _BrokenError(Exception):
    """Stops the run at the commit that breaks an absolute invariant."""


class _Judge:
    def __init__(self, sqlite: Sqlite, invariant: Invariant, engine: Engine) -> None:
        self._sqlite = sqlite
        self._invariant = invariant
        self._engine = engine
        self._history = History(engine.committed, engine.committed)

    def after_commit(self) -> None:
        self._history = History(self._engine.committed, self._history.initial, previous=self._history.present)
        if self._invariant.kind is Kind.ABSOLUTE and self.breach():
            raise _BrokenError

    def breach(self) -> Breach | None:
        return find_breach(self._sqlite, self._invariant.rule, self._history)
