"""Decides where each task runs."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from invcheck.runtime import forks
from invcheck.runtime.cache import Cache
from invcheck.runtime.tasks import Task, Workspace, run_here
from invcheck_ir.system import System

if TYPE_CHECKING:  # Importing multiprocessing is part of the cost of starting workers.
    from invcheck.runtime.workers import Workers

Answer = TypeVar("Answer")


class Dispatcher:
    def __init__(
        self,
        system: System,
        timeout: float,
        progress: Callable[[str], None] = lambda _: None,
        jobs: int | None = None,
        cluster: str | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._workspace = Workspace(system, timeout)
        self._progress = progress
        self._jobs = jobs or forks.cores()
        self._worked = 0.0
        self._workers = self._start_workers(cluster) if cluster else None
        self._cache = cache

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, *error: object) -> None:
        if self._workers:
            self._workers.close()

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        """Their answers, in their order."""
        answers = dict(self.as_done(tasks))
        return [answers[at] for at in range(len(tasks))]

    def as_done(self, tasks: Sequence[Task[Answer]]) -> Iterator[tuple[int, Answer]]:
        """Each answer as soon as it is there, with its task's position."""
        keys = [self._cache.key((self._workspace.system, task)) for task in tasks] if self._cache else []
        known = {at: answer for at, key in enumerate(keys) if self._cache for answer in self._cache.load(key)}
        pending = {at: task for at, task in enumerate(tasks) if at not in known}
        yield from known.items()
        for at, (answer, lasting) in self._compute(pending, len(tasks)):
            if self._cache and lasting:
                self._cache.store(keys[at], answer)
            yield at, answer

    def _compute(self, pending: dict[int, Task[Any]], total: int) -> Iterator[tuple[int, tuple[Any, bool]]]:
        """The warm-up takes the smallest tasks. Workers take the largest first, so that they end together."""
        by_size = sorted(pending, key=lambda at: pending[at].size)

        def announce(task: Task[Any]) -> None:
            self._progress(f"{task.label} ({total - len(pending) + 1} of {total})")

        for at in list(pending) if self._jobs == 1 else by_size:
            if self._workers or (self._jobs > 1 and self._worked >= forks.WARM_UP and len(pending) > 1):
                break
            announce(pending[at])
            start = time.monotonic()
            outcome = run_here(self._workspace, pending.pop(at))
            self._worked += time.monotonic() - start
            yield at, outcome
        if not (pending := {at: pending[at] for at in reversed(by_size) if at in pending}):
            return
        self._workers = self._workers or self._start_workers(None)
        while pending:
            announce(next(iter(pending.values())))
            for at, outcome in self._workers.run(dict(pending)):
                del pending[at]
                yield at, outcome
                if pending:
                    announce(next(iter(pending.values())))
            if pending:  # A worker was lost. Trying one task alone shows whether that one kills it.
                task = pending.pop(at := next(iter(pending)))
                yield from list(self._workers.run({at: task})) or [(at, (task.undecided("its worker was lost"), False))]

    def _start_workers(self, cluster: str | None) -> "Workers":
        from invcheck.runtime.workers import Cluster, Processes

        setting = pickle.dumps((self._workspace.system, self._workspace.timeout))
        return Cluster(cluster, setting) if cluster else Processes(self._jobs, setting)
