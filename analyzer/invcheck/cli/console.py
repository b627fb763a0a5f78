"""Standard output for results, standard error for progress and problems."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import typer

from invcheck.explain.terminal import Line, Styled, Tone, diagnostic_lines, paint, printable
from invcheck_ir.source import Diagnostic, InputError, Span

BAD_INPUT = 2
INTERNAL_ERROR = 4
INTERRUPTED = 130
_CLEAR_LINE = "\r\x1b[K"


def emit(text: str) -> None:
    """Print a result. If the reader has gone, as `head` does, the exit status still gives the verdict."""
    if sys.stdout is None:
        _refuse_output("it is closed")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would fail too.
        if not isinstance(error, BrokenPipeError):
            _refuse_output(str(error.strerror))


def _refuse_output(reason: str) -> None:
    problem = Diagnostic("output", f"cannot write to standard output: {reason}", Span(""), "redirect it elsewhere")
    with reporting_bad_input():
        raise InputError(problem)


def show(lines: Iterable[Line]) -> None:
    emit(paint(lines, _styled(sys.stdout)))


def complain(lines: Iterable[Line]) -> None:
    if sys.stderr is not None:
        styled = _styled(sys.stderr)
        sys.stderr.write((_CLEAR_LINE if styled else "") + paint(lines, styled))  # Over the line of progress.


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """On a terminal one line is rewritten, and gone at the end. A log gets at most a line a second."""
    due = 0.0

    def log(message: str) -> None:
        nonlocal due
        if message and time.monotonic() >= due:
            complain([[message]])
            due = time.monotonic() + 1

    if not _styled(sys.stderr):
        yield log
        return

    def rewrite(message: str) -> None:
        sys.stderr.write(_CLEAR_LINE + printable(message)[: shutil.get_terminal_size().columns - 1])
        sys.stderr.flush()

    try:
        yield rewrite
    finally:
        rewrite("")


@contextmanager
def reporting_bad_input(app: Path = Path()) -> Iterator[None]:
    """Turn an `InputError` into its diagnostics and exit status 2. Their paths are relative to `app`."""
    try:
        yield
    except InputError as error:
        sources = {}
        for path in {problem.span.path for problem in error.problems if problem.span.line}:
            with suppress(OSError):  # Then the diagnostic has no excerpt.
                sources[path] = (app / path).read_text("utf-8-sig", "replace")
        for problem in error.problems:
            complain(diagnostic_lines(problem, Styled("error", Tone.BAD), sources))
        raise typer.Exit(BAD_INPUT) from error


def version() -> str:
    from importlib import metadata  # Slow to import.

    return metadata.version("invcheck")


def _styled(stream: TextIO | None) -> bool:
    return (
        stream is not None and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
