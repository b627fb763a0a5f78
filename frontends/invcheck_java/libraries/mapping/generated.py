"""Classes of data whose source is generated and not at hand, as Avro's are: what is put in can be got out again."""

import re

from invcheck_java.accounting.known import Reach
from invcheck_java.accounting.summaries import summaries
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import NULL, Cell, Object, Unknown, Value, boxed

_ACCESSOR = re.compile(r"(get|is|set|with)([A-Z]\w*)")


class _Bag(Object):
    def __init__(self, kind: str, building: bool) -> None:
        self.kind, self.building = kind, building
        self._cells: dict[str, Cell] = {}

    def cell(self, m: Machine, name: str) -> Cell:
        """A property that was never set has a default, which only the class knows."""
        return self._cells.setdefault(name.lower(), Cell(Unknown(f"{self.kind}.{name}", m.span)))

    def parts(self) -> list[Value]:
        return [value for cell in self._cells.values() for value in cell.values()]

    def built(self, m: Machine) -> "_Bag":
        result = _Bag(str(self.kind), building=False)
        result._cells = {name: Cell(m.read(cell)) for name, cell in self._cells.items()}
        return result


def dispatch(call: Call) -> Value | None:
    if isinstance(call.receiver, _Bag):
        return _use(call, call.receiver)
    m, kind, shape = call.m, call.kind, (call.name, len(call.arguments))
    makes = shape in (("newBuilder", 0), ("builder", 0), ("new", 0), ("valueOf", 1)) and call.receiver is NULL
    if not makes or not isinstance(kind, str) or m.setting_up or kind.endswith(("Exception", "Client", "Dao")):
        return None
    if summaries(m.environment.classes).program.known.reach(kind, m.context) is not Reach.UNKNOWN:
        return None
    bag = _Bag(kind, building="uilder" in call.name)
    if call.name == "valueOf":  # An enum's constant.
        m.write(bag.cell(m, "name"), call[0])
    return bag


def _use(call: Call, bag: _Bag) -> Value | None:
    m, accessor, count = call.m, _ACCESSOR.fullmatch(call.name), len(call.arguments)
    name = accessor[2] if accessor else call.name
    if call.name == "build" and not count:
        return bag.built(m)
    if count == 1 and (bag.building or call.name.startswith("set")) and not java.hands_over_work(call.arguments):
        m.write(bag.cell(m, name), boxed(call[0]))
        return bag
    return m.read(bag.cell(m, name)) if not count and (accessor or name == "name") else None
