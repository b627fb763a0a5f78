"""The commands of Redis that are modelled, each listed under the names that its clients have for it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr, Op
from invcheck_ir.program import Key
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import (
    NULL,
    Closure,
    Instance,
    Object,
    Scalar,
    Slot,
    Value,
    boolean,
    boxed,
    integer,
    string,
)
from invcheck_java.libraries.coordination.locks import REDIS
from invcheck_java.libraries.coordination.values import Stored, fields_of
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.syntax import tree


@dataclass(eq=False)
class Handle(Object):
    kind: str = field()  # "RedisOperations", "RedissonClient", "RMap", "RSet" or "Jedis", whose answers differ.
    structure: str  # "client", "value", "counter", "hash", "set", or the name of one that is not modelled.
    declared: tree.TypeName | None = None  # The type of its values, if that is known.
    key: Key | None = None


class Options(Object):
    kind = "SetParams"

    def __init__(self) -> None:
        self.words = Slot[tuple[str, ...]](())


@dataclass(frozen=True)
class Command:
    """A call, with its address taken off the front of its arguments."""

    call: Call
    handle: Handle
    key: Key
    rest: Sequence[Value]

    @property
    def m(self) -> Machine:
        return self.call.m

    def whole(self) -> Stored:
        return Stored(self.m, Entry(REDIS, self.key), self.call.name, self.handle.declared)

    def member(self, name: Value) -> Stored:
        member = entries.key_parts(self.m, java.text_of(self.m, name)) or (const(""),)
        return replace(self.whole(), entry=Entry(REDIS, self.key, member))

    def target(self) -> tuple[Stored, Sequence[Value]]:
        """The value that it is about, and the arguments that follow."""
        if self.handle.structure == "hash":
            return self.member(self.rest[0]), self.rest[1:]
        return self.whole(), self.rest

    def count_members(self, step: int, when: Expr) -> None:
        """A hash or a set keeps its size under its own key."""
        if self.handle.structure in ("hash", "set"):
            self.m.when(when, lambda: integer(replace(self.whole(), label="_count").add(const(step))))


def _get(command: Command) -> Value:
    stored, _ = command.target()
    if command.handle.structure == "counter":
        return integer(stored.add(const(0)), "long")
    return stored.get()


def _set(command: Command) -> Value:
    stored, rest = command.target()
    if command.call.name in ("setex", "psetex"):
        rest = rest[::-1]
    if command.handle.structure == "client" and command.call.name == "set" and len(rest) > 1:
        return _set_with_options(command, stored, rest)
    if command.handle.structure != "hash":
        stored.set(rest[0])
        return string("OK")
    old = stored.get(fields_of(command.m, rest[0]))
    command.count_members(1, command.m.is_null(old))
    return old if command.call.name == "put" else _flag(command, command.m.is_null(old))


def _set_with_options(command: Command, stored: Stored, rest: Sequence[Value]) -> Value:
    """Jedis's SET, whose options are a `SetParams` or words."""
    options = {each.constant for each in rest[1:] if isinstance(each, Scalar)}
    options.update(word for each in rest[1:] if isinstance(each, Options) for word in each.words.content)
    words = {str(each).lower() for each in options}
    if words.isdisjoint(("nx", "xx")):
        stored.set(rest[0])
        return string("OK")
    done = stored.set_if(rest[0], absent="nx" in words, leased=not words.isdisjoint(("ex", "px")))
    return command.m.select(done, string("OK"), NULL)


def _set_if(command: Command) -> Value:
    stored, rest = command.target()
    absent = not re.search("Present|Exists", command.call.name)
    done = stored.set_if(rest[0], absent, leased=absent and len(rest) > 1)
    command.count_members(1, done if absent else FALSE)
    if command.call.name == "putIfAbsent" and command.handle.kind == "RMap":  # As in `java.util.Map`.
        return command.m.when(done, lambda: NULL, stored.get)
    return _flag(command, done)


def _exchange(command: Command) -> Value:
    stored, rest = command.target()
    return stored.take() if "del" in command.call.name.lower() else stored.get(fields_of(command.m, rest[0]))


def _compare_and_set(command: Command) -> Value:
    stored, rest = command.target()
    return boolean(stored.swap(rest[0], rest[1], absent_is_zero=command.handle.structure == "counter"))


def _add(command: Command) -> Value:
    m, name = command.m, command.call.name
    stored, rest = command.target()
    step = java.as_scalar(m, rest[0]).term if rest else const(1)
    if step.type is not Type.INT:
        return refuse(command.call)
    if "decr" in name.lower():
        step = m.terms.apply(Op.SUB, const(0), step)
    total = stored.add(step)
    if command.handle.structure == "hash":
        command.count_members(1, m.terms.apply(Op.EQ, total, step))
    return integer(m.terms.apply(Op.SUB, total, step) if name.startswith("getAnd") else total, "Long")


def _exists(command: Command) -> Value:
    if command.rest:
        return boxed(boolean(command.member(command.rest[0]).exists()))
    return boxed(boolean(command.whole().exists()))


def _size(command: Command) -> Value:
    size = replace(command.whole(), declared=tree.TypeName("Long"))
    found = size.get()
    total = command.m.when(command.m.is_null(found), lambda: integer(0, "Long"), lambda: found)
    if command.call.name == "isEmpty":
        return boolean(command.m.terms.apply(Op.EQ, java.as_scalar(command.m, total).term, const(0)))
    return integer(java.as_scalar(command.m, total).term) if command.handle.kind in ("RMap", "RSet") else total


def _change_members(command: Command) -> Value:
    """Add members to a set, or remove them from a set or a hash."""
    m, adds, changed = command.m, "add" in command.call.name, []

    def change(name: Value) -> None:
        member = command.member(name)
        done = member.set_if(name, absent=True) if adds else member.delete()
        changed.append(m.terms.and_(m.guard, done))
        command.count_members(1 if adds else -1, done)

    java.visit_entries(m, listed(m, command.rest), change)
    if command.handle.kind == "RSet":
        return boolean(m.terms.or_(*changed))
    return integer(m.terms.count(changed), "Long")


def _put_all(command: Command) -> Value:
    m = command.m

    def put(pair: Value) -> None:
        _set(replace(command, rest=[java.invoke(m, pair, "getKey"), java.invoke(m, pair, "getValue")]))

    java.iterate(m, java.invoke(m, command.rest[0], "entrySet"), put)
    return NULL


def delete(command: Command) -> Value:
    return _flag(command, command.whole().delete())


def _expire(command: Command) -> Value:
    return _flag(command, command.whole().lease())


def _flag(command: Command, condition: Expr) -> Value:
    """Jedis answers with a number where the others answer with a boolean."""
    if command.handle.kind == "Jedis":
        return integer(command.m.terms.count([condition]), "Long")
    return boxed(boolean(condition))


_Run = Callable[[Command], Value]
_ON_KEYS: dict[str, _Run] = {
    "hasKey exists isExists": _exists,
    "delete del unlink clear": delete,
    "expire pexpire expireAt": _expire,
}
_ON_VALUES: dict[str, _Run] = {
    "get getAndExpire getAndPersist": _get,
    "set setex psetex put fastPut": _set,
    "setIfAbsent setIfPresent setIfExists trySet setnx putIfAbsent fastPutIfAbsent": _set_if,
    "getAndSet getSet getAndDelete getDel": _exchange,
    "compareAndSet": _compare_and_set,
    "increment decrement incr decr incrBy decrBy incrby incrementAndGet decrementAndGet addAndGet": _add,
    "getAndIncrement getAndDecrement getAndAdd": _add,
}
_ON_MEMBERS: dict[str, _Run] = {
    "hasKey containsKey isMember contains exists ismember": _exists,
    "add remove fastRemove delete del rem": _change_members,
    "size len card isEmpty": _size,
    "putAll mset": _put_all,
}


def _find(table: dict[str, _Run], name: str) -> _Run | None:
    return next((run for names, run in table.items() if name in names.split()), None)


def command_for(handle: Handle, name: str, count: int) -> tuple[Handle, _Run | None]:
    """`count` is the number of arguments beyond the key."""
    if handle.kind == "Jedis" and name[0] in "hs" and not _find(_ON_VALUES, name):
        handle, name = replace(handle, structure="hash" if name[0] == "h" else "set"), name[1:]
    if handle.structure in ("hash", "set") and (count or not _find(_ON_KEYS, name)):
        return handle, _find(_ON_MEMBERS, name) or (_find(_ON_VALUES, name) if handle.structure == "hash" else None)
    return handle, _find(_ON_KEYS, name) or _find(_ON_VALUES, name)


def refuse(call: Call) -> Value:
    """It writes no table itself, unless it is handed code to run."""
    handed_code = any(isinstance(each, Closure | Instance) for each in call.arguments)
    message = f"{call.name}() on Redis is not modelled: it may return anything, and change any key"
    hint = 'if no invariant depends on it, list its caller under "harmless" in the manifest'
    call.m.unreadable(message, hint, "unmodelled-redis", None if handed_code else frozenset())
