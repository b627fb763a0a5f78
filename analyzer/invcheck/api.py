"""The analysis as a function."""

from collections.abc import Callable, Iterable
from pathlib import Path

from invcheck.project import Overrides, Project, load
from invcheck.replay.servers import open_scratch
from invcheck.results import Interrupted, Report
from invcheck.runtime import Dispatcher
from invcheck.runtime.cache import opened
from invcheck.search.assumptions import model_assumptions
from invcheck.search.confirm import Confirmer
from invcheck.search.focus import Focus, focus_on
from invcheck.search.rounds import Search
from invcheck.search.vacuity import check_functionalities, check_rules
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Fault
from invcheck_smt import prepare_solver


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
    replay_on: str | None = None,
    assume_serial_correct: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    cache: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Search an application for runs that break its invariants. Raises `InputError` for bad input.

    The options are those of `invcheck analyze`. It writes no file unless `cache` is set. `progress` is told what
    is being done, a line at a time.
    """
    tell = progress or (lambda _: None)
    tell("Reading the application")
    level = None if isolation is None else Isolation(isolation)
    overrides = Overrides(requests, rows, loop, level, None if faults is None else frozenset(map(Fault, faults)))
    prepare_solver()
    with opened(cache) as kept:
        project = load(Path(app), None if config is None else Path(config), overrides, kept, jobs)
        system, focus = project.system, focus_on(project, invariants, functionalities)
        if replay_on is not None:
            with open_scratch(replay_on, {}, system.dialect):  # A wrong URL should not cost the whole search.
                pass

        search = Search(project, focus, all_violations, assume_serial_correct)
        warnings = [
            *focus.warnings,
            *project.warnings,
            *(warning for each in focus.functionalities for warning in each.warnings),
        ]
        try:
            with Dispatcher(system, timeout, tell, jobs, cluster, kept) as dispatcher:
                valid_rows, doubts = check_rules(system, dispatcher)
                warnings += [*doubts, *check_functionalities(system, focus.functionalities, dispatcher)]
                search.run(dispatcher, Confirmer(system, valid_rows, replay_on))
        except KeyboardInterrupt:
            raise Interrupted(_report(project, focus, search, warnings, assume_serial_correct)) from None
    return _report(project, focus, search, warnings, assume_serial_correct)


def _report(
    project: Project, focus: Focus, search: Search, warnings: Iterable[Diagnostic], serial_correct: bool
) -> Report:
    system, functionalities = project.system, focus.functionalities
    assumptions = [assumption for each in functionalities for assumption in each.assumptions]
    assumptions += model_assumptions(system, functionalities)
    distinct = tuple(dict.fromkeys(warnings)), tuple(dict.fromkeys(assumptions))
    return Report(system, functionalities, search.verdicts(), *distinct, project.sources, serial_correct)
