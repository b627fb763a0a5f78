"""The options that `compare`, `anomalies` and `suggest` take from `analyze`."""

from typing import Annotated

import typer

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
        metavar="SECONDS", min=1, help="End the run by then. By default, only a run with no manifest has one."
    ),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use N processes. Default: one for each core.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
