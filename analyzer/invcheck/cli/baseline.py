"""`invcheck baseline`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import examples
from invcheck.explain.wording import counted
from invcheck.project.baseline import Accepted, write_baseline
from invcheck.report.folder import DATA, DEFAULT_FOLDER
from invcheck_ir.source import Diagnostic, InputError, Span

EXAMPLES = examples(
    "baseline known.json --reason 'Found when we adopted invcheck'", "analyze shop --baseline known.json"
)


def baseline(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The baseline to create. It must not exist.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the violations are accepted.")],
    report: Annotated[Path, typer.Option(metavar="DIR", help="The report's folder.")] = DEFAULT_FOLDER,
) -> None:
    """Accept the latest report's violations in a new file.

    Those that the report's own baseline accepted keep their reasons.
    """
    if not reason.strip():
        raise typer.BadParameter("must not be blank", param_hint="--reason")
    with console.reporting_bad_input():
        entries = _entries(report / DATA, reason)
        write_baseline(file, entries)
    console.show([[f"{file} accepts {counted(len(entries), 'violation')}."]])


def _entries(path: Path, reason: str) -> list[Accepted]:
    try:
        return [
            Accepted(violation["id"], invariant["name"], violation["accepted"] or reason)
            for invariant in json.loads(path.read_bytes())["invariants"]
            for violation in invariant["violations"]
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        message = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else "is not a report of invcheck's"
        hint = "run `invcheck analyze` first, or name its folder with --report"
        raise InputError(Diagnostic("bad-report", message, Span(str(path)), hint)) from error
