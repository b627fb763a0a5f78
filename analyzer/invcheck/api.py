"""The analysis as a function."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from invcheck.project import Overrides, load
from invcheck.project.files import check_app, locate_manifest
from invcheck.replay.servers import open_scratch
from invcheck.results import Finding, Interrupted, Report
from invcheck.runtime.cache import opened
from invcheck.runtime.executor import Executor, cores
from invcheck.search.focus import focus_on
from invcheck.search.outcome import INTERRUPTED, OUT_OF_BUDGET, report_of
from invcheck.search.rounds import Options
from invcheck.search.stages import Search
from invcheck_ir import deadline
from invcheck_ir.program import Isolation
from invcheck_ir.source import InputError
from invcheck_ir.system import Fault, System

DEFAULT_BUDGET = 60.0  # Seconds, where there is no manifest.
_SEARCH_SHARE = 0.9  # Of the budget. The rest is for starting, and for writing the report.
_MOST_JOBS = 4  # By default where there is no manifest, since each worker holds an index of the whole application.


def analyze(
    app: str | Path,
    *,
    config: str | Path | None = None,
    invariants: Iterable[str] | None = None,
    functionalities: Iterable[str] | None = None,
    requests: int | None = None,
    rows: int | None = None,
    loop: int | None = None,
    isolation: Isolation | str | None = None,
    faults: Iterable[Fault | str] | None = None,
    all_violations: bool = False,
    timeout: float = 60,
    budget: float | None = None,
    replay_on: str | None = None,
    assume_serial_correct: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: bool = False,
    progress: Callable[[str], None] | None = None,
    found: Callable[[Finding, System], None] | None = None,
) -> Report:
    """Search an application for runs that break its invariants. Raises `InputError` for bad input.

    The options are those of `invcheck analyze`. It writes no file unless `cache` is set. `progress` is told what
    is being done, a line at a time, and `found` gets each finding as soon as it is confirmed.
    """
    began, tell = time.monotonic(), progress or (lambda _: None)
    tell("Reading the application")
    app, config = Path(app), None if config is None else Path(config)
    level = None if isolation is None else Isolation(isolation)
    overrides = Overrides(requests, rows, loop, level, None if faults is None else frozenset(map(Fault, faults)))
    check_app(app)
    if unaided := locate_manifest(app, config, []) is None:
        budget, jobs = DEFAULT_BUDGET if budget is None else budget, jobs or min(cores(), _MOST_JOBS)
    seconds = math.inf if budget is None else _SEARCH_SHARE * budget - (time.monotonic() - began)
    options = Options(timeout, all_violations, assume_serial_correct, replay_on, find_levels=not unaided)

    with opened(cache) as kept, Executor(jobs, cluster, kept, tell) as executor, deadline.afresh(seconds):
        project = load(app, config, overrides, executor)
        focus = focus_on(project, list(invariants or ()), list(functionalities or ()))
        if replay_on is not None:
            with open_scratch(replay_on, {}, project.system.dialect):  # A wrong URL should not cost the whole search.
                pass
        search = Search(project, focus, executor, options, found or (lambda *_: None), unaided and faults is None)
        try:
            search.run()
        except KeyboardInterrupt:
            with deadline.afresh(0):
                raise Interrupted(report_of(search, INTERRUPTED)) from None
        report = report_of(search, OUT_OF_BUDGET)
    if search.finished and (mistakes := focus.mistakes(report.system)):
        raise InputError(*mistakes)
    return replace(report, budget=None if budget == math.inf else budget, log="\n".join(executor.crashes))
