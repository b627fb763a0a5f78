"""Binary decision diagrams, which tell when two conditions are the same and when one cannot hold.

A diagram is a number. Newer variables are nearer the root, so narrowing a path condition by a new test adds one node.
"""

from invcheck_ir import deadline
from invcheck_java.limits import MOST_SIMPLIFICATIONS, TooLargeError

NEVER, ALWAYS = 0, 1
# An operation may take this many steps at first. That halves as the work mounts, which keeps later diagrams small.
_FIRST_BUDGET, _LAST_BUDGET, _STEPS_TO_HALVE = 8_000, 250, 20_000


class _OverBudgetError(Exception):
    pass


class Decisions:
    def __init__(self) -> None:
        self._nodes = [
            (0, NEVER, NEVER),
            (0, ALWAYS, ALWAYS),
        ]  # Each is a variable, and what follows if true and false.
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._results: dict[tuple[int, int, int], int] = {}
        self._steps_left = 0

    @property
    def work(self) -> float:
        return len(self._results) / MOST_SIMPLIFICATIONS

    def variable(self) -> int:
        return self._node(len(self._nodes), ALWAYS, NEVER)

    def both(self, first: int, second: int) -> int:
        return self.choose(first, second, NEVER)

    def either(self, first: int, second: int) -> int:
        return self.choose(first, ALWAYS, second)

    def opposite(self, diagram: int) -> int:
        result = self.choose(diagram, NEVER, ALWAYS)
        self._results.setdefault((result, NEVER, ALWAYS), diagram)
        return result

    def choose(self, test: int, then: int, otherwise: int) -> int:
        """If-then-else. A result that costs too much becomes a new variable, which loses only simplifications."""
        if test <= ALWAYS:
            return then if test else otherwise
        deadline.check()
        if len(self._results) > MOST_SIMPLIFICATIONS:
            raise TooLargeError(f"its branch conditions take more than {MOST_SIMPLIFICATIONS:,} steps to simplify")
        self._steps_left = max(_LAST_BUDGET, _FIRST_BUDGET >> len(self._results) // _STEPS_TO_HALVE)
        try:
            return self._choose(test, then, otherwise)
        except _OverBudgetError:
            return self._results.setdefault((test, then, otherwise), self.variable())

    def _choose(self, test: int, then: int, otherwise: int) -> int:
        if test == ALWAYS or then == otherwise:
            return then
        if test == NEVER:
            return otherwise
        then, otherwise = ALWAYS if then == test else then, NEVER if otherwise == test else otherwise
        if (then, otherwise) == (ALWAYS, NEVER):
            return test
        key = (test, then, otherwise)
        if key not in self._results:
            self._steps_left -= 1
            if self._steps_left < 0:
                raise _OverBudgetError
            first, second, third = self._nodes[test], self._nodes[then], self._nodes[otherwise]
            top = max(first[0], second[0], third[0])
            _, test_high, test_low = first if first[0] == top else (0, test, test)
            _, then_high, then_low = second if second[0] == top else (0, then, then)
            _, else_high, else_low = third if third[0] == top else (0, otherwise, otherwise)
            high, low = self._choose(test_high, then_high, else_high), self._choose(test_low, then_low, else_low)
            self._results[key] = self._node(top, high, low)
        return self._results[key]

    def _node(self, variable: int, high: int, low: int) -> int:
        if high == low:
            return high
        node = (variable, high, low)
        if node not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]
