"""One functionality's share of a proof for any number of requests and rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Apply, Moment, Op, Past, Select
from invcheck_ir.footprint import EXISTENCE, columns_read, functionality_footprint, tables_of
from invcheck_ir.program import Functionality
from invcheck_ir.system import Fault, Rule, System
from invcheck_ir.values import Type
from invcheck_ir.walk import find, tables_in
from invcheck_smt.proofs.interference import Commit, Delivery, Interference, Others
from invcheck_smt.proofs.queries import KeyedEvaluator
from invcheck_smt.proofs.universe import Universe, UnsupportedError
from invcheck_smt.relational.queries import Scope
from invcheck_smt.relational.tables import Row
from invcheck_smt.solver.solver import Solver, UndecidedError
from invcheck_smt.solver.terms import Term, Terms

# The signs of a change in `left - right` that could break a comparison: down, and up.
_HARMFUL = {Op.EQ: (True, True), Op.GE: (True, False), Op.GT: (True, False), Op.LE: (False, True), Op.LT: (False, True)}


def is_about_one_row(rule: Rule) -> bool:
    return len(rule.ranges) == 1 and not any(find(rule, Select)) and not any(find(rule, Past))


def is_balance(rule: Rule, system: System, others: Others) -> bool:
    """It compares numbers, over combinations of rows that are the same in every state."""
    scope = columns_read((rule.ranges, rule.where), system.schema)
    changing = {(table, EXISTENCE) for table in others.inserts | others.deletes} | others.updates
    keys = {(table, column) for table in tables_in(rule.ranges) for column in system.schema[table].primary_key}
    return changing.isdisjoint(scope | keys) and all(
        isinstance(each, Apply) and each.op in _HARMFUL and each.operands[0].type in (Type.INT, Type.DECIMAL)
        for each in conjuncts(rule.condition)
    )


def preserved(
    system: System,
    functionality: Functionality,
    others: Others,
    goals: Sequence[tuple[Rule, bool]],
    lemmas: Sequence[Rule],
    weak: bool,
    timeout: float,
) -> list[frozenset[Rule] | None]:
    """For each goal, the lemmas that show it, or None.

    A goal is a rule that each commit must keep, or with True a balance that each whole request must leave no worse.
    """
    universe = Universe(Terms(), system.schema)
    footprint = functionality_footprint(functionality, system.schema)
    tables = {*tables_of(footprint.reads | footprint.writes), *(t for rule, _ in goals for t in tables_in(rule))}
    usable = (rule for rule in lemmas if tables.issuperset(tables_in(rule)) and (not weak or is_about_one_row(rule)))
    switches = {rule: universe.any_value(Type.BOOL) for rule in usable}
    answers: list[frozenset[Rule] | None] = [None] * len(goals)
    with suppress(UnsupportedError), Solver.for_proof(timeout) as solver:
        world = Interference(universe, system, others, tables, switches, weak)
        request = world.request(functionality)
        solver.add(universe.closure(solver))
        for at, (rule, balance) in enumerate(goals):
            if weak and (balance or not is_about_one_row(rule)):
                continue
            with suppress(UndecidedError), universe.aside():
                failures = (_imbalances if balance else _breaches)(universe, system, world, request, rule)
                goal = universe.closure(solver, universe.terms.any(list(failures)))
                if not solver.possible(goal, *switches.values()):
                    answers[at] = _support(solver, goal, switches, rule)
    return answers


def _support(solver: Solver, failure: Term, switches: Mapping[Rule, Term], goal: Rule) -> frozenset[Rule]:
    """After a "no": the goal as its own lemma, and the others that are needed."""
    own = [switches[goal]] if goal in switches else []
    others = [switch for switch in switches.values() if switch not in own]
    needed = own + (solver.core(others) and solver.minimal_core(others, failure, *own))
    return frozenset(lemma for lemma, switch in switches.items() if switch in needed)


def _breaches(universe: Universe, system: System, world: Interference, request: Delivery, rule: Rule) -> Iterator[Term]:
    reads, looks_back = (
        columns_read(rule, system.schema),
        any(each.moment is Moment.PREVIOUS for each in find(rule, Past)),
    )
    breach = KeyedEvaluator(universe, world.initial).breach(rule)
    slots = [universe.any_slot(table) for table in breach.free]  # Only one commit need break it, so all share these.
    for commit in (commit for each in request.everything() for commit in each.commits):
        if looks_back or not reads.isdisjoint(commit.writes):
            past = {Moment.INITIAL: world.initial, Moment.PREVIOUS: commit.before}
            broken, _ = KeyedEvaluator(universe, commit.after, past=past).breach(rule).match(slots)
            yield commit.premises & commit.when & broken


def _imbalances(
    universe: Universe, system: System, world: Interference, request: Delivery, rule: Rule
) -> Iterator[Term]:
    """Commits happen one at a time, so in the end a difference has changed by the sum of what each request did."""
    terms, zero = universe.terms, universe.terms.const(0)
    start = KeyedEvaluator(universe, world.initial, past={Moment.INITIAL: world.initial})
    search = start.search(rule.ranges, rule.where, Scope(terms.false))
    assert search, "a rule ranges over plain tables"
    ranged, scope = search.match([universe.any_slot(table) for table in search.free])
    premises = terms.all([ranged, *world.premises])
    deliveries, reads = request.everything(), columns_read(rule, system.schema)

    for comparison in conjuncts(rule.condition):
        assert isinstance(comparison, Apply)
        changes: dict[int, Term] = {}
        for commit in (c for each in deliveries for c in each.commits if not reads.isdisjoint(c.writes)):
            (was_null, was), (is_null, now) = (
                _difference(universe, world, commit, side, comparison, scope) for side in (0, 1)
            )
            changes[id(commit)] = (commit.when & ~is_null).pick(now - was, zero)
            yield premises & commit.when & ~was_null.eq(is_null)
        down, up = _HARMFUL[comparison.op]
        for when, commits in _outcomes(request, system.faults, terms.true):
            total = terms.sum(changes.get(id(commit), zero) for commit in commits)
            yield premises & when & ((terms.const(down) & total.lt(zero)) | (terms.const(up) & zero.lt(total)))


def _difference(
    universe: Universe, world: Interference, commit: Commit, side: int, comparison: Apply, scope: Scope
) -> tuple[Term, Term]:
    database = commit.after if side else commit.before
    rows: Mapping[str, Row] = {
        alias: Row(database, row.slot) for alias, row in scope.rows.items() if isinstance(row, Row)
    }
    evaluator = KeyedEvaluator(universe, database, past={Moment.INITIAL: world.initial})
    left, right = (evaluator.value(operand, Scope(scope.reach, rows)) for operand in comparison.operands)
    return left.null | right.null, left.value - right.value


def _outcomes(request: Delivery, faults: frozenset[Fault], always: Term) -> Iterator[tuple[Term, list[Commit]]]:
    """The groups of commits that must each add up to no harm: a request, what a crash leaves of it, and a repeat."""
    deliveries = request.everything()
    yield always, [commit for each in deliveries for commit in each.commits]
    if Fault.DUPLICATE in faults:
        for again in (each for each in deliveries if each.send and each.send.durable):
            repeated = [again, *(d for c in again.sent if c.send and not c.send.next_part for d in c.everything())]
            yield always, [commit for each in repeated for commit in each.commits]
    if Fault.CRASH in faults and any(each.cuts for each in deliveries):
        if any(each.send and not each.send.next_part for each in deliveries):
            raise UnsupportedError  # Which messages a crash keeps from being sent is not tracked.
        done: list[Commit] = []
        for each in deliveries:
            yield from ((when, [*done, *each.commits[:count]]) for when, count in each.cuts)
            done += each.commits
