"""A task is frozen data. Its answer depends on it and the `System` alone, wherever and whenever it runs."""

import pickle
import threading
from functools import lru_cache
from typing import Protocol, TypeVar

from invcheck_ir.program import Functionality, executions
from invcheck_ir.system import System
from invcheck_smt import Initial, Terms, UndecidedError

_MOST_TERMS = 300_000  # Kept between tasks; about 100 MB.
Answer = TypeVar("Answer", covariant=True)


class Workspace:
    """What the tasks of one process share: the formulas of the initial database, which are the same for all."""

    def __init__(self, system: System, timeout: float) -> None:
        self.system = system
        self.timeout = timeout
        self.hurried = False  # The current task has met the time limit.
        self._initial: Initial | None = None

    def initial(self) -> Initial:
        if self._initial is None or len(self._initial.terms) > _MOST_TERMS:
            self._initial = Initial(Terms(), self.system)
        return self._initial


class Task(Protocol[Answer]):
    @property
    def label(self) -> str:
        """For the progress line."""

    @property
    def size(self) -> int:
        """A guess at its cost, beside others of its kind."""

    def run(self, workspace: Workspace) -> Answer:
        """May raise `UndecidedError`."""

    def undecided(self, reason: str) -> Answer:
        """The answer when it could not be run to its end."""


def statements_in(*functionalities: Functionality) -> int:
    return sum(1 for each in functionalities for _ in executions(each.body))


def run_elsewhere(setting: bytes, task: Task[Answer]) -> tuple[Answer, bool]:
    """What a worker calls. `setting` is the pickled arguments of a `Workspace`."""
    return run_here(_workspace(setting, threading.get_ident()), task)


def run_here(workspace: Workspace, task: Task[Answer]) -> tuple[Answer, bool]:
    """The answer, and whether it is worth keeping: one that a time limit had a part in is not."""
    workspace.hurried = False
    try:
        return task.run(workspace), not workspace.hurried
    except UndecidedError as error:
        return task.undecided(str(error)), False


@lru_cache(maxsize=16)
def _workspace(setting: bytes, thread: int) -> Workspace:
    """A Dask worker may run tasks in several threads, which must not share formulas."""
    return Workspace(*pickle.loads(setting))
