"""The arguments and options that several commands take."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from invcheck_ir.program import Isolation
from invcheck_ir.system import Fault

_FAULTS = ", ".join(fault.value for fault in Fault)


class PlainFormat(Enum):
    """The formats of a command that writes no report."""

    TEXT = "text"
    JSON = "json"


def _positive(seconds: float) -> float:
    if not 0 < seconds < float("inf"):
        raise typer.BadParameter("must be a positive number of seconds")
    return seconds


App = Annotated[Path, typer.Argument(metavar="APP", help="The folder with the Java and SQL files.", show_default=False)]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The manifest. Default: APP/invcheck.json, or the only one in APP."),
]
Requests = Annotated[int | None, typer.Option(metavar="N", help="At most N concurrent requests.")]
Rows = Annotated[int | None, typer.Option(metavar="N", help="At most N rows a table in the initial database.")]
Loop = Annotated[int | None, typer.Option(metavar="N", help="At most N elements an input list, and N rounds a loop.")]
Level = Annotated[
    str | None,
    typer.Option(metavar="LEVEL", help="For every service: read-committed, repeatable-read or serializable."),
]
Faults = Annotated[
    list[str] | None, typer.Option(metavar="LIST", help=f"Any of {_FAULTS}, with commas between, or none.")
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", callback=_positive, help="The time limit for each solver query.")
]
ReplayOn = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Replay violations on this PostgreSQL or MySQL server, in a scratch schema."),
]
Invariants = Annotated[
    list[str] | None,
    typer.Option("--invariant", metavar="NAME", help="Check only this invariant. Repeatable; * matches any text."),
]
Functionalities = Annotated[
    list[str] | None,
    typer.Option("--functionality", metavar="NAME", help="Run only this one. Repeatable; * matches any text."),
]
Budget = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", min=1, help="End the run by then. Default: none with a manifest; without, 60 for analyze."
    ),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use N processes. Default: one for each core.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]


def read_isolation(text: str | None) -> Isolation | None:
    try:
        return None if text is None else Isolation(text.lower().replace("-", " ").replace("_", " "))
    except ValueError:
        levels = ", ".join(level.value.replace(" ", "-") for level in Isolation)
        raise typer.BadParameter(f"{text!r} is not one of {levels}", param_hint="--isolation") from None


def read_faults(lists: list[str] | None) -> frozenset[Fault] | None:
    if not lists:
        return None
    names = {name.strip().lower() for each in lists for name in each.split(",")}
    try:
        return frozenset() if names == {"none"} else frozenset(Fault(name) for name in names)
    except ValueError:
        message = f"{','.join(lists)!r} is neither none nor a list of {_FAULTS}"
        raise typer.BadParameter(message, param_hint="--faults") from None


def examples(*commands: str) -> str:
    """The end of a command's help. `\\b` keeps the lines from being rewrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  invcheck {command}" for command in commands)
