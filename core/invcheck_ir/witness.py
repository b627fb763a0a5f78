"""A run that the solver proposes: only the choices that make it, with nothing that replay can work out itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from invcheck_ir.program import Functionality
from invcheck_ir.statements import Failure
from invcheck_ir.values import Row, Value


@dataclass(frozen=True)
class Delivery:
    """One run of a message's body."""

    send: str  # The `Send`'s name; empty for the message from outside that starts a redeliverable functionality.
    duplicate: bool = False


@dataclass(frozen=True)
class Thread:
    """One run of one body: a request's own, or that of a message reached from it by `path`."""

    request: int  # Counted from 0.
    path: tuple[Delivery, ...] = ()  # The second delivery of a request itself starts with `Delivery("", True)`.


@dataclass(frozen=True)
class Move:
    """A thread runs on through the instruction at `position` in its body: an `Execute`, an `End`, a `Touch` or a crash.

    At the position just past the body, the thread is over and the entries that it owns are removed.
    """

    thread: Thread
    position: int
    crash: bool = False  # The instruction is a `Cut`, and the thread stops there for good.
    waits_for: Thread | None = None  # The statement starts and blocks. A later move at this position finishes it.
    abort: Failure = Failure.NONE  # A failure that comes from concurrency: SERIALIZATION, DEADLOCK or LOCKED.
    skipped: tuple[tuple[str, Row], ...] = ()  # By table, rows that SKIP LOCKED or a waiting scan passes over.
    generated: tuple[Row, ...] = ()  # For each row that an INSERT offers, in order, the values the database picks.
    now: int = 0  # What the statement's clock reads.
    order: tuple[tuple[Value, ...], ...] = ()  # The rows expected back, or from INSERT's source; they settle ties.
    version: int | None = None  # For a read of the past, the number of the run's commits that it sees.
    expires: bool = False  # The thread does not run: the lease that it took at this position runs out.


@dataclass(frozen=True)
class Request:
    functionality: Functionality
    inputs: Mapping[str, Value]  # By the name of the input's variable.


@dataclass(frozen=True)
class Witness:
    """For an absolute invariant the last move is the commit that breaks it; for an eventual one all threads finish."""

    initial: Mapping[str, tuple[Row, ...]]  # By table; a table that is absent is empty.
    requests: tuple[Request, ...]
    moves: tuple[Move, ...]
    choices: Mapping[tuple[Thread, str], Value] = field(default_factory=dict)  # By the name of a `Choose`'s target.
