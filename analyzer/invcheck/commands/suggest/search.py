"""Proposes remedies for each violation, and keeps those that stand up when the application is analyzed again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from invcheck.api import analyze
from invcheck.commands.compare.manifests import full_form, is_split, load_with, monolith_of
from invcheck.commands.suggest import settings, statements, structure
from invcheck.commands.suggest.questions import Breakage, Trial, committed_writes
from invcheck.commands.suggest.remedy import Case, Measure, Remedy, tables_used
from invcheck.commands.suggest.variants import Variant, Written
from invcheck.project import Overrides, Project, load
from invcheck.project.files import find_manifest
from invcheck.results import Report, Violation
from invcheck.search import sizing
from invcheck.search.relevance import contains
from invcheck_ir.source import Span
from invcheck_ir.system import Invariant
from invcheck_smt import UndecidedError

# Each offers its remedies from the mildest on, and the first that works is taken.
_PROPOSERS = (
    settings.unique_keys,
    statements.guards,
    statements.locks,
    structure.idempotent_handlers,
    settings.isolation_levels,
    structure.turns,
    settings.eventual_rules,
    structure.mergers,
)


@dataclass(frozen=True)
class Checked:
    remedy: Remedy
    removes: tuple[str, ...]  # The id of every violation that it removes.


@dataclass(frozen=True)
class Advice:
    invariant: Invariant
    violation: Violation
    remedies: tuple[Checked, ...]  # Cheapest first.
    tried: int


@dataclass(frozen=True)
class Suggestions:
    report: Report
    advice: tuple[Advice, ...]


def suggest(
    app: Path, config: Path | None, overrides: Overrides, timeout: float, progress: Callable[[str], None]
) -> Suggestions:
    report = analyze(app, config=config, timeout=timeout, progress=progress, **asdict(overrides))
    found = [(verdict.invariant, violation) for verdict in report.verdicts for violation in verdict.violations]
    if not found:
        return Suggestions(report, ())
    project, file = load(app, config, overrides), find_manifest(app, config)
    manifest = full_form(file)
    monolith = cache(lambda: load_with(app, monolith_of(manifest, project.system), overrides))
    judge = _Judge(project, {Breakage(rule.name, each.functionalities): each.id for rule, each in found}, timeout)
    advice = []
    for number, (invariant, violation) in enumerate(found, 1):
        progress(f"Trying remedies for {violation.id} ({number} of {len(found)})")
        case = Case(project, invariant, violation, Span(file.name), None if is_split(manifest) else monolith, timeout)
        advice.append(_advise(case, judge))
    return Suggestions(report, tuple(advice))


def _advise(case: Case, judge: "_Judge") -> Advice:
    target, tried, kept = Breakage(case.invariant.name, case.violation.functionalities), set(), []
    for propose in _PROPOSERS:
        with suppress(UndecidedError):  # A remedy that cannot be checked is not offered.
            for remedy in propose(case):
                tried.add(remedy)
                if removed := judge.removed_by(remedy, target):
                    kept.append(Checked(remedy, removed))
                    break
    kept.sort(key=lambda each: list(Measure).index(each.remedy.measure))
    return Advice(case.invariant, case.violation, tuple(kept), len(tried))


class _Judge:
    """A remedy is often proposed for several violations, and is analyzed once."""

    def __init__(self, project: Project, known: dict[Breakage, str], timeout: float) -> None:
        self._project = project
        self._known = known  # Each violation's id.
        self._timeout = timeout
        self._tables = {e.name: tables_used(e, project) for e in sizing.for_any_requests(project) if e.analyzed}
        self._trials: dict[Remedy, tuple[Variant, Trial]] = {}
        self._removed: dict[Remedy, tuple[str, ...]] = {}
        self._writes = cache(lambda name: self._committed(project, name))

    def removed_by(self, remedy: Remedy, target: Breakage) -> tuple[str, ...]:
        """Nothing, unless it removes the target and does no harm."""
        if remedy not in self._trials:
            variant = remedy.build()
            self._trials[remedy] = variant, Trial(variant, self._timeout)
        variant, trial = self._trials[remedy]
        if any(trial.breaks([target])):
            return ()
        if remedy not in self._removed:
            self._removed[remedy] = tuple(self._judge(remedy, variant, trial))
        return self._removed[remedy]

    def _judge(self, remedy: Remedy, variant: Variant, trial: Trial) -> Iterator[str]:
        touched = [name for name, tables in self._tables.items() if tables & remedy.tables]
        if not all(each.analyzed for each in variant.functionalities if each.name in self._tables):
            return
        remaining = set()
        for each in trial.breakages(variant.system.invariants, lambda each: self._settled(each, remedy, touched)):
            if each not in self._known:
                return
            remaining.add(each)
        # Taking turns leaves a request that runs alone as it is.
        if variant.turns or all(self._committed(variant, name) >= self._writes(name) for name in touched):
            yield from (identity for each, identity in self._known.items() if each not in remaining)

    def _settled(self, suspect: Breakage, remedy: Remedy, touched: Sequence[str]) -> bool | None:
        """What the first analysis found, if it asked and the remedy cannot change the answer."""
        if suspect.invariant in remedy.invariants or any(name in touched for name in suspect.requests):
            return None
        if suspect in self._known:
            return True
        earlier = (each.requests for each in self._known if each.invariant == suspect.invariant)
        return None if any(contains(suspect.requests, requests) for requests in earlier) else False

    def _committed(self, project: Project, name: str) -> set[Written]:
        return committed_writes(project.system, sizing.for_requests(project, [name])[0], self._timeout)
