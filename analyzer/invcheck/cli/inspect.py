"""`invcheck inspect`."""

from typing import Annotated

import typer

from invcheck.cli import console
from invcheck.cli.options import App, Config, Loop, PlainFormat, Rows, examples
from invcheck_ir.show import show_body

EXAMPLES = examples("inspect examples/quizzes_tutor", "inspect shop --ir", "inspect shop --format json")


def inspect(
    app: App,
    config: Config = None,
    format: Annotated[PlainFormat, typer.Option(help="What to print.", case_sensitive=False)] = PlainFormat.TEXT,
    rows: Rows = None,
    loop: Loop = None,
    ir: Annotated[bool, typer.Option("--ir", help="Show the instructions that each source line became.")] = False,
    smt: Annotated[bool, typer.Option("--smt", help="Show the formulas that each source line became.")] = False,
) -> None:
    """Show what was understood, without searching.

    That is the aggregates, the functionalities with their local transactions and tables, the invariants that each can
    affect, and whatever was assumed or not read.
    """
    # The parsers are slow to import, and --help does not need them.
    from invcheck.commands.inspect import Inspection, Listing, inspection_json, inspection_lines
    from invcheck.project import Overrides, load

    with console.reporting_bad_input(app):
        project = load(app, config, Overrides(rows=rows, loop=loop))
    listings: dict[str, dict[str, Listing]] = {}
    if ir:
        listings["ir"] = {each.name: show_body(each.body) for each in project.functionalities}
    if smt:
        from invcheck_smt import listing

        listings["smt"] = {
            each.name: listing(project.system, each) for each in project.functionalities if each.analyzed
        }
    inspection = Inspection(project, listings)
    if format is PlainFormat.JSON:
        console.emit(inspection_json(inspection))
    else:
        console.show(inspection_lines(inspection))
