"""Forces a run on a real server.

The SQLite engine runs beside it and supplies what a server does not tell, such as which rows a statement changed.
The server must agree with it on every wait, every result and every committed row.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from invcheck.replay.engine import Call, Database, Engine, ReplayError, Result, contents
from invcheck.replay.servers.scratch import Scratch, Session
from invcheck_ir.expr import Select
from invcheck_ir.passes.named_locks import table_lock
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure, Insert
from invcheck_ir.values import Row, Value
from invcheck_ir.walk import tables_in


class ServerEngine:
    def __init__(self, scratch: Scratch, model: Engine) -> None:
        self.name = scratch.product
        self._scratch = scratch
        self._model = model
        self._sessions: dict[int, Session] = {}  # By open transaction.
        self._idle: list[Session] = []
        scratch.load(contents(model.committed))

    @property
    def committed(self) -> Database:
        return self._model.committed

    def block(self, transaction: int, call: Call) -> None:
        self._model.block(transaction, call)
        session = self._session(transaction)
        if not session.busy:
            session.start(call, loses_deadlock=call.abort is Failure.DEADLOCK)
        # A statement that closes a cycle may be let through, or refused, before anyone sees it wait.
        closes_cycle = any(other.busy for other in self._sessions.values() if other is not session)
        if not session.blocked() and not closes_cycle:
            raise self._difference(call, "does not wait")

    def execute(self, transaction: int, call: Call) -> Result:
        expected = self._model.execute(transaction, call)
        if not tables_in(call.sql.statement):  # It would begin the transaction before its level is known.
            return expected
        # The one server has no earlier state to show, and no statement of a run waits for a table lock.
        if call.version is not None or table_lock(call.sql.statement):
            return expected
        session = self._session(transaction)
        doomed = call.abort is Failure.DEADLOCK
        if not session.busy:
            order = expected.rows if isinstance(call.sql.statement, Select) else call.order
            session.start(replace(call, order=order), loses_deadlock=doomed or None)
        if not doomed and session.blocked():
            if call.abort is not Failure.LOCKED:
                raise self._difference(call, "has to wait")
            session.cancel()
        self._compare(call, expected, session.result())
        return expected

    def end(self, transaction: int, commit: bool) -> None:
        self._model.end(transaction, commit)
        session = self._session(transaction)
        self._idle.append(self._sessions.pop(transaction))
        if failure := session.end(commit):
            raise ReplayError(f"on {self.name}, a commit fails ({failure.name.lower()})")
        for table in self._scratch.server.schema if commit else ():
            if _counted(self._scratch.rows(table)) != _counted(self.committed.get(table, {}).values()):
                raise ReplayError(f"on {self.name}, a commit leaves other rows in {table}")

    def _session(self, transaction: int) -> Session:
        if transaction not in self._sessions:
            self._sessions[transaction] = self._idle.pop() if self._idle else self._scratch.session()
        return self._sessions[transaction]

    def _compare(self, call: Call, expected: Result, found: Result) -> None:
        statement = call.sql.statement
        # Each server counts the rows of an upsert in its own way.
        counts = not (
            isinstance(statement, Insert) and statement.on_conflict and self._scratch.dialect is Dialect.GENERIC
        )
        if found.failure is not expected.failure:
            raise self._difference(call, f"fails ({found.failure.name.lower()})" if found.failure else "succeeds")
        if counts and found.count != expected.count:
            raise self._difference(call, f"finds {found.count} rows instead of {expected.count}")
        if found.rows and Counter(found.rows) != Counter(expected.rows):
            raise self._difference(call, "returns other rows")

    def _difference(self, call: Call, what: str) -> ReplayError:
        return ReplayError(f"on {self.name}, this statement {what}: {' '.join(call.sql.text.split())}")


def _counted(rows: Iterable[Row]) -> Counter[frozenset[tuple[str, Value]]]:
    return Counter(frozenset(row.items()) for row in rows)
