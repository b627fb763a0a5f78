"""From a path of the zone graph to a run with a time for each step.

Going backwards, each step gets the clock values from which the rest of the path is still possible. Going forwards, each
step then happens at the earliest time that keeps within those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction

from invcheck_timed.graph import Graph, Step
from invcheck_timed.moves import places
from invcheck_timed.network import Network
from invcheck_timed.zones import UNBOUNDED, Zone


class Ending(Enum):
    REACHED = "reached"  # The last state is the one that the query asks about.
    DEADLOCK = "deadlock"  # No transition can be taken any more.
    WAITS = "waits"  # Nothing forces another transition, so time may pass for ever.
    LOOPS = "loops"  # The events from `Trace.loop` on can repeat for ever.


@dataclass(frozen=True)
class Change:
    process: str
    source: str
    target: str


@dataclass(frozen=True)
class Event:
    time: Fraction
    changes: tuple[Change, ...]  # The sender is first.
    channel: str | None
    assigned: dict[str, int]  # The variables that changed.


@dataclass(frozen=True)
class Trace:
    initial: dict[str, str]  # The location of each process.
    events: tuple[Event, ...]
    end: Fraction
    ending: Ending
    loop: int | None = None


def timed_trace(graph: Graph, path: Sequence[Step], goals: Sequence[Zone], ending: Ending, loop: int | None) -> Trace:
    """Return a run along the path that ends in a goal. `loop` is the step whose state the last one repeats."""
    # A goal may hold only values that widening added, but then another holds real ones that behave alike.
    times = next(times for goal in goals if (times := _times(graph, path, goal)))
    network = graph.network
    events = [
        _event(network, previous.state.values, step, time)
        for previous, step, time in zip(path, path[1:], times[1:], strict=False)
        if step.edges
    ]
    start = zip(network.processes, places(network, network.initial), strict=True)
    first_repeated = None if loop is None else sum(bool(step.edges) for step in path[: loop + 1])
    return Trace(
        {process.name: place.name for process, place in start}, tuple(events), times[-1], ending, first_repeated
    )


def _times(graph: Graph, path: Sequence[Step], goal: Zone) -> list[Fraction] | None:
    """Return the time of each step and then that of reaching the goal, or None if no run along the path reaches it."""
    targets = [goal]
    for step in reversed(path):
        entered = (targets[-1].past() if graph.may_wait(step.state) else targets[-1]).where(step.after)
        unreset = entered and entered.before(step.resets)
        target = unreset and unreset.where(step.before)
        if target is None:
            return None
        targets.append(target)
    if not targets[-1].includes(Zone.origin(goal.size)):
        return None
    times = [Fraction(0)]
    zero_at = [Fraction(0)] * goal.size  # The time at which each clock was, or would have been, zero.
    for step, target in zip(path, reversed(targets[:-1]), strict=True):
        for clock, value in step.resets:
            zero_at[clock] = times[-1] - value
        times.append(_earliest(target, zero_at, times[-1]))
    return times


def _earliest(zone: Zone, zero_at: Sequence[Fraction], now: Fraction) -> Fraction:
    """Return the first time from now at which the clocks are in the zone, or one soon after if there is no first."""
    clocks = range(1, zone.size)
    starts = [(zero_at[clock] - (zone.bounds[clock] >> 1), not zone.bounds[clock] & 1) for clock in clocks]
    start, excluded = max([(now, False), *starts])
    if not excluded:
        return start
    limits = [(clock, zone.bounds[clock * zone.size]) for clock in clocks]
    ends = [(zero_at[clock] + (limit >> 1), limit & 1) for clock, limit in limits if limit != UNBOUNDED]
    whole = Fraction(start // 1 + 1)
    return whole if all((whole, 0) < end for end in ends) else (start + min(ends)[0]) / 2


def _event(network: Network, before: Sequence[int], step: Step, time: Fraction) -> Event:
    changes = []
    for edge in step.edges:
        process = network.processes[edge.process]
        changes.append(Change(process.name, process.places[edge.source].name, process.places[edge.target].name))
    synchronisation, after = step.edges[0].synchronisation, step.state.values
    channel = network.channels[synchronisation.channel.evaluate(before)] if synchronisation else None
    assigned = {name: after[slot] for slot, name in network.variables.items() if after[slot] != before[slot]}
    return Event(time, tuple(changes), channel, assigned)
