"""The discrete half of the semantics: which edges may fire together, what they assign, and whether time may pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from invcheck_timed.network import Assignment, Edge, Network, Place
from invcheck_timed.terms import Values
from invcheck_timed.zones import Constraint, Reset


@dataclass(frozen=True)
class Move:
    edges: tuple[Edge, ...]  # The sender is first.
    guard: tuple[Constraint, ...]


@dataclass(frozen=True)
class Options:
    """What a network can do in one discrete state, before clocks are looked at."""

    moves: tuple[Move, ...]
    may_wait: bool


def places(network: Network, values: Values) -> list[Place]:
    return [process.places[values[process.slot]] for process in network.processes]


def invariant(network: Network, values: Values) -> tuple[Constraint, ...] | None:
    """Return what the locations ask of the clocks, or None if the variables already break their invariants."""
    conditions = [place.invariant for place in places(network, values)]
    if not all(condition.data.evaluate(values) for condition in conditions):
        return None
    return tuple(test.at(values) for condition in conditions for test in condition.clocks)


def options(network: Network, values: Values) -> Options:
    current = places(network, values)
    enabled = [edge for place in current for edge in place.edges if edge.guard.data.evaluate(values)]
    groups = list(_groups(enabled, values))
    hurried = any(edges[0].synchronisation and edges[0].synchronisation.urgent for edges in groups)
    if any(place.committed for place in current):
        groups = [edges for edges in groups if any(current[edge.process].committed for edge in edges)]
    moves = [Move(edges, tuple(test.at(values) for edge in edges for test in edge.guard.clocks)) for edges in groups]
    return Options(tuple(moves), may_wait=not hurried and not any(place.urgent for place in current))


def _groups(enabled: list[Edge], values: Values) -> Iterator[tuple[Edge, ...]]:
    """Yield each edge that fires alone, and each sender with its receivers."""
    receivers: dict[int, list[Edge]] = {}
    for edge in enabled:
        if edge.synchronisation and not edge.synchronisation.sends:
            receivers.setdefault(edge.synchronisation.channel.evaluate(values), []).append(edge)
    for edge in enabled:
        if edge.synchronisation is None:
            yield (edge,)
        elif edge.synchronisation.sends:
            listening = receivers.get(edge.synchronisation.channel.evaluate(values), [])
            others = [other for other in listening if other.process != edge.process]
            if edge.synchronisation.broadcast:
                by_process: dict[int, list[Edge]] = {}
                for other in others:
                    by_process.setdefault(other.process, []).append(other)
                yield from ((edge, *chosen) for chosen in product(*by_process.values()))
            else:
                yield from ((edge, other) for other in others)


def fire(network: Network, values: Values, move: Move) -> tuple[tuple[int, ...], tuple[Reset, ...]]:
    """Return the values after a move, and the clocks that it sets. The sender's updates run first."""
    after, resets = list(values), {}
    for edge in move.edges:
        after[network.processes[edge.process].slot] = edge.target
        for update in edge.updates:
            if isinstance(update, Assignment):
                after[update.slot.evaluate(after)] = int(update.value.evaluate(after))
            else:
                resets[update.clock] = update.value.evaluate(after)
    return tuple(after), tuple(resets.items())
