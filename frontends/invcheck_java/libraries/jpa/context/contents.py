"""Notices changes within a value that has one column, such as a list behind a converter or a JSON object."""

import re
from dataclasses import dataclass, field
from typing import Any

from invcheck_ir.expr import FALSE, Expr
from invcheck_java.interpreter.state.values import Choice, Instance, Object, Slot, Unknown, Value
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import MapEntry

_MUTATOR = re.compile("add|put|set|remove|retain|clear|merge|compute|replace|sort")


class Watch:
    def __init__(self) -> None:
        self._slots: dict[Slot[Any], object] = {}  # With what each held at first.
        self._opaque: list[Opaque] = []
        self._seen: set[Object] = set()

    def add(self, value: Value) -> None:
        for one in (each for _, each in value.options) if isinstance(value, Choice) else (value,):
            if isinstance(one, Object) and one not in self._seen:
                self._seen.add(one)
                self._opaque += [one] if isinstance(one, Opaque) else []
                self._slots |= {slot: slot.content for slot in _slots_of(one)}
                for part in one.parts():
                    self.add(part)

    @property
    def changed(self) -> bool:
        """On any path."""
        moved = any(slot.content is not first for slot, first in self._slots.items())
        return moved or any(each.changed for each in self._opaque)


def _slots_of(holder: Object) -> list[Slot[Any]]:
    if isinstance(holder, Instance):
        return list(holder.fields.values())
    return [holder.held] if isinstance(holder, Collection) else [holder.value] if isinstance(holder, MapEntry) else []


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
