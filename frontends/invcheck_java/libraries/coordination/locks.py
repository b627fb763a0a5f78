"""Locks that exclude others on every instance: Redisson, Spring Integration, ShedLock, Lock4j and Curator."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.entries import HOLDER, HOLDS
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Instance, Object, Value, boolean, integer, string
from invcheck_java.libraries.coordination import spel
from invcheck_java.libraries.coordination.values import Stored
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.spring.context import beans

MODELS = Models(packages="org.redisson org.springframework.integration net.javacrumbs.shedlock org.apache.curator")
MODELS.accounts_for(annotations="net.javacrumbs.shedlock.* com.baomidou.lock.annotation.Lock4j")
MODELS.extends("Lock", "RLock")
MARKS = ("SchedulerLock", "Lock4j")
REDIS = "Redis"
TOUCHES = Effects(locks=True, throws=True)
_TYPES = (
    "RLock RFencedLock RReadWriteLock LockRegistry RedisLockRegistry LockProvider LockingTaskExecutor InterProcessMutex"
)
_SEATS = 3  # How many readers can hold a lock together. Each takes one seat, and a writer takes them all.


class _Lock(Object):
    """One lock, or several that are taken and released together."""

    kind = "RLock"
    reaches_database = True  # So that a method with no model is a gap.

    def __init__(
        self, places: Sequence[Entry], leased: bool = False, not_held: str = "IllegalMonitorStateException"
    ) -> None:
        self.places, self.leased, self.not_held = places, leased, not_held

    def take(self, m: Machine, label: str, waits: bool, leased: bool, first: int = 0) -> Expr:
        """Returns whether it got all of them. Otherwise it keeps none."""
        place = self.places[first]
        taken = entries.lock(m, place, label, waits, leased or self.leased)
        if first + 1 == len(self.places):
            return taken

        def take_rest() -> Value:
            rest = self.take(m, label, waits, leased, first + 1)
            m.when(m.terms.not_(rest), lambda: boolean(entries.unlock(m, place, "unlock")))
            return boolean(rest)

        return java.as_condition(m, m.when(taken, take_rest, lambda: boolean(FALSE)))

    def release(self, m: Machine, label: str) -> Expr:
        return m.terms.and_(*[entries.unlock(m, place, label) for place in reversed(self.places)])

    def guarding(self, m: Machine, action: Callable[[], Value]) -> Value:
        return m.finally_(action, lambda: boolean(self.release(m, "unlock")))


class _ReadLock(_Lock):
    def __init__(self, seat: Entry, writer: Entry) -> None:
        super().__init__([seat])
        self._writer = writer

    def take(self, m: Machine, label: str, waits: bool, leased: bool, first: int = 0) -> Expr:
        """Only a writer makes it fail. Another reader in its seat means that it should have picked another."""
        free: Expr = TRUE
        if not waits:
            (holder,) = entries.read(m, self._writer, label, HOLDER)
            free = m.terms.or_(m.terms.apply(Op.IS_NULL, holder), m.terms.apply(Op.SAME, holder, entries.holder_of(m)))
        m.when(free, lambda: boolean(entries.lock(m, self.places[0], label, leased=leased)))
        return free


def _named(m: Machine, store: str, *name: Expr) -> Entry:
    return Entry(store, entries.key_parts(m, *name))


# What they have in common.


def _lease_given(call: Call) -> Expr:
    """Redisson renews a lock for as long as its holder lives, unless the call gives a positive lease."""
    position = {("lock", 2): 0, ("lockInterruptibly", 2): 0, ("tryLock", 3): 1}
    index = position.get((call.name.removesuffix("AndGetToken"), len(call.arguments)))
    return FALSE if index is None else call.terms.apply(Op.GT, call.number(index), const(0))


def _acquire(call: Call, lock: _Lock, waits: bool) -> Expr:
    m = call.m

    def take(leased: bool) -> Value:
        return boolean(lock.take(m, call.name, waits, leased))

    return java.as_condition(m, m.when(_lease_given(call), partial(take, True), partial(take, False)))


@MODELS.method("RLock", "lock lockInterruptibly acquire/0")
def _lock(call: Call, lock: _Lock) -> None:
    _acquire(call, lock, waits=True)


@MODELS.method("RLock", "tryLock acquire/2")
def _try_lock(call: Call, lock: _Lock) -> Value:
    """One that waits for a while and gives up is one that tries once, at any later moment."""
    return boolean(_acquire(call, lock, waits=False))


@MODELS.method("RLock", "lockAndGetToken tryLockAndGetToken")
def _lock_with_token(call: Call, lock: _Lock) -> Value:
    m = call.m
    counter = Stored(m, replace(lock.places[0], member=(const("token"),)), "next token")
    taken = _acquire(call, lock, waits=call.name.startswith("lock"))
    return m.when(taken, lambda: integer(counter.add(const(1)), "Long"), lambda: NULL)


@MODELS.method("RLock", "unlock release")
def _unlock(call: Call, lock: _Lock) -> None:
    was_held = lock.release(call.m, call.name)
    if lock.not_held:
        call.m.fail(lock.not_held, call.terms.not_(was_held))


@MODELS.method("RLock", "forceUnlock")
def _force_unlock(call: Call, lock: _Lock) -> Value:
    drafts = [entries.draft(call.m, place, call.name, HOLDER) for place in lock.places]
    freed = [entries.emit(call.m, replace(each, writes=TRUE)) for each in drafts]
    return boolean(call.terms.not_(call.terms.apply(Op.IS_NULL, freed[0].found(*HOLDER))))


@MODELS.method("RLock", "isLocked isHeldByCurrentThread isAcquiredInThisProcess isOwnedByCurrentThread getHoldCount")
def _inspect(call: Call, lock: _Lock) -> Value:
    m, terms = call.m, call.terms
    holder, holds = entries.read(m, lock.places[0], call.name, HOLDER, HOLDS)
    if call.name == "isLocked":
        return boolean(terms.not_(terms.apply(Op.IS_NULL, holder)))
    mine = terms.apply(Op.SAME, holder, entries.holder_of(m))
    return integer(terms.if_(mine, holds, const(0))) if call.name == "getHoldCount" else boolean(mine)


@MODELS.method("RLock", "getName remainTimeToLive")
def _describe(call: Call, lock: _Lock) -> Value:
    m = call.m
    if call.name == "getName":
        return string(m.choose(Type.TEXT, Origin.UNKNOWN, "the lock's name"))
    return integer(m.choose(Type.INT, Origin.RANDOM, "the lock's time to live"), "long")


# Redisson.


class _ReadWriteLock(Object):
    kind = "RReadWriteLock"

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


@MODELS.method("RedissonClient", "getLock getFairLock getSpinLock getFencedLock getReadWriteLock")
def _get_lock(call: Call, client: Object) -> Value:
    entry = _named(call.m, REDIS, call.text(0))
    return _ReadWriteLock(entry) if call.name == "getReadWriteLock" else _Lock([entry])


@MODELS.method("RedissonClient", "getMultiLock getRedLock")
@MODELS.static("RedissonMultiLock RedissonRedLock", "new")
def _multi_lock(call: Call, client: Value = NULL) -> Value:
    parts = listed(call.m, call.arguments)
    locks = [lock for when, lock in parts if when == TRUE and isinstance(lock, _Lock)]
    if not locks or len(locks) < len(parts):
        raise UnmodelledError
    return _Lock([place for lock in locks for place in lock.places])


@MODELS.method("RReadWriteLock", "readLock writeLock")
def _side(call: Call, lock: _ReadWriteLock) -> Value:
    m = call.m
    seats = [const(seat) for seat in range(1, _SEATS + 1)]
    if call.name == "writeLock":
        return _Lock([lock.entry, *(replace(lock.entry, member=(const("reader "), seat)) for seat in seats)])
    seat = m.local("reader's seat", lambda: m.choose(Type.INT, Origin.RANDOM, "its place among the readers", TRUE))
    m.assume(m.terms.or_(*(m.terms.apply(Op.EQ, seat, each) for each in seats)))
    return _ReadLock(replace(lock.entry, member=(const("reader "), seat)), lock.entry)


# Spring Integration and Curator.


class _Registry(Object):
    kind = "LockRegistry"
    reaches_database = True

    def __init__(self, prefix: Expr | None, leased: bool = True, local: bool = False) -> None:
        """With no prefix, each thread has locks of its own."""
        self.prefix, self.leased, self.local = prefix, leased, local

    def obtain(self, m: Machine, key: Value) -> _Lock:
        name = [self.prefix or entries.holder_of(m), java.text_of(m, key)]
        if self.local:
            name += [const(" on instance "), entries.instance_of(m)]
        return _Lock([_named(m, "the lock registry", *name)], self.leased, "IllegalStateException")


@MODELS.provider("LockRegistry ExpirableLockRegistry RenewableLockRegistry RedisLockRegistry JdbcLockRegistry")
def _any_registry(m: Machine) -> Value:
    return _Registry(const(""))


@MODELS.static("RedisLockRegistry JdbcLockRegistry ZookeeperLockRegistry DefaultLockRegistry", "new")
def _new_registry(call: Call) -> Value:
    prefix = call.terms.apply(Op.CONCAT, call.text(1), const(":")) if call.kind == "RedisLockRegistry" else const("")
    leased = call.kind in ("RedisLockRegistry", "JdbcLockRegistry")
    return _Registry(prefix, leased, local=call.kind == "DefaultLockRegistry")


@MODELS.static("PassThruLockRegistry", "new")
def _no_registry(call: Call) -> Value:
    return _Registry(None)


@MODELS.method("LockRegistry", "obtain")
def _obtain(call: Call, registry: _Registry) -> Value:
    return registry.obtain(call.m, call[0])


@MODELS.method("LockRegistry", "executeLocked")
def _execute_locked(call: Call, registry: _Registry) -> Value:
    m, lock = call.m, registry.obtain(call.m, call[0])
    m.fail("TimeoutException", m.terms.not_(lock.take(m, "lock", waits=len(call.arguments) == 2, leased=False)))
    return lock.guarding(m, partial(java.apply, m, call[-1]))


@MODELS.method("LockRegistry", "expireUnusedOlderThan setRedisLockType setCacheCapacity setIdleBetweenTries renewLock")
def _tune(call: Call, registry: _Registry) -> None:
    pass


@MODELS.static("InterProcessMutex InterProcessSemaphoreMutex", "new")
def _new_mutex(call: Call) -> Value:
    return _Lock([_named(call.m, "ZooKeeper", call.text(1))])


# ShedLock, whose locks always have a lease unless they are kept alive.


class _Configuration(Object):
    kind = "LockConfiguration"

    def __init__(self, name: Expr) -> None:
        self.name = name


class _Scheduler(Object):
    kind = "LockProvider"
    reaches_database = True


def _job_lock(m: Machine, name: Expr) -> _Lock:
    leased = not beans.running(m).mentions(r"\bKeepAliveLockProvider\b")
    return _Lock([_named(m, "ShedLock", name)], leased, not_held="")


def _unless_locked(m: Machine, lock: _Lock, action: Callable[[], Value]) -> Value:
    return m.when(lock.take(m, "tryLock", waits=False, leased=False), partial(lock.guarding, m, action))


@MODELS.static("LockConfiguration", "new/4")
def _new_configuration(call: Call) -> Value:
    return _Configuration(call.text(1))


@MODELS.provider("LockProvider LockingTaskExecutor")
def _any_scheduler(m: Machine) -> Value:
    return _Scheduler()


@MODELS.static("DefaultLockingTaskExecutor", "new")
def _new_executor(call: Call) -> Value:
    return _Scheduler()


@MODELS.method("LockProvider", "lock executeWithLock")
def _use_scheduler(call: Call, scheduler: _Scheduler) -> Value:
    m, configuration = call.m, call[-1]
    if not isinstance(configuration, _Configuration):
        raise UnmodelledError
    lock = _job_lock(m, configuration.name)
    if call.name == "lock":
        return Optional(m.select(lock.take(m, "tryLock", waits=False, leased=False), lock, NULL))
    return _unless_locked(m, lock, partial(java.apply, m, call[0]))


@MODELS.static("LockAssert", "assertLocked")
def _assert_locked(call: Call) -> None:
    pass


class Locks(Extension):
    models = MODELS

    def effects(self, site: Site) -> Effects | None:
        return TOUCHES if site.receiver in _TYPES.split() else None

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Callable[[], Value]) -> Value:
        m = call.m
        if not isinstance(call.kind, JavaClass) or not beans.is_proxied(call):
            return proceed()
        found = annotations.on_method(method, *MARKS, cls=call.kind)
        if not found:
            return proceed()
        mark, owner = found
        app, name = beans.running(m), annotations.text(mark, owner, "name") or str(method)
        if mark.name == "Lock4j":
            return _with_lock4j(call, method, found, name, proceed)
        if not app.mentions(r"@EnableSchedulerLock\b"):
            m.warn("lock-not-enabled", f"@SchedulerLock on {method} has no effect", "add @EnableSchedulerLock")
            return proceed()
        return _unless_locked(m, _job_lock(m, const(app.properties.resolve(name) or name)), proceed)


def _with_lock4j(
    call: Call, method: Method, found: annotations.Found, name: str, proceed: Callable[[], Value]
) -> Value:
    m, variables = call.m, spel.variables_of(call, method)
    keys = [spel.evaluate(m, str(each), variables, found[1]) for each in annotations.constants(*found, "keys")]
    parts = [part for key in keys for part in (const("."), java.text_of(m, key))]
    lock = _Lock([_named(m, REDIS, const(f"lock4j:{name}"), *parts)], leased=True)
    m.fail("LockFailureException", m.terms.not_(lock.take(m, "tryLock", waits=False, leased=False)))
    return lock.guarding(m, proceed)
