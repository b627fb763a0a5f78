"""Runs requests on real Spring Boot and on the interpreter, and lists where the two differ.

Real runs are kept on disk, under a digest of all that they depend on. So a change to a model is checked again with no
JVM, and a planted fault is held against the very same runs.
"""

import pickle
import re
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from harness.model import Model, NotModelledError
from harness.outcomes import Request, Subject, outcome
from harness.real.applications import Host, empty_redis
from harness.real.runs import Log, Response, Statement
from harness.real.stacks import CACHE, DRIVER, HarnessError, digest

# A request that waits for a lock which it holds itself, on another connection, soon gives up.
_SHORT_WAITS = {"postgres": "SET lock_timeout = '200ms'", "mysql": "SET innodb_lock_wait_timeout = 1"}
_CONFLICTS = ("55P03:", "40001:")  # A wait that timed out, and a failure to serialize.


class Agreement(Enum):
    """From worst to best. A program counts as its worst run."""

    DIFFERENT = "different"
    OTHER_EXCEPTION = "different only in an exception's class"
    GAP = "not analyzed"  # The model says that it cannot tell, so it gives no clean verdict.
    ALLOWED = "one of two outcomes that the model allows"
    SAME = "same"
    CONFLICT = "conflicts with itself"  # The solver decides waits and aborts, and the interpreter only follows it.


@dataclass(frozen=True)
class Comparison:
    request: Request
    agreement: Agreement
    real: list[str]
    model: list[str]
    real_log: Log
    model_log: Log


def compare(subject: Subject, logs: Sequence[Log]) -> Iterator[Comparison]:
    """`logs` are those of the real runs."""
    model = Model(subject.application.files)
    for request, log in zip(subject.requests, logs, strict=True):
        comparison = _compare_run(model, subject, request, log, guess=False)
        if comparison.agreement in (Agreement.DIFFERENT, Agreement.OTHER_EXCEPTION) and comparison.model_log:
            other = _compare_run(model, subject, request, log, guess=True)
            if other.agreement is Agreement.SAME:
                comparison = replace(other, agreement=Agreement.ALLOWED)
        yield comparison


def _compare_run(model: Model, subject: Subject, request: Request, log: Log, guess: bool) -> Comparison:
    database = subject.application.database
    real = outcome(log, subject.rows, database)
    if any(isinstance(each, Statement) and each.error.startswith(_CONFLICTS) for each in log):
        return Comparison(request, Agreement.CONFLICT, real, [], log, [])
    try:
        model_log = model.run(request.functionality, request.inputs, subject.rows, guess)
    except NotModelledError as error:
        return Comparison(
            request, Agreement.GAP if error.declared else Agreement.DIFFERENT, real, [str(error)], log, []
        )
    except Exception as error:  # A crash in one model should not end the sweep.
        crash = "".join(traceback.format_exception(error, limit=-1)).splitlines()[1:]
        return Comparison(request, Agreement.DIFFERENT, real, crash, log, [])
    modelled = outcome(model_log, subject.rows, database)
    return Comparison(request, _agreement(real, modelled), real, modelled, log, model_log)


def _agreement(real: list[str], modelled: list[str]) -> Agreement:
    if real == modelled:
        return Agreement.SAME
    real_text, modelled_text = (re.sub(r"\w*Exception", "", "\n".join(lines)) for lines in (real, modelled))
    return Agreement.OTHER_EXCEPTION if real_text == modelled_text else Agreement.DIFFERENT


def real_runs(host: Host, subject: Subject, linger: float = 0) -> list[Log]:
    application, logs = subject.application, []
    settings = {"spring.datasource.hikari.connection-init-sql": _SHORT_WAITS[application.database]}
    with host.start(application, settings=settings) as running:
        for request in subject.requests:
            running.database.load(subject.rows)
            if application.stack.has("redis"):
                empty_redis()
            logs.append(running.run([request.line], linger=linger))
            if any(isinstance(each, Response) and each.status // 100 == 4 for each in logs[-1]):
                raise HarnessError(f"the application refused {request.line}")
    return logs


def recorded_runs(host: Host, subject: Subject) -> list[Log]:
    """The real runs, from disk if they were made before."""
    recorder = sorted(DRIVER.glob("*.java"))
    CACHE.mkdir(parents=True, exist_ok=True)
    file = CACHE / f"{digest(repr(subject), *(path.read_text() for path in recorder))}.runs"
    if not file.exists():
        file.write_bytes(pickle.dumps(real_runs(host, subject)))
    logs: list[Log] = pickle.loads(file.read_bytes())
    return logs
