"""Work for tests of other processes. It is here so that they can import it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Call:
    function: Callable
    arguments: tuple = ()
    label = "Calling"

    def perform(self):
        return self.function(*self.arguments)


def sleep_deafly():
    """Heeds no time limit."""
    time.sleep(600)


def slow_pid():
    time.sleep(0.05)
    return os.getpid()


def wait_for_workers(executor):
    """Keep the executor busy until two workers have started."""
    while len({pid for _, pid in executor.as_done([Call(slow_pid)] * 4)} - {os.getpid()}) < 2:
        pass


@dataclass(frozen=True)
class Fatal:
    """Ends its process the first few times that it is run."""

    tally: Path
    deaths: int
    label = "Dying"

    def run(self, workspace):
        with self.tally.open("a") as file:
            runs = file.tell()
            file.write("x")
        if runs < self.deaths:
            os._exit(1)
        return self.tally.name

    def undecided(self, failure):
        return failure.stop.value
