"""`invcheck compare`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console, options
from invcheck.cli.options import App, Faults, Level, Loop, PlainFormat, Requests, Rows, Timeout
from invcheck.report.folder import DEFAULT_FOLDER, PAGE, check_folder, write_folder

EXAMPLES = options.examples(
    "compare examples/ticket_office by_table.json by_team.json",
    "compare examples/course_office by_call.json by_outbox.json by_saga.json",
    "compare shop a.json b.json --faults crash --format json",
)
_FOLDER = DEFAULT_FOLDER / "compare"


def compare(
    app: App,
    decompositions: Annotated[
        list[Path],
        typer.Argument(metavar="MANIFEST...", help="The decompositions: paths from here, or else from APP."),
    ],
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The rules and settings that they share. Default: APP/invcheck.json."),
    ] = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report's files.")] = _FOLDER,
    requests: Requests = None,
    rows: Rows = None,
    loop: Loop = None,
    isolation: Level = None,
    faults: Faults = None,
    timeout: Timeout = 60,
    invariants: options.Invariants = None,
    functionalities: options.Functionalities = None,
    budget: options.Budget = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
) -> None:
    """Set decompositions side by side against the monolith.

    For each, it shows the invariants that it breaks, the calls that it adds, the foreign keys and joins that it
    loses, and its new anomalies. If no manifest states a rule, they are inferred.

    Exit status: 0 none breaks an invariant that the monolith keeps, 1 one does, 2 bad input, 3 one may, 4 an internal
    error.
    """
    level, allowed = options.read_isolation(isolation), options.read_faults(faults)
    files = [app / each if not each.exists() and (app / each).exists() else each for each in decompositions]
    with console.reporting_bad_input():
        check_folder(out)

    # The solver, the parsers and Graphviz are slow to import, and --help needs none of them.
    from invcheck.commands.bench import Choices
    from invcheck.commands.compare import comparison, report
    from invcheck.project import Overrides

    with console.reporting_bad_input(app), console.progress() as progress:
        overrides = Overrides(requests, rows, loop, level, allowed)
        choices = Choices(overrides, invariants or (), functionalities or (), timeout, budget, jobs, not no_cache)
        result = comparison.compare(app, list(dict.fromkeys(files)), config, choices, progress)
        progress("Writing the report")
        written = report.comparison_files(result)
    if format is PlainFormat.JSON:
        console.emit(report.comparison_json(result))
    else:
        console.show(report.comparison_lines(result))
    with console.reporting_bad_input():
        write_folder(out, written)
    if format is PlainFormat.TEXT:
        console.show([[f"Report: {out / PAGE}"]])
    raise typer.Exit(result.exit_status)
