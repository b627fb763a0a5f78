"""Proves invariants for any number of requests and rows.

First come the rules that every commit keeps, each allowed to assume the others of the state before: start with all of
them, and drop those that fail until none does. An eventual invariant that passes is true at every commit, so at the
end too. Then come the eventual balances that each whole request leaves no worse.

The steps of a proof that fails still clear the sets of functionalities for which they all went through.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from invcheck.work import Dispatcher, Workspace, statements_in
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
from invcheck_ir.system import Invariant, Kind, Rule, System
from invcheck_ir.walk import find, tables_in
from invcheck_ir.width import width
from invcheck_smt import Others, interleaved_services, is_balance, preserved

Support = frozenset[Rule] | None  # The lemmas that show a goal; None if nothing does.
_Goal = tuple[str, Rule]  # A functionality, and a rule that it should keep.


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

    @property
    def size(self) -> int:
        return statements_in(self.functionality) * len(self.goals)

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
        self._writers: dict[Place, list[str]] = defaultdict(list)
        for each in functionalities:
            for place in self._footprints[each.name].writes:
                self._writers[place].append(each.name)
        self._opaque = {each.name for each in functionalities if each.gaps or is_unrolled(each, system)}
        self._threatened: dict[Rule, list[str]] = {}
        self._keeps: dict[_Goal, frozenset[Rule]] = {}  # Each commit keeps the rule, given these lemmas.
        self._balances: set[_Goal] = set()
        self._failed: set[tuple[str, Rule, bool, tuple[Rule, ...]]] = set()  # Goals, with the lemmas that they had.
        self._trusted = False

    def run(self) -> None:
        if any(each.name in self._opaque and not (each.gaps or each.covered) for each in self._functionalities):
            return  # Past the bounds it may run statements that we have not seen.
        invariants = self._system.invariants
        rules = dict.fromkeys(each.rule for each in invariants)
        candidates = [rule for rule in rules if self._opaque.isdisjoint(self._threats(rule))]
        eventual = {each.rule for each in invariants if each.kind is Kind.EVENTUAL}
        balances = [rule for rule in candidates if rule in eventual and is_balance(rule, self._system, self._others)]
        # A balance between services is seldom kept by each commit, so that is asked only if it might help.
        likely = [rule for rule in candidates if rule not in balances or not self._spans_services(rule)]
        if self._prove(likely, balances) != set(candidates) and likely != candidates:
            self._prove(candidates, balances)
        self._trusted = True

    def _prove(self, candidates: Sequence[Rule], balances: Sequence[Rule]) -> set[Rule]:
        """Returns those of either kind that are proved."""
        kept = dict.fromkeys(candidates)

        def is_shown(name: str, rule: Rule) -> bool:
            return (name, rule) in self._keeps and self._keeps[name, rule] <= kept.keys()

        while stale := [(name, rule) for rule in kept for name in self._threats(rule) if not is_shown(name, rule)]:
            shown = self._ask(stale, list(kept), balance=False)
            self._keeps |= shown
            for _, rule in set(stale) - shown.keys():
                kept.pop(rule, None)
        pairs = [(name, rule) for rule in balances if rule not in kept for name in self._threats(rule)]
        unshown = [each for each in pairs if each not in self._balances]
        self._balances.update(self._ask(unshown, list(kept), balance=True))
        return {*kept, *balances} - {rule for name, rule in pairs if (name, rule) not in self._balances}

    def clears(self, invariant: Invariant, names: Collection[str]) -> bool:
        """No number of requests for these functionalities breaks it, with any number of rows."""
        if not self._trusted:
            return False
        rule = invariant.rule
        threats = (name for name in self._threats(rule) if name in names)
        if invariant.kind is Kind.EVENTUAL and all((name, rule) in self._balances for name in threats):
            return True
        needed = [rule]
        for lemma in needed:
            for name in (name for name in self._threats(lemma) if name in names):
                if (name, lemma) not in self._keeps:
                    return False
                needed += self._keeps[name, lemma].difference(needed)
        return True

    def _spans_services(self, rule: Rule) -> bool:
        return len({self._system.schema[table].service for table in tables_in(rule)}) > 1

    def _threats(self, rule: Rule) -> Sequence[str]:
        """The functionalities that can change its truth."""
        if rule not in self._threatened:
            writers = (name for place in columns_read(rule, self._system.schema) for name in self._writers[place])
            self._threatened[rule] = sorted(self._footprints if _looks_back(rule) else set(writers))
        return self._threatened[rule]

    def _ask(self, pairs: Iterable[_Goal], lemmas: Sequence[Rule], balance: bool) -> dict[_Goal, frozenset[Rule]]:
        """The goals that are shown, each with the lemmas that show it."""
        goals: dict[str, list[Rule]] = defaultdict(list)
        for name, rule in pairs:
            goals[name].append(rule)
        ranges = {rule: tables_in(rule) for rule in lemmas if not _looks_back(rule)}
        steps = []
        for each in (each for each in self._functionalities if each.name in goals):
            footprint = self._footprints[each.name]
            touched = tables_of(footprint.reads | footprint.writes)
            near = {*touched, *(table for rule in goals[each.name] for table in tables_in(rule))}
            weak = any(self._system.schema[table].service in self._locking for table in touched)
            usable = tuple(rule for rule, tables in ranges.items() if near.issuperset(tables))
            untried = (rule for rule in goals[each.name] if (each.name, rule, balance, usable) not in self._failed)
            if wanted := tuple((rule, balance) for rule in untried):
                steps.append(_Step(each, self._others.within(near), wanted, usable, weak))
        shown = {}
        for step, supports in zip(steps, self._dispatcher.run(steps), strict=True):
            for (rule, _), support in zip(step.goals, supports, strict=True):
                if support is None:
                    self._failed.add((step.functionality.name, rule, balance, step.lemmas))
                else:
                    shown[step.functionality.name, rule] = support
        return shown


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
