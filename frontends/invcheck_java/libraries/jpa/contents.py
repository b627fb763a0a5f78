"""Notices changes within a value that has one column, such as a list behind a converter or a JSON object."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Cell, Choice, Instance, Object, Slot, Unknown, Value
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import MapEntry

_MUTATOR = re.compile("add|put|set|remove|retain|clear|merge|compute|replace|sort")


class Watch:
    def __init__(self) -> None:
        self._slots = Slot[dict[Slot[Any], Any]]({})  # With what each held when it was last looked at.
        self._opaque: list[Opaque] = []

    def add(self, *values: Value) -> None:
        pending, seen = list(values), set[Object]()
        while pending:
            one = pending.pop()
            if isinstance(one, Choice):
                pending += (each for _, each in one.options)
            elif isinstance(one, Object) and one not in seen:
                seen.add(one)
                self._opaque += [one] if isinstance(one, Opaque) and one not in self._opaque else []
                self.add_slots(_slots_of(one))
                pending += one.parts()

    def add_slots(self, slots: Iterable[Slot[Any]]) -> None:
        self._slots.content = {slot: slot.content for slot in slots} | self._slots.content

    @property
    def changed(self) -> bool:
        """Whether anything has changed on any path."""
        moved = any(slot.content is not first for slot, first in self._slots.content.items())
        return moved or any(each.changed for each in self._opaque)

    def take_changes(self, m: Machine) -> Expr:
        """The paths on which something has changed since this was last asked."""
        guards: list[Expr] = [TRUE for each in self._opaque if each.changed]
        for slot, seen in self._slots.content.items():
            if isinstance(slot, Cell):
                guards += (write[0] for write in slot.content if not any(write is each for each in seen))
            elif slot.content is not seen:
                guards.append(TRUE)
        if guards:
            m.store(self._slots, {slot: slot.content for slot in self._slots.content})
        return m.terms.or_(*guards)


def _slots_of(holder: Object) -> list[Slot[Any]]:
    if isinstance(holder, Instance):
        return list(holder.fields.values())
    if isinstance(holder, MapEntry):
        return [holder.value]
    return [holder.held] if isinstance(holder, Collection) and "held" in vars(holder) else []  # Not a lazy one's.


class _Shapes(Slot[dict[object, Value]]):
    """Watches each shape from the moment that it is made."""

    def __init__(self) -> None:
        self.watch = Watch()
        super().__init__({})

    @property
    def content(self) -> dict[object, Value]:
        return self._content

    @content.setter
    def content(self, shapes: dict[object, Value]) -> None:
        self._content = shapes
        for each in shapes.values():
            self.watch.add(each)


@dataclass(eq=False)
class Opaque(Unknown):
    """What a column holds whose Java type is not a scalar, such as bytes or JSON."""

    shapes: _Shapes = field(default_factory=_Shapes)
    term: Expr = FALSE
    mutated: bool = False

    def note_call(self, method: str) -> None:
        self.mutated |= bool(_MUTATOR.match(method))

    @property
    def changed(self) -> bool:
        return self.mutated or self.shapes.watch.changed
