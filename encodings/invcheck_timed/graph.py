"""The zone graph of a network, cut so that one query is true or false of each whole state.

A state is a discrete state with a zone. The clock tests of the query cut the clock values into convex *cells*, and each
zone lies in one. Time passes freely within a cell, and passing into the next is a step of its own. A formula therefore
cannot turn true and false again unseen during a delay. Tests of the difference of two clocks cut cells too, since
widening a zone across one of those would be unsound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from invcheck_timed import moves
from invcheck_timed.ceilings import Ceilings
from invcheck_timed.network import ClockTest, Edge, Network
from invcheck_timed.terms import Term
from invcheck_timed.zones import Constraint, Reset, Zone, negated

Constraints = tuple[Constraint, ...]
Key = tuple[tuple[int, ...], tuple[bool, ...]]


@dataclass(frozen=True, slots=True)
class State:
    values: tuple[int, ...]
    outcomes: tuple[bool, ...]  # Of each clock test that cuts cells.
    zone: Zone  # With all that waiting within the cell adds.

    @property
    def key(self) -> Key:
        return self.values, self.outcomes

    def satisfies(self, formula: Term, deadlocked: bool = False) -> bool:
        return bool(formula.evaluate((*self.values, deadlocked, *self.outcomes)))


@dataclass(frozen=True, slots=True)
class Step:
    """One instant of a run: the clocks meet `before`, are reset, and then meet `after`."""

    edges: tuple[Edge, ...]  # There are none at the start, and where time passes into another cell.
    before: Constraints
    resets: tuple[Reset, ...]
    after: Constraints
    state: State


class Graph:
    def __init__(self, network: Network, observed: Sequence[ClockTest], keeps_stuck_states: bool) -> None:
        self.network = network
        diagonals = {test.at(()): test for test in network.clock_tests() if test.diagonal}
        self._tests = [*observed, *diagonals.values()]
        alike = keeps_stuck_states or any(test.diagonal for test in self._tests)
        self._ceilings = cache(Ceilings(network, self._tests, alike).at)
        self._invariant = cache(partial(moves.invariant, network))
        self._options = cache(partial(moves.options, network))

    def may_wait(self, state: State) -> bool:
        return self._options(state.values).may_wait

    def start(self) -> Step | None:
        """Return the step into the initial state, unless that breaks an invariant."""
        return next(self._arrivals((), (), (), self.network.initial, Zone.origin(len(self.network.clocks))), None)

    def successors(self, state: State) -> Iterator[Step]:
        staying = self._staying(state)
        for move in self._options(state.values).moves:
            if zone := state.zone.where(move.guard):
                values, resets = moves.fire(self.network, state.values, move)
                yield from self._arrivals(move.edges, staying + move.guard, resets, values, zone.after(resets))
        if self._tests and self.may_wait(state):
            yield from self._crossings(state)

    def may_wait_forever(self, state: State) -> bool:
        return self.may_wait(state) and not any(_is_upper(constraint) for constraint in self._staying(state))

    def live_parts(self, state: State) -> Iterator[Zone]:
        """Yield zones that cover the values from which some move is possible, at once or after a delay."""
        ahead = self._ahead(state)
        for move in self._options(state.values).moves:
            enabled = ahead.where(move.guard)
            if enabled is None:
                continue
            values, resets = moves.fire(self.network, state.values, move)
            invariant = self._invariant(values)
            arrived = None if invariant is None else enabled.after(resets).where(invariant)
            leaving = arrived and arrived.before(resets)
            possible = leaving and enabled.where(leaving.constraints())
            sources = possible.past() if possible and self.may_wait(state) else possible
            if sources and (part := state.zone.where(sources.constraints())):
                yield part

    def deadlocked_parts(self, state: State) -> list[Zone]:
        pieces = [state.zone]
        for live in self.live_parts(state):
            pieces = _subtract(pieces, live)
            if not pieces:
                break
        return pieces

    def final_parts(self, state: State) -> list[Zone]:
        """Return the values at which a run ends in this cell: no move is left, and no delay leads out of it."""
        pieces = self.deadlocked_parts(state)
        if pieces and self.may_wait(state):
            for outside in self._ahead(state).without(self._cell(state.values, state.outcomes)):
                pieces = _subtract(pieces, outside.past())
        return pieces

    def _ahead(self, state: State) -> Zone:
        """Return the values that waiting leads to, in whatever cell."""
        ahead = state.zone.future().where(self._invariant(state.values) or ()) if self.may_wait(state) else None
        return ahead or state.zone

    def _staying(self, state: State) -> Constraints:
        return (self._invariant(state.values) or ()) + self._cell(state.values, state.outcomes)

    def _cell(self, values: tuple[int, ...], outcomes: tuple[bool, ...]) -> Constraints:
        tests = (test.at(values) for test in self._tests)
        return tuple(test if outcome else negated(test) for test, outcome in zip(tests, outcomes, strict=True))

    def _cut(self, values: tuple[int, ...], zone: Zone) -> list[tuple[tuple[bool, ...], Zone]]:
        """Return the part of a zone in each cell that it meets."""
        parts: list[tuple[tuple[bool, ...], Zone]] = [((), zone)]
        for test in self._tests:
            sides = (True, test.at(values)), (False, negated(test.at(values)))
            parts = [
                ((*outcomes, outcome), piece)
                for outcomes, part in parts
                for outcome, constraint in sides
                if (piece := part.where([constraint]))
            ]
        return parts

    def _arrivals(
        self,
        edges: tuple[Edge, ...],
        before: Constraints,
        resets: tuple[Reset, ...],
        values: tuple[int, ...],
        zone: Zone,
    ) -> Iterator[Step]:
        invariant = self._invariant(values)
        if invariant is None or (allowed := zone.where(invariant)) is None:
            return
        for outcomes, part in self._cut(values, allowed):
            if state := self._settled(values, outcomes, part):
                yield Step(edges, before, resets, self._staying(state), state)

    def _crossings(self, state: State) -> Iterator[Step]:
        """Yield the steps by which time passes into a neighbouring cell. The instant between is in one of the two."""
        ahead, invariant = self._ahead(state), self._invariant(state.values) or ()
        here = self._cell(state.values, state.outcomes)
        up_to_edge = tuple((i, j, limit | 1) if _is_upper((i, j, limit)) else (i, j, limit) for i, j, limit in here)
        for outcomes, _ in self._cut(state.values, ahead):
            if outcomes == state.outcomes:
                continue
            there = self._cell(state.values, outcomes)
            from_edge = tuple((i, j, limit | 1) if i == 0 else (i, j, limit) for i, j, limit in there)
            for before, after in ((up_to_edge, there), (here, from_edge)):
                border = ahead.where(before + after)
                if border and (entered := self._settled(state.values, outcomes, border)):
                    yield Step((), invariant + before, (), after, entered)

    def _settled(self, values: tuple[int, ...], outcomes: tuple[bool, ...], zone: Zone) -> State | None:
        """Return the state that a zone grows into by waiting within a cell."""
        staying = self._staying(State(values, outcomes, zone))
        waited = (zone.future() if self._options(values).may_wait else zone).where(staying)
        widened = waited and waited.widened(*self._ceilings(values)).where(staying)
        return State(values, outcomes, widened) if widened else None


def _is_upper(constraint: Constraint) -> bool:
    return constraint[0] != 0 and constraint[1] == 0


def _subtract(pieces: list[Zone], zone: Zone) -> list[Zone]:
    constraints = zone.constraints()
    return [rest for piece in pieces for rest in piece.without(constraints)]
