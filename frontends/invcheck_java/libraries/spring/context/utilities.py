"""Spring's Assert and its helpers for empty values. Apache Commons has classes and methods of the same names."""

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr, Op
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import ClassObject, Null, Object, Scalar, Single, Unknown, Value, boolean
from invcheck_java.libraries.jdk.streams import Optional

MODELS = Models()
_CLASSES = "StringUtils CollectionUtils ObjectUtils MapUtils ArrayUtils StrUtil CollUtil CollectionUtil ObjectUtil"


def is_empty(m: Machine, value: Value, blank: bool = False) -> Expr:
    def test(one: Single) -> Expr:
        if isinstance(one, Null):
            return TRUE
        if isinstance(one, Unknown):
            return m.terms.or_(m.is_null(one), m.unknown_fact(one, "empty"))
        if isinstance(one, Container):
            return m.terms.not_(m.terms.or_(*(present for present, _ in one.entries(m))))
        if isinstance(one, Scalar) and one.term.type is Type.TEXT:
            text = m.terms.apply(Op.TRIM, one.term) if blank else one.term
            return m.terms.or_(one.null, m.terms.apply(Op.EQ, text, const("")))
        return m.is_null(one.value if isinstance(one, Optional) else one)

    return m.holds(value, test)


@MODELS.static(_CLASSES, "isEmpty/1 isNotEmpty/1 isBlank/1 isNotBlank/1 hasLength/1 hasText/1")
def _emptiness(call: Call) -> Value:
    empty = is_empty(call.m, call[0], blank=call.name.endswith(("Blank", "Text")))
    return boolean(empty if call.name in ("isEmpty", "isBlank") else call.terms.not_(empty))


@MODELS.static("ObjectUtil", "isNull isNotNull")
def _nullness(call: Call) -> Value:
    null = call.m.is_null(call[0])
    return boolean(null if call.name == "isNull" else call.terms.not_(null))


@MODELS.static("StringUtils ObjectUtils ObjectUtil StrUtil", "equals/2 nullSafeEquals/2")
def _equals(call: Call) -> Value:
    return boolean(java.equal(call.m, call[0], call[1]))


@MODELS.static("StringUtils ObjectUtils", "defaultIfEmpty defaultIfBlank defaultIfNull")
def _or_default(call: Call) -> Value:
    m, blank = call.m, call.name == "defaultIfBlank"
    return m.select(
        m.is_null(call[0]) if call.name == "defaultIfNull" else is_empty(m, call[0], blank), call[1], call[0]
    )


@MODELS.static("Validate", "notEmpty notBlank")
def _validate(call: Call) -> Value:
    value = java.require(call.m, call[0])
    call.m.fail("IllegalArgumentException", is_empty(call.m, value, blank=call.name == "notBlank"))
    return value


@MODELS.static("MutableSortDefinition", "new")
def _sort_definition(call: Call) -> Value:
    return Object()


@MODELS.static("PropertyComparator", "sort")
def _sort_by_property(call: Call) -> None:
    message = "PropertyComparator.sort() is taken to keep the order"
    call.m.note("unknown-call", message, "sort with a Comparator if the order matters")


@MODELS.static("Assert", "isTrue state isNull notNull hasLength hasText notEmpty isInstanceOf")
def _assert(call: Call) -> None:
    m, terms, subject = call.m, call.terms, call[0]
    if call.name == "isInstanceOf":
        if not isinstance(subject, ClassObject):
            raise UnmodelledError
        broken = terms.not_(java.is_a(m, call[1], subject.named))
    elif call.name in ("isTrue", "state"):
        broken = terms.not_(java.as_condition(m, subject))
    elif call.name in ("isNull", "notNull"):
        broken = m.is_null(subject) if call.name == "notNull" else terms.not_(m.is_null(subject))
    else:
        broken = is_empty(m, subject, blank=call.name == "hasText")
    m.fail("IllegalStateException" if call.name == "state" else "IllegalArgumentException", broken)
