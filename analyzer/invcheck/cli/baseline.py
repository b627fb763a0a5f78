"""`invcheck baseline`."""

from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import examples
from invcheck.report.folder import DEFAULT_FOLDER

EXAMPLES = examples(
    "baseline known.json --reason 'Found when we adopted invcheck'", "analyze shop --baseline known.json"
)


def baseline(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The baseline to create. It must not exist.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the violations are accepted.")],
    report: Annotated[
        Path, typer.Option(metavar="PATH", help="The report's folder, or its JSON file.")
    ] = DEFAULT_FOLDER,
) -> None:
    """Accept the latest report's violations in a new file.

    Those that the report's own baseline accepted keep their reasons.
    """
    # The readers are slow to import, and --help does not need them.
    from invcheck.commands.replay.saved import read_saved
    from invcheck.explain.wording import counted
    from invcheck.project.baseline import Accepted, write_baseline

    if not reason.strip():
        raise typer.BadParameter("must not be blank", param_hint="--reason")
    with console.reporting_bad_input():
        saved = read_saved(report)
        entries = [
            Accepted(violation.id, invariant.name, violation.accepted or reason)
            for invariant in saved.invariants
            for violation in invariant.violations
        ]
        entries += (Accepted(each.id, each.name, each.accepted or reason) for each in saved.anomalies)
        write_baseline(file, entries)
    console.show([[f"{file} accepts {counted(len(entries), 'violation')}."]])
