"""The work of a request, with only what takes time left in. All times are in milliseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import assert_never

from invcheck_ir.source import Diagnostic, Span


@dataclass(frozen=True)
class Setting:
    value: int
    span: Span  # Where it is set. For a default, where it applies.
    default: bool = False


@dataclass(frozen=True)
class Steps:
    parts: tuple[Work, ...] = ()


@dataclass(frozen=True)
class Either:
    options: tuple[Work, ...]


@dataclass(frozen=True)
class Statement:
    """A use of the database. Its time is part of the service's own."""


@dataclass(frozen=True)
class Pause:
    """A wait of up to some time: a sleep, or a wait for a lock or a permit."""

    time: Setting
    what: str


@dataclass(frozen=True)
class Unread:
    """Code or a setting whose time is not known."""

    problem: Diagnostic


@dataclass(frozen=True)
class Remote:
    label: str  # "POST /orders".
    callee: Operation | None  # None when it leads outside the sources.
    connect: Setting | None
    read: Setting | None
    span: Span


@dataclass(frozen=True)
class Repeated:
    body: Work
    rounds: int | None
    span: Span


@dataclass(frozen=True)
class Retried:
    body: Work
    attempts: Setting
    waits: tuple[int, ...]  # The longest before each attempt after the first.


@dataclass(frozen=True)
class Limited:
    """The caller stops waiting at the limit. The work itself may go on."""

    body: Work
    limit: Setting


@dataclass(frozen=True)
class Breaker:
    """Earlier failures may have opened the circuit, and then the body is skipped."""

    body: Work


@dataclass(frozen=True)
class Detached:
    """Work on another thread, for which nobody waits."""

    body: Work


@dataclass(frozen=True)
class Transaction:
    """Its time-out interrupts nothing but statements: the first one after it fails."""

    body: Work
    timeout: Setting


@dataclass(frozen=True)
class Leased:
    body: Work
    lease: Setting
    span: Span  # Where the lock is taken.


@dataclass(frozen=True)
class Lock:
    """Where a lock is taken, or with no lease given back. `close_leases` turns these into `Leased`."""

    lease: Setting | None
    span: Span


@dataclass(frozen=True, eq=False)
class Operation:
    """An endpoint, a listener, a job, or a gateway's route."""

    name: str
    service: str
    span: Span
    body: Work
    scheduled: bool = False
    period: Setting | None = None  # The longest wait for a job's next run, if it is known.
    forwards: bool = False  # It is a gateway's route, which does no work of its own.


Wrapper = Repeated | Retried | Limited | Breaker | Detached | Transaction | Leased
Work = Steps | Either | Statement | Pause | Unread | Remote | Lock | Operation | Wrapper
NOTHING = Steps()


def steps(*parts: Work) -> Work:
    flat: list[Work] = []
    for part in parts:
        for each in part.parts if isinstance(part, Steps) else (part,):
            if not (isinstance(each, Statement) and flat[-1:] == [each]):
                flat.append(each)
    return flat[0] if len(flat) == 1 else Steps(tuple(flat))


def either(options: Iterable[Work]) -> Work:
    """Return a choice. Among options that take no time there is none to make, and no statement is sure to run."""
    distinct = tuple(dict.fromkeys(options))
    if len(distinct) == 1:
        return distinct[0]
    return Either(distinct) if any(map(takes_time, distinct)) else NOTHING


def repeated(body: Work, rounds: int | None, span: Span) -> Work:
    return Repeated(body, rounds, span) if takes_time(body) else NOTHING


def detached(body: Work) -> Work:
    return Detached(body) if takes_time(body) else NOTHING


def unread(span: Span, message: str, hint: str) -> Unread:
    return Unread(Diagnostic("unread-timing", message, span, hint))


def takes_time(work: Work) -> bool:
    return work not in (NOTHING, Statement())


def children(work: Work) -> tuple[Work, ...]:
    """Return the parts of some work. A callee's work is not among them."""
    match work:
        case Steps(parts) | Either(parts):
            return parts
        case Repeated() | Retried() | Limited() | Breaker() | Detached() | Transaction() | Leased() | Operation():
            return (work.body,)
        case Statement() | Pause() | Unread() | Remote() | Lock():
            return ()
        case _:
            assert_never(work)


def with_children(work: Work, change: Callable[[Work], Work]) -> Work:
    if isinstance(work, Steps):
        return steps(*map(change, work.parts))
    if isinstance(work, Either):
        return either(map(change, work.options))
    return replace(work, body=change(work.body)) if isinstance(work, Wrapper | Operation) else work


def walk(work: Work, callees: bool = False) -> Iterator[Work]:
    """Yield some work and all its parts, and if asked those of each callee, once."""
    pending, seen = [work], set()
    while pending:
        yield (current := pending.pop())
        pending += reversed(children(current))
        if callees and isinstance(current, Remote) and current.callee and current.callee not in seen:
            seen.add(current.callee)
            pending.append(current.callee)


def close_leases(work: Work) -> Work:
    """Put what follows the taking of a lock inside its lease, up to the step that gives a lock back."""
    if not isinstance(work, Steps):
        return NOTHING if isinstance(work, Lock) else with_children(work, close_leases)
    for start, part in enumerate(work.parts):
        locks = [each for each in walk(part) if isinstance(each, Lock)]
        if locks and locks[-1].lease:
            rest = work.parts[start + 1 :]
            end = _released_at(rest)
            held = Leased(close_leases(Steps(rest[:end])), locks[-1].lease, locks[-1].span)
            return steps(*map(close_leases, work.parts[: start + 1]), held, close_leases(Steps(rest[end:])))
    return with_children(work, close_leases)


def _released_at(parts: tuple[Work, ...]) -> int:
    held = 1
    for index, part in enumerate(parts):
        held += sum(1 if each.lease else -1 for each in walk(part) if isinstance(each, Lock))
        if held <= 0:
            return index + 1
    return len(parts)
