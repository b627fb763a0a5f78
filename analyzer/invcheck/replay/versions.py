"""The default engine. It keeps every committed version of the database, and each open transaction's changes, so that
each statement can run on SQLite with the view that its isolation level allows."""

from dataclasses import dataclass, field

from invcheck.replay.engine import Call, Database, ReplayError, Result, changed
from invcheck.replay.sqlite import Sqlite, StatementError
from invcheck.replay.statements import View, run_statement
from invcheck_ir.expr import Lock, Select
from invcheck_ir.passes.named_locks import table_lock
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.trace import Change
from invcheck_ir.walk import always_locks_subqueries, find, reads_unlocked, tables_in


@dataclass(frozen=True)
class Observation:
    """A finished statement, with what it takes to run it again."""

    transaction: int
    call: Call
    view: View
    snapshot_version: int  # The committed versions behind the two halves of the view.
    latest_version: int
    result: Result


@dataclass(eq=False)
class _Transaction:
    changes: dict[int, Change] = field(default_factory=dict)
    snapshot: int | None = None  # The version that it keeps to, above read committed.
    blocked_at: int | None = None  # The version at which its waiting statement started.


class SqliteEngine:
    name = "SQLite"

    def __init__(self, sqlite: Sqlite, dialect: Dialect, initial: Database) -> None:
        self.observations: list[Observation] = []
        self.commits: dict[int, int] = {}  # The version that each committed transaction made.
        self._sqlite = sqlite
        self._dialect = dialect
        self._versions = [initial]
        self._open: dict[int, _Transaction] = {}
        self._next_identity = sum(len(rows) for rows in initial.values())

    @property
    def committed(self) -> Database:
        return self._versions[-1]

    def block(self, transaction: int, call: Call) -> None:
        state = self._open.setdefault(transaction, _Transaction())
        state.blocked_at = self._snapshot_version(state, call, waiting=True)

    def execute(self, transaction: int, call: Call) -> Result:
        state = self._open.setdefault(transaction, _Transaction())
        seen = self._snapshot_version(state, call)
        state.blocked_at = None
        newest = seen if _is_plain_read(call, self._dialect) else len(self._versions) - 1
        snapshot = changed(self._versions[seen], state.changes if call.version is None else {})
        latest = snapshot if newest == seen else changed(self.committed, state.changes)
        view = View(snapshot, latest, self._next_identity)
        result = Result(call.abort) if call.abort else run_statement(self._sqlite, self._dialect, call, view)
        for identity, change in result.changes:
            if any(identity in other.changes for other in self._open.values() if other is not state):
                raise ReplayError(f"two open transactions change one row of {change.table}")  # A wait is missing.
            self._next_identity = max(self._next_identity, identity + 1)
        state.changes.update(result.changes)
        self.observations.append(Observation(transaction, call, view, seen, newest, result))
        return result

    def end(self, transaction: int, commit: bool) -> None:
        state = self._open.pop(transaction)
        if commit:
            self.commits[transaction] = len(self._versions)
            self._versions.append(changed(self.committed, state.changes))
            try:
                self._sqlite.store(self.committed)
            except StatementError as error:
                raise ReplayError(f"concurrent transactions got past a constraint: {error}") from None

    def _snapshot_version(self, state: _Transaction, call: Call, waiting: bool = False) -> int:
        """The committed version that a statement reads without locks. The first to need a snapshot takes it."""
        newest = len(self._versions) - 1
        if call.version is not None:
            return min(call.version, newest)
        if not tables_in(call.sql.statement) and state.snapshot is None and self._dialect is Dialect.POSTGRES:
            state.snapshot = newest
        if not tables_in(call.sql.statement) or table_lock(call.sql.statement):
            return newest
        if call.isolation is Isolation.READ_COMMITTED:
            locks_all = self._dialect is Dialect.MYSQL and always_locks_subqueries(call.sql.statement)
            return newest if state.blocked_at is None or locks_all else state.blocked_at
        query = call.sql.statement
        unlocked = isinstance(query, Select) and reads_unlocked(query, outputs=not waiting)
        if self._dialect is Dialect.MYSQL and (call.isolation is Isolation.SERIALIZABLE or not unlocked):
            return newest
        if state.snapshot is None:
            state.snapshot = newest
        return state.snapshot


def _is_plain_read(call: Call, dialect: Dialect) -> bool:
    query = call.sql.statement
    return isinstance(query, Select) and not (any(find(query, Lock)) if dialect is Dialect.MYSQL else query.lock)
