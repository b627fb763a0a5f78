"""Looks for a real run that breaks an application's invariants, so that a verdict can be held against it.

A trial gives initial rows and requests. Requests that are grouped run side by side, under every schedule of their
statements and commits. A run that breaks an invariant proves `violated`. Finding none supports `holds` only for those
rows and requests, so a trial also names a statement that it must reach, which shows that it was not idle.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.model import broken_invariants, read_system
from harness.real.applications import Application, Host, empty_redis
from harness.real.databases import Rows
from harness.real.runs import End, Log, Response, Running, Schedule, Sent, Statement, all_schedules
from harness.real.stacks import HarnessError

MOST_SCHEDULES = 300


@dataclass(frozen=True)
class Trial:
    requests: Sequence[str | Sequence[str]] = ()  # One after the other, but side by side within an inner list.
    rows: Rows = field(default_factory=dict)  # With every column.
    reaches: str = ""  # Part of a statement that some run must execute, in lower case.
    linger: float = 0  # How many seconds background work may take to show itself.
    settings: Mapping[str, str] = field(default_factory=dict)
    java: str = ""  # One more source file, Trigger.java, to start what no request starts.


@dataclass(frozen=True)
class Finding:
    broken: frozenset[str]  # The invariants that the last run breaks.
    runs: int
    log: Log  # Of the last run.


def read_trials(file: Path) -> dict[str, Trial]:
    return {name: Trial(**fields) for name, fields in tomllib.loads(file.read_text()).items()}


def try_out(host: Host, application: Application, trial: Trial) -> Finding:
    """Start the application on the trial's rows, and explore."""
    extended = Application({**application.files, "Trigger.java": trial.java})
    with host.start(extended, trial.rows, trial.settings) as running:
        return explore(running, application, trial, loaded=True)


def explore(running: Running, application: Application, trial: Trial, loaded: bool = False) -> Finding:
    """Run each schedule, up to the first that breaks an invariant.

    With `loaded`, the first run goes on from what the application wrote as it started.
    """
    system = read_system(application.files)
    reached, log = not trial.reaches, Log()
    for runs, schedule in enumerate(all_schedules(), 1):
        if runs > MOST_SCHEDULES:
            raise HarnessError(f"the trial has more than {MOST_SCHEDULES} schedules")
        if runs > 1 or not loaded:
            running.database.load(trial.rows)
        if application.stack.has("redis"):
            empty_redis()
        started = running.database.rows()
        log = _run(running, trial, schedule)
        committed = [each.rows for each in log if isinstance(each, End) and each.committed]
        if broken := broken_invariants(system, [trial.rows, started, *committed, running.database.rows()]):
            return Finding(broken, runs, log)
        reached |= any(trial.reaches in each.sql.lower() for each in log if isinstance(each, Statement))
    if not reached:
        raise HarnessError(f"no run reached '{trial.reaches}':\n" + "\n".join(describe(log)))
    return Finding(frozenset(), runs, log)


def _run(running: Running, trial: Trial, schedule: Schedule) -> Log:
    log: Log = []
    for step in trial.requests or [[]]:
        if isinstance(step, str):
            log += running.run([step], linger=trial.linger)
        else:
            log += running.run(step, schedule, trial.linger)
    return log


def describe(log: Log) -> Iterator[str]:
    for each in log:
        match each:
            case Statement(connection, sql, count, error):
                result = f" -> error {error}" if error else f" -> {count}" if count >= 0 else ""
                yield f"connection {connection}: {sql}{result}"
            case End(connection, committed):
                yield f"connection {connection}: {'COMMIT' if committed else 'ROLLBACK'}"
            case Sent(topic, value):
                yield f"sent {value} to {topic}"
            case Response(request, status, exception):
                yield f"{request} -> {status} {exception}".strip()
