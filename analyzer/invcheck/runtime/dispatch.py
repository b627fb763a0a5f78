"""Puts questions about one `System` to the solver, through the executor and the cache.

A task is frozen data. Its answer depends on it and the system alone, wherever and whenever it runs, so it is kept under
a digest of the two.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from invcheck.runtime.executor import UNHURRIED, Executor, Pace
from invcheck.runtime.work import Failure, Shared, Stop
from invcheck_ir import deadline
from invcheck_ir.program import Functionality, executions
from invcheck_ir.system import System
from invcheck_smt import Initial, Terms, UndecidedError

_MOST_TERMS = 300_000  # Kept between tasks; about 100 MB.
Answer = TypeVar("Answer", covariant=True)


class Workspace(Shared):
    """What the tasks of one process share: the formulas of the initial database, which are the same for all."""

    def __init__(self, system: System, timeout: float) -> None:
        self.system = system
        self.timeout = timeout
        self.hurried = False  # The current task has met a time limit.
        self._initial: Initial | None = None

    def __reduce__(self) -> tuple[type, tuple[System, float]]:
        return Workspace, (self.system, self.timeout)

    def initial(self) -> Initial:
        if self._initial is None:
            self._initial = Initial(Terms(), self.system)
        return self._initial

    def tidy(self) -> None:
        if self._initial and len(self._initial.terms) > _MOST_TERMS:
            self._initial = None


class Task(Protocol[Answer]):
    @property
    def label(self) -> str:
        """What the progress line says while it runs."""

    def run(self, workspace: Workspace) -> Answer:
        """May raise `UndecidedError`."""

    def undecided(self, failure: Failure | UndecidedError) -> Answer:
        """The answer when it could not be run to its end."""


def statements_in(*functionalities: Functionality) -> int:
    return sum(1 for each in functionalities for _ in executions(each.body))


def reason_for(failure: Failure | UndecidedError) -> str:
    return failure.stop.value if isinstance(failure, Failure) else str(failure)


@dataclass(frozen=True)
class _Query(Generic[Answer]):
    task: Task[Answer]
    workspace: Workspace

    @property
    def label(self) -> str:
        return self.task.label

    def perform(self) -> tuple[Answer, bool]:
        """The answer, and whether a time limit had a part in it."""
        self.workspace.hurried = False
        try:
            answer = self.task.run(self.workspace)
        except UndecidedError as error:
            return self.task.undecided(error), True
        finally:
            self.workspace.tidy()
        return answer, self.workspace.hurried or not deadline.remaining()


class Dispatcher:
    def __init__(self, system: System, timeout: float, executor: Executor | None = None) -> None:
        """`timeout` is the seconds for each check by the solver. With no executor, the tasks run in this process."""
        self.system = system
        self._workspace = Workspace(system, timeout)
        self._executor = executor or Executor()

    def run(self, tasks: Sequence[Task[Answer]], pace: Pace = UNHURRIED) -> list[Answer]:
        """Their answers, in their order."""
        answers = dict(self.as_done(tasks, pace))
        return [answers[at] for at in range(len(tasks))]

    def as_done(self, tasks: Sequence[Task[Answer]], pace: Pace = UNHURRIED) -> Iterator[tuple[int, Answer]]:
        """Yield each answer as soon as it is there, with its task's position.

        An answer that ran out of patience is kept only for runs with no more, so that a repeated run gets further.
        """
        cache = self._executor.cache
        keys = [cache.key((self.system, task)) for task in tasks] if cache else []
        pending = []
        for at in range(len(tasks)):
            known = [answer for answer, upto in (cache.load(keys[at]) if cache else ()) if pace.patience <= upto]
            yield from ((at, answer) for answer in known)
            pending += [] if known else [at]
        for position, outcome in self._executor.as_done([_Query(tasks[at], self._workspace) for at in pending], pace):
            at = pending[position]
            answer, hurried = (tasks[at].undecided(outcome), True) if isinstance(outcome, Failure) else outcome
            ran = not isinstance(outcome, Failure) or outcome.stop is Stop.LATE
            had_its_time = pace.patience < self._workspace.timeout and deadline.remaining() > 0
            if cache and ran and (had_its_time or not hurried):
                cache.store(keys[at], (answer, pace.patience if hurried else math.inf))
            yield at, answer
