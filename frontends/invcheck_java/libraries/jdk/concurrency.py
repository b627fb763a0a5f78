"""Locks, atomics and thread-locals."""

from collections.abc import Sequence
from functools import partial

from invcheck_ir.build import const, null
from invcheck_ir.expr import FALSE, TRUE
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import Field
from invcheck_java.interpreter import java, operators, races
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    Closure,
    Object,
    Scalar,
    Value,
    boolean,
    integer,
    scalar_type,
)

MODELS = Models()


class _Lock(Object):
    kind = "Lock"


@MODELS.provider("Lock ReentrantLock ReadWriteLock ReentrantReadWriteLock Semaphore")
def _provide_lock(m: Machine) -> Value:
    return _Lock()


@MODELS.static("ReentrantLock ReentrantReadWriteLock Semaphore", "new")
def _new_lock(call: Call) -> Value:
    return _Lock()


@MODELS.method("Lock", "tryLock tryAcquire")
def _try_lock(call: Call, lock: _Lock) -> Value:
    java.note_lock(call.m, call.m.span)
    call.m.locks_held += 1
    return boolean(call.terms.truth(call.m.choose(Type.BOOL, Origin.UNKNOWN, f"{call.name}() succeeds")))


@MODELS.method("Lock", "lock lockInterruptibly acquire acquireUninterruptibly unlock release readLock writeLock")
def _lock(call: Call, lock: _Lock) -> Value:
    if call.name.startswith(("lock", "acquire")):
        java.note_lock(call.m, call.m.span)
        call.m.locks_held += 1
    elif call.name in ("unlock", "release"):
        call.m.locks_held = max(0, call.m.locks_held - 1)
    return lock


class _Box(Object):
    """An atomic or a thread-local."""

    mutable = True

    def __init__(self, kind: str, value: Value | None) -> None:
        self.kind, self.cell = kind, Cell(value)

    def parts(self) -> Sequence[Value]:
        return list(self.cell.values())


_ATOMICS = {"AtomicInteger": integer(0), "AtomicLong": integer(0, "long"), "AtomicBoolean": boolean(FALSE)}
_BOXES = " ".join((*_ATOMICS, "AtomicReference"))


@MODELS.static(_BOXES, "new")
def _new_box(call: Call) -> Value:
    box = _Box(str(call.kind), _ATOMICS.get(str(call.kind), NULL))
    if call.arguments:
        _set(call, box)
    return box


@MODELS.method(_BOXES, "get intValue longValue")
def _get(call: Call, box: _Box) -> Value:
    return call.m.read(box.cell)


@MODELS.method(_BOXES, "set getAndSet")
def _set(call: Call, box: _Box) -> Value:
    old, zero = call.m.read(box.cell), _ATOMICS.get(str(box.kind))
    call.m.write(box.cell, call.scalar(0, zero.kind) if zero else call[0])
    return old


@MODELS.method(
    "AtomicInteger AtomicLong", "incrementAndGet getAndIncrement decrementAndGet getAndDecrement addAndGet getAndAdd"
)
def _add(call: Call, box: _Box) -> Value:
    old = java.as_scalar(call.m, call.m.read(box.cell))
    step = call.scalar(0, old.kind) if call.arguments else integer(-1 if "decrement" in call.name.lower() else 1)
    new = operators.binary(call.m, "+", old, step)
    call.m.write(box.cell, new)
    return old if call.name.startswith("get") else new


@MODELS.method(_BOXES, "compareAndSet")
def _compare_and_set(call: Call, box: _Box) -> Value:
    m, old = call.m, call.m.read(box.cell)
    same = java.equal(m, old, java.as_scalar(m, call[0], old.kind) if isinstance(old, Scalar) else call[0])
    m.when(same, lambda: java.invoke(m, box, "set", call[1]))
    return boolean(same)


@MODELS.method(_BOXES, "updateAndGet getAndUpdate accumulateAndGet getAndAccumulate")
def _update(call: Call, box: _Box) -> Value:
    m = call.m
    old = java.invoke(m, box, "getAndSet", java.apply(m, call[-1], m.read(box.cell), *call.arguments[:-1]))
    return old if call.name.startswith("get") else m.read(box.cell)


class _ThreadLocal(Object):
    """A scalar that a request leaves in it is found by a later request on the same thread of the pool."""

    kind = "ThreadLocal"
    reaches_database = True

    def __init__(self, initial: Value, field: Field | None) -> None:
        self.initial, self.label = initial, f"{field.owner.name}.{field.declaration.name}" if field else ""
        kind = field.owner.resolve(field.declaration.type.argument(0).name) if field else "Object"
        self.like = Scalar(null(held), kind) if (held := scalar_type(kind)) else None

    def entry(self, m: Machine) -> entries.Entry:
        thread = m.local("thread", lambda: m.choose(Type.INT, Origin.RANDOM, "the thread that serves it", TRUE))
        return entries.Entry(races.MEMORY, entries.key_parts(m, const(f"{self.label}@"), thread))

    def first_value(self, m: Machine) -> Value:
        initial = java.apply(m, self.initial)
        if not self.like or m.messages_open or m.setting_up:
            return initial
        return races.published(m, self.entry(m), f"read {self.label}", self.like, initial)

    def leave_behind(self, m: Machine, value: Cell, is_set: Cell) -> None:
        assert self.like
        with m.under(TRUE):
            kept = java.as_condition(m, m.read(is_set))
        with m.under(kept):
            if kept != FALSE:
                races.publish(m, self.entry(m), f"leave {self.label} set", m.read(value), self.like.term.type)


@MODELS.static("ThreadLocal InheritableThreadLocal TransmittableThreadLocal NamedThreadLocal", "new withInitial")
def _new_thread_local(call: Call) -> Value:
    fields = call.m.context.fields.values()
    field = next(
        (each for each in fields if each.declaration.value and each.declaration.value.span == call.m.span), None
    )
    return _ThreadLocal(call[0] if call.name == "withInitial" else Closure(lambda _: NULL), field)


@MODELS.method("ThreadLocal", "get set remove")
def _use_thread_local(call: Call, variable: _ThreadLocal) -> Value:
    m = call.m
    value, is_set = m.local(variable, lambda: (Cell(NULL), Cell(boolean(FALSE))))
    if call.name == "get":
        m.when(m.terms.not_(java.as_condition(m, m.read(is_set))), lambda: m.write(value, variable.first_value(m)))
    elif call.name == "set":
        m.write(value, call[0])
        if variable.like and m.dropped == m.span and not m.messages_open:
            m.last_checks[variable] = partial(variable.leave_behind, m, value, is_set)
    m.write(is_set, boolean(FALSE if call.name == "remove" else TRUE))
    return m.read(value)
