"""The checks and the collection factories of Guava and Apache Commons."""

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Cell, Object, Value, boolean, string
from invcheck_java.libraries.jdk.collections import Collection, by_position, filled, listed

MODELS = Models()
_FAILURES = {
    "checkArgument": "IllegalArgumentException",
    "isTrue": "IllegalArgumentException",
    "checkState": "IllegalStateException",
    "validState": "IllegalStateException",
    "verify": "VerifyException",
}


@MODELS.static("Preconditions Validate Verify", " ".join(_FAILURES))
def _check(call: Call) -> None:
    call.m.fail(_FAILURES[call.name], when=call.terms.not_(java.as_condition(call.m, call[0])))


@MODELS.static("Preconditions Validate", "checkNotNull notNull")
def _check_present(call: Call) -> Value:
    return java.require(call.m, call[0])


@MODELS.static("Strings", "isNullOrEmpty nullToEmpty")
def _null_as_empty(call: Call) -> Value:
    m = call.m
    text = m.select(m.is_null(call[0]), string(""), call[0])
    return text if call.name == "nullToEmpty" else boolean(java.equal(m, text, string("")))


class _EqualsBuilder(Object):
    kind = "EqualsBuilder"

    def __init__(self) -> None:
        self.equal = Cell(boolean(TRUE))


@MODELS.static("EqualsBuilder", "new")
def _new_equals_builder(call: Call) -> Value:
    return _EqualsBuilder()


@MODELS.method("EqualsBuilder", "append appendSuper isEquals build")
def _compare_fields(call: Call, builder: _EqualsBuilder) -> Value:
    m, so_far = call.m, call.m.read(builder.equal)
    if not call.arguments:
        return so_far
    m.when(
        java.as_condition(m, so_far),
        lambda: m.write(builder.equal, boolean(java.equal(m, call[0], call[1])) if call.arguments[1:] else call[0]),
    )
    return builder


@MODELS.static("Lists Sets", "newArrayList newLinkedList newHashSet newLinkedHashSet")
def _new_collection(call: Call) -> Value:
    single = len(call.arguments) == 1 and all(isinstance(each, Container) for _, each in call.m.options(call[0]))
    return filled(call.m, call.name[3:], java.entries_of(call.m, call[0]) if single else listed(call.m, call.arguments))


@MODELS.static("Lists ListUtils Iterables", "partition")
def _partition(call: Call) -> Value:
    size, entries = call.constant(1), by_position(call.m, java.entries_of(call.m, call[0]))
    call.m.fail("IllegalArgumentException", const(size < 1))
    parts = (entries[start : start + size] for start in range(0, len(entries), size))
    return Collection("ArrayList", [(part[0][0], Collection("ArrayList", part)) for part in parts])


@MODELS.static("Maps", "newHashMap newLinkedHashMap newTreeMap")
def _new_map(call: Call) -> Value:
    return java.construct(call.m, call.name[3:], call.arguments)


@MODELS.static("ImmutableList ImmutableMap", "of copyOf")
def _immutable(call: Call) -> Value:
    return java.invoke_static(call.m, str(call.kind).removeprefix("Immutable"), call.name, *call.arguments)


@MODELS.static("ImmutableSet", "of copyOf")
def _immutable_set(call: Call) -> Value:
    entries = java.entries_of(call.m, call[0]) if call.name == "copyOf" else listed(call.m, call.arguments)
    return filled(call.m, "LinkedHashSet", entries, frozen=True)
