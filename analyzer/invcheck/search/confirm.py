"""A finding of the solver becomes a violation only once it has been replayed."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from invcheck.explain.cycles import name_anomaly
from invcheck.project.lowerings import TOO_BIG
from invcheck.replay import ReplayError, replay
from invcheck.replay.engine import identify
from invcheck.replay.run import check_initial
from invcheck.replay.sqlite import Sqlite
from invcheck.results import Cause, Violation
from invcheck_ir.footprint import EXISTENCE, columns_read
from invcheck_ir.passes.examples import with_valid_texts
from invcheck_ir.program import Choose, Isolation, instructions
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant, System
from invcheck_ir.trace import Change, Trace
from invcheck_ir.values import Row
from invcheck_ir.witness import Witness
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
            witness, trace = self._replay(invariant, witness)
        except ReplayError as error:
            return Diagnostic(
                "not-replayed",
                f"{' + '.join(names)}: the solver found a run that breaks the rule, but it did not replay: {error}",
                witness.requests[0].functionality.span,
                "the rule may well be broken; please report this with the application",
            )
        cause = Cause.FAULT if finding.faulty else Cause.SEQUENTIAL if finding.sequential else Cause.INTERLEAVING
        return Violation(
            id=violation_id(invariant.name, names) + (f"-{number + 1}" if number else ""),
            cause=cause,
            trace=trace,
            conditions=finding.conditions,
            minimal=minimal and not number,
            vanishes_at=vanishes_at,
            anomaly=name_anomaly(self.system, witness, trace) if cause is Cause.INTERLEAVING else None,
            rests_on=_gaps_met(trace, finding.marks_met),
            place=last_write(trace, columns_read(invariant.rule, self.system.schema)),
        )

    def still_stands(self, violation: Violation) -> bool:
        """Whether a violation that was found under other rules and facts starts from rows that keep today's."""
        try:
            with closing(Sqlite(self.system.schema)) as sqlite:
                check_initial(sqlite, self.system, identify(violation.trace.initial))
        except ReplayError:
            return False
        return True

    def _replay(self, invariant: Invariant, witness: Witness) -> tuple[Witness, Trace]:
        """With texts that pass the application's validation, unless the run then goes another way."""
        if (valid := with_valid_texts(witness)) is not witness:
            with suppress(ReplayError):
                return valid, replay(self.system, invariant, valid, self.url)
        return witness, replay(self.system, invariant, witness, self.url)


def last_write(trace: Trace, places: frozenset[tuple[str, str]]) -> Span | None:
    """The last statement to change one of these columns, or else to write to one of their tables."""
    changes = [(event.span, each) for step in trace.steps for event in step.events for each in event.changes]
    tables = {table for table, _ in places}
    spans = [span for span, each in changes if any((each.table, name) in places for name in _changed(each))]
    spans = spans or [span for span, each in changes if each.table in tables]
    return spans[-1] if spans else None


def _changed(change: Change) -> list[str]:
    before, after = change.before, change.after
    return [name for name in before if before[name] != after[name]] if before and after else [EXISTENCE]


def _gaps_met(trace: Trace, marks_met: frozenset[str]) -> tuple[Diagnostic, ...]:
    """The unread code that the run passes. A trace shows only what comes before a thread's last step."""
    met = marks_met.union(choice.shown.label for step in trace.steps for choice in step.choices)
    problems = []
    for functionality in (request.functionality for request in trace.requests if request.functionality.gaps):
        marked = {each.label for each in instructions(functionality.body) if isinstance(each, Choose)}
        problems += [gap.problem for gap in functionality.gaps if gap.label in met or gap.label not in marked]
    return tuple(each for each in dict.fromkeys(problems) if each.code not in TOO_BIG)


def violation_id(invariant: str, functionalities: list[str]) -> str:
    """From names alone, so that it survives any edit that leaves the bug in place."""
    digest = hashlib.sha256("\0".join([invariant, *sorted(functionalities)]).encode()).hexdigest()
    slug = re.sub(r"[^a-z0-9]+", "-", invariant.lower())[:40].strip("-")
    return f"{slug or 'violation'}-{digest[:8]}"
