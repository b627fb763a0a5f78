"""A finding of the solver becomes a violation only once it has been replayed."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from invcheck.explain.cycles import name_anomaly
from invcheck.replay import ReplayError, replay
from invcheck.results import Cause, Violation
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Invariant, System
from invcheck_ir.values import Row
from invcheck_smt import Finding


@dataclass(frozen=True)
class Confirmer:
    system: System
    valid_rows: Mapping[str, tuple[Row, ...]]  # For the tables that have no part in a finding; mostly none.
    url: str | None

    def confirm(
        self, invariant: Invariant, finding: Finding, number: int, minimal: bool, vanishes_at: Isolation | None
    ) -> Violation | Diagnostic:
        """`number` counts the schedules of one set of requests."""
        others = {table: rows for table, rows in self.valid_rows.items() if table not in finding.tables}
        witness = replace(finding.witness, initial={**finding.witness.initial, **others})
        names = [request.functionality.name for request in witness.requests]
        try:
            trace = replay(self.system, invariant, witness, self.url)
        except ReplayError as error:
            return Diagnostic(
                "not-replayed",
                f"{' + '.join(names)}: the solver found a run that breaks the rule, but it did not replay: {error}",
                witness.requests[0].functionality.span,
                "the rule may well be broken; please report this with the application",
            )
        cause = Cause.FAULT if finding.faulty else Cause.SEQUENTIAL if finding.sequential else Cause.INTERLEAVING
        identity = violation_id(invariant.name, names) + (f"-{number + 1}" if number else "")
        anomaly = name_anomaly(self.system, witness, trace) if cause is Cause.INTERLEAVING else None
        return Violation(identity, cause, trace, finding.conditions, minimal and not number, vanishes_at, anomaly)


def violation_id(invariant: str, functionalities: list[str]) -> str:
    """From names alone, so that it survives any edit that leaves the bug in place."""
    digest = hashlib.sha256("\0".join([invariant, *sorted(functionalities)]).encode()).hexdigest()
    slug = re.sub(r"[^a-z0-9]+", "-", invariant.lower())[:40].strip("-")
    return f"{slug or 'violation'}-{digest[:8]}"
