"""The moment in a run at which an invariant is judged: after any commit, or at the end."""

from collections.abc import Iterable
from itertools import combinations

from invcheck_ir.expr import Moment, Past
from invcheck_ir.system import Invariant, Kind
from invcheck_ir.walk import find
from invcheck_smt.isolation.order import Instant, Point
from invcheck_smt.relational.tables import Database
from invcheck_smt.runs.ledger import Ending
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.terms import Term


class Checkpoint:
    def __init__(self, run: Run, invariant: Invariant) -> None:
        self._run = run
        self.horizon: Instant = lambda _: run.terms.true
        self.past: dict[Moment, Database] = {Moment.INITIAL: run.initial}
        self.exists = run.terms.true  # The points chosen for it are such a moment.
        if invariant.kind is Kind.ABSOLUTE:
            self.horizon = run.order.observer("now").follows
            if any(each.moment is Moment.PREVIOUS for each in find(invariant.rule, Past)):
                before = run.order.observer("before").follows
                self.past[Moment.PREVIOUS] = run.history.view("before", before)
                self.exists = self._is_one_commit_after(before)
        self.database = run.history.view(invariant.kind.value, self.horizon)

    def reached(self, rules: Iterable[tuple[Point, Term]]) -> Term:
        """Those rules hold whose points come before it. What happens later cannot undo a violation."""
        return self._run.terms.all(self.horizon(point).implies(rule) for point, rule in rules)

    def _is_one_commit_after(self, before: Instant) -> Term:
        terms = self._run.terms
        endings = (event for event in self._run.ledger.events if isinstance(event, Ending))
        between = [self.horizon(each.point) & ~before(each.point) & each.commits for each in endings]
        earlier = (before(point).implies(self.horizon(point)) for lane in self._run.lanes for point in lane.points)
        return terms.all([*earlier, terms.any(between), *(~(one & other) for one, other in combinations(between, 2))])
