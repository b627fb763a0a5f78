"""The command line. Each command is a module here, and one line below."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated

import typer

from invcheck.cli import analyze, anomalies, baseline, compare, console, init, inspect, replay, schema, suggest
from invcheck.cli.options import examples
from invcheck.report.terminal import Styled, Tone

cli = typer.Typer(
    name="invcheck",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
cli.command(epilog=init.EXAMPLES)(init.init)
cli.command(epilog=analyze.EXAMPLES)(analyze.analyze)
cli.command(epilog=inspect.EXAMPLES)(inspect.inspect)
cli.command(epilog=anomalies.EXAMPLES)(anomalies.anomalies)
cli.command(epilog=compare.EXAMPLES)(compare.compare)
cli.command(epilog=suggest.EXAMPLES)(suggest.suggest)
cli.command(epilog=replay.EXAMPLES)(replay.replay)
cli.command(epilog=baseline.EXAMPLES)(baseline.baseline)
cli.command(epilog=schema.EXAMPLES)(schema.schema)


def _print_version(asked: bool) -> None:
    if asked:
        console.emit(f"invcheck {console.version()}\n")
        raise typer.Exit


@cli.callback(epilog=examples("inspect examples/quizzes_tutor", "analyze examples/quizzes_tutor", "analyze --help"))
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the interleavings of microservice requests that break your business rules."""


def run(arguments: list[str] | None = None) -> None:
    """Run a command and exit with its status."""
    gc.set_threshold(1_000_000, 10, 10)  # Programs and formulas are many small objects that live long.
    atexit.register(gc.freeze)  # Spares a last collection on the way out.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character.
    try:
        cli(arguments, prog_name="invcheck")
    except Exception:
        console.complain([line] for line in traceback.format_exc().splitlines())
        request = (
            f": this is a bug in invcheck {console.version()}. Please report it, with the command and the trace above."
        )
        console.complain([[Styled("internal error", Tone.BAD), request]])
        sys.exit(console.INTERNAL_ERROR)
