"""Spreads a loop over the cores, for work whose inputs are too tangled to send: a fork has them already."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

WARM_UP = 0.1  # Seconds of work done here first, so that a small input never pays for starting workers.
CAN_FORK = sys.platform == "linux"  # It is not safe on macOS, and Windows cannot.
Item = TypeVar("Item")
Result = TypeVar("Result")
_inherited: list[Callable[[int], Any]] = []  # In a worker, what it is to do.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """Worker processes that leave Ctrl-C to this one."""

    def __init__(self, count: int, inherit: Callable[[int], Any] | None = None) -> None:
        self._children = multiprocessing.active_children
        self._strangers = self._children()
        context = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        self.executor = ProcessPoolExecutor(count, context, _start_worker, (inherit,))

    def close(self) -> None:
        """Stop at once, whatever is running."""
        for worker in self._children():
            if worker not in self._strangers:
                worker.kill()
        self.executor.shutdown(cancel_futures=True)


def map_on_cores(function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None = None) -> list[Result]:
    """What `function` changes may be lost. Whatever fails in a worker is done again here, and raises here."""
    jobs, start = jobs or cores(), time.monotonic()
    results: list[Result] = []
    for done, item in enumerate(items):
        spent, left = time.monotonic() - start, len(items) - done
        pays = jobs > 1 and left > 1 and spent > WARM_UP and spent * left > 2 * WARM_UP * done
        if CAN_FORK and pays:
            return results + _in_forks(function, items[done:], min(jobs, left))
        results.append(function(item))
    return results


def _in_forks(function: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    results: dict[int, Result] = {}
    pool = Pool(jobs, lambda at: function(items[at]))
    try:
        with suppress(OSError, RuntimeError):  # No process could be started, or one was lost meanwhile.
            for at, future in enumerate([pool.executor.submit(_run, at) for at in range(len(items))]):
                if future.exception() is None:
                    results[at] = future.result()
    finally:
        pool.close()
    return [results[at] if at in results else function(item) for at, item in enumerate(items)]


def _start_worker(inherit: Callable[[int], Any] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _inherited[:] = [inherit] if inherit else []


def _run(at: int) -> Any:
    return _inherited[0](at)
