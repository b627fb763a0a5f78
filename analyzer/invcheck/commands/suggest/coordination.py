"""Remedies for code that coordinates outside SQL: with a lock, a broker, or a call that is retried."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from invcheck.commands.suggest.remedy import Case, Edit, Measure, Remedy, tables_used
from invcheck.commands.suggest.variants import Variant, Written, as_written
from invcheck_ir.build import and_, apply, const, if_, not_, or_
from invcheck_ir.entries import can_see, key_of
from invcheck_ir.expr import FALSE, TRUE, Op, Select, Var
from invcheck_ir.passes.deferral import before_next_part, copied, through_outbox
from invcheck_ir.program import (
    AsOf,
    Assume,
    Body,
    Choose,
    End,
    Execute,
    Functionality,
    Instruction,
    Let,
    Origin,
    Send,
    Touch,
    instructions,
)
from invcheck_ir.statements import outputs_of
from invcheck_ir.system import Fault
from invcheck_ir.values import Type

_SPARE_CONNECTION = 9000
_REQUEST_ID = Var("idempotency key", Type.TEXT)
_SEEN = "seen", Type.BOOL


def late_releases(case: Case) -> Iterator[Remedy]:
    """What is released or evicted while a transaction is still open waits for its commit."""
    early = [(each, touch) for each in case.functionalities for touch in _before_commit(each.body)]
    if early:
        is_lock = any(_locks(each.body) for each, _ in early)
        text = "do this after the commit" + ": take the lock outside the transaction" * is_lock
        title = "Take the lock outside the transaction" if is_lock else f"Change {early[0][1].store} after the commit"
        edits = [Edit(touch.span, text) for _, touch in early]
        yield _remedy(case, Measure.AFTER_COMMIT, title, edits, _released_late)


def reads_under_lock(case: Case) -> Iterator[Remedy]:
    stale = [(read, lock) for each in case.functionalities for lock, reads in _stale(each.body) for read in reads]
    if stale:
        edits = [Edit(read.span, f"read this after the lock is taken at {lock.span}") for read, lock in stale]
        yield _remedy(case, Measure.READ_UNDER_LOCK, "Read after locking", edits, _read_again)


def outboxes(case: Case) -> Iterator[Remedy]:
    changed = [each for each in case.functionalities if through_outbox(each.body) != each.body]
    sends = (step for each in changed for step in instructions(each.body) if isinstance(step, Send) and step.durable)
    text = "insert this message into an outbox table in the same transaction, and let a relay send it"
    if edits := [Edit(each.span, text) for each in sends if not each.next_part]:
        yield _remedy(case, Measure.OUTBOX, "Send through an outbox", edits, through_outbox)


def idempotency_keys(case: Case) -> Iterator[Remedy]:
    """For the writes that one request makes twice, because it retries a call whose reply was lost."""
    if case.violation.trace.fault is not Fault.TIMEOUT:
        return
    runs = Counter((step.thread.request, as_written(each)) for step, event, each in case.statements() if event.changes)
    if repeated := list(dict.fromkeys(written for (_, written), times in runs.items() if times > 1)):
        text = (
            "send one key with every attempt of the call, store it with this write, and skip the write if it is there"
        )
        edits = [Edit(span, text) for span, _ in repeated]
        yield _remedy(case, Measure.IDEMPOTENCY_KEY, "Add an idempotency key", edits, partial(_keyed, repeated))


def _remedy(case: Case, measure: Measure, title: str, edits: Sequence[Edit], change: Callable[[Body], Body]) -> Remedy:
    """It changes the bodies of the violation's functionalities."""
    names = {each.name for each in case.functionalities}

    def changed(each: Functionality) -> Functionality:
        return replace(each, body=change(each.body)) if each.name in names else each

    tables = frozenset().union(*(tables_used(each, case.project) for each in case.functionalities))
    build = partial(Variant, case.project, case.project.system, changed)
    return Remedy(measure, title, tuple(dict.fromkeys(edits)), build, tables)


def _writing(body: Body) -> list[Touch]:
    return [each for each in body if isinstance(each, Touch) and each.writes != FALSE]


def _locks(body: Body) -> list[Touch]:
    """Each takes an entry depending on what it finds there, and a later instruction gives it back."""
    touches = _writing(body)
    return [
        each
        for at, each in enumerate(touches)
        if not any(can_see(each, earlier) for earlier in touches[:at])
        if each.writes != TRUE and any(can_see(each, later) for later in touches[at + 1 :])
    ]


def _before_commit(body: Body) -> list[Touch]:
    """The changes outside SQL, other than the taking of a lock, that some commit follows."""
    last = max((at for at, each in enumerate(body) if isinstance(each, End) and each.commit), default=0)
    locks = _locks(body)
    return [each for each in _writing(body[:last]) if each not in locks]


def _released_late(body: Body) -> Body:
    """Each still looks at its entry where it did, since the code goes on from what it finds."""
    early = _before_commit(body)
    kept = [replace(each, writes=FALSE) if isinstance(each, Touch) and each in early else each for each in body]
    return before_next_part(kept, [copied(each, "late:") for each in early]) if early else body


def _stale(body: Body) -> Iterator[tuple[Touch, list[Execute]]]:
    """The first lock with the statements before it, if all of those are queries."""
    for lock in _locks(body)[:1]:
        before = [each for each in body[: body.index(lock)] if isinstance(each, Execute)]
        if all(isinstance(e.sql.statement, Select) and not e.sql.statement.lock for e in before):
            yield lock, [each for each in before if each.as_of is AsOf.NOW]


def _read_again(body: Body) -> Body:
    """Only those runs are kept in which each query would give the same rows once the lock is held."""
    for lock, reads in _stale(body):
        checks: list[Instruction] = []
        for read in reads:
            guard = and_(read.guard, lock.guard)
            again = replace(read, name=f"again:{read.name}", guard=guard, connection=_SPARE_CONNECTION)
            same = [apply(Op.EQ, read.count, again.count)]
            for row in range(read.width):
                columns = range(len(outputs_of(read.sql.statement)))
                cells = (apply(Op.SAME, read.cell(row, at), again.cell(row, at)) for at in columns)
                same.append(or_(apply(Op.LE, read.count, const(row)), and_(*cells)))
            end = End(guard, True, read.span, _SPARE_CONNECTION)
            checks += [again, end, Assume(or_(not_(guard), and_(*same)), read.span)]
        after = body.index(lock) + 1
        return (*body[:after], *checks, *body[after:])
    return body


def _keyed(repeated: Sequence[Written], body: Body) -> Body:
    """A request makes each of these writes once for given arguments."""

    def visit(steps: Body) -> Iterator[Instruction]:
        for each in steps:
            if isinstance(each, Execute) and as_written(each) in repeated:
                yield from _once(each, repeated.index(as_written(each)))
            else:
                yield replace(each, body=tuple(visit(each.body))) if isinstance(each, Send) else each

    return Choose(_REQUEST_ID, TRUE, Origin.FRESH, _REQUEST_ID.name, body[0].span), *visit(body)


def _once(write: Execute, number: int) -> Iterator[Instruction]:
    parts = [part for each in (_REQUEST_ID, *write.arguments) for part in (const(f":{number}:"), each)]
    span, fields = write.span, ((_SEEN[0], TRUE),)
    claim = Touch(f"{write.name}.key", write.guard, "idempotency keys", key_of(parts), "claim", span, (_SEEN,), TRUE)
    is_first = apply(Op.IS_NULL, claim.found(*_SEEN))
    once = replace(write, name=f"{write.name}.once", guard=and_(write.guard, is_first))
    yield from (replace(claim, fields=fields), once, Let(write.failure, once.failure, span))
    yield Let(write.count, if_(and_(write.guard, not_(is_first)), const(1), once.count), span)
    for row in range(write.width):
        for at in range(len(outputs_of(write.sql.statement))):
            yield Let(write.cell(row, at), once.cell(row, at), span)
