"""Fields of singletons, which the requests that one instance of a service serves can change under each other."""

from invcheck_ir import build
from invcheck_ir.expr import TRUE, Op
from invcheck_ir.values import Type
from invcheck_java.index.classes import Field
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import BOXES, Cell, Scalar, Value, VirtualCell, scalar_type

MEMORY = "memory"


def publish(m: Machine, entry: entries.Entry, label: str, value: Value, held: Type) -> None:
    """Leave a scalar, or null, for other requests to find."""
    term = m.terms.if_(value.null, build.null(held), value.term) if isinstance(value, Scalar) else build.null(held)
    entries.write(m, entry, label, _set=TRUE, value=term)


def published(m: Machine, entry: entries.Entry, label: str, like: Scalar, otherwise: Value) -> Value:
    """The value that some request has left, which is of the same type as `like`."""
    is_set, term = entries.read(m, entry, label, ("_set", Type.BOOL), ("value", like.term.type))
    null = build.const(False) if like.kind in BOXES else m.terms.apply(Op.IS_NULL, term)
    return m.select(m.terms.truth(is_set), Scalar(term, like.kind, null), otherwise)


class RacyField(VirtualCell):
    """A scalar field. Under a lock it is taken to keep what the request put there."""

    def __init__(self, field: Field, own: Cell) -> None:
        super().__init__()
        self._own, self._name = own, f"{field.owner.name}.{field.declaration.name}"
        kind = field.owner.resolve(field.declaration.type.name)
        self._like = Scalar(build.null(scalar_type(kind) or Type.TEXT), kind)

    def _entry(self, m: Machine) -> entries.Entry:
        return entries.Entry(MEMORY, entries.key_parts(m, build.const(f"{self._name}@"), entries.instance_of(m)))

    def read(self, m: Machine) -> Value:
        own = m.read(self._own)
        return own if m.locks_held else published(m, self._entry(m), f"read {self._name}", self._like, own)

    def write(self, m: Machine, value: Value) -> None:
        m.write(self._own, value)
        publish(m, self._entry(m), f"set {self._name}", value, self._like.term.type)
