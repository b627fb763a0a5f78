"""The process that the `invcheck` command starts."""

import atexit
import gc
import os
import sys
from importlib import import_module

from invcheck.runtime import companion, forks


def main() -> None:
    gc.set_threshold(1_000_000, 10, 10)  # Modules, programs and formulas are many small objects that live long.
    statuses: list[object] = []
    atexit.register(_leave, statuses)  # Before any other, so that it runs last.
    if sys.argv[1:2] == ["analyze"] and forks.CAN_FORK and forks.cores() > 1:
        companion.start(_get_ready_to_read, _get_ready_to_draw)
    try:
        from invcheck.cli import run

        run()
    except SystemExit as stop:
        statuses.append(stop.code)
        raise
    except KeyboardInterrupt:  # Before the command has begun.
        sys.exit(130)
    finally:
        companion.dismiss()


def _get_ready_to_read() -> None:
    import_module("invcheck.project.sql")
    import_module("invcheck_sql.reading")


def _get_ready_to_draw() -> None:
    from invcheck.report.drawing import FONT, draw_svg

    for module in ("graphviz", "invcheck.report.page.services"):
        import_module(module)
    draw_svg(f"graph {{ layout=dot; text [fontname={FONT}] }}")  # The first text loads the fonts.


def _leave(statuses: list[object]) -> None:
    """Without freeing every object first."""
    match statuses:
        case [int(status)]:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    main()
