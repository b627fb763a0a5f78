"""A run as replay saw it. Every renderer reads this, and nothing here needs a solver."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from invcheck_ir.program import AsOf, Isolation, Origin
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure
from invcheck_ir.system import Fault
from invcheck_ir.values import Row, Type, Value
from invcheck_ir.witness import Request, Thread


@dataclass(frozen=True)
class Change:
    table: str
    before: Row | None  # None for an insert.
    after: Row | None  # None for a delete.


@dataclass(frozen=True)
class Shown:
    """A value, and what a report calls it."""

    label: str
    value: Value
    type: Type


@dataclass(frozen=True)
class Event:
    """One statement. One that waits appears twice: where it starts, and where it ends."""

    span: Span
    sql: str  # The application's text on one line, with its arguments filled in.
    tables: tuple[str, ...]  # The table that it writes comes first.
    writes: bool  # It is not a SELECT.
    count: int = 0  # Rows returned or affected.
    rows: tuple[tuple[Shown, ...], ...] = ()
    changes: tuple[Change, ...] = ()
    failure: Failure = Failure.NONE
    waits_for: Thread | None = None
    callers: tuple[Span, ...] = ()
    method: str = ""
    as_of: AsOf = AsOf.NOW


@dataclass(frozen=True)
class Action:
    """Something done outside SQL: to a lock, a cache entry or the like, or by a fault."""

    span: Span
    text: str  # "lock plot:1".
    found: tuple[Shown, ...] | None = None  # The fields that were not NULL; None if it did not look.
    stored: tuple[Shown, ...] | None = None  # None if it wrote nothing.
    writer: Thread | None = None  # Who had last written what it found.
    fault: Fault | None = None


@dataclass(frozen=True)
class Choice:
    """A value that neither the inputs nor the database decide."""

    origin: Origin
    shown: Shown
    span: Span


class Outcome(Enum):
    COMMITTED = "committed"
    ROLLED_BACK = "rolled back"
    OPEN = "open"  # The transaction goes on in a later step, or outlives the trace.
    WAITING = "waiting"  # Its last statement is blocked.
    DONE = "done"  # It has only actions, which belong to no transaction.


@dataclass(frozen=True)
class Step:
    """An uninterrupted stretch of one local transaction: all of it, unless something else came in between.

    Actions outside SQL make steps of their own, in which `service` names their store.
    """

    thread: Thread
    handler: str  # The method, part or listener that it belongs to.
    service: str
    isolation: Isolation
    transaction: int  # Counted from 0 over the trace; the steps of one local transaction share it.
    span: Span  # Its first statement, or the commit if it has none.
    events: tuple[Event, ...]
    outcome: Outcome
    reason: str = ""  # Why it rolled back.
    choices: tuple[Choice, ...] = ()
    crashed: bool = False  # Its thread stops for good after it.
    actions: tuple[Action, ...] = ()

    @property
    def duplicate(self) -> bool:
        """Whether it runs because a message was delivered twice."""
        return any(delivery.duplicate for delivery in self.thread.path)


@dataclass(frozen=True)
class Edge:
    """A write that makes a difference to a statement of another thread, which saw it or missed it."""

    write: tuple[int, int]  # A step, and an event within it.
    read: tuple[int, int]
    seen: bool
    change: Change


@dataclass(frozen=True)
class Breach:
    """How the invariant is false after the last step."""

    rows: tuple[tuple[str, str, Row], ...]  # The combination that breaks it: alias, table and row.
    values: tuple[Shown, ...]  # The rule's columns, subqueries and past values, for that combination.


@dataclass(frozen=True)
class Trace:
    initial: Mapping[str, tuple[Row, ...]]
    requests: tuple[Request, ...]
    steps: tuple[Step, ...]
    edges: tuple[Edge, ...]
    final: Mapping[str, tuple[Row, ...]]  # What is committed after the last step.
    breach: Breach
    engine: str  # What replayed it: "SQLite".

    @property
    def fault(self) -> Fault | None:
        """The one that happens in the run, if any."""
        if any(step.duplicate for step in self.steps):
            return Fault.DUPLICATE
        if any(step.crashed for step in self.steps):
            return Fault.CRASH
        return next((action.fault for step in self.steps for action in step.actions if action.fault), None)


@dataclass(frozen=True)
class Conditions:
    """Why a run breaks its invariant.

    From any valid initial database with just these rows, any inputs that meet `relations` break it on this schedule.
    The text names the n-th initial row of a table `table#n` and an input `qty of request n`, both counted from 1.
    """

    relations: tuple[str, ...]
    free_inputs: frozenset[tuple[int, str]] = frozenset()  # Request and input name: values that do not matter.
    free_cells: frozenset[tuple[str, int, str]] = frozenset()  # Table, row (from 0) and column, likewise.
    exclusion: str = ""  # A rule for `assume` that rules out such an initial database; empty if any would do.
    checked: bool = True  # False if the solver ran out of time showing that they are enough.
