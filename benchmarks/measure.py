"""Times whole processes."""

import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

ROOT = Path(__file__).parents[1]
LIMIT = 120  # Seconds, after which a process is stopped.
_REPEAT_UNDER = 5  # Seconds. A run this short is noisy, and cheap to repeat.


@dataclass(frozen=True)
class Measure:
    seconds: float
    megabytes: float  # Of the largest single process.
    output: str
    finished: bool

    @property
    def statuses(self) -> Counter[str]:
        return Counter(each["status"] for each in json.loads(self.output)["invariants"])


def once(
    command: Sequence[object], folder: Path, settings: Mapping[str, str] | None = None, limit: float = LIMIT
) -> Measure:
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with TemporaryFile("w+") as output:
        start = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment | dict(settings or {}),
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        alarm = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        alarm.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            alarm.cancel()
        seconds, process.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Measure(seconds, usage.ru_maxrss / 1024, output.read(), process.returncode >= 0)


def typical(command: Sequence[object], folder: Path) -> Measure:
    """The median of five runs, or a single long one."""
    runs = [once(command, folder)]
    runs += (once(command, folder) for _ in range(4 if runs[0].seconds < _REPEAT_UNDER else 0))
    return _median(runs)


def in_turn(one: Callable[[], Measure], other: Callable[[], Measure]) -> tuple[Measure, Measure]:
    """The medians of five rounds, or of 15 seconds' worth. A machine's speed drifts, and so it does for both alike."""
    start, rounds = time.monotonic(), list[tuple[Measure, Measure]]()
    while len(rounds) < 5 and time.monotonic() - start < 15:
        rounds.append((one(), other()))
    return _median([first for first, _ in rounds]), _median([second for _, second in rounds])


def _median(runs: Sequence[Measure]) -> Measure:
    middle = statistics.median_low(each.seconds for each in runs)
    return next(each for each in runs if each.seconds == middle)


def invcheck(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "invcheck", *arguments, "--format", "json"]


def analyze(app: Path, *options: object) -> Measure:
    """With the cache off, and with the report and its pictures written."""
    with TemporaryDirectory() as folder:
        measure = typical(invcheck("analyze", app, "--no-cache", *options), Path(folder))
    if measure.finished and measure.statuses["unknown"]:
        raise RuntimeError(f"{app} {options}: a verdict is unknown, so its time means nothing")
    return measure
