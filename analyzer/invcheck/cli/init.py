"""`invcheck init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import App, examples
from invcheck_ir.source import Diagnostic, InputError, Span

EXAMPLES = examples("init shop", "init shop --out draft.json", "init shop --print")


def init(
    app: App,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it. Default: APP/invcheck.json.")
    ] = None,
    print_only: Annotated[bool, typer.Option("--print", help="Print the manifest, and write no file.")] = False,
) -> None:
    """Write a first manifest, with proposed invariants.

    It has the services, their tables and the database. Each invariant comes with its evidence in the code or the
    schema. No file is ever overwritten.
    """
    # The parsers are slow to import, and --help does not need them.
    from invcheck.commands.init import summary_lines
    from invcheck.inference import draft_manifest
    from invcheck.project.files import MANIFEST

    file = out or app / MANIFEST
    with console.reporting_bad_input(app), console.progress() as progress:
        if not print_only and os.path.lexists(file):
            hint = "to compare it with a new draft, use --out FILE or --print"
            raise InputError(
                Diagnostic("file-exists", "this file is already there, and is kept", Span(str(file)), hint)
            )
        draft = draft_manifest(app, progress)
        if not print_only:
            _create(file, draft.text)
    if print_only:
        console.emit(draft.text)
        return
    command = shlex.join(["invcheck", "analyze", str(app), *(("--config", str(out)) if out else ())])
    console.show([*summary_lines(draft), [f"Wrote {file}. Next: {command}"]])


def _create(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
    except OSError as error:
        message = f"the manifest cannot be written: {error.strerror}"
        raise InputError(Diagnostic("unwritable-file", message, Span(str(file)), "choose a place with --out")) from None
