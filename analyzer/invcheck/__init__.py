"""Finds the interleavings of microservice requests that break business rules."""

from typing import TYPE_CHECKING

from invcheck.results import Cause, Finding, Interrupted, Report, Status, Verdict, Violation
from invcheck_ir.source import Diagnostic, InputError

if TYPE_CHECKING:
    from invcheck.api import analyze

__all__ = [
    "Cause",
    "Diagnostic",
    "Finding",
    "InputError",
    "Interrupted",
    "Report",
    "Status",
    "Verdict",
    "Violation",
    "analyze",
]


def __getattr__(name: str) -> object:
    """The parsers and the solver are slow to import, and `invcheck --help` needs neither."""
    if name == "analyze":
        from invcheck.api import analyze

        return analyze
    raise AttributeError(f"module 'invcheck' has no attribute {name!r}")
