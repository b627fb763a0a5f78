"""`invcheck analyze`."""

import time
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console, options
from invcheck.cli.options import App, Config, Faults, Level, Loop, ReplayOn, Requests, Rows, Timeout
from invcheck.explain.terminal import Line
from invcheck.project.baseline import Review, read_baseline
from invcheck.report.data import render_json
from invcheck.report.folder import DATA, DEFAULT_FOLDER, PAGE, check_folder, write_folder
from invcheck.report.junit import render_junit
from invcheck.report.markdown import render_markdown
from invcheck.report.sarif import render_sarif
from invcheck.report.text import finding_lines, report_lines
from invcheck.results import Finding, Interrupted
from invcheck_ir.program import Isolation
from invcheck_ir.system import System

EXAMPLES = options.examples(
    "analyze examples/quizzes_tutor",
    "analyze shop --tests junit",
    "analyze shop --requests 3 --faults crash,duplicate",
    "analyze shop --isolation 'read committed' --replay-on postgresql://localhost/scratch",
    "analyze shop --baseline known.json --format sarif > invcheck.sarif",
)


class Format(Enum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    JUNIT = "junit"
    MARKDOWN = "markdown"


class Tests(Enum):
    JUNIT = "junit"


class _Ticker:
    """Prints findings to standard error as they come. A run that is over in a moment has only its report."""

    _QUIET_SECONDS = 3

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._quiet_until = time.monotonic() + self._QUIET_SECONDS
        self._unprinted: list[Line] = []

    def progress(self, message: str) -> None:
        self._flush()
        self._progress(message)

    def found(self, finding: Finding, system: System) -> None:
        self._unprinted += finding_lines(finding, system, {})
        self._flush()

    def _flush(self) -> None:
        if self._unprinted and time.monotonic() > self._quiet_until:
            self._progress("")
            console.complain(self._unprinted)
            self._unprinted = []


def analyze(
    app: App,
    config: Config = None,
    format: Annotated[Format, typer.Option(help="What to print.", case_sensitive=False)] = Format.TEXT,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report's files.")] = DEFAULT_FOLDER,
    invariant: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check only this invariant. Repeatable; * matches any text."),
    ] = None,
    functionality: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this functionality. Likewise.")
    ] = None,
    requests: Requests = None,
    rows: Rows = None,
    loop: Loop = None,
    isolation: Level = None,
    faults: Faults = None,
    all_violations: Annotated[
        bool, typer.Option("--all", help="Also report larger sets of requests, and every distinct schedule.")
    ] = False,
    assume_serial_correct: Annotated[
        bool,
        typer.Option(
            "--assume-serial-correct", help="For eventual invariants, search only runs that no serial order gives."
        ),
    ] = False,
    steps: Annotated[bool, typer.Option("--steps", help="Print each finding's whole schedule.")] = False,
    timeout: Timeout = 60,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", min=1, help="End the run by then. Default: 60 with no manifest, else no limit."
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use N processes. Default: one for each core.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the queries to this Dask scheduler.")
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")] = False,
    replay_on: ReplayOn = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept the violations listed here, so that only new ones fail.")
    ] = None,
    tests: Annotated[
        Tests | None,
        typer.Option(help="Also write a test for each violation; for Spring code, a SQL script.", case_sensitive=False),
    ] = None,
) -> None:
    """Search for runs that break the invariants.

    Bounds, isolation and faults come from the manifest unless an option overrides them.

    Exit status: 0 all hold, 1 a violation, 2 bad input, 3 something unknown, 4 an internal error, 130 Ctrl-C.
    """
    level, allowed = options.read_isolation(isolation), options.read_faults(faults)
    with console.reporting_bad_input():
        accepted = read_baseline(baseline) if baseline else ()
        check_folder(out)

    # The solver, the parsers and Graphviz are slow to import, and --help needs none of them.
    from invcheck import api
    from invcheck.report.executable import render_tests
    from invcheck.report.files import render_files
    from invcheck.runtime.cache import opened

    with console.reporting_bad_input(app), console.progress() as progress:
        ticker = _Ticker(progress)
        try:
            report = api.analyze(
                app,
                config=config,
                invariants=invariant,
                functionalities=functionality,
                requests=requests,
                rows=rows,
                loop=loop,
                isolation=level,
                faults=allowed,
                all_violations=all_violations,
                assume_serial_correct=assume_serial_correct,
                timeout=timeout,
                budget=budget,
                jobs=jobs,
                cluster=cluster,
                cache=not no_cache,
                replay_on=replay_on,
                progress=ticker.progress,
                found=ticker.found,
            )
        except Interrupted as interruption:  # The last whole report stays in its folder.
            progress("")
            _print(Review(interruption.report, accepted), format, app, level, steps)
            raise typer.Exit(console.INTERRUPTED) from None
        review = Review(report, accepted)
        progress("Writing the report")
        with opened(not no_cache) as cache:
            files = render_files(review, level, render_tests(report, app, config) if tests else None, jobs, cache)
    # First, so that a folder that cannot be written does not cost the results.
    if format is Format.JSON:
        console.emit(files[DATA])
    else:
        _print(review, format, app, level, steps)
    with console.reporting_bad_input():
        write_folder(out, files)
    if format is Format.TEXT:
        extras = f", with graphs and {'tests' if tests else 'test skeletons'}" * bool(report.findings)
        console.show([[f"Report{extras}: {out / PAGE}"]])
    raise typer.Exit(review.exit_status)


def _print(review: Review, format: Format, app: Path, isolation: Isolation | None, steps: bool) -> None:
    match format:
        case Format.TEXT:
            console.show(report_lines(review, steps))
        case Format.JSON:
            console.emit(render_json(review, isolation))
        case Format.SARIF:
            console.emit(render_sarif(review, app, console.version()))
        case Format.JUNIT:
            console.emit(render_junit(review))
        case Format.MARKDOWN:
            console.emit(render_markdown(review))
