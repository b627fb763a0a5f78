"""Proves invariants for any number of requests and rows.

First come the rules that every commit keeps, each allowed to assume the others of the state before: start with all of
them, and drop those that fail until none does. An eventual invariant that passes is true at every commit, so at the
end too. Then come the eventual balances that each whole request leaves no worse.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from invcheck.work import Dispatcher, Workspace
from invcheck_ir.data import frozen
from invcheck_ir.expr import Moment, Past, Select
from invcheck_ir.footprint import (
    EXISTENCE,
    Place,
    columns_read,
    functionality_footprint,
    statement_footprint,
    tables_of,
)
from invcheck_ir.program import Assume, Functionality, executions, instructions
from invcheck_ir.statements import Insert
from invcheck_ir.system import Kind, Rule, System
from invcheck_ir.walk import find, tables_in
from invcheck_ir.width import width
from invcheck_smt import Others, interleaved_services, is_balance, preserved

Support = frozenset[Rule] | None  # The lemmas that show a goal; None if nothing does.


@frozen
class _Step:
    functionality: Functionality
    others: Others
    goals: tuple[tuple[Rule, bool], ...]
    lemmas: tuple[Rule, ...]
    weak: bool

    @property
    def label(self) -> str:
        return f"Looking for proofs about {self.functionality.name}"

    def run(self, workspace: Workspace) -> list[Support]:
        system, timeout = workspace.system, workspace.timeout
        return preserved(system, self.functionality, self.others, self.goals, self.lemmas, self.weak, timeout)

    def undecided(self, reason: str) -> list[Support]:
        return [None] * len(self.goals)


def loops_over_rows(functionality: Functionality, system: System) -> bool:
    """Its program is right only for as many rows as it was lowered for."""
    return any(
        isinstance(each.sql.statement, Select)
        and not each.first_row_only
        and width(each.sql.statement, system.schema, lambda _: 2) > 1
        for each in executions(functionality.body)
    )


def is_unrolled(functionality: Functionality, system: System) -> bool:
    """Its program is right only within the bounds."""
    bounded = any(isinstance(each, Assume) and each.loop for each in instructions(functionality.body))
    return bounded or any(each.is_length for each in functionality.inputs) or loops_over_rows(functionality, system)


class Prover:
    def __init__(self, system: System, functionalities: Sequence[Functionality], dispatcher: Dispatcher) -> None:
        self._system = system
        self._functionalities = functionalities
        self._dispatcher = dispatcher
        self._footprints = {each.name: functionality_footprint(each, system.schema) for each in functionalities}
        self._locking = interleaved_services(system, functionalities)
        self._others = _others(system, functionalities)
        self._writers: dict[Place, list[Functionality]] = defaultdict(list)
        for each in functionalities:
            for place in self._footprints[each.name].writes:
                self._writers[place].append(each)
        self._opaque = {each.name for each in functionalities if each.gaps or is_unrolled(each, system)}

    def proved(self) -> set[str]:
        """The names of the invariants that it can prove."""
        invariants = self._system.invariants
        if any(each.name in self._opaque and not (each.gaps or each.covered) for each in self._functionalities):
            return set()  # Past the bounds it may run statements that we have not seen.
        rules = dict.fromkeys(each.rule for each in invariants)
        kept = [rule for rule in rules if self._opaque.isdisjoint(each.name for each in self._threats(rule))]
        candidates = list(kept)
        shown: dict[tuple[str, Rule], Support] = {}
        while True:
            stale = [
                (functionality, rule)
                for rule in kept
                for functionality in self._threats(rule)
                if (support := shown.get((functionality.name, rule))) is None or not support.issubset(kept)
            ]
            if not stale:
                break
            shown |= self._ask(stale, kept, balance=False)
            kept = [rule for rule in kept if all(shown[each.name, rule] is not None for each in self._threats(rule))]

        eventual = {each.rule for each in invariants if each.kind is Kind.EVENTUAL}.difference(kept)
        balances = [rule for rule in candidates if rule in eventual and is_balance(rule, self._system, self._others)]
        shown = self._ask([(each, rule) for rule in balances for each in self._threats(rule)], kept, balance=True)
        balanced = {
            rule for rule in balances if all(shown[each.name, rule] is not None for each in self._threats(rule))
        }
        return {
            each.name
            for each in invariants
            if each.rule in kept or (each.kind is Kind.EVENTUAL and each.rule in balanced)
        }

    def _threats(self, rule: Rule) -> Sequence[Functionality]:
        if _looks_back(rule):
            return self._functionalities
        writers = {
            each.name: each for p in columns_read(rule, self._system.schema) for each in self._writers.get(p, ())
        }
        return [writers[name] for name in sorted(writers)]

    def _ask(
        self, pairs: Iterable[tuple[Functionality, Rule]], lemmas: Sequence[Rule], balance: bool
    ) -> dict[tuple[str, Rule], Support]:
        goals: dict[str, list[Rule]] = defaultdict(list)
        for functionality, rule in pairs:
            goals[functionality.name].append(rule)
        ranges = {rule: tables_in(rule) for rule in lemmas if not _looks_back(rule)}
        steps = []
        for each in (each for each in self._functionalities if each.name in goals):
            footprint = self._footprints[each.name]
            touched = tables_of(footprint.reads | footprint.writes)
            near = {*touched, *(table for rule in goals[each.name] for table in tables_in(rule))}
            weak = any(self._system.schema[table].service in self._locking for table in touched)
            usable = tuple(rule for rule, tables in ranges.items() if near.issuperset(tables))
            wanted = tuple((rule, balance) for rule in goals[each.name])
            steps.append(_Step(each, self._others.within(near), wanted, usable, weak))
        return {
            (step.functionality.name, rule): support
            for step, supports in zip(steps, self._dispatcher.run(steps), strict=True)
            for (rule, _), support in zip(step.goals, supports, strict=True)
        }


def _looks_back(rule: Rule) -> bool:
    """It speaks of a commit rather than a state, so every commit concerns it and it is no lemma."""
    return any(each.moment is Moment.PREVIOUS for each in find(rule, Past))


def _others(system: System, functionalities: Sequence[Functionality]) -> Others:
    inserts: set[str] = set()
    changes: set[Place] = set()
    for each in functionalities:
        if each.gaps:
            writes = functionality_footprint(each, system.schema).writes
            changes |= writes
            inserts.update(tables_of(writes))
        for statement in (execute.sql.statement for execute in executions(each.body)):
            writes = statement_footprint(statement, system.schema).writes
            if isinstance(statement, Insert):
                inserts.add(statement.table)
                writes -= {(statement.table, EXISTENCE)}
            changes |= writes
    deleted = {place for place in changes if place[1] == EXISTENCE}
    return Others(frozenset(inserts), frozenset(tables_of(deleted)), frozenset(changes - deleted))
