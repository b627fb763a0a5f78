"""A network of processes, with every name resolved and every label compiled."""

from dataclasses import dataclass

from invcheck_timed.terms import Term, Values
from invcheck_timed.zones import Constraint, bound


@dataclass(frozen=True)
class ClockTest:
    """Clock `left` minus clock `right` is below the limit, or at it unless `strict`. Clock 0 is always zero."""

    left: int
    right: int
    limit: Term
    strict: bool

    @property
    def diagonal(self) -> bool:
        return bool(self.left and self.right)

    def at(self, values: Values) -> Constraint:
        return self.left, self.right, bound(self.limit.evaluate(values), self.strict)


@dataclass(frozen=True)
class Condition:
    data: Term
    clocks: tuple[ClockTest, ...]


@dataclass(frozen=True)
class Assignment:
    slot: Term
    value: Term


@dataclass(frozen=True)
class ClockReset:
    clock: int
    value: Term


@dataclass(frozen=True)
class Synchronisation:
    channel: Term
    sends: bool
    urgent: bool
    broadcast: bool


@dataclass(frozen=True)
class Edge:
    process: int
    transition: int  # Its place in the template. A transition with `select` gives an edge for each choice.
    source: int
    target: int
    guard: Condition
    synchronisation: Synchronisation | None
    updates: tuple[Assignment | ClockReset, ...]


@dataclass(frozen=True)
class Place:
    name: str
    invariant: Condition
    urgent: bool  # Time stands still here, as it does in a committed location.
    committed: bool
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Process:
    name: str
    slot: int  # Where a state keeps its location.
    places: tuple[Place, ...]
    transitions: tuple[str, ...]  # The name of each of the template's transitions: "Idle -> Busy".


@dataclass(frozen=True)
class Query:
    """A query's operands read a state's values, then whether it is deadlocked, then the outcome of each clock test."""

    formula: str
    operator: str
    operands: tuple[Term, ...]
    clock_tests: tuple[ClockTest, ...]
    asks_deadlock: bool


@dataclass(frozen=True)
class Network:
    processes: tuple[Process, ...]
    initial: tuple[int, ...]
    variables: dict[int, str]  # By slot.
    clocks: tuple[str, ...]  # Clock 0 is first.
    channels: tuple[str, ...]
    parameters: dict[str, int]  # The named constants, and the arguments passed by value.
    queries: tuple[Query, ...]
    path: str  # Of the model, for diagnostics.

    def clock_tests(self) -> list[ClockTest]:
        """Return the clock tests of all invariants and guards."""
        places = [place for process in self.processes for place in process.places]
        conditions = [place.invariant for place in places] + [edge.guard for place in places for edge in place.edges]
        return [test for condition in conditions for test in condition.clocks]
