"""`invcheck replay`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import App, Config, PlainFormat, ReplayOn, Timeout, examples
from invcheck.report.folder import DEFAULT_FOLDER

EXAMPLES = examples("replay shop", "replay shop no-oversell-3f9c21aa --report old/report.json")


def replay(
    app: App,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="The violations to run. Default: all of them.")
    ] = None,
    report: Annotated[Path, typer.Option(metavar="PATH", help="The report's folder or JSON file.")] = DEFAULT_FOLDER,
    config: Config = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    timeout: Timeout = 60,
    replay_on: ReplayOn = None,
) -> None:
    """Run a report's violations against today's code, and say whether they still happen.

    Exit status: 0 all fixed, 1 one still happens, 2 bad input, 3 something unknown, 4 an internal error.
    """
    # The solver and the parsers are slow to import, and --help needs neither.
    from invcheck.commands.replay import exit_status, read_saved, recheck
    from invcheck.commands.replay.output import render_json, result_lines

    with console.reporting_bad_input():
        saved = read_saved(report)
    with console.reporting_bad_input(app), console.progress() as progress:
        results = recheck(app, saved, ids or (), config=config, timeout=timeout, replay_on=replay_on, progress=progress)
    if format is PlainFormat.JSON:
        console.emit(render_json(results))
    else:
        console.show(result_lines(results, saved.bounds))
    raise typer.Exit(exit_status(results))
