"""JSON documents, and how Jackson writes objects to them and reads objects from them.

A document is what Jackson gives for `Object.class`: maps, lists and scalars. Nothing changes one once it is written,
so it is a snapshot that can cross to another service.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Apply, Const, Expr, Op
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import Field, JavaClass, Kind, Method, name_of
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    ClassObject,
    Entries,
    Instance,
    Null,
    Scalar,
    Single,
    Unknown,
    Value,
    boxed,
    default_value,
    scalar_type,
    string,
)
from invcheck_java.libraries.jackson import stored
from invcheck_java.libraries.jdk.collections import Collection, filled, to_array
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.spring.context import beans
from invcheck_java.syntax import tree

MISMATCH = "JsonMappingException"
TEXT = tree.TypeName("String")
_UNPARSED = ("Object", "var", "byte", "void", "Void")
_DEEPEST_STORED = 5
_GETTER = re.compile(r"(?:get|is)([A-Z_].*)")


class Document(Map):
    """A JSON object that was written from one of the application's classes."""

    def __init__(self, members: Entries, origin: JavaClass) -> None:
        super().__init__("LinkedHashMap", members)
        self.origin = origin


class _Distinct(Collection):
    """A JSON array that was written from a set. Comparing its elements again would cost much and find nothing."""


# Types. One that is to be read names the application's classes in full, so it means the same in any class.


def qualified(
    declared: tree.TypeName, context: JavaClass, bound: Mapping[str, tree.TypeName] | None = None
) -> tree.TypeName:
    """`bound` has the values of type variables."""
    if bound and declared.name in bound:
        return bound[declared.name].array(declared.dimensions)
    arguments = tuple(qualified(each, context, bound) for each in declared.arguments)
    return tree.TypeName(_full_name(context.resolve(declared.name)), arguments, declared.dimensions)


def _full_name(kind: Kind) -> str:
    return kind.qualified if isinstance(kind, JavaClass) else kind


def token_type(token: Value) -> tree.TypeName:
    """The type that `Order.class` or `new TypeReference<List<Order>>() {}` stands for."""
    if isinstance(token, ClassObject):
        return tree.TypeName(_full_name(token.named), dimensions=token.dimensions)
    if not isinstance(token, Instance) or not token.cls.outer or not token.cls.written.supertypes:
        return tree.OBJECT
    written = token.cls.written.supertypes[0]
    return qualified(written.argument(0) if written.arguments else _inferred(token.cls), token.cls.outer)


def _inferred(token: JavaClass) -> tree.TypeName:
    """What `<>` stands for, going by the nearest variable or method that takes the result."""
    assert token.outer
    found = tree.OBJECT
    for node in tree.find(token.outer.written, tree.Node):
        if isinstance(node, tree.Variable | tree.Method) and token.written in tree.find(node, tree.ClassDeclaration):
            found = node.type if isinstance(node, tree.Variable) else node.result
    while found.simple in ("ParameterizedTypeReference", "TypeReference", "ResponseEntity", "Mono"):
        found = found.argument(0)
    return found


# Writing.


def write(m: Machine, value: Value, within: Sequence[JavaClass] = ()) -> Value:
    """The document for a value. `within` has the classes of the objects that it is part of."""

    def one(single: Single) -> Value:
        if isinstance(single, Instance) and isinstance(single.base, Container):
            single = single.base
        if isinstance(single, Scalar | Null | Unknown):
            return boxed(single)
        if isinstance(single, Optional):
            return write(m, single.value, within)
        if isinstance(single, Map):
            members = _mapped(m, java.entries_of(m, single), partial(_write_entry, m, within))
            return Document(members, single.origin) if isinstance(single, Document) else Map("LinkedHashMap", members)
        if isinstance(single, Container):
            array = _Distinct if "Set" in m.lineage(single.kind) else Collection
            return array("ArrayList", _mapped(m, java.entries_of(m, single), lambda each: write(m, each, within)))
        if not isinstance(single, Instance) or single.cls in within:  # An object graph is cut where it recurs.
            return Unknown(f"the JSON of a {name_of(single.kind)}", m.span)
        inner = (*within, single.cls)
        if whole := next(_whole_values(m, single), None):
            return write(m, whole, inner)
        properties = dict(_properties(m, single)).items()
        return Document([(TRUE, MapEntry(string(key), write(m, get(), inner))) for key, get in properties], single.cls)

    return m.each(value, one)


def _whole_values(m: Machine, instance: Instance) -> Iterator[Value]:
    """What a @JsonValue puts in the place of the object."""
    for field in instance.cls.instance_fields:
        if field.declaration.modifiers.annotation("JsonValue"):
            yield _field_value(m, instance, field)
    for method in (each for owner in instance.cls.lineage for each in owner.methods):
        if method.declaration.modifiers.annotation("JsonValue"):
            yield java.invoke(m, instance, method.declaration.name)


def _write_entry(m: Machine, within: Sequence[JavaClass], entry: Value) -> Value:
    return MapEntry(java.invoke(m, entry, "getKey"), write(m, java.invoke(m, entry, "getValue"), within))


def _mapped(m: Machine, entries: Entries, change: Callable[[Value], Value]) -> Entries:
    return [(when, m.when(when, partial(change, each))) for when, each in entries]


def _properties(m: Machine, instance: Instance) -> Iterator[tuple[str, Callable[[], Value]]]:
    """The name of each property, and how to get it. A later one takes the place of an earlier one."""
    cls = instance.cls
    getters = {name: each for owner in reversed(cls.lineage) for each in owner.methods if (name := _gets(each))}
    for field in cls.instance_fields:
        name, modifiers = field.declaration.name, field.declaration.modifiers
        # A class with no getters can only have been meant for a serializer that reads fields.
        visible = "public" in modifiers or modifiers.annotation("JsonProperty") or cls.kind == "record" or not getters
        if visible and "transient" not in modifiers:
            yield from ((key, partial(_field_value, m, instance, field)) for key in _keys(m, cls, name, "WRITE")[:1])
    for name, getter in getters.items():
        yield from (
            (key, partial(partial(java.call_method, m), getter, instance, ()))
            for key in _keys(m, cls, name, "WRITE")[:1]
        )


def _field_value(m: Machine, instance: Instance, field: Field) -> Value:
    return m.read(java.field_cell(m, instance, field))


def _gets(method: Method) -> str | None:
    """The property that a method is the getter of."""
    declared, match = method.declaration, _GETTER.fullmatch(method.declaration.name)
    plain = declared.body and "public" in declared.modifiers and not method.static and not declared.parameters
    fits = declared.result.name != "void" if declared.name[0] == "g" else declared.result.name.lower() == "boolean"
    return _decapitalized(match[1]) if match and plain and fits else None


def _decapitalized(name: str) -> str:
    return re.sub(r"^[A-Z]+", lambda capitals: capitals[0].lower(), name)


def _accessors(cls: JavaClass, name: str, *prefixes: str) -> list[Method]:
    return [each for prefix in prefixes for each in cls.methods_named(prefix + name[0].upper() + name[1:])]


def _keys(m: Machine, cls: JavaClass, name: str, direction: str, *parameter: tree.Variable) -> list[str]:
    """A property's key in JSON, and then its aliases. None if it is ignored in this direction, "READ" or "WRITE"."""
    members = (cls.field(name), *_accessors(cls, name, "get", "is", "set"))
    declarations: list[tree.Variable | tree.Method] = [*parameter, *(each.declaration for each in members if each)]
    marks = {mark.name: mark for each in reversed(declarations) for mark in each.modifiers.annotations}

    def values(mark: str, key: str = "value") -> list[str]:
        return [str(each) for each in annotations.constants(marks[mark], cls, key)] if mark in marks else []

    marks |= {mark.name: mark for owner in cls.lineage for mark in owner.written.modifiers.annotations}
    one_way = "READ_ONLY" if direction == "READ" else "WRITE_ONLY"
    hidden = marks.keys() & {"JsonIgnore", "JsonBackReference"} and "JsonProperty" not in marks
    if hidden or name in values("JsonIgnoreProperties") or one_way in values("JsonProperty", "access"):
        return []
    configured = beans.running(m).properties.get("spring.jackson.property-naming-strategy")
    snake = "snake" in next(iter(values("JsonNaming")), configured or "").lower()
    usual = re.sub(r"(?<=[^A-Z_])(?=[A-Z])", "_", name).lower() if snake else name
    return [*(values("JsonProperty") or values("SerializedName") or [usual]), *values("JsonAlias")]


# Reading.


def read(m: Machine, document: Value, target: tree.TypeName, context: JavaClass) -> Value:
    """An object of a qualified type. Throws `MISMATCH` where the document has another shape."""
    if target.name in ("void", "Void"):
        return NULL
    if target.simple == "Optional":
        return Optional(read(m, document, target.argument(0), context))
    return m.each(document, lambda one: _read(m, one, target, context))


def _read(m: Machine, document: Single, target: tree.TypeName, context: JavaClass) -> Value:
    kind = "[]" if target.dimensions else context.resolve(target.name)
    if isinstance(document, stored.Fragment) and document.path.count("/") < _DEEPEST_STORED:
        read_present = partial(_read_stored, m, document, kind, target, context)
        return m.when(m.is_null(document), partial(default_value, target), read_present)
    if isinstance(document, Unknown):
        return java.coerce(m, document, target, context)
    if isinstance(document, Null):
        return default_value(target)
    if isinstance(document, Scalar) and scalar_type(kind):
        return _read_scalar(m, document, kind)
    if kind == "String":
        return as_text(m, document)
    if isinstance(document, Map) and isinstance(kind, JavaClass) and kind.kind != "enum":
        return _read_object(m, document, _implementation(m, kind, document), target)
    if isinstance(document, Map) and "Map" in m.lineage(kind):
        return Map("LinkedHashMap", _mapped(m, java.entries_of(m, document), partial(_read_entry, m, target, context)))
    listed = kind == "[]" or (isinstance(kind, str) and "Iterable" in m.lineage(kind))
    if listed and isinstance(document, Collection) and not isinstance(document, Map):
        element = target.array(-1) if target.dimensions else target.argument(0)
        entries = _mapped(m, java.entries_of(m, document), lambda each: read(m, each, element, context))
        if kind == "[]":
            return to_array(m, entries, element)
        container = "LinkedHashSet" if "Set" in m.lineage(kind) else "ArrayList"
        return Collection(container, entries) if isinstance(document, _Distinct) else filled(m, container, entries)
    if kind == "[]" and isinstance(document, Scalar) and target.name == "byte":
        return document
    if isinstance(document, Scalar) and isinstance(kind, JavaClass) and (creator := _delegating_creator(kind)):
        given = read(m, document, qualified(creator.declaration.parameters[0].type, kind), kind)
        make = (
            partial(partial(java.call_method, m), creator, None)
            if creator.static
            else partial(partial(java.construct, m), kind)
        )
        return m.when(document.null, lambda: NULL, partial(make, [given]))
    if listed or isinstance(kind, JavaClass) or scalar_type(kind):
        m.warn(
            "json-mismatch", f"what is sent does not fit {target.simple}, so reading it throws", "compare both sides"
        )
        m.fail(MISMATCH, m.terms.not_(m.is_null(document)))
        return NULL
    if kind in ("Object", "var") or len(name_of(kind)) == 1:
        return write(m, document)
    return Unknown(f"a {name_of(kind)} read from JSON", m.span, target, kind, nullable=False)


def _read_stored(m: Machine, fragment: stored.Fragment, kind: Kind, target: tree.TypeName, context: JavaClass) -> Value:
    """The type that is asked for says which paths of a stored text are read."""
    if scalar_type(kind):
        return fragment.scalar(m, kind)
    if kind == "[]" or (isinstance(kind, str) and "Iterable" in m.lineage(kind) and "Map" not in m.lineage(kind)):
        return _read(m, fragment.elements(m), target, context)
    if not isinstance(kind, JavaClass) or not kind.concrete:
        return java.coerce(m, fragment, target, context)
    variables = (*_creator(kind), *(each.declaration for each in kind.instance_fields))
    keys = dict.fromkeys(key for each in variables for key in _keys(m, kind, each.name, "READ", each)[:1])
    members = [(TRUE, MapEntry(string(key), fragment.child(m, key))) for key in keys]
    return _read_object(m, Map("LinkedHashMap", members), kind, target)


def _delegating_creator(cls: JavaClass) -> Method | None:
    """What makes an object of one scalar."""
    factories = (each for each in cls.methods if each.static and each.declaration.modifiers.annotation("JsonCreator"))
    return next((each for each in (*factories, *cls.constructors) if len(each.declaration.parameters) == 1), None)


def _read_entry(m: Machine, target: tree.TypeName, context: JavaClass, entry: Value) -> Value:
    key = read(m, java.invoke(m, entry, "getKey"), target.argument(0), context)
    return MapEntry(key, read(m, java.invoke(m, entry, "getValue"), target.argument(1), context))


def _read_scalar(m: Machine, value: Scalar, kind: Kind) -> Value:
    terms, held = m.terms, scalar_type(kind)
    assert held
    absent = default_value(tree.TypeName(name_of(kind)))
    if isinstance(kind, JavaClass):
        if not isinstance(value.kind, JavaClass) or not set(value.kind.constants) <= set(kind.constants):
            name = terms.cast(value.term, Type.TEXT)
            known = terms.or_(*(terms.apply(Op.EQ, name, const(each)) for each in kind.constants))
            m.fail(MISMATCH, terms.not_(terms.or_(known, value.null)))
        return Scalar(terms.cast(value.term, Type.TEXT), kind, value.null)
    source, null_text = (value.term, FALSE) if held is Type.TEXT else _before_printing(m, value.term)
    term = terms.cast(source, held)
    m.fail(MISMATCH, null_text)
    if source.type is Type.TEXT and held is not Type.TEXT:
        m.fail(MISMATCH, terms.and_(terms.apply(Op.IS_NULL, term), terms.not_(value.null)))
    return m.select(value.null, absent, Scalar(term, kind)) if kind in BOXES else Scalar(term, kind, value.null)


def _before_printing(m: Machine, text: Expr) -> tuple[Expr, Expr]:
    """The value that a text was printed from, which spares the solver its digits, and when it printed as "null"."""
    match m.terms.definition(text):
        case Apply(Op.CAST, (inner,)) if text.type is Type.TEXT:
            return inner, FALSE
        case Apply(Op.IF, (absent, Const("null"), printed)):
            return _before_printing(m, printed)[0], absent
        case Apply(Op.IF, (present, printed, Const("null"))):
            return _before_printing(m, printed)[0], m.terms.not_(present)
    return text, FALSE


def _implementation(m: Machine, cls: JavaClass, document: Map) -> JavaClass:
    """A type header, or @JsonTypeInfo, leads to the subclass that is named like the class that was written."""
    written = document.origin.name if isinstance(document, Document) else cls.name
    if cls.concrete and written == cls.name:
        return cls
    namesakes = [each for each in m.environment.classes.implementations(cls) if each.name == written]
    if not namesakes and not cls.concrete:
        m.unreadable(f"which {cls.name} is read from this JSON is not known")
    return next(iter(namesakes), cls)


def member(m: Machine, document: Map, keys: Sequence[str]) -> tuple[Expr, Value]:
    """Whether an object has one of these keys, and its value or null."""
    found = [
        (m.terms.and_(when, java.equal(m, string(key), entry.key)), m.read(entry.value))
        for when, entry in document.held.content
        for key in keys
        if isinstance(entry, MapEntry)
    ]
    return m.terms.or_(*(when for when, _ in found)), m.merge([*found, (TRUE, NULL)])


def _read_object(m: Machine, document: Map, cls: JavaClass, target: tree.TypeName) -> Value:
    bound = dict.fromkeys(cls.written.type_parameters, tree.OBJECT)
    bound |= zip(cls.written.type_parameters, target.arguments, strict=False)

    def property_value(variable: tree.Variable, owner: JavaClass, found: Value) -> Value:
        return read(m, found, qualified(variable.type, owner, bound), owner)

    def assign(field: Field, found: Value) -> None:
        name, value = field.declaration.name, property_value(field.declaration, field.owner, found)
        if setters := [each for each in _accessors(cls, name, "set") if each.declaration.accepts(1)]:
            java.invoke(m, instance, setters[0].declaration.name, value)
        else:
            m.write(java.field_cell(m, instance, field), value)

    parameters, instance = _creator(cls), Instance(cls, shared=False)
    given = [member(m, document, _keys(m, cls, each.name, "READ", each))[1] for each in parameters]
    java.construct(
        m, cls, [property_value(p, cls, found) for p, found in zip(parameters, given, strict=True)], instance
    )
    for field in cls.instance_fields:
        if all(each.name != field.declaration.name for each in parameters):
            present, found = member(m, document, _keys(m, cls, field.declaration.name, "READ"))
            m.when(present, partial(assign, field, found))
    return instance


def _creator(cls: JavaClass) -> Sequence[tree.Variable]:
    """The parameters of the constructor that Jackson calls."""
    constructors = [each.declaration for each in cls.constructors]
    if marked := [each for each in constructors if each.modifiers.annotation("JsonCreator")]:
        return marked[0].parameters
    if cls.kind == "record":
        return cls.written.components
    signatures = [each.parameters for each in constructors]
    return max(signatures, key=len) if signatures and all(signatures) else ()


# Text. Its characters are never worked out: a text stands for the document that it was made from.

Source = Callable[[tree.TypeName, JavaClass], Value]


def remember_text(m: Machine, text: Expr, source: Source) -> None:
    """Say what reading a text as some type gives."""
    _sources(m)[text] = source


def _sources(m: Machine) -> dict[Expr, Source]:
    return m.shared("JSON texts", dict)


def as_text(m: Machine, document: Value) -> Scalar:
    text = java.as_scalar(m, Unknown("a JSON text", m.span, nullable=False), "String")
    remember_text(m, text.term, partial(read, m, document))
    m.shared("written documents", dict[Expr, Value])[text.term] = document
    return text


def for_storing(m: Machine, term: Expr) -> Expr:
    """A statement's argument, with a JSON text in it spelled out so that a later request can read it back."""
    written = m.shared("written documents", dict[Expr, Value])
    if not written or term.type is not Type.TEXT:
        return term
    if term in written:
        return stored.spell(m, written[term]) if stored.can_spell(m, written[term]) else term
    match m.terms.definition(term):
        case Apply(Op.IF, (condition, then, otherwise)):
            return m.terms.if_(condition, for_storing(m, then), for_storing(m, otherwise))
    return term


def is_json_text(m: Machine, value: Value) -> bool:
    return isinstance(value, Scalar) and value.term in _sources(m)


def read_text(m: Machine, text: Expr, target: tree.TypeName, context: JavaClass) -> Value:
    if source := _sources(m).get(text):
        return source(target, context)
    match m.terms.definition(text):
        case Apply(Op.IF, (condition, then, otherwise)) if not stored.comes_from_table(m, text):
            first, second = (partial(read_text, m, each, target, context) for each in (then, otherwise))
            return m.when(condition, first, second)
        case Apply(Op.COALESCE, (first_text, *_)):
            return read_text(m, first_text, target, context)
        case Const(None):
            return NULL
    label = "the content of a JSON text"
    if stored.comes_from_table(m, text):
        whole = m.shared(("JSON", text), lambda: stored.Fragment(label, m.span, nullable=False, text=text))
        malformed = m.unknown_fact(whole, "malformed")
        whole.state(m, m.terms.not_(malformed), malformed)
        m.fail("JsonProcessingException", malformed)
        return read(m, whole, target, context)
    unknown = m.shared(("JSON", text), lambda: Unknown(label, m.span, nullable=False))
    m.fail("JsonProcessingException", m.unknown_fact(unknown, "malformed"))
    return java.coerce(m, unknown, target, context)


def read_body(m: Machine, body: Value, target: tree.TypeName, context: JavaClass) -> Value:
    """`read`, for the body of a request or a message. A String is sent as it is, so it may hold a document."""

    def one(single: Single) -> Value:
        whole = target.dimensions or not scalar_type(context.resolve(target.name))
        if isinstance(single, Scalar) and single.kind == "String" and whole and target.name not in _UNPARSED:
            return m.when(single.null, lambda: NULL, lambda: read_text(m, single.term, target, context))
        return read(m, single, target, context)

    return m.each(body, one)
