"""Code that was not read, and what it could do."""

from dataclasses import dataclass

from invcheck_ir.source import Diagnostic


@dataclass(frozen=True)
class Gap:
    """Code that was not read. The body around a gap is good for its footprint and nothing else."""

    problem: Diagnostic
    writes: frozenset[str] | None  # The tables that might be written beyond what the body shows; None for any.
