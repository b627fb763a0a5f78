"""Proposes remedies for each finding, and keeps those that stand up when the application is analyzed again.

Remedies are tried singly first. Then each that was not enough is made, and the others are proposed again on top of it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from invcheck.commands.bench import Bench, Choices, open_bench, viewed
from invcheck.commands.compare.manifests import is_split, load_with, monolith_of
from invcheck.commands.suggest import coordination, settings, statements, structure, what_ifs
from invcheck.commands.suggest.judge import Checked, Judge
from invcheck.commands.suggest.remedy import Case, Measure, Remedy
from invcheck.project import Project
from invcheck.project.files import check_app, locate_manifest
from invcheck.report.data import Json
from invcheck.results import Cause, Finding, Report, Violation
from invcheck_ir import deadline
from invcheck_ir.source import InputError, Span
from invcheck_ir.system import Invariant
from invcheck_smt import UndecidedError

UNAIDED_BUDGET = 180.0  # Seconds, where there is no manifest.
_MOST_PAIRS = 24  # That are tried for one finding.
_Proposer = Callable[[Case], Iterator[Remedy]]
# Each offers its remedies from the mildest on, and the first that works is taken. These can be made on top of another.
_STACKING: tuple[_Proposer, ...] = (
    coordination.reads_under_lock,
    coordination.late_releases,
    settings.unique_keys,
    statements.guards,
    statements.versions,
    statements.locks,
    structure.idempotent_handlers,
    coordination.idempotency_keys,
    coordination.outboxes,
    settings.isolation_levels,
    structure.turns,
    settings.eventual_rules,
)
_PROPOSERS = (*_STACKING, what_ifs.what_ifs, structure.mergers)
_BY_COST = tuple(Measure)


@dataclass(frozen=True)
class Advice:
    invariant: Invariant
    violation: Violation
    remedies: tuple[Checked, ...]  # Cheapest first.
    tried: int
    cut_short: bool  # Its time ended before all were tried.


@dataclass(frozen=True)
class Suggestions:
    report: Report
    advice: tuple[Advice, ...]


def suggest(app: Path, config: Path | None, choices: Choices, progress: Callable[[str], None]) -> Suggestions:
    check_app(app)
    file = locate_manifest(app, config, [])
    with open_bench(app, choices, progress, math.inf if file else UNAIDED_BUDGET) as bench:
        loaded = bench.load(config)
        with deadline.within(deadline.remaining() / 3):
            report = bench.analyze(loaded)
        versions = _Versions(bench, loaded, report, Span(file.name if file else "the manifest"))
        stated = [Finding(verdict.invariant, each) for verdict in report.verdicts for each in verdict.violations]
        findings, advice = report.findings if report.inferred else stated, []
        for at, finding in enumerate(findings):
            progress(f"Trying remedies for {finding.violation.id} ({at + 1} of {len(findings)})")
            with deadline.within(deadline.remaining() / min(len(findings) - at, 4)):
                advice.append(_advise(*versions.case_of(finding)))
    return Suggestions(report, tuple(advice))


class _Versions:
    """Loads the application under other manifests, each time with the report's rules and functionalities."""

    def __init__(self, bench: Bench, project: Project, report: Report, place: Span) -> None:
        self._bench, self._project, self._report, self._place = bench, project, report, place
        self._manifest = project.inputs.manifest.written()
        self._names = [each.name for each in report.functionalities]
        self._monolith = cache(lambda: load_with(bench, monolith_of(self._manifest, project.system)))
        self._judges: dict[bool, Judge] = {}

    def case_of(self, finding: Finding) -> tuple[Case, Judge]:
        """Where the search chose the faults, what needs none is remedied with none."""
        report, timeout = self._report, self._bench.choices.timeout
        faultless = report.inferred and finding.violation.cause is not Cause.FAULT
        if faultless not in self._judges:
            system = replace(report.system, faults=frozenset()) if faultless else report.system
            self._judges[faultless] = Judge(viewed(self._project, system, report.functionalities), report, timeout)
        judge = self._judges[faultless]
        case = Case(judge.project, finding.invariant, finding.violation, self._place, None, None, timeout)
        if not is_split(self._manifest):
            case = replace(case, monolith=partial(self._whole, judge.project), with_cuts=self._with_cuts)
        return case, judge

    def _whole(self, split: Project) -> Project:
        monolith, lost = self._monolith(), self._project.system.invariants
        stated = {each.name for each in monolith.system.invariants}
        rules = tuple(each for each in split.system.invariants if each.name in stated or each not in lost)
        system = replace(split.system, schema=monolith.system.schema, services=monolith.system.services)
        monolith.read(self._names)
        return viewed(monolith, replace(system, invariants=rules), monolith.so_far(self._names))

    def _with_cuts(self, cuts: Sequence[Json]) -> Project:
        project = load_with(self._bench, self._manifest | {"cuts": list(cuts)})
        project.read(self._names)
        return viewed(project, project.system, project.so_far(self._names))


def _advise(case: Case, judge: Judge) -> Advice:
    tried: list[Remedy] = []
    failed: list[Remedy] = []
    kept: list[Checked] = []

    def try_in_turn(remedies: Iterator[Remedy]) -> None:
        with suppress(UndecidedError):  # A remedy that cannot be checked is not offered.
            for remedy in remedies:
                deadline.check()
                with suppress(InputError):  # Nor is a what-if that the code does not allow.
                    tried.append(remedy)
                    if checked := judge.check(remedy, Finding(case.invariant, case.violation)):
                        kept.append(checked)
                        return
                    failed.append(remedy)

    cut_short = False
    try:
        for propose in _PROPOSERS:
            try_in_turn(propose(case))
        # Once something works, a pair is worth trying only if both its parts are cheaper.
        cheapest = min((_BY_COST.index(each.remedy.measure) for each in kept), default=len(_BY_COST))
        try_in_turn(islice(_pairs(case, list(failed), judge, _BY_COST[cheapest:]), _MOST_PAIRS))
    except deadline.OutOfTime:
        cut_short = True
    kept.sort(key=lambda each: _BY_COST.index(each.remedy.measure))
    return Advice(case.invariant, case.violation, tuple(kept), len(set(tried)), cut_short)


def _pairs(case: Case, failed: Sequence[Remedy], judge: Judge, left_out: Sequence[Measure]) -> Iterator[Remedy]:
    """Two remedies of different kinds, neither of which is enough."""
    seen: set[frozenset[str]] = set()
    for first in (each for each in failed if each.measure not in (*left_out, Measure.TURNS_BY_KEY, Measure.TURNS)):
        variant = judge.variant(first)
        for second in (each for propose in _STACKING for each in propose(replace(case, project=variant))):
            both = frozenset((first.title, second.title))
            if second.measure not in (first.measure, *left_out) and both not in seen:
                seen.add(both)
                yield first.followed_by(second)
