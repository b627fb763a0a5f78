"""What the answers depend on: each transition is deleted in turn, and each timing is raised until a query fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from invcheck_ir.source import InputError
from invcheck_timed.checker import MOST_STATES, check, taken_transitions
from invcheck_timed.instances import instantiate
from invcheck_timed.model import Model
from invcheck_timed.network import Network
from invcheck_timed.terms import LARGEST

_HEADROOM = 1000  # A timing is raised to at most this many times the largest constant of the model.


@dataclass(frozen=True)
class Deletion:
    name: str  # "Process: Source -> Target".
    survives: bool | None  # Whether every query keeps its answer. None when a search passed its limit.
    never_taken: bool


class Limit(Enum):
    FOUND = "found"  # All queries hold at the value, and one fails at the next.
    OPEN = "open"  # All hold at the value, which is the largest that was tried.
    NONE = "none"  # No value that was tried makes them all hold.
    UNKNOWN = "unknown"  # A search passed its limit of states.


@dataclass(frozen=True)
class Slack:
    parameter: str
    current: int
    limit: Limit
    value: int | None = None


@dataclass(frozen=True)
class Mutants:
    deletions: tuple[Deletion, ...]
    slack: tuple[Slack, ...]


def mutate(model: Model, most_states: int = MOST_STATES) -> Mutants:
    network = instantiate(model)
    answers = [check(network, query, most_states).holds for query in network.queries]
    taken = taken_transitions(network, most_states)
    deletions = [
        Deletion(
            f"{process.name}: {name}",
            _answers_are(answers, _without(network, index, number), most_states),
            never_taken=taken is not None and (index, number) not in taken,
        )
        for index, process in enumerate(network.processes)
        for number, name in enumerate(process.transitions)
    ]
    slack = [_slack(model, network, parameter, most_states) for parameter in timing_parameters(network)]
    return Mutants(tuple(deletions), tuple(slack))


def timing_parameters(network: Network) -> list[str]:
    """Return the parameters that say how long something may take: those that bound a clock from above."""
    bounding = {name for test in network.clock_tests() if test.left for name in test.limit.parameters}
    return [name for name in network.parameters if name in bounding]


def _without(network: Network, index: int, transition: int) -> Network:
    processes = list(network.processes)
    places = [
        replace(place, edges=tuple(edge for edge in place.edges if edge.transition != transition))
        for place in processes[index].places
    ]
    processes[index] = replace(processes[index], places=tuple(places))
    return replace(network, processes=tuple(processes))


def _answers_are(expected: Sequence[bool | None], network: Network, most_states: int) -> bool | None:
    decided = True
    for query, wanted in zip(network.queries, expected, strict=True):
        try:
            holds = check(network, query, most_states).holds
        except InputError:  # The mutant leaves a range, which a check of it would report.
            return False
        if holds is None or wanted is None:
            decided = False
        elif holds != wanted:
            return False
    return True if decided else None


class _UndecidedError(Exception):
    pass


def _slack(model: Model, network: Network, parameter: str, most_states: int) -> Slack:
    def all_hold(value: int) -> bool:
        try:
            mutant = instantiate(model, {parameter: value})
        except InputError:  # The value is outside the parameter's type.
            return False
        outcome = _answers_are([True] * len(mutant.queries), mutant, most_states)
        if outcome is None:
            raise _UndecidedError
        return outcome

    current = network.parameters[parameter]
    tests = [*network.clock_tests(), *(test for query in network.queries for test in query.clock_tests)]
    constants = {abs(test.limit.low) for test in tests if test.limit.constant} | {abs(current), 0}
    # Too small a value fails too, as when a location must be left before its guard opens. So if the current value
    # fails, one that holds is sought where answers tend to change: at the model's constants.
    starts = sorted({value + step for value in constants for step in (0, 1)}, reverse=True)
    try:
        good = next((value for value in [current, *starts] if all_hold(value)), None)
        if good is None:
            return Slack(parameter, current, Limit.NONE)
        highest = min(_HEADROOM * max(*constants, 1), LARGEST // 4)
        largest = _last_true(all_hold, good, highest)
    except _UndecidedError:
        return Slack(parameter, current, Limit.UNKNOWN)
    return Slack(parameter, current, Limit.FOUND if largest < highest else Limit.OPEN, largest)


def _last_true(holds: Callable[[int], bool], good: int, highest: int) -> int:
    """Double a value that holds until it fails, then halve the interval between."""
    while good < highest and holds(bad := min(max(2 * good, 1), highest)):
        good = bad
    while good < highest and bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
