"""`invcheck suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console, options
from invcheck.cli.options import App, Config, Faults, Level, Loop, PlainFormat, Requests, Rows, Timeout
from invcheck.report.folder import DEFAULT_FOLDER

EXAMPLES = options.examples(
    "suggest examples/quizzes_tutor",
    "suggest examples/ticket_office --decomposition",
    "suggest shop --decomposition --together orders,order_lines --apart orders,stock",
)
_FOLDER = DEFAULT_FOLDER / "decompositions"


def suggest(
    app: App,
    config: Config = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    decomposition: Annotated[
        bool, typer.Option("--decomposition", help="Find the finest splits that break nothing that the monolith keeps.")
    ] = False,
    together: Annotated[
        list[str] | None, typer.Option(metavar="TABLES", help="Keep these in one service. Commas between; repeatable.")
    ] = None,
    apart: Annotated[
        list[str] | None, typer.Option(metavar="TABLES", help="Keep each in its own service. Likewise.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most N decompositions.")] = 3,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for their manifests.")] = _FOLDER,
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
    """Propose checked remedies for each violation, or a decomposition.

    A remedy is shown only if a new analysis finds the violation gone, nothing else broken, and every write still able
    to commit. No source file is changed, and no file is overwritten.

    Exit status: as for analyze. With --decomposition: 0 found, 1 none honours the pins, 3 found but something unknown.
    """
    level, allowed = options.read_isolation(isolation), options.read_faults(faults)
    if (together or apart) and not decomposition:
        raise typer.BadParameter("needs --decomposition", param_hint="--together" if together else "--apart")

    # The solver and the parsers are slow to import, and --help needs neither.
    from invcheck.commands.bench import Choices
    from invcheck.commands.suggest import report, search
    from invcheck.commands.suggest.decomposition import Pins, decompose, write_manifest
    from invcheck.project import Overrides

    overrides = Overrides(requests, rows, loop, level, allowed)
    choices = Choices(overrides, invariants or (), functionalities or (), timeout, budget, jobs, not no_cache)
    with console.reporting_bad_input(app), console.progress() as progress:
        if decomposition:
            pins = Pins(*([each.split(",") for each in lists or ()] for lists in (together, apart)))
            found = decompose(app, config, choices, pins, limit, progress)
            files = [write_manifest(out, each.manifest) for each in found.proposals]
            data, lines, status = (
                report.proposal_json(found, files),
                report.proposal_lines(found, files),
                found.exit_status,
            )
        else:
            advice = search.suggest(app, config, choices, progress)
            data, lines, status = report.remedy_json(advice), report.remedy_lines(advice), advice.report.exit_status
    if format is PlainFormat.JSON:
        console.emit(data)
    else:
        console.show(lines)
    raise typer.Exit(status)
