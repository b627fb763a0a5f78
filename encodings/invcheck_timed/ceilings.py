"""The largest constant that each clock can still be compared with, in each location.

Above its ceiling a clock's value makes no difference, and a clock that is reset before its next test has none. Zones
forget both, which is what keeps their number finite and small.
"""

from collections.abc import Iterable, Sequence

from invcheck_timed.network import ClockReset, ClockTest, Network, Process
from invcheck_timed.terms import Values
from invcheck_timed.zones import UNUSED

# The ceiling for each clock and side. The side is True for tests that bound the clock from above.
_Table = dict[tuple[int, bool], int]


class Ceilings:
    """With `alike`, both sides get one ceiling, and the values that a zone gains behave as ones that it had.

    Without, they may have fewer futures. That gives fewer zones and keeps what is reachable, but not what is stuck.
    """

    def __init__(self, network: Network, observed: Sequence[ClockTest], alike: bool) -> None:
        self._network = network
        self._alike = alike
        self._local = [_by_location(process) for process in network.processes]
        self._always = [UNUSED] * len(network.clocks)
        edges = [edge for process in network.processes for place in process.places for edge in place.edges]
        set_to = [update.value.high for edge in edges for update in edge.updates if isinstance(update, ClockReset)]
        for test in observed:
            # Setting one clock of a difference turns the test into one of the other clock, with a larger constant.
            ceiling = max(abs(test.limit.low), abs(test.limit.high)) + (max(set_to, default=0) if test.diagonal else 0)
            for clock in (test.left, test.right):
                self._always[clock] = max(self._always[clock], ceiling)

    def at(self, values: Values) -> tuple[list[int], list[int]]:
        """Return each clock's ceiling for tests from below, and for tests from above."""
        lower = list(self._always)
        upper = lower if self._alike else list(lower)
        for process, tables in zip(self._network.processes, self._local, strict=True):
            for (clock, from_above), ceiling in tables[values[process.slot]].items():
                side = upper if from_above else lower
                side[clock] = max(side[clock], ceiling)
        return lower, upper


def _by_location(process: Process) -> list[_Table]:
    tables: list[_Table] = [{} for _ in process.places]
    for table, place in zip(tables, process.places, strict=True):
        for test in [*place.invariant.clocks, *(test for edge in place.edges for test in edge.guard.clocks)]:
            ceiling = max(test.limit.high if test.left else -test.limit.low, 0)
            _raise(table, [((test.left or test.right, bool(test.left)), ceiling)])
    edges = [edge for place in reversed(process.places) for edge in place.edges]
    resets = [{update.clock for update in edge.updates if isinstance(update, ClockReset)} for edge in edges]
    changed = True
    while changed:
        changed = False
        for edge, reset in zip(edges, resets, strict=True):
            inherited = [entry for entry in tables[edge.target].items() if entry[0][0] not in reset]
            changed |= _raise(tables[edge.source], inherited)
    return tables


def _raise(table: _Table, entries: Iterable[tuple[tuple[int, bool], int]]) -> bool:
    higher = {key: ceiling for key, ceiling in entries if ceiling > table.get(key, UNUSED)}
    table.update(higher)
    return bool(higher)
