"""Type handlers: how a Java value becomes a column's, and back.

The application's own handler is run. One that stores a document, such as JSON, is not: that column and that property
are then each one unknown value, which costs nothing unless a rule depends on them.
"""

from functools import lru_cache

from invcheck_ir.build import const
from invcheck_ir.expr import Op
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    NULL,
    Null,
    Scalar,
    Single,
    Unknown,
    Value,
    class_scope,
    integer,
    scalar_type,
)
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.properties import Typed
from invcheck_java.libraries.mybatis.definitions import Definitions
from invcheck_java.libraries.spring_jdbc import rows
from invcheck_java.libraries.spring_jdbc.running import prepared
from invcheck_java.syntax.parser import parse_expression
from invcheck_java.syntax.tree import TypeName

SUPERTYPES = ("BaseTypeHandler", "TypeHandler")
_BY_ORDINAL = "enumordinaltypehandler"
_UNKNOWN = "unknown"  # A handler that has no source, and is not one of MyBatis's own.
_DOCUMENTS = ("Json", "JSON", "ObjectMapper", "Gson", "PGobject", "createArrayOf", "Blob")
_REGISTERS = ("type-handlers-package", "ypeHandlersPackage", "<typeHandlers", "TypeHandlerRegistry", "setTypeHandlers")


def to_column(m: Machine, definitions: Definitions, value: Value, named: str = "") -> Value:
    """What is bound for a value. `named` is the handler that the statement asks for."""

    def convert(one: Single) -> Value:
        if isinstance(one, Null | Unknown):
            return one
        handler = _handler(definitions, one.kind, named)
        if isinstance(handler, JavaClass):
            statement = prepared(m, const("?"))
            name = "setNonNullParameter" if handler.methods_named("setNonNullParameter") else "setParameter"
            java.invoke(m, _instance(m, handler, one.kind), name, statement, integer(1), one, NULL)
            return m.read(statement.parameters[1]) if statement.parameters else NULL
        if handler == _UNKNOWN:
            return Unknown(f"what {named or 'a type handler'} stores", m.span, nullable=False)
        if isinstance(one, Scalar) and isinstance(one.kind, JavaClass):
            return _code_of(m, one, handler)
        return one if isinstance(one, Scalar) else Unknown(f"the stored {name_of(one.kind)}", m.span, nullable=False)

    def is_plain(one: Single) -> bool:
        return isinstance(one, Null | Unknown) or (
            isinstance(one, Scalar) and isinstance(one.kind, str) and not _handler(definitions, one.kind, named)
        )

    if all(is_plain(one) for _, one in m.options(value)):
        return value
    return m.when(m.is_null(value), lambda: NULL, lambda: m.each(java.require(m, value), convert))


def from_column(m: Machine, definitions: Definitions, found: ResultSet, index: int, wanted: Typed, named: str) -> Value:
    """A column of the current row, as a property of some type."""
    kind = wanted.kind
    handler = _handler(definitions, kind, named)
    if isinstance(handler, JavaClass):
        name = "getNullableResult" if handler.methods_named("getNullableResult") else "getResult"
        return java.invoke(m, _instance(m, handler, kind), name, found, integer(index + 1))
    if isinstance(kind, JavaClass) and kind.kind == "enum" and (handler == _BY_ORDINAL or _code_source(kind)):
        return _by_code(m, found, index, kind, handler)
    if handler != _UNKNOWN and (scalar_type(kind) or kind in ("Object", "Number")):
        return rows.column(m, found, index, kind)
    stored = rows.column(m, found, index, "Object")
    unknown = Unknown(f"the {name_of(kind)} in the column {found.labels[index]}", m.span, nullable=False)
    return m.select(m.is_null(stored), NULL, java.coerce(m, unknown, wanted.name, wanted.context))


def converts(definitions: Definitions, kind: Kind) -> bool:
    """Whether objects of a class are stored in one column."""
    return kind in _registered(definitions)


def _handler(definitions: Definitions, kind: Kind, named: str) -> JavaClass | str:
    """A class of the application's to run, the name of a library's handler in lower case, or nothing."""
    is_enum = isinstance(kind, JavaClass) and kind.kind == "enum"
    chosen = named or _registered(definitions).get(kind) or (definitions.enum_handler if is_enum else "")
    cls = definitions.class_named(chosen) if chosen else None
    if cls is None:
        simple = chosen.rpartition(".")[2].lower()
        is_own = simple.removesuffix("typehandler") in (name_of(kind).lower(), "", "object", "clob")
        return simple if is_own or "enum" in simple or chosen.startswith("org.apache.ibatis") else _UNKNOWN
    held = scalar_type(kind)
    is_document = not is_enum and any(word in cls.index.files[cls.file.path] for word in _DOCUMENTS)
    extends_another = not set(cls.library_supertypes) <= set(SUPERTYPES)
    if (
        is_document or extends_another or (held and held.temporal)
    ):  # Which instant a time stands for changes no verdict.
        return _BY_ORDINAL if "EnumOrdinalTypeHandler" in cls.library_supertypes else ""
    return cls


@lru_cache(maxsize=64)
def _registered(definitions: Definitions) -> dict[Kind, str]:
    """The handler for each type that has one of its own."""
    found: dict[Kind, str] = {}
    scans = definitions.mentions(*_REGISTERS)
    for cls in definitions.naming(*SUPERTYPES):
        is_bean = cls.written.modifiers.annotation("Component") is not None
        for handler in (each for each in cls.index.subclasses(cls) if each.concrete and (scans or is_bean)):
            mark = handler.written.modifiers.annotation("MappedTypes")
            given = [
                each for owner in handler.lineage for parent in owner.written.supertypes for each in parent.arguments
            ]
            names = map(str, annotations.constants(mark, handler)) if mark else (each.name for each in given[:1])
            if set(handler.library_supertypes) & set(SUPERTYPES):
                found |= {handler.resolve(name): handler.qualified for name in names if name != "Object"}
    for each in definitions.configured("typeHandler"):
        if mapped := each.get("javaType"):
            found[definitions.class_named(mapped) or mapped.rpartition(".")[2]] = each.get("handler", "")
    return found


def _instance(m: Machine, handler: JavaClass, kind: Kind) -> Value:
    takes_class = any(len(each.declaration.parameters) == 1 for each in handler.constructors)
    return java.construct(m, handler, [java.class_object(m, kind)] * takes_class)


# Enums.


def _code_source(enum: JavaClass) -> str:
    """The property that MyBatis-Plus stores in place of an enum's name, or nothing."""
    marked = (name for name, field in enum.fields.items() if field.declaration.modifiers.annotation("EnumValue"))
    return next(marked, "value" if "IEnum" in enum.library_supertypes else "")


def _code_of(m: Machine, constant: Scalar, handler: JavaClass | str) -> Value:
    enum = constant.kind
    assert isinstance(enum, JavaClass)
    if handler == _BY_ORDINAL:
        return java.invoke(m, constant, "ordinal")
    source = _code_source(enum)
    if source and source in properties.readable(enum):
        return properties.readable(enum)[source].read(m, constant)
    if not source:
        return constant
    scope = class_scope(enum)
    java.declare(m, scope, "constant", TypeName(enum.name), constant)
    return java.evaluate(m, parse_expression(f"constant.{source}", m.span), scope)


def _by_code(m: Machine, found: ResultSet, index: int, enum: JavaClass, handler: JavaClass | str) -> Value:
    constants = [Scalar(const(name), enum) for name in enum.constants]
    codes = [java.as_scalar(m, _code_of(m, each, handler)) for each in constants]
    stored = rows.column(m, found, index, codes[0].kind if codes else "String")

    def constant() -> Value:
        term = java.as_scalar(m, stored, codes[0].kind).term
        matches = [m.terms.apply(Op.EQ, term, code.term) for code in codes]
        if handler == _BY_ORDINAL:
            m.fail("MyBatisSystemException", m.terms.not_(m.terms.or_(*matches)))
        return m.merge([*zip(matches, constants, strict=True), (const(True), NULL)])

    return m.when(m.is_null(stored), lambda: NULL, constant)
