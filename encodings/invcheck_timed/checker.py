"""Answers to queries, by two searches of the zone graph.

`E<>` and `A[]` look breadth first for a state. `E[]`, `A<>` and `-->` look depth first for a whole run that stays
within a formula. As in UPPAAL, a whole run takes transitions for ever (even in no time), waits for ever, or ends in a
deadlock.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from invcheck_ir.source import Span
from invcheck_timed.graph import Graph, Key, State, Step
from invcheck_timed.model import mistake
from invcheck_timed.network import Network, Query
from invcheck_timed.terms import Term
from invcheck_timed.traces import Ending, Trace, timed_trace
from invcheck_timed.zones import Zone

MOST_STATES = 500_000


@dataclass(frozen=True)
class Answer:
    formula: str
    holds: bool | None  # None when the search passed its limit of states.
    trace: Trace | None  # The run that refutes an `A` or `-->` query, or that bears out an `E` query.
    states: int


def check(network: Network, query: Query, most_states: int = MOST_STATES) -> Answer:
    """Answer a query. A run that leaves the range of a variable or an array raises InputError."""
    about_runs = query.operator not in ("A[]", "E<>")
    search = _Search(Graph(network, query.clock_tests, about_runs or query.asks_deadlock), most_states)
    existential = query.operator.startswith("E")
    formula = query.operands[-1]
    sought = formula if existential else Term(lambda values: not formula.evaluate(values), 0, 1)
    try:
        if query.operator == "-->":
            trace = search.run_after(query.operands[0], sought)
        elif about_runs:
            trace = search.run_within(_Node(search.start, None), sought)
        else:
            trace = search.state_with(sought)
    except _TooManyStatesError:
        return Answer(query.formula, None, None, most_states)
    return Answer(query.formula, (trace is not None) == existential, trace, search.states)


def taken_transitions(network: Network, most_states: int = MOST_STATES) -> set[tuple[int, int]] | None:
    """Return the process and number of each transition that some run takes, or None past the limit of states."""
    search = _Search(Graph(network, (), keeps_stuck_states=False), most_states)
    try:
        steps = (step for node in search.reachable() for step in search.graph.successors(node.step.state))
        return {(edge.process, edge.transition) for step in steps for edge in step.edges}
    except _TooManyStatesError:
        return None


class _TooManyStatesError(Exception):
    pass


@dataclass(eq=False, slots=True)
class _Node:
    step: Step
    parent: "_Node | None"

    def path(self) -> list[Step]:
        steps, node = [self.step], self.parent
        while node:
            steps.append(node.step)
            node = node.parent
        return steps[::-1]


class _Covered:
    """A set of states, which also covers each state whose zone lies inside that of a member."""

    def __init__(self) -> None:
        self._zones: dict[Key, list[Zone]] = {}

    def covers(self, state: State) -> bool:
        return any(zone.includes(state.zone) for zone in self._zones.get(state.key, ()))

    def has(self, state: State) -> bool:
        """Tell whether a state that was added is still a member, and has not given way to a larger one."""
        return any(zone is state.zone for zone in self._zones[state.key])

    def add(self, state: State) -> None:
        others = [zone for zone in self._zones.get(state.key, ()) if not state.zone.includes(zone)]
        self._zones[state.key] = [state.zone, *others]


class _Search:
    def __init__(self, graph: Graph, most_states: int) -> None:
        self.graph = graph
        self.states = 0
        self._most_states = most_states
        self._cleared = _Covered()  # The states from which no whole run stays within the formula.
        start = graph.start()
        if start is None:
            hint = "every clock starts at 0, and every variable at its initial value"
            raise mistake(Span(graph.network.path), "the initial state breaks an invariant", hint)
        self.start = start

    def reachable(self) -> Iterator[_Node]:
        seen, waiting = _Covered(), deque([_Node(self.start, None)])
        seen.add(self.start.state)
        while waiting:
            node = waiting.popleft()
            if not seen.has(node.step.state):
                continue
            self._count()
            yield node
            for step in self.graph.successors(node.step.state):
                if not seen.covers(step.state):
                    seen.add(step.state)
                    waiting.append(_Node(step, node))

    def state_with(self, formula: Term) -> Trace | None:
        for node in self.reachable():
            state = node.step.state
            if_live, if_deadlocked = state.satisfies(formula), state.satisfies(formula, deadlocked=True)
            if if_live and if_deadlocked:
                return self._trace(node, [state.zone], Ending.REACHED)
            if if_live and (parts := list(self.graph.live_parts(state))):
                return self._trace(node, parts, Ending.REACHED)
            if if_deadlocked and (parts := self.graph.deadlocked_parts(state)):
                return self._trace(node, parts, Ending.DEADLOCK)
        return None

    def run_after(self, cause: Term, formula: Term) -> Trace | None:
        """Return a run that reaches the cause, and from there stays within the formula."""
        for node in self.reachable():
            if node.step.state.satisfies(cause) and (trace := self.run_within(node, formula)):
                return trace
        return None

    def run_within(self, root: _Node, formula: Term) -> Trace | None:
        """Return a whole run on which the formula is true from the root on."""
        on_path: dict[State, _Node] = {}
        stack: list[tuple[_Node | None, Iterator[Step]]] = [(root.parent, iter([root.step]))]
        while stack:
            parent, steps = stack[-1]
            step = next(steps, None)
            if step is None:
                stack.pop()
                if stack:
                    self._cleared.add(on_path.popitem()[0])
                continue
            state, node = step.state, _Node(step, parent)
            if not state.satisfies(formula) or self._cleared.covers(state):
                continue
            self._count()
            # Only an equal state closes a loop: a smaller one may have lost the values that go round.
            if state in on_path:
                return self._trace(node, [state.zone], Ending.LOOPS, len(on_path[state].path()) - 1)
            if parts := self.graph.final_parts(state):
                return self._trace(node, parts, Ending.DEADLOCK)
            if self.graph.may_wait_forever(state):
                return self._trace(node, [state.zone], Ending.WAITS)
            on_path[state] = node
            stack.append((node, self.graph.successors(state)))
        return None

    def _count(self) -> None:
        self.states += 1
        if self.states > self._most_states:
            raise _TooManyStatesError

    def _trace(self, node: _Node, goals: Sequence[Zone], ending: Ending, loop: int | None = None) -> Trace:
        return timed_trace(self.graph, node.path(), goals, ending, loop)
