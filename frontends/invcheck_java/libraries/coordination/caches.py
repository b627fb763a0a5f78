"""Spring's caches: the annotations, and `CacheManager`.

A cache is one key, and each of its entries a member. An entry that nobody has touched in the run may have been filled
before it: the method is then run once more, against the initial database. Without that, a missing eviction would need
one request more to show than it does in production.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Lock, Op, Select
from invcheck_ir.program import AsOf, Assume, Choose, Cut, End, Execute, Instruction, Key, Let, Origin
from invcheck_ir.values import Type
from invcheck_ir.walk import find
from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import NULL, Instance, Object, Value, boolean
from invcheck_java.libraries.coordination import spel, values
from invcheck_java.libraries.coordination.interfaces import around_bodiless
from invcheck_java.libraries.coordination.records import Fields, Layout, as_written, finding
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.syntax import tree

MODELS = Models(spel.MODELS, packages="org.springframework.cache")
MODELS.accounts_for(annotations="org.springframework.cache.annotation.*", settings="spring.cache.*")
MARKS = ("Cacheable", "CachePut", "CacheEvict", "Caching")
_STORE = "the cache"
_CACHED = "_cached", Type.BOOL  # True for a hit, false once evicted, and NULL if the run has not touched it.
_LOCAL_TYPES = ("simple", "caffeine", "ehcache", "cache2k")
_LOCAL_MANAGERS = r"\b(Caffeine|ConcurrentMap|Simple|EhCache)CacheManager\b"
_SHARED_PROVIDERS = ("*redis*", "*hazelcast*", "*infinispan*", "*couchbase*", "*memcached*")
_DEFERRED = r"\.transactionAware\(|setTransactionAware\(\s*true|TransactionAwareCache(ManagerProxy|Decorator)"
Step = Callable[[], Value]


def _cache_key(m: Machine, name: Expr) -> Key:
    """Each instance of a service has its own copy of a cache that is kept in memory."""
    app = beans.running(m)
    configured = (settings.get(m, app, "spring.cache.type") or "").lower()
    has_no_other = bool(app.class_path.modules) and not app.class_path.has(*_SHARED_PROVIDERS)
    in_memory = app.mentions(_LOCAL_MANAGERS) or configured in _LOCAL_TYPES or (not configured and has_no_other)
    if app.mentions(r"\b(Redis|RedissonSpring)CacheManager\b") or not in_memory:
        return entries.key_parts(m, name)
    return entries.key_parts(m, name, const(f" of {m.service or 'the service'}, instance "), entries.instance_of(m))


def _entry_key(m: Machine, parts: Sequence[Value]) -> Key:
    texts = [text for part in parts for text in (const(","), _key_text(m, part))]
    return entries.key_parts(m, *texts[1:]) or (const("()"),)


def _key_text(m: Machine, value: Value) -> Expr:
    """An object's text is made of its fields, since a cache compares keys with `equals`."""
    if not isinstance(value, Instance):
        return java.text_of(m, value)
    text: Expr = const(value.cls.name)
    for field in value.cls.instance_fields:
        member = java.text_of(m, m.read(java.field_cell(m, value, field)))
        text = m.terms.apply(Op.CONCAT, m.terms.apply(Op.CONCAT, text, const(",")), member)
    return text


def _change(m: Machine, entry: Entry, label: str, fields: Fields, at_once: bool = False) -> None:
    """Put or evict. A cache manager that knows of transactions waits for the commit."""
    span = m.span

    def write() -> None:
        touch = replace(entries.draft(m, entry, label), writes=TRUE, fields=as_written(fields), span=span)
        entries.emit(m, replace(touch, sweeps=not entry.member))

    if beans.running(m).mentions(_DEFERRED) and not at_once:
        transactions.after_commit(m, write)
    else:
        write()


@dataclass(frozen=True)
class _Operation:
    """One annotation, at one call."""

    m: Machine
    mark: tree.Annotation
    owner: JavaClass
    call: Call
    variables: Mapping[str, Value]

    def flag(self, name: str) -> bool:
        return annotations.flag(self.mark, self.owner, name, False)

    def holds(self, name: str, default: Expr, result: Value = NULL) -> Expr:
        text = annotations.text(self.mark, self.owner, name)
        return java.as_condition(self.m, self._evaluate(text, result)) if text else default

    def entries(self, result: Value = NULL) -> list[Entry]:
        m, names = self.m, self._setting("cacheNames", "value")
        if text := annotations.text(self.mark, self.owner, "key"):
            parts: Sequence[Value] = [self._evaluate(text, result)]
        elif generator := self._setting("keyGenerator"):
            parts = [self._evaluate(f"@{generator[0]}", result)]
        else:
            parts = self.call.arguments
        member = () if self.flag("allEntries") else _entry_key(m, parts)
        return [Entry(_STORE, _cache_key(m, const(name)), member) for name in names or ["default"]]

    def _setting(self, *keys: str) -> list[str]:
        """The annotation's own, or else that of its class."""
        given = annotations.constants(self.mark, self.owner, *keys)
        cls = self.call.kind if isinstance(self.call.kind, JavaClass) else self.owner
        if not given and (shared := annotations.on_class(cls, "CacheConfig")):
            given = annotations.constants(*shared, *keys)
        return [str(each) for each in given]

    def _evaluate(self, text: str, result: Value) -> Value:
        unwrapped = self.m.each(result, lambda one: one.value if isinstance(one, Optional) else one)
        return spel.evaluate(self.m, text, {**self.variables, "result": unwrapped}, self.owner)


class _CachedCall:
    """One call of an annotated method, in the order of Spring's `CacheAspectSupport`."""

    def __init__(self, call: Call, method: Method, marks: Sequence[annotations.Found], proceed: Step) -> None:
        self._m, self._proceed = call.m, proceed
        self._layout = Layout(call.m, method.declaration.result, method.owner)
        variables = spel.variables_of(call, method)
        self._operations = [_Operation(call.m, mark, owner, call, variables) for mark, owner in marks]

    def run(self) -> Value:
        m = self._m
        self._evict(before=True, result=NULL)
        lookups = [] if self._named("CachePut") else self._named("Cacheable")  # A put always runs the method.
        wanted = [(each, each.holds("condition", TRUE)) for each in lookups]
        result = self._look_up([(entry, when) for each, when in wanted for entry in each.entries()], wanted)
        for each in self._operations if self._named("CachePut") else ():
            if each.mark.name != "CacheEvict":
                m.when(each.holds("condition", TRUE, result), partial(self._put, each, result))
        self._evict(before=False, result=result)
        return result

    def _named(self, name: str) -> list[_Operation]:
        return [each for each in self._operations if each.mark.name == name]

    def _look_up(self, places: Sequence[tuple[Entry, Expr]], wanted: Sequence[tuple[_Operation, Expr]]) -> Value:
        """Try each cache in turn, and run the method if all miss."""
        m = self._m
        if not places:
            result = self._proceed()
            for operation, when in wanted:
                m.when(when, partial(self._put, operation, result))
            return result
        (entry, applies), rest = places[0], places[1:]
        hits: list[Expr] = []
        found = m.when(applies, partial(self._get, entry, wanted[0][0], hits))
        return m.when(m.terms.or_(*hits), lambda: found, partial(self._look_up, rest, wanted))

    def _get(self, entry: Entry, operation: _Operation, hits: list[Expr]) -> Value:
        """The cached value, on the paths that are added to `hits`."""
        m, terms = self._m, self._m.terms
        touch = entries.draft(m, entry, "get", _CACHED)
        with finding(m, touch) as find_field:
            cached = self._layout.load(find_field)
        untouched = terms.and_(m.guard, terms.apply(Op.IS_NULL, touch.found(*_CACHED)))
        warm = terms.and_(untouched, m.choose(Type.BOOL, Origin.RANDOM, "whether it was cached earlier", untouched))
        earlier = m.when(warm, partial(self._fill_before_run, operation))
        hits.append(terms.and_(m.guard, terms.or_(warm, terms.truth(touch.found(*_CACHED)))))
        return m.select(warm, earlier, cached)

    def _fill_before_run(self, operation: _Operation) -> Value:
        m, start, entered = self._m, len(self._m.terms.body), self._m.guard

        def compute() -> Value:
            result = self._proceed()
            m.assume(m.terms.not_(operation.holds("unless", FALSE, result)))
            return result

        filling: list[bool] = m.local("filling a cache", list)
        filling.append(True)
        try:
            with transactions.new_thread(m, m.service):
                return m.catching(compute, lambda _: m.assume(FALSE))
        finally:
            filling.pop()
            m.terms.body[start:] = _in_the_past(m.terms.body[start:], m.terms.not_(entered))

    def _put(self, operation: _Operation, result: Value) -> None:
        def put() -> None:
            fields: Fields = {_CACHED: TRUE}
            self._layout.store(result, fields)
            for entry in operation.entries(result):
                _change(self._m, entry, "put", fields)

        self._m.when(self._m.terms.not_(operation.holds("unless", FALSE, result)), put)

    def _evict(self, before: bool, result: Value) -> None:
        def evict(operation: _Operation) -> None:
            for entry in operation.entries(result):
                _change(self._m, entry, "evict", {_CACHED: FALSE}, at_once=before)

        for each in self._named("CacheEvict"):
            if each.flag("beforeInvocation") == before:
                self._m.when(each.holds("condition", TRUE, result), partial(evict, each))


def _in_the_past(body: Sequence[Instruction], elsewhere: Expr) -> Iterator[Instruction]:
    """Turn a method's queries to the initial database. If it does more than query, it has filled no cache."""
    for each in body:
        if isinstance(each, Execute) and isinstance(query := each.sql.statement, Select) and not any(find(query, Lock)):
            yield replace(each, as_of=AsOf.START)
        elif isinstance(each, Let | Assume | Choose | End):
            yield each
        else:
            if not isinstance(each, Cut):
                yield Assume(elsewhere, each.span)
            yield replace(each, guard=FALSE)


def _marks(method: Method, cls: JavaClass) -> list[annotations.Found]:
    """The method's annotations, or else those of its class, with each @Caching taken apart."""
    own = [found for name in MARKS if (found := annotations.on_method(method, name, cls=cls))]
    marks: list[annotations.Found] = []
    for mark, owner in own or [found for name in MARKS if (found := annotations.on_class(method.owner, name))]:
        grouped = (each for key in ("cacheable", "put", "evict") for each in annotations.elements(mark, key))
        inner = [each for each in grouped if isinstance(each, tree.Annotation)]
        marks += [(each, owner) for each in (inner if mark.name == "Caching" else [mark])]
    return marks


def _is_caching(m: Machine) -> bool:
    app = beans.running(m)
    if m.setting_up or m.local("filling a cache", list) or not app.mentions(r"@EnableCaching\b"):
        return False
    return (app.properties.get("spring.cache.type") or "").lower() != "none"


class Caches(Extension):
    models = MODELS

    def effects(self, site: Site) -> Effects | None:
        return Effects(locks=True) if site.receiver in ("Cache", "CacheManager") else None

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Step) -> Value:
        if not isinstance(call.kind, JavaClass) or not beans.is_proxied(call) or not _is_caching(call.m):
            return proceed()
        marks = _marks(method, call.kind)
        return _CachedCall(call, method, marks, proceed).run() if marks else proceed()

    def dispatch(self, call: Call) -> Value | None:
        if not isinstance(call.kind, JavaClass) or not _is_caching(call.m):
            return None
        return around_bodiless(call, "cache", _marks, lambda *wrapped: _CachedCall(call, *wrapped).run())


# The same caches, used by hand.


class _Manager(Object):
    kind = "CacheManager"


class _Cache(Object):
    kind = "Cache"
    reaches_database = True

    def __init__(self, name: Expr) -> None:
        self.name = name

    def entry(self, call: Call) -> Entry:
        return Entry(_STORE, _cache_key(call.m, self.name), _entry_key(call.m, call.arguments[:1]))


class _Wrapper(Object):
    kind = "ValueWrapper"

    def __init__(self, value: Value) -> None:
        self.value = value


@MODELS.provider("CacheManager")
def _manager(m: Machine) -> Value:
    return _Manager()


@MODELS.method("CacheManager", "getCache")
def _get_cache(call: Call, manager: _Manager) -> Value:
    return _Cache(call.text(0))


@MODELS.method("Cache", "evict evictIfPresent clear invalidate")
def _evict(call: Call, cache: _Cache) -> Value:
    entry = cache.entry(call) if call.arguments else replace(cache.entry(call), member=())
    _change(call.m, entry, "evict", {_CACHED: FALSE}, at_once=call.name in ("evictIfPresent", "invalidate"))
    return boolean(FALSE)  # It may always say that it does not know whether there was an entry.


@MODELS.method("Cache", "put")
def _put(call: Call, cache: _Cache) -> None:
    _change(call.m, cache.entry(call), "put", {**values.fields_of(call.m, call[1]), _CACHED: TRUE})


@MODELS.method("Cache", "get")
def _get(call: Call, cache: _Cache) -> Value:
    m, entry = call.m, cache.entry(call)
    expected = values.expected_type(call[1]) if len(call.arguments) == 2 else None
    with finding(m, entries.draft(m, entry, "get")) as find_field:
        hit = m.terms.truth(find_field(*_CACHED))
        value = Layout(m, expected, m.context).load(find_field) if expected else values.value_of(m, find_field)
    if len(call.arguments) == 1:
        return m.select(hit, _Wrapper(value), NULL)
    if expected:
        return m.select(hit, value, NULL)

    def load() -> Value:
        loaded = java.apply(m, call[1])
        _change(m, entry, "put", {**values.fields_of(m, loaded), _CACHED: TRUE}, at_once=True)
        return loaded

    return m.when(hit, lambda: value, load)


@MODELS.method("ValueWrapper", "get")
def _unwrap(call: Call, wrapper: _Wrapper) -> Value:
    return wrapper.value
