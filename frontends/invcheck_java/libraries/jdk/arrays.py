"""`java.util.Arrays`, and the copying of arrays."""

from collections.abc import Sequence

from invcheck_ir.build import const
from invcheck_ir.expr import Expr, Op
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array, outside
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Value, boolean, integer
from invcheck_java.libraries.jdk.collections import Collection, to_array
from invcheck_java.libraries.jdk.ordering import in_order

MODELS = Models()


def _array(call: Call, index: int) -> Array:
    array = java.require(call.m, call[index])
    if not isinstance(array, Array):
        raise UnmodelledError
    return array


@MODELS.method("[]", "clone")
def _clone(call: Call, array: Array) -> Value:
    return to_array(call.m, java.entries_of(call.m, array), array.element)


@MODELS.static("Arrays", "fill/2 sort/1 sort/2")
def _rewrite(call: Call) -> None:
    m, array, argument = call.m, _array(call, 0), call[1] if call.arguments[1:] else NULL
    entries = java.entries_of(m, array)
    entries = in_order(m, entries, argument) if call.name == "sort" else [(when, argument) for when, _ in entries]
    for index, (_, value) in enumerate(entries):
        array.set(m, const(index), java.coerce(m, value, array.element, array.context or m.context))


def _slice(m: Machine, array: Array, start: Expr, length: Expr) -> Sequence[Value]:
    """Past its end, an array gives zero, false or null."""
    return [
        array.get(m, m.terms.total((start, const(index)))) for index in range(java.size_bound(m, length, "this copy"))
    ]


@MODELS.static("Arrays", "copyOf/2 copyOfRange/3")
def _copy(call: Call) -> Value:
    m, array, start = call.m, _array(call, 0), ZERO if call.name == "copyOf" else call.number(1)
    length = m.terms.apply(Op.SUB, call.number(-1), start)
    m.fail("ArrayIndexOutOfBoundsException", outside(m, start, m.terms.total((array.length, ONE))))
    negative = "NegativeArraySizeException" if call.name == "copyOf" else "IllegalArgumentException"
    m.fail(negative, m.terms.apply(Op.LT, length, ZERO))
    return Array.of(m, array.element, array.context, _slice(m, array, start, length), length)


@MODELS.static("System", "arraycopy")
def _copy_into(call: Call) -> None:
    m, source, target, length = call.m, _array(call, 0), _array(call, 2), call.number(4)
    for array, start in ((source, call.number(1)), (target, call.number(3))):
        room = m.terms.total((m.terms.apply(Op.SUB, array.length, start), ONE))
        m.fail(
            "ArrayIndexOutOfBoundsException", m.terms.or_(m.terms.apply(Op.LT, start, ZERO), outside(m, length, room))
        )
    for index, value in enumerate(_slice(m, source, call.number(1), length)):
        with m.under(m.terms.and_(m.guard, m.terms.apply(Op.GT, length, const(index)))):
            target.set(m, m.terms.total((call.number(3), const(index))), value)


@MODELS.static("Arrays", "equals/2")
def _equals(call: Call) -> Value:
    return boolean(
        java.equal(call.m, *(Collection("ArrayList", java.entries_of(call.m, each)) for each in call.arguments))
    )


@MODELS.static("Arrays", "toString")
def _to_string(call: Call) -> Value:
    return java.invoke(call.m, Collection("ArrayList", java.entries_of(call.m, call[0])), "toString")


@MODELS.static("Arrays", "setAll")
def _set_all(call: Call) -> None:
    m, array = call.m, _array(call, 0)

    def fill(index: Value) -> None:
        array.set(
            m,
            java.as_scalar(m, index).term,
            java.coerce(m, java.apply(m, call[1], index), array.element, array.context or m.context),
        )

    java.visit_entries(m, [(when, integer(index)) for index, (when, _) in enumerate(java.entries_of(m, array))], fill)


@MODELS.static("Arrays", "stream/3")
def _stream_range(call: Call) -> Value:
    return java.invoke_static(
        call.m, "Arrays", "stream", java.invoke_static(call.m, "Arrays", "copyOfRange", *call.arguments)
    )
