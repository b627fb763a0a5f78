"""Decides whether a remedy removes a finding and does no harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from invcheck.commands.bench import viewed
from invcheck.commands.replay.races import race_again
from invcheck.commands.suggest.questions import Breakage, Trial, committed_writes
from invcheck.commands.suggest.remedy import Remedy, tables_used
from invcheck.commands.suggest.variants import Variant, Written
from invcheck.project import Project
from invcheck.results import Cause, Finding, Report
from invcheck.search import sizing
from invcheck.search.cast import is_passable
from invcheck.search.confirm import Confirmer
from invcheck.search.relevance import contains
from invcheck.search.slicing import sliced
from invcheck_ir import deadline
from invcheck_ir.source import Diagnostic


@dataclass(frozen=True)
class Checked:
    remedy: Remedy
    removes: tuple[str, ...]  # The id of every finding that it is known to remove.
    rests_on: tuple[Diagnostic, ...]  # The unread code of the finding's requests, which is taken to do no harm.
    is_harmless: bool  # False if the time ended before all else had been checked.


class Judge:
    """A remedy is often proposed for several violations, and is analyzed once."""

    def __init__(self, project: Project, report: Report, timeout: float) -> None:
        self.project = project
        self._timeout = timeout
        self._known = {
            Breakage(verdict.invariant.name, each.functionalities): each.id
            for verdict in report.verdicts
            for each in verdict.violations
            if project.system.faults or each.cause is not Cause.FAULT
        }
        self._rules = [each.invariant.name for each in report.verdicts]
        self._unsure = {each.invariant.name for each in report.verdicts if each.open_questions}
        self._before = Trial(Variant(project, project.system), timeout)
        self._trials: dict[Remedy, tuple[Variant, Trial]] = {}
        self._remaining: dict[Remedy, set[Breakage] | None] = {}
        self._writes = cache(lambda name: self._committed(project, name))

    def variant(self, remedy: Remedy) -> Variant:
        if remedy not in self._trials:
            variant = remedy.build()
            self._trials[remedy] = variant, Trial(variant, self._timeout)
        return self._trials[remedy][0]

    def check(self, remedy: Remedy, finding: Finding) -> Checked | None:
        """None if the finding stays, or the remedy is seen to do harm."""
        violation = finding.violation
        if self._stays(remedy, finding):
            return None
        gaps = (gap for each in violation.trace.requests for gap in each.functionality.gaps)
        rests_on = tuple(dict.fromkeys(gap.problem for gap in gaps))
        if not self._still_write(remedy, violation.functionalities):
            return None
        if remedy not in self._remaining:
            try:
                with deadline.within(deadline.remaining() / 4):
                    self._remaining[remedy] = self._what_remains(remedy)
            except deadline.OutOfTime:
                return Checked(remedy, (violation.id,), rests_on, is_harmless=False)
        if (remaining := self._remaining[remedy]) is None:
            return None
        removed = [identity for each, identity in self._known.items() if each not in remaining]
        return Checked(remedy, tuple(dict.fromkeys([*removed, violation.id])), rests_on, is_harmless=True)

    def _stays(self, remedy: Remedy, finding: Finding) -> bool:
        variant, name, requests = self.variant(remedy), finding.invariant.name, finding.violation.functionalities
        if name in self._rules:
            return any(self._trials[remedy][1].breaks([Breakage(name, requests)]))
        if variant.turns or not all(is_passable(e) for e in variant.functionalities if e.name in requests):
            return True  # The search for a race knows nothing of turns.
        view = viewed(self.project, variant.system, variant.functionalities)
        return bool(race_again(view, name, requests, Confirmer(variant.system, {}, None), self._timeout))

    def _what_remains(self, remedy: Remedy) -> set[Breakage] | None:
        """The known violations that stay; None if it does harm."""
        variant, trial = self._trials[remedy]
        before = {each.name: each for each in self._before.cast}
        touched = [name for name, each in before.items() if tables_used(each, self.project) & remedy.tables]
        if any(len(each.gaps) > len(before[each.name].gaps) for each in trial.cast if each.name in before):
            return None
        if before.keys() - {each.name for each in trial.cast}:
            return None
        remaining = set()
        invariants = [each for each in variant.system.invariants if each.name in self._rules]
        for each in trial.breakages(invariants, lambda each: self._settled(each, remedy, touched)):
            if each in self._known:
                remaining.add(each)
            elif each.invariant not in self._unsure or not any(self._before.breaks([each])):
                return None
        return remaining if self._still_write(remedy, touched) else None

    def _still_write(self, remedy: Remedy, names: Sequence[str]) -> bool:
        """Taking turns leaves a request that runs alone as it is."""
        variant = self.variant(remedy)
        if variant.turns and not remedy.parts:
            return True
        return all(self._committed(variant, name) >= self._writes(name) for name in dict.fromkeys(names))

    def _settled(self, suspect: Breakage, remedy: Remedy, touched: Sequence[str]) -> bool | None:
        """What the first analysis found, if it asked and the remedy cannot change the answer."""
        if suspect.invariant in remedy.invariants or any(name in touched for name in suspect.requests):
            return None
        if suspect in self._known:
            return True
        earlier = (each.requests for each in self._known if each.invariant == suspect.invariant)
        return None if any(contains(suspect.requests, requests) for requests in earlier) else False

    def _committed(self, project: Project, name: str) -> set[Written]:
        (functionality,) = sizing.for_requests(project, [name])
        deadline.check()
        return committed_writes(project.system, sliced(functionality, project.system), self._timeout)
