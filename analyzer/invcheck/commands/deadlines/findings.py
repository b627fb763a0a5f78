"""The places where an application's timings must fit: calls, leases, retries, and the manifest's deadlines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from math import prod

from invcheck.commands.deadlines.durations import Reason, reason, spell
from invcheck_ir.source import Span
from invcheck_java.timing import work as w


class Kind(Enum):
    GIVES_UP = "gives-up-early"
    LEASE = "short-lease"
    DEADLINE = "missed-deadline"


@dataclass(frozen=True)
class Obligation:
    """Some work that must be done within a limit."""

    kind: Kind
    subject: str  # Who sets the limit.
    worker: str
    work: w.Work
    limit: w.Setting
    span: Span
    notes: tuple[Reason, ...] = ()

    @property
    def strict(self) -> bool:
        """A caller whose patience equals its callee's time may give up first."""
        return self.kind is Kind.GIVES_UP


@dataclass(frozen=True)
class RetryChain:
    operation: str
    call: w.Remote
    layers: tuple[w.Setting, ...]  # Outermost first.

    @property
    def attempts(self) -> int:
        return prod(layer.value for layer in self.layers)


def title(operation: w.Operation) -> str:
    named = operation.service and not operation.name.startswith(f"{operation.service}.")
    return f"{operation.name} ({operation.service})" if named else operation.name


def patience(operation: w.Operation, commits: Callable[[w.Operation], bool]) -> Iterator[Obligation]:
    """Yield each call of an operation that can be given up on, and whose callee can commit afterwards."""
    for call, limit, attempts in _calls(operation.body, None, None):
        if limit is None or call.callee is None:
            continue
        for callee in _behind(call.callee, limit):
            if _stops_committing(callee.body, limit) or not commits(callee):
                continue
            notes = [reason(limit, f"it waits {spell(limit.value)}")]
            if attempts:
                notes.append(
                    reason(attempts, f"it makes up to {attempts.value} attempts, so the work may be done twice")
                )
            yield Obligation(Kind.GIVES_UP, title(operation), title(callee), callee, limit, call.span, tuple(notes))


def _calls(
    work: w.Work, limit: w.Setting | None, attempts: w.Setting | None
) -> Iterator[tuple[w.Remote, w.Setting | None, w.Setting | None]]:
    """Yield each remote call with the shortest limit on its answer, and the attempts of the nearest retry around it."""
    limit = None if isinstance(work, w.Detached) else limit
    own = work.read if isinstance(work, w.Remote) else work.limit if isinstance(work, w.Limited) else None
    limit = min(filter(None, (own, limit)), key=lambda each: each.value, default=None)
    if isinstance(work, w.Remote):
        yield work, limit, attempts
    for part in w.children(work):
        yield from _calls(part, limit, work.attempts if isinstance(work, w.Retried) else attempts)


def _behind(callee: w.Operation, limit: w.Setting) -> Iterator[w.Operation]:
    """Yield the endpoints behind any gateways, unless a gateway gives up first: that is its own finding."""
    if not callee.forwards:
        yield callee
        return
    for call, own, _ in _calls(callee.body, None, None):
        if call.callee and (own is None or own.value >= limit.value):
            yield from _behind(call.callee, limit)


def _stops_committing(work: w.Work, limit: w.Setting) -> bool:
    """Tell whether the work is one transaction that times out in time. Only a last statement makes it notice."""
    if not isinstance(work, w.Transaction) or work.timeout.value > limit.value:
        return False
    last = work.body.parts[-1:] if isinstance(work.body, w.Steps) else (work.body,)
    return last == (w.Statement(),)


def leases(operation: w.Operation) -> Iterator[Obligation]:
    for part in w.walk(operation):
        if isinstance(part, w.Leased):
            # The service's own time may all be spent under the lease.
            work = replace(operation, body=part.body)
            note = reason(part.lease, f"the lease is {spell(part.lease.value)}")
            yield Obligation(Kind.LEASE, title(operation), title(operation), work, part.lease, part.span, (note,))


def retry_chains(operations: Iterable[w.Operation]) -> list[RetryChain]:
    """Return, for each operation that retries, the call that one request to it can have made most often."""

    @cache
    def of_operation(operation: w.Operation) -> RetryChain | None:
        return most(operation.body)

    def most(work: w.Work) -> RetryChain | None:
        if isinstance(work, w.Remote):
            onward = of_operation(work.callee) if work.callee else None
            return onward if onward and onward.layers else RetryChain("", work, ())
        chain = max(filter(None, map(most, w.children(work))), key=lambda each: each.attempts, default=None)
        return replace(chain, layers=(work.attempts, *chain.layers)) if chain and isinstance(work, w.Retried) else chain

    chains = ((each, of_operation(each)) for each in operations)
    found = [replace(chain, operation=title(each)) for each, chain in chains if chain and chain.layers]
    return sorted(found, key=lambda chain: -chain.attempts)


def to_the_end(work: w.Work) -> w.Work:
    """Return work that lasts until its callees and tasks are done too, even those that it gave up on."""
    if isinstance(work, w.Limited | w.Detached):
        return to_the_end(work.body)
    if isinstance(work, w.Remote) and work.callee:
        return w.Either((work, to_the_end(work.callee)))
    return w.with_children(work, to_the_end)


def repair(writers: Sequence[w.Work], jobs: Sequence[tuple[w.Operation, w.Work]]) -> w.Work:
    """Return what may pass before an eventual invariant is mended: any one writer, then a turn of each job."""
    turns = []
    for job, work in jobs:
        unknown = w.unread(
            job.span, f"the period of {job.name} is not known", "give it a fixed rate, delay or daily cron"
        )
        turns += [w.Pause(job.period, f"until {job.name} runs") if job.period else unknown, work]
    return w.steps(w.either(writers), *turns)
