"""An application with something changed in its IR, which can be analyzed as the original is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from invcheck.commands.compare.manifests import Groups, strongest
from invcheck.project import Project
from invcheck.project.invariants import foreign_key_invariants, with_local_keys
from invcheck.project.lowerings import PATIENT
from invcheck.runtime import Pace
from invcheck_ir.passes.cut import cut_transactions
from invcheck_ir.program import Body, Execute, Functionality, Instruction, Send
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Service, System
from invcheck_ir.width import Capacity

Written = tuple[Span, str]  # A statement as the source has it. Every call of a helper with that SQL shares it.
Change = Callable[[Functionality], Functionality]
# Functionalities of which one request runs at a time, for each value of the input named here; "" for all values.
Turns = Mapping[str, str]


class Variant(Project):
    def __init__(self, base: Project, system: System, change: Change = lambda each: each, turns: Turns | None = None):
        self.system = system
        self.sources = base.sources
        self.turns = turns or {}
        self._base = base
        self._change = change
        self._changed: dict[int, Functionality] = {}  # By the id of a lowering, which the base keeps alive.
        self.functionalities = tuple(map(self._apply, base.functionalities))

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._base.warnings

    def prepare(self, names: Iterable[str], capacity: Capacity, pace: Pace = PATIENT) -> None:
        self._base.prepare(names, capacity, pace)

    def lower(self, name: str, capacity: Capacity) -> Functionality:
        return self._apply(self._base.lower(name, capacity))

    def _apply(self, functionality: Functionality) -> Functionality:
        if id(functionality) not in self._changed:
            self._changed[id(functionality)] = self._change(functionality)
        return self._changed[id(functionality)]


def as_written(execute: Execute) -> Written:
    return execute.span, execute.sql.text


def rewritten(functionality: Functionality, swap: Callable[[Instruction], Iterable[Instruction]]) -> Functionality:
    """With each instruction replaced, in program order. It is the same object if none was."""

    def visit(body: Body) -> Body:
        deep = (replace(each, body=visit(each.body)) if isinstance(each, Send) else each for each in body)
        return tuple(new for each in deep for new in swap(each))

    body = visit(functionality.body)
    return functionality if body == functionality.body else replace(functionality, body=body)


def regroup(monolith: Project, groups: Groups, levels: System, change: Change = lambda each: each) -> Variant:
    """The monolith, cut into these services. Each has the strongest isolation that its tables have in `levels`."""
    whole = monolith.system
    owners = {table: name for name, tables in groups.items() for table in tables}
    tables = {name: replace(table, service=owners[name]) for name, table in whole.schema.items()}
    services = {
        name: Service(name, strongest(levels, members), {table: (table,) for table in members})
        for name, members in groups.items()
    }
    invariants = (*whole.invariants, *foreign_key_invariants(tables))
    system = replace(whole, schema=with_local_keys(tables), services=services, invariants=invariants)
    return Variant(monolith, system, lambda each: cut_transactions(change(each), system.schema))
