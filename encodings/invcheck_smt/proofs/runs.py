"""The runs of some requests, from an initial database with any number of rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from invcheck_ir.expr import Moment
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.program import Functionality
from invcheck_ir.system import Invariant, System
from invcheck_ir.walk import tables_in
from invcheck_smt.isolation.order import Point
from invcheck_smt.isolation.plan import Plan
from invcheck_smt.proofs.constraints import constraint_rules
from invcheck_smt.proofs.queries import KeyedEvaluator
from invcheck_smt.proofs.statements import run_keyed
from invcheck_smt.proofs.universe import State, Universe, UnsupportedError
from invcheck_smt.relational.cells import Cell
from invcheck_smt.relational.initial import Initial
from invcheck_smt.relational.statements import Call, Effect
from invcheck_smt.relational.tables import Slot
from invcheck_smt.runs.checkpoint import Checkpoint
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.solver import Solver, UndecidedError
from invcheck_smt.solver.terms import Terms


class _KeyedInitial(Initial):
    def __init__(self, universe: Universe, system: System) -> None:
        super().__init__(universe.terms, replace(system, bounds=replace(system.bounds, rows=0)))
        self._state = State(universe)

    def _build(self, slot: Slot, column: str) -> Cell:
        return self._state.read(slot, column)


class _KeyedRun(Run):
    def __init__(self, universe: Universe, system: System, functionalities: Sequence[Functionality]) -> None:
        self._universe = universe
        plan = Plan(system, functionalities)
        if plan.locking:
            raise UnsupportedError
        for slot in plan.slots:  # Here an INSERT writes to a place that others can name.
            assert slot.lane is not None
            columns = {EXISTENCE, *(column.name for column in slot.table.columns)} - set(slot.table.primary_key)
            plan.changes[slot.lane].update((slot.table.name, column) for column in columns)
        super().__init__(_KeyedInitial(universe, system), functionalities, plan)

    def perform(self, call: Call, slots: Sequence[Slot], point: Point, owner: str) -> Effect:
        return run_keyed(self._universe, call)


def kept_with_any_rows(
    system: System, functionalities: Sequence[Functionality], invariants: Sequence[Invariant], timeout: float
) -> list[Invariant]:
    """The invariants that these requests are shown not to break, however many rows there are."""
    universe, kept = Universe(Terms(), system.schema), []
    with suppress(UnsupportedError), Solver.for_proof(timeout) as solver:
        run = _KeyedRun(universe, system, functionalities)
        tables = run.plan.tables.union(*(tables_in(each.rule) for each in invariants))
        start = KeyedEvaluator(universe, run.initial, past={Moment.INITIAL: run.initial})
        rules = [rule for rule, used in run.initial.rules.items() if used <= tables]
        for rule in (*constraint_rules(system.schema, tables), *rules):
            start.assume(rule, run.terms.true)
        solver.add(universe.closure(solver, *run.preconditions(), *run.clocks(), *run.timing(), *run.symmetry()))
        for invariant in invariants:
            with suppress(UndecidedError), universe.aside():
                at = Checkpoint(run, invariant)
                broken = KeyedEvaluator(universe, at.database, past=at.past).is_broken(invariant.rule)
                assumed = at.reached(run.ledger.assumed + run.ledger.loops + run.ledger.waits)
                if not solver.possible(universe.closure(solver, broken, at.exists, assumed)):
                    kept.append(invariant)
    return kept
