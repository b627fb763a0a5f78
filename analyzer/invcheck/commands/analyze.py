"""What `invcheck analyze` does around the analysis: it shows findings as they come, and renders the report."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from invcheck.explain.terminal import Line
from invcheck.project.baseline import Review
from invcheck.report.data import render_json
from invcheck.report.executable import render_tests
from invcheck.report.files import render_files
from invcheck.report.junit import render_junit
from invcheck.report.markdown import render_markdown
from invcheck.report.sarif import render_sarif
from invcheck.report.text import finding_lines
from invcheck.results import Finding
from invcheck.runtime.cache import opened
from invcheck_ir.program import Isolation
from invcheck_ir.system import System

_QUIET_SECONDS = 3


class Ticker:
    """Shows findings as they are confirmed. A run that is over in a moment has only its report."""

    def __init__(self, progress: Callable[[str], None], show: Callable[[Iterable[Line]], None]) -> None:
        self._progress = progress
        self._show = show
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._unshown: list[Line] = []

    def progress(self, message: str) -> None:
        self._flush()
        self._progress(message)

    def found(self, finding: Finding, system: System) -> None:
        self._unshown += finding_lines(finding, system, {})
        self._flush()

    def _flush(self) -> None:
        if self._unshown and time.monotonic() > self._quiet_until:
            self._progress("")
            self._show(self._unshown)
            self._unshown = []


def report_files(
    review: Review,
    app: Path,
    config: Path | None,
    isolation: Isolation | None,
    *,
    tests: bool,
    jobs: int | None,
    cache: bool,
) -> dict[str, str]:
    with opened(cache) as kept:
        return render_files(review, isolation, render_tests(review.report, app, config) if tests else None, jobs, kept)


def render(review: Review, format: str, app: Path, isolation: Isolation | None, version: Callable[[], str]) -> str:
    """The report in a format that is meant for a program."""
    renderers: dict[str, Callable[[], str]] = {
        "json": lambda: render_json(review, isolation),
        "sarif": lambda: render_sarif(review, app, version()),
        "junit": lambda: render_junit(review),
        "markdown": lambda: render_markdown(review),
    }
    return renderers[format]()
