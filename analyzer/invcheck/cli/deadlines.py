"""`invcheck deadlines`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import Config, PlainFormat, examples
from invcheck.report.folder import DATA, DEFAULT_FOLDER, PAGE, check_folder, write_folder
from invcheck_ir.source import Diagnostic, InputError, Span

EXAMPLES = examples("deadlines examples/deadlines", "deadlines examples/deadlines/fischer.xml --mutants")
_FOLDER = DEFAULT_FOLDER / "deadlines"
_STATES = 500_000


def deadlines(
    subject: Annotated[
        Path,
        typer.Argument(metavar="APP|MODEL.xml", help="An application's folder, or a UPPAAL model.", show_default=False),
    ],
    config: Config = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report's files.")] = _FOLDER,
    export: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model there, for UPPAAL.")] = None,
    mutants: Annotated[bool, typer.Option("--mutants", help="Delete each transition, and raise each timing.")] = False,
    loop: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10_000, help="At most N rounds of a loop with no known count.")
    ] = None,
    states: Annotated[int, typer.Option(metavar="N", min=1, help="Give a query up after N states.")] = _STATES,
) -> None:
    """Check that time-outs, retries, breakers and leases fit together.

    Exit status: 0 all fits, 1 a finding or a failed query, 2 bad input, 3 something is unknown, 4 an internal error.
    """
    # The parsers are slow to import, and --help needs none of them.
    from invcheck.commands.deadlines.data import survey_json
    from invcheck.commands.deadlines.report import survey_lines, survey_page
    from invcheck.commands.deadlines.survey import check_application, check_file
    from invcheck.project import load
    from invcheck_timed import write_model

    is_app = subject.is_dir()
    if not is_app and (config or loop):
        raise typer.BadParameter(
            "applies to an application, not to a model", param_hint="--config" if config else "--loop"
        )
    with console.reporting_bad_input():
        check_folder(out, (DATA, PAGE))
    with console.reporting_bad_input(subject if is_app else Path()), console.progress() as progress:
        if is_app:
            progress("Reading the application")
            survey = check_application(load(subject, config), loop, states, progress)
        else:
            survey = check_file(subject, states, progress)
        if mutants:
            progress("Checking the mutants")
            survey = survey.with_mutants(states)
    data = survey_json(survey)
    if format is PlainFormat.JSON:
        console.emit(data)
    else:
        console.show(survey_lines(survey))
    with console.reporting_bad_input():
        write_folder(out, {DATA: data, PAGE: survey_page(survey, str(subject))})
        if export:
            _export(export, write_model(survey.model).encode())
    if format is PlainFormat.TEXT:
        console.show([[f"Report: {out / PAGE}"], *([[f"Model: {export}"]] if export else [])])
    raise typer.Exit(survey.exit_status)


def _export(file: Path, content: bytes) -> None:
    """A file that is already there may hold the user's edits, so it is never replaced."""
    try:
        if not file.is_file() or file.read_bytes() != content:
            with file.open("xb") as stream:
                stream.write(content)
    except OSError as error:
        message = f"cannot take the model: {error.strerror}"
        raise InputError(Diagnostic("export", message, Span(str(file)), "move it, or name another file")) from None
