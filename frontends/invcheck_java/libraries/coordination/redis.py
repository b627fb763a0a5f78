"""Redis through `RedisTemplate`, Redisson and Jedis: strings, counters, hashes and sets.

The three clients spell the same few commands, so each method is listed under its command. A handle is a client, a key
or a member, and takes from a call's first arguments whatever it still lacks of an address. Other structures give
unknown values. Scripts and transactions could change any entry, and are gaps.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr, Op
from invcheck_ir.program import Key
from invcheck_ir.values import Type
from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Closure,
    Instance,
    Object,
    Scalar,
    Slot,
    Unknown,
    Value,
    boolean,
    boxed,
    integer,
    scalar_type,
    string,
)
from invcheck_java.libraries.coordination.locks import REDIS, TOUCHES
from invcheck_java.libraries.coordination.values import Stored, fields_of
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.syntax import tree

MODELS = Models(packages="org.springframework.data.redis org.redisson redis.clients")
CLIENTS = (
    "RedisTemplate StringRedisTemplate RedisOperations RedissonClient Redisson Jedis JedisPool JedisPooled JedisCluster"
)
VIEWS = {"ValueOperations": "value", "HashOperations": "hash", "SetOperations": "set"}
_HANDLES = ("RBucket", "RAtomicLong", "RMap", "RMapCache", "RSet", "BoundValueOperations", "BoundHashOperations")
_TEXT = tree.TypeName("String")
_STRUCTURES = {
    "Value": "value",
    "Bucket": "value",
    "AtomicLong": "counter",
    "Hash": "hash",
    "Map": "hash",
    "Set": "set",
}
_OPENS = re.compile(r"opsFor(\w+)|bound(\w+)Ops|get([A-Z]\w+?)(?:Cache)?")
_RUNS_CODE = re.compile(
    r"exec.*|eval.*|multi|watch|pipelined|create(Batch|Transaction)|rename.*|flush.*|getScript|getKeys"
)
_COORDINATES = re.compile(r"get\w*(Semaphore|CountDownLatch)")
_RELEASE_SCRIPT = re.compile(
    r"if\(?redis\.call\('get',keys\[1\]\)==argv\[1\]\)?thenreturnredis\.call\('del',keys\[1\]\);?(elsereturn0;?end|endreturn0);?"
)


@dataclass(eq=False)
class Handle(Object):
    kind: str = field()  # "RedisOperations", "RedissonClient", "RMap", "RSet" or "Jedis", whose answers differ.
    structure: str  # "client", "value", "counter", "hash", "set", or the name of one that is not modelled.
    declared: tree.TypeName | None = None  # The type of its values, if that is known.
    key: Key | None = None


class _Script(Object):
    kind = "DefaultRedisScript"

    def __init__(self, text: str) -> None:
        self.text = Slot(text)


@dataclass(frozen=True)
class _Command:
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


def _get(command: _Command) -> Value:
    stored, _ = command.target()
    if command.handle.structure == "counter":
        return integer(stored.add(const(0)), "long")
    return stored.get()


def _set(command: _Command) -> Value:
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


def _set_with_options(command: _Command, stored: Stored, rest: Sequence[Value]) -> Value:
    """Jedis's SET, whose options are a `SetParams` or words."""
    options = {each.constant for each in rest[1:] if isinstance(each, Scalar)}
    options.update(word for each in rest[1:] if isinstance(each, _Options) for word in each.words.content)
    words = {str(each).lower() for each in options}
    if words.isdisjoint(("nx", "xx")):
        stored.set(rest[0])
        return string("OK")
    done = stored.set_if(rest[0], absent="nx" in words, leased=not words.isdisjoint(("ex", "px")))
    return command.m.select(done, string("OK"), NULL)


def _set_if(command: _Command) -> Value:
    stored, rest = command.target()
    absent = not re.search("Present|Exists", command.call.name)
    done = stored.set_if(rest[0], absent, leased=absent and len(rest) > 1)
    command.count_members(1, done if absent else FALSE)
    if command.call.name == "putIfAbsent" and command.handle.kind == "RMap":  # As in `java.util.Map`.
        return command.m.when(done, lambda: NULL, stored.get)
    return _flag(command, done)


def _exchange(command: _Command) -> Value:
    stored, rest = command.target()
    return stored.take() if "del" in command.call.name.lower() else stored.get(fields_of(command.m, rest[0]))


def _compare_and_set(command: _Command) -> Value:
    stored, rest = command.target()
    return boolean(stored.swap(rest[0], rest[1], absent_is_zero=command.handle.structure == "counter"))


def _add(command: _Command) -> Value:
    m, name = command.m, command.call.name
    stored, rest = command.target()
    step = java.as_scalar(m, rest[0]).term if rest else const(1)
    if step.type is not Type.INT:
        return _refuse(command.call)
    if "decr" in name.lower():
        step = m.terms.apply(Op.SUB, const(0), step)
    total = stored.add(step)
    if command.handle.structure == "hash":
        command.count_members(1, m.terms.apply(Op.EQ, total, step))
    return integer(m.terms.apply(Op.SUB, total, step) if name.startswith("getAnd") else total, "Long")


def _exists(command: _Command) -> Value:
    if command.rest:
        return boxed(boolean(command.member(command.rest[0]).exists()))
    return boxed(boolean(command.whole().exists()))


def _size(command: _Command) -> Value:
    size = replace(command.whole(), declared=tree.TypeName("Long"))
    found = size.get()
    total = command.m.when(command.m.is_null(found), lambda: integer(0, "Long"), lambda: found)
    if command.call.name == "isEmpty":
        return boolean(command.m.terms.apply(Op.EQ, java.as_scalar(command.m, total).term, const(0)))
    return integer(java.as_scalar(command.m, total).term) if command.handle.kind in ("RMap", "RSet") else total


def _change_members(command: _Command) -> Value:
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


def _put_all(command: _Command) -> Value:
    m = command.m

    def put(pair: Value) -> None:
        _set(replace(command, rest=[java.invoke(m, pair, "getKey"), java.invoke(m, pair, "getValue")]))

    java.iterate(m, java.invoke(m, command.rest[0], "entrySet"), put)
    return NULL


def _delete(command: _Command) -> Value:
    return _flag(command, command.whole().delete())


def _expire(command: _Command) -> Value:
    return _flag(command, command.whole().lease())


def _flag(command: _Command, condition: Expr) -> Value:
    """Jedis answers with a number where the others answer with a boolean."""
    if command.handle.kind == "Jedis":
        return integer(command.m.terms.count([condition]), "Long")
    return boxed(boolean(condition))


_Run = Callable[[_Command], Value]
_ON_KEYS: dict[str, _Run] = {
    "hasKey exists isExists": _exists,
    "delete del unlink clear": _delete,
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
# These change nothing that is followed.
_UNFOLLOWED = re.compile(
    r"entries|members|keys|values|multiGet|mget|[sh]?scan|get(All|Expire|Name)|read\w+|\w+Set|hgetAll|smembers|hkeys|hvals|p?ttl"
    r"|intersect|union|difference|random\w*|distinct\w*|remainTimeToLive|persist|type|close|convertAndSend|publish"
    r"|[zlx][a-z]+|r(push|pop)|pf\w+|geo\w+|(get|set)[Bb]it|bit\w+|size"
)


def _find(table: dict[str, _Run], name: str) -> _Run | None:
    return next((run for names, run in table.items() if name in names.split()), None)


def _command_for(handle: Handle, name: str, count: int) -> tuple[Handle, _Run | None]:
    """`count` is the number of arguments beyond the key."""
    if handle.kind == "Jedis" and name[0] in "hs" and not _find(_ON_VALUES, name):
        handle, name = replace(handle, structure="hash" if name[0] == "h" else "set"), name[1:]
    if handle.structure in ("hash", "set") and (count or not _find(_ON_KEYS, name)):
        return handle, _find(_ON_MEMBERS, name) or (_find(_ON_VALUES, name) if handle.structure == "hash" else None)
    return handle, _find(_ON_KEYS, name) or _find(_ON_VALUES, name)


def _use(call: Call, handle: Handle) -> Value:
    m, name = call.m, call.name
    if _RUNS_CODE.fullmatch(name) or _COORDINATES.fullmatch(name):
        return _run_script(call)
    if handle.structure == "client" and (opened := _open(call, handle)):
        return opened
    if m.setting_up:
        return _unknown(call)
    if handle.structure not in ("client", *_STRUCTURES.values()):
        return _use_other_structure(call, handle)
    handle, run = _command_for(handle, name, len(call.arguments) - (handle.key is None))
    if run is None or (handle.key is None and not call.arguments):
        return _unknown(call) if _UNFOLLOWED.fullmatch(name) else _refuse(call)
    if handle.key is not None:
        return run(_Command(call, handle, handle.key, call.arguments))
    if run is _delete and (len(call.arguments) > 1 or not _is_one_key(m, call[0])):
        return _delete_many(call, handle)
    return run(_Command(call, handle, entries.key_parts(m, call.text(0)), call.arguments[1:]))


def _open(call: Call, client: Handle) -> Handle | None:
    """The handle that `opsForValue()`, `boundHashOps(key)` or `getBucket(key)` gives."""
    if call.name in ("getResource", "create"):
        return client
    found = _OPENS.fullmatch(call.name)
    if not found or (found[3] and client.kind != "RedissonClient"):
        return None
    word = found[1] or found[2] or found[3]
    key = entries.key_parts(call.m, call.text(0)) if call.arguments and not found[1] else None
    kind = f"R{word}" if found[3] and word in ("Map", "Set") else "RedisOperations"
    return Handle(kind, _STRUCTURES.get(word, word), client.declared, key)


def _is_one_key(m: Machine, value: Value) -> bool:
    return not any(isinstance(each, Container | Unknown) for _, each in m.options(value))


def _delete_many(call: Call, handle: Handle) -> Value:
    m, deleted = call.m, []
    if isinstance(call[0], Unknown):  # The keys that a pattern has matched.
        return _refuse(call)

    def delete(key: Value) -> None:
        existed = _Command(call, handle, entries.key_parts(m, java.text_of(m, key)), ()).whole().delete()
        deleted.append(m.terms.and_(m.guard, existed))

    several = listed(m, call.arguments) if len(call.arguments) > 1 else java.entries_of(m, call[0])
    java.visit_entries(m, several, delete)
    return integer(m.terms.count(deleted), "Long")


def _use_other_structure(call: Call, handle: Handle) -> Value:
    """Of a list, a sorted set and the like, only whether its key exists is followed."""
    if re.match(r"add|offer|put|increment|(left|right)Push", call.name) and (handle.key or call.arguments):
        key = handle.key or entries.key_parts(call.m, java.text_of(call.m, call[0]))
        Stored(call.m, Entry(REDIS, key), call.name).set(NULL)
    return _unknown(call)


def _unknown(call: Call) -> Value:
    if not call.m.setting_up and any(isinstance(each, Closure) and not each.inert() for each in call.arguments):
        return _refuse(call)
    return Unknown(f"what {call.name}() returns from Redis", call.m.span)


def _refuse(call: Call) -> Value:
    """It writes no table itself, unless it is handed code to run."""
    handed_code = any(isinstance(each, Closure | Instance) for each in call.arguments)
    message = f"{call.name}() on Redis is not modelled: it may return anything, and change any key"
    hint = 'if no invariant depends on it, list its caller under "harmless" in the manifest'
    call.m.unreadable(message, hint, "unmodelled-redis", None if handed_code else frozenset())


# Scripts.


def _run_script(call: Call) -> Value:
    """Only the usual script that releases a lock is understood: delete the key if it still has this value."""
    m, script = call.m, call.arguments[0] if call.arguments else NULL
    text = script.text.content if isinstance(script, _Script) else script.constant if isinstance(script, Scalar) else ""
    spelling = re.sub(r"\s+", "", str(text)).replace('"', "'").lower()
    if not _RELEASE_SCRIPT.fullmatch(spelling) or len(call.arguments) != 3:
        return _refuse(replace(call, name=f"the Lua script in {call.name}") if text else call)
    key, token = (each if _is_one_key(m, each) else java.entries_of(m, each)[0][1] for each in call.arguments[1:])
    stored = Stored(m, Entry(REDIS, entries.key_parts(m, java.text_of(m, key))), "delete if unchanged")
    return integer(m.terms.count([stored.swap(token, NULL)]), "Long")


@MODELS.static("DefaultRedisScript", "new")
@MODELS.static("RedisScript", "of")
def _new_script(call: Call) -> Value:
    script = _Script("a script")
    if call.arguments:
        _set_script(call, script)
    return script


@MODELS.method("DefaultRedisScript", "setScriptText setLocation setScriptSource setResultType afterPropertiesSet")
def _set_script(call: Call, script: _Script) -> None:
    if call.arguments and isinstance(call[0], Scalar):
        call.m.store(script.text, str(call.scalar(0).constant))


class _Options(Object):
    kind = "SetParams"

    def __init__(self) -> None:
        self.words = Slot[tuple[str, ...]](())


@MODELS.static("SetParams", "new setParams")
def _new_options(call: Call) -> Value:
    return _Options()


@MODELS.method("SetParams", "*")
def _add_option(call: Call, options: _Options) -> Value:
    call.m.store(options.words, (*options.words.content, call.name))
    return options


def _client(kind: str, declared: tree.TypeName | None) -> Handle:
    family = "Jedis" if "Jedis" in kind else "RedissonClient" if "Redisson" in kind else "RedisOperations"
    return Handle(family, VIEWS.get(kind, "client"), declared)


@MODELS.static("Redisson", "create")
@MODELS.static("Jedis JedisPool JedisPooled JedisCluster RedisTemplate StringRedisTemplate", "new")
def _new_client(call: Call) -> Value:
    kind = str(call.kind)
    return _client(kind, _TEXT if kind.startswith(("Jedis", "String")) else None)


class Redis(Extension):
    models = MODELS

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        kind = owner.resolve(variable.type.name)
        if not isinstance(kind, str) or kind not in (*CLIENTS.split(), *VIEWS):
            return None
        if kind == "StringRedisTemplate" or "Jedis" in kind:
            return _client(kind, _TEXT)
        values = variable.type.arguments[-1] if variable.type.arguments else tree.OBJECT
        named = owner.resolve(values.name)
        if isinstance(named, JavaClass):
            return _client(kind, tree.TypeName(named.qualified))
        return _client(kind, values if scalar_type(named) else None)

    def effects(self, site: Site) -> Effects | None:
        return TOUCHES if site.receiver in (*CLIENTS.split(), *VIEWS, *_HANDLES) else None

    def dispatch(self, call: Call) -> Value | None:
        return _use(call, call.receiver) if isinstance(call.receiver, Handle) else None
