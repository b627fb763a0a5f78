"""What Redis and its clients can do to one value, whichever library spells it.

A client hands back an `Object`, so the type that a value was stored as is written beside it. A reader looks for the
types that the code around its call names; anything else is an unknown value.
"""

import re
from dataclasses import dataclass, replace
from itertools import islice

from invcheck_ir import build
from invcheck_ir.expr import FALSE, TRUE, Const, Expr, Op
from invcheck_ir.program import Origin, Touch
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Instance,
    Scalar,
    Single,
    Unknown,
    Value,
    boxed,
    scalar_type,
)
from invcheck_java.libraries.coordination.records import Fields, Finder, Layout, as_written, finding
from invcheck_java.syntax import tree

TYPE = "_type", Type.TEXT  # NULL where there is no value.
_NUMBER, _TEXT = ("value", Type.INT), ("value", Type.TEXT)
_CLAIMED = "_claimed", Type.BOOL  # It was set only because it was absent, as a lock is.
_WRITTEN = "_written", Type.BOOL  # NULL until a request writes or deletes it.
_WRAPPERS = 2  # How many of the application's own methods may stand between a client and the code that uses a value.
_START_UP = r"@PostConstruct|CommandLineRunner|ApplicationRunner|InitializingBean|Application(Ready|Started)Event"
_GATES = ("preHandle", "doFilter", "doFilterInternal", "resolveArgument")
_CREDENTIAL = re.compile(r"token|session|login|auth(?!or)|captcha|verif|\bsms|\botp", re.IGNORECASE)
_SCRIPTS = r"RedisScript\b|\bRScript\b|\.eval(sha)?\("
_SETS_VALUES = r"(?i)\.(set|getAndSet|getSet|setIfAbsent|setnx|setex|trySet|put|putAll|hset)\("


def expected_type(token: Value) -> tree.TypeName | None:
    """The type that `Order.class` stands for."""
    return _type_name(token.named) if isinstance(token, ClassObject) else None


def _type_name(kind: Kind) -> tree.TypeName:
    return tree.TypeName(kind.qualified if isinstance(kind, JavaClass) else kind)


def _tag(kind: Kind) -> Const:
    """Scalars that the IR holds alike are stored alike."""
    held = scalar_type(kind)
    return build.const(held.value if held else _type_name(kind).name)


def fields_of(m: Machine, value: Value) -> Fields:
    """The fields for a value of any type. Text that spells a whole number is kept as that number."""
    fields: Fields = {_WRITTEN: TRUE}

    def store(one: Single) -> None:
        stored = _as_number(m, boxed(one))
        kind = stored.kind if isinstance(stored, Scalar | Instance) else "Object"
        if isinstance(stored, Scalar | Instance):
            Layout(m, _type_name(kind), m.context).store(stored, fields)
        fields[TYPE] = m.terms.if_(m.guard, _tag(kind), fields.get(TYPE, _tag(kind)))

    m.each(value, store)
    return fields


def _as_number(m: Machine, value: Value) -> Value:
    if not isinstance(value, Scalar) or value.kind != "String":
        return value
    match entries.key_parts(m, value.term):
        case (Const(str(text)),) if text.removeprefix("-").isdecimal() and str(int(text)) == text:
            return Scalar(build.const(int(text)), "Long")
        case (part,) if part.type is Type.INT:
            return Scalar(part, "Long", value.null)
    return value


def value_of(m: Machine, find: Finder, declared: tree.TypeName | None = None) -> Value:
    """The value that a `Touch` finds. `declared` is the type of the client's values, where it has one."""
    terms, tag = m.terms, find(*TYPE)
    kinds = [m.context.resolve(declared.name)] if declared else _expected_by_callers(m)
    options: list[tuple[Expr, Value]] = [(terms.apply(Op.IS_NULL, tag), NULL)]
    for kind in kinds:
        if kind == "String":
            is_number = terms.apply(Op.EQ, tag, _tag("Long"))
            text = terms.if_(is_number, terms.cast(find(*_NUMBER), Type.TEXT), find(*_TEXT))
            options.append((terms.or_(is_number, terms.apply(Op.EQ, tag, _tag(kind))), Scalar(text, kind)))
        else:
            options.append((terms.apply(Op.EQ, tag, _tag(kind)), Layout(m, _type_name(kind), m.context).load(find)))
    if declared and scalar_type(kinds[0]):
        return m.merge(options)
    return m.merge([*options, (TRUE, Unknown("a stored value", m.span, nullable=False))])


def _expected_by_callers(m: Machine) -> list[Kind]:
    """The types that the code may take a value for: at the calls that led here, then in any cast of their methods."""
    at_call: list[Kind] = []
    elsewhere: list[Kind] = []
    for frame, call in islice(zip(reversed(m.stack), (m.span, *reversed(m.callers)), strict=False), _WRAPPERS + 1):
        for node in tree.find(frame.method.declaration, tree.Node):
            if isinstance(node, tree.Cast | tree.Pattern | tree.Variable) and node.span.line == call.line:
                at_call.append(frame.method.owner.resolve(node.type.name))
            elif isinstance(node, tree.Cast | tree.Pattern):
                elsewhere.append(frame.method.owner.resolve(node.type.name))
    storable = [kind for kind in at_call if _is_storable(kind)] or [kind for kind in elsewhere if _is_storable(kind)]
    classes = [kind for kind in storable if not scalar_type(kind)]
    return list(dict.fromkeys(classes or [*sorted(storable, key=lambda kind: kind == "String"), "String"]))


def _is_storable(kind: Kind) -> bool:
    return scalar_type(kind) is not None or (isinstance(kind, JavaClass) and kind.concrete)


def _is_preloaded(m: Machine) -> bool:
    """Whether values get into the store by a way that no request shows: at start-up, or from another system."""

    def decide() -> bool:
        def files(pattern: str) -> set[str]:
            return {cls.file.path for cls in m.environment.classes.mentioning(pattern)}

        users = files(r"(?i)[rj]edis")
        setters = users & files(_SETS_VALUES)
        counts_up = users & files(r"\.(incr|addAndGet|getAndIncr)") and not users & files(r"\.(decr|getAndDecr)")
        return not (setters or counts_up) or bool(setters & files(_START_UP))

    return m.shared("the store is preloaded", decide)


@dataclass(frozen=True)
class Stored:
    """One value in a store."""

    m: Machine
    entry: Entry
    label: str
    declared: tree.TypeName | None = None

    def _draft(self, *reads: tuple[str, Type]) -> Touch:
        message = f"{self.entry.store} starts empty, and keeps each value until a request changes it"
        self.m.note("empty-store", message, "what start-up code or another system stores is an unknown value")
        if self.m.shared("scripts", lambda: any(self.m.environment.classes.mentioning(_SCRIPTS))):
            message = "the Lua scripts that other requests run are taken to leave this key alone"
            self.m.note("other-scripts", message, "only a script that releases a lock is modelled")
        return entries.draft(self.m, self.entry, self.label, *reads)

    def get(self, replacement: Fields | None = None) -> Value:
        """Read the value, and perhaps replace it in the same step."""
        m, touch = self.m, self._draft()
        if replacement is not None:
            touch = replace(touch, writes=TRUE, fields=as_written(replacement))
        with finding(m, touch) as find:
            value = value_of(m, find, self.declared)
            if not _is_preloaded(m) and not (replacement is None and self._is_credential()):
                return value
            initial: Value = Unknown(f"what {self.entry.store} holds at the start", m.span)
            initial = java.coerce(m, initial, self.declared or tree.OBJECT, m.context)
            return m.select(m.terms.truth(find(*_WRITTEN)), value, initial)

    def _is_credential(self) -> bool:
        """Whether it is a session or a code that an earlier login left, without which no request would get anywhere.

        One that the code uses up is followed exactly instead, from the request that issues it.
        """
        named = (str(part.value) for part in (*self.entry.key, *self.entry.member) if isinstance(part, Const))
        methods = [frame.method.declaration for frame in self.m.stack]
        if any(each.name in _GATES for each in methods):
            return True
        calls = (each.name for method in methods[-_WRAPPERS - 1 :] for each in tree.find(method, tree.Invoke))
        return any(map(_CREDENTIAL.search, named)) and not any(name in ("delete", "del") for name in calls)

    def take(self) -> Value:
        return self.get({_WRITTEN: TRUE})

    def set(self, value: Value) -> None:
        fields = as_written(fields_of(self.m, value))
        entries.emit(self.m, replace(self._draft(), writes=TRUE, fields=fields))

    def set_if(self, value: Value, absent: bool, leased: bool = False) -> Expr:
        """Set it only if it is absent, or only if it is there, and return whether that was so."""
        fields = as_written({**fields_of(self.m, value), _CLAIMED: build.const(absent)})
        touch = self._draft(TYPE)
        unset = entries.is_unset(touch, TYPE)
        entries.emit(
            self.m, replace(touch, writes=unset if absent else build.not_(unset), fields=fields, leased=leased)
        )
        return self.m.terms.not_(self._was_there(touch)) if absent else self._was_there(touch)

    def exists(self) -> Expr:
        m, touch = self.m, entries.emit(self.m, self._draft(TYPE, _WRITTEN))
        if not self._is_credential():
            return self._was_there(touch)
        at_start = m.choose(Type.BOOL, Origin.UNKNOWN, f"what {self.entry.store} holds at the start")
        return m.terms.if_(m.terms.truth(touch.found(*_WRITTEN)), self._was_there(touch), m.terms.truth(at_start))

    def delete(self) -> Expr:
        """Delete it with all its members, and return whether it was there."""
        touch = replace(self._draft(TYPE), writes=TRUE, fields=((_WRITTEN[0], TRUE),), sweeps=not self.entry.member)
        return self._was_there(entries.emit(self.m, touch))

    def swap(self, expected: Value, value: Value, absent_is_zero: bool = False) -> Expr:
        """Compare and set, or with null compare and delete. Returns whether it held the expected scalar."""
        m, wanted = self.m, fields_of(self.m, expected)
        fields: Fields = {_WRITTEN: TRUE} if value is NULL else fields_of(m, value)
        touch = self._draft(_NUMBER, _TEXT)
        number: Expr = touch.found(*_NUMBER)
        if absent_is_zero:
            number = build.apply(Op.COALESCE, number, build.const(0))
        pairs = (
            (number, wanted.get(_NUMBER, build.null(Type.INT))),
            (touch.found(*_TEXT), wanted.get(_TEXT, build.null(Type.TEXT))),
        )
        same = build.and_(*(build.apply(Op.SAME, *pair) for pair in pairs))
        entries.emit(m, replace(touch, writes=same, fields=as_written(fields)))
        return entries.shared(m, same)

    def add(self, step: Expr) -> Expr:
        """Add to a counter, and return its new value."""
        m, terms = self.m, self.m.terms
        falls = isinstance(step, Const) and isinstance(step.value, int) and step.value < 0
        start: Expr = build.const(0)
        if (falls or "decr" in self.label.lower()) and _is_preloaded(m):
            start = m.choose(Type.INT, Origin.UNKNOWN, f"what {self.entry.store} holds at the start")
        touch = self._draft(_NUMBER, _TEXT, _WRITTEN)
        absent = build.if_(entries.is_unset(touch, _WRITTEN), start, build.const(0))
        old = build.apply(Op.COALESCE, touch.found(*_NUMBER), build.cast(touch.found(*_TEXT), Type.INT), absent)
        total = build.apply(Op.ADD, old, terms.cast(step, Type.INT))
        fields = {TYPE: _tag("Long"), _NUMBER: total, _WRITTEN: TRUE}
        entries.emit(m, replace(touch, writes=TRUE, fields=as_written(fields)))
        return entries.shared(m, total)

    def take_permits(self, wanted: Expr, waits: bool) -> Expr:
        """Subtract from a semaphore if it has enough, and return whether it had."""
        m, touch = self.m, self._draft(_NUMBER)
        # Permits that no request has set were set at start-up.
        at_first = m.choose(Type.INT, Origin.UNKNOWN, "the semaphore's permits at the start")
        left = build.apply(Op.COALESCE, touch.found(*_NUMBER), at_first)
        enough = build.apply(Op.GE, left, wanted)
        fields = as_written({TYPE: _tag("Long"), _NUMBER: build.apply(Op.SUB, left, wanted), _WRITTEN: TRUE})
        entries.emit(m, replace(touch, writes=enough, fields=fields, awaits=enough if waits else TRUE))
        return entries.shared(m, enough)

    def lease(self) -> Expr:
        """Give it a time to live, which matters only to a lock. Returns whether it is there."""
        kept = TYPE, _NUMBER, _TEXT, _CLAIMED, _WRITTEN
        touch = self._draft(*kept)
        is_lock = build.apply(Op.COALESCE, touch.found(*_CLAIMED), FALSE)
        fields = tuple((name, touch.found(name, kind)) for name, kind in kept)
        return self._was_there(entries.emit(self.m, replace(touch, writes=is_lock, fields=fields, leased=True)))

    def _was_there(self, touch: Touch) -> Expr:
        return self.m.terms.not_(self.m.terms.apply(Op.IS_NULL, touch.found(*TYPE)))
