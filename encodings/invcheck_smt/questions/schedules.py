"""Tells schedules apart by more than the order of their independent steps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, permutations

from invcheck_ir.footprint import Footprint, statement_footprint
from invcheck_ir.witness import Thread
from invcheck_smt.isolation.order import Instant
from invcheck_smt.runs.ledger import Crash, Ending, Event, Execution
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.model import Model
from invcheck_smt.solver.terms import Term


def is_another(run: Run, model: Model, horizon: Instant, whole: bool) -> Term:
    """The schedule differs from the model's, whichever request of a functionality is taken for which.

    Unless `whole`, the model's is a prefix that already breaks the invariant, and going on from it is no difference.
    """
    terms = run.terms
    effects = _effects(run)
    happens = {event: horizon(event.point) & event.active for event in effects}
    by_place = {(event.thread, event.position): event for event in effects}
    same = []
    for renaming in _renamings(run):
        twin = {e: by_place[replace(e.thread, request=renaming[e.thread.request]), e.position] for e in effects}
        done = [event for event in effects if model.holds(happens[event])]
        parts = [happens[twin[event]] for event in done]
        for one, other in combinations(done, 2):
            if _depend(effects[one], effects[other]):
                order = twin[one].point.follows(twin[other].point)
                parts.append(order if model.holds(one.point.follows(other.point)) else ~order)
        for extra in (event for event in effects if event not in done):
            rivals = (e for e in done if e.point.lane is extra.point.lane or _depend(effects[e], effects[extra]))
            after = terms.all(twin[extra].point.follows(twin[each].point) for each in rivals)
            parts.append(~happens[twin[extra]] if whole else happens[twin[extra]].implies(after))
        same.append(terms.all(parts))
    return ~terms.any(same)


def _effects(run: Run) -> dict[Event, Footprint]:
    """The steps of a schedule, and what each reads and writes.

    An atomic transaction is a step, however it branches within. Where statements interleave, each is a step, and so is
    the end of a transaction, which makes its writes visible.
    """
    effects: dict[Event, Footprint] = {}
    leaders: dict[object, Execution] = {}
    pending: dict[Thread, Footprint] = {}
    for event in run.ledger.events:
        if isinstance(event, Execution):
            footprint = statement_footprint(event.execute.sql.statement, run.system.schema)
            if event.attempt:
                pending[event.thread] = pending.get(event.thread, Footprint()) | Footprint(writes=footprint.writes)
            earlier = leaders.get(event.point, event)
            leader = leaders[event.point] = replace(earlier, active=earlier.active | event.active)
            effects[leader] = effects.pop(earlier, Footprint()) | footprint
        elif isinstance(event, Crash) or (isinstance(event, Ending) and event.thread in pending):
            effects[event] = pending.get(event.thread, Footprint())
    return effects


def _depend(one: Footprint, other: Footprint) -> bool:
    return bool(one.writes & (other.reads | other.writes) or other.writes & one.reads)


def _renamings(run: Run) -> Iterator[Mapping[int, int]]:
    requests = range(len(run.functionalities))
    for order in permutations(requests):
        if all(run.functionalities[request] == run.functionalities[order[request]] for request in requests):
            yield dict(enumerate(order))
