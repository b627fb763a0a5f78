"""What the solver is asked about a changed application. Only "yes" or "no" is needed, so no run is built."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations

from invcheck.commands.suggest.variants import Turns, Variant, Written, as_written
from invcheck.search import sizing
from invcheck.search.cast import is_passable
from invcheck.search.relevance import Influence, Requests, contains
from invcheck.search.slicing import sliced
from invcheck_ir import deadline
from invcheck_ir.program import Functionality
from invcheck_ir.schema import Unique
from invcheck_ir.system import Invariant, System
from invcheck_smt import Initial, NoRoomError, Question, Run, Terms, UndecidedError
from invcheck_smt.isolation.order import Point
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.constraints import clash
from invcheck_smt.relational.queries import Evaluator
from invcheck_smt.runs.ledger import Execution
from invcheck_smt.solver.solver import Solver
from invcheck_smt.solver.terms import Term


@dataclass(frozen=True)
class Breakage:
    invariant: str
    requests: Requests


class Trial:
    """Asks about one variant. Where the solver cannot tell, the requests count as breaking the invariant."""

    def __init__(self, variant: Variant, timeout: float) -> None:
        self._variant = variant
        self._timeout = timeout
        self._answers: dict[Breakage, bool] = {}

    @cached_property
    def cast(self) -> list[Functionality]:
        """The functionalities that can be searched, with room for any set of requests."""
        roomy = sizing.for_any_requests(self._variant)
        deadline.check()
        return list(filter(is_passable, roomy))

    def breaks(self, suspects: Sequence[Breakage]) -> Iterator[Breakage]:
        """Those that are real. All have the same requests, which are encoded once."""
        variant = self._variant
        encode = cache(lambda: self._run(suspects[0].requests))
        invariants = {each.name: each for each in variant.system.invariants}
        for each in (each for each in suspects if each.invariant in invariants):
            if each not in self._answers:
                self._answers[each] = self._may_break(encode, invariants[each.invariant])
            if self._answers[each]:
                yield each

    def breakages(
        self, invariants: Sequence[Invariant], settled: Callable[[Breakage], bool | None]
    ) -> Iterator[Breakage]:
        """Every minimal set of requests, smallest first. The solver is asked only what `settled` does not know."""
        system = self._variant.system
        influence = Influence(system, self.cast)
        by_name = {each.name: each for each in invariants}
        frontier = [Breakage(name, ()) for name in by_name]
        found: list[Breakage] = []
        for _ in range(system.bounds.requests):
            asked: dict[Requests, dict[Breakage, None]] = defaultdict(dict)
            for each in frontier:
                for larger in influence.extensions(by_name[each.invariant], each.requests):
                    if not any(one.invariant == each.invariant and contains(larger, one.requests) for one in found):
                        asked[larger][Breakage(each.invariant, larger)] = None
            frontier = []
            for _, suspects in sorted(asked.items()):
                known = {each: settled(each) for each in suspects}
                unknown = [each for each in suspects if known[each] is None]
                broken = [*(each for each in suspects if known[each]), *self.breaks(unknown)]
                frontier += (each for each in suspects if each not in broken)
                found += broken
                yield from broken

    def _run(self, requests: Requests) -> Run | None:
        """None if some of their code cannot be passed. Other gaps are taken to be harmless."""
        system, lowered = self._variant.system, sizing.for_requests(self._variant, requests)
        if not all(map(is_passable, lowered)):
            return None
        return Run(Initial(Terms(), system), [sliced(each, system) for each in lowered])

    def _may_break(self, encode: Callable[[], Run | None], invariant: Invariant) -> bool:
        with suppress(UndecidedError, NoRoomError):
            if run := encode():
                return _TakingTurns(run, invariant, self._timeout, self._variant.turns).is_breakable()
        deadline.check()  # What the budget has cut short is no answer.
        return True


class _TakingTurns(Question):
    """Of the runs in which requests with equal keys do not overlap. A duplicate message comes when it likes."""

    def __init__(self, run: Run, invariant: Invariant, timeout: float, turns: Turns) -> None:
        super().__init__(run, invariant, timeout)
        bound = [(request, turns[each.name]) for request, each in enumerate(run.functionalities) if each.name in turns]
        for (one, mine), (other, theirs) in combinations(bound, 2):
            apart = self._precedes(one, other) | self._precedes(other, one)
            self._broken &= self._key(one, mine).eq(self._key(other, theirs)).implies(apart)

    def _key(self, request: int, name: str) -> Term:
        inputs = {each.variable.name: each.variable for each in self._run.functionalities[request].inputs}
        return self._run.inputs[request].value(inputs[name]).value if name else self._terms.true

    def _precedes(self, first: int, second: int) -> Term:
        start = self._points(second)[0]
        return self._terms.all(start.follows(point) for point in self._points(first))

    def _points(self, request: int) -> list[Point]:
        strands = (each for each in self._run.plan.strands if each.thread.request == request and not each.is_duplicate)
        return [
            point for lane in dict.fromkeys(each.lane for each in strands) for point in self._run.lanes[lane].points
        ]


def committed_writes(system: System, functionality: Functionality, timeout: float) -> set[Written]:
    """The statements that can change a row for good when the functionality runs alone, with no fault."""
    run = Run(Initial(Terms(), replace(system, faults=frozenset())), [functionality])
    terms, ledger = run.terms, run.ledger
    commits = {each.point: each.is_committed(lambda _: terms.true) for each in run.history.stretches}
    variables = {strand.thread: run.variables.get(strand.name) for strand in run.plan.strands}
    lasts: dict[Written, Term] = defaultdict(lambda: terms.false)
    for event in ledger.events:
        if isinstance(event, Execution) and event.writes and (values := variables[event.thread]):
            changes = terms.const(0).lt(values.value(event.execute.count).value)
            lasts[as_written(event.execute)] |= changes & commits[event.point]
    with Solver(timeout) as solver:
        solver.add(*run.initial.validity(run.initial.linked(run.plan.tables)), *run.preconditions(), *run.timing())
        solver.add(*(rule for _, rule in (*ledger.assumed, *ledger.loops, *run.lock_rules)))
        return {statement for statement, term in lasts.items() if solver.possible(term)}


def is_implied(system: System, table: str, key: Unique, timeout: float) -> bool:
    """No database that keeps the rules has two rows with one value of the key, so the key refuses nothing valid."""
    initial = Initial(Terms(), replace(system, bounds=replace(system.bounds, rows=max(system.bounds.rows, 2))))
    one, other, *_ = initial.rows(table)
    equal = clash(Evaluator(initial.terms, system.schema, Access(initial)), system.schema[table], key, one, other)
    with Solver(timeout) as solver:
        solver.add(*initial.validity(initial.linked([table])))
        return not solver.possible(one.present & other.present & equal)
