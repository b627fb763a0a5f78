"""`invcheck anomalies`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console, options
from invcheck.cli.options import (
    App,
    Config,
    Level,
    Loop,
    PlainFormat,
    Requests,
    Rows,
    Timeout,
    examples,
    read_isolation,
)
from invcheck.report.folder import DEFAULT_FOLDER, PAGE, check_folder, write_folder

EXAMPLES = examples(
    "anomalies examples/ticket_office --config examples/ticket_office/by_table.json",
    "anomalies shop --isolation read-committed --steps",
)
_FOLDER = DEFAULT_FOLDER / "anomalies"


def anomalies(
    app: App,
    config: Config = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report's files.")] = _FOLDER,
    steps: Annotated[bool, typer.Option("--steps", help="Print each anomaly's whole schedule.")] = False,
    requests: Requests = None,
    rows: Rows = None,
    loop: Loop = None,
    isolation: Level = None,
    timeout: Timeout = 60,
    invariants: options.Invariants = None,
    functionalities: options.Functionalities = None,
    budget: options.Budget = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
) -> None:
    """Find the schedules that no serial order could give. Needs no invariants.

    Exit status: 0 none, 1 an anomaly, 2 bad input, 3 none but something was not searched, 4 an internal error.
    """
    level = read_isolation(isolation)
    with console.reporting_bad_input():
        check_folder(out)

    # The solver, the parsers and Graphviz are slow to import, and --help needs none of them.
    from invcheck.commands.anomalies.report import survey_files, survey_json, survey_lines
    from invcheck.commands.anomalies.survey import survey_app
    from invcheck.commands.bench import Choices
    from invcheck.project import Overrides

    overrides = Overrides(requests, rows, loop, level)
    choices = Choices(overrides, invariants or (), functionalities or (), timeout, budget, jobs, not no_cache)
    with console.reporting_bad_input(app), console.progress() as progress:
        survey = survey_app(app, config, choices, progress)
        progress("Writing the report")
        files = survey_files(survey)
    if format is PlainFormat.JSON:
        console.emit(survey_json(survey))
    else:
        console.show(survey_lines(survey, steps))
    with console.reporting_bad_input():
        write_folder(out, files)
    if format is PlainFormat.TEXT:
        console.show([[f"Report{', with each cycle drawn' * bool(survey.anomalies)}: {out / PAGE}"]])
    raise typer.Exit(survey.exit_status)
