"""Analyzes the monolith and each decomposition under the same rules, and works out what each gives up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from invcheck.api import analyze
from invcheck.commands.compare.manifests import MONOLITH, as_file, full_form, is_split, monolith_of, with_sources_of
from invcheck.explain.transactions import local_transactions
from invcheck.project import Overrides, load
from invcheck.project.files import MANIFEST
from invcheck.report.data import Json
from invcheck.results import Report, Status, Verdict
from invcheck.search.anomalies import Survey, find_anomalies
from invcheck_ir.program import Execute, Functionality, executions
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Invariant, System
from invcheck_ir.walk import tables_in


@dataclass(frozen=True)
class Design:
    """One way to share the tables out, and all that was found with it."""

    name: str
    report: Report
    survey: Survey


@dataclass(frozen=True)
class Losses:
    """What a design gives up, against the monolith."""

    broken: tuple[Verdict, ...]
    unknown: tuple[Verdict, ...]
    cuts: Mapping[str, int]  # The functionalities that have more local transactions, with how many they now have.
    foreign_keys: tuple[Invariant, ...]
    joins: Mapping[Span, tuple[str, ...]]  # The statements that use several services, with their tables.


@dataclass(frozen=True)
class Comparison:
    monolith: Design
    decompositions: tuple[Design, ...]

    @property
    def designs(self) -> tuple[Design, ...]:
        return self.monolith, *self.decompositions

    def losses(self, design: Design) -> Losses:
        whole, split = self.monolith.report, design.report
        before = {each.invariant.name: each.status for each in whole.verdicts}
        worse = [
            each for each in split.verdicts if before.get(each.invariant.name) not in (Status.VIOLATED, each.status)
        ]
        uncut = {each.name: each for each in whole.functionalities}
        counts = {
            each.name: _cut_into(each, split.system, uncut[each.name], whole.system)
            for each in split.functionalities
            if each.name in uncut
        }
        statements = (execute for each in split.functionalities for execute in executions(each.body))
        return Losses(
            tuple(each for each in worse if each.status is Status.VIOLATED),
            tuple(each for each in worse if each.status is Status.UNKNOWN),
            {name: number for name, number in counts.items() if number},
            tuple(each for each in split.system.invariants if each.name not in before),
            {each.span: tables_in(each.sql.statement) for each in statements if _straddles(each, split.system)},
        )

    @property
    def exit_status(self) -> int:
        """Only invariants count. Nearly every decomposition has some anomaly."""
        losses = [self.losses(each) for each in self.decompositions]
        return 1 if any(each.broken for each in losses) else 3 if any(each.unknown for each in losses) else 0


def compare(
    app: Path,
    files: Sequence[Path],
    config: Path | None,
    overrides: Overrides,
    timeout: float,
    progress: Callable[[str], None],
) -> Comparison:
    """Each decomposition takes the settings that it lacks from the app's manifest, and the invariants of all."""
    base = config or (app / MANIFEST if (app / MANIFEST).exists() else None)
    every = list(dict.fromkeys([base, *files] if base else files))
    forms = {file: full_form(file) for file in every}
    if split := next((file for file in files if is_split(forms[file])), None):
        raise InputError(already_split(split))
    rules = {"invariants": _all_invariants([forms[file] for file in every])}
    shared = forms[base] if base else {}

    def examine(name: str, manifest: Json) -> Design:
        def tell(message: str) -> None:
            progress(f"{name}: {message}")

        with as_file(manifest) as file:
            try:
                project = load(app, file, overrides)
            except InputError:
                for each in every:  # These name the place in the user's own file.
                    load(app, each, overrides)
                raise
            report = analyze(app, config=file, timeout=timeout, progress=tell, **asdict(overrides))
        return Design(name, report, find_anomalies(project, timeout, tell))

    names = [file.name if [each.name for each in files].count(file.name) == 1 else str(file) for file in files]
    manifests = [{**shared, **with_sources_of(shared, forms[file]), **rules} for file in files]
    designs = [examine(name, manifest) for name, manifest in zip(names, manifests, strict=True)]
    widest = max(range(len(designs)), key=lambda index: len(designs[index].report.system.schema))
    return Comparison(examine(MONOLITH, monolith_of(manifests[widest], designs[widest].report.system)), tuple(designs))


def already_split(manifest: Path) -> Diagnostic:
    message = "these services have their own sources, so their tables cannot be shared out in another way"
    return Diagnostic("already-split", message, Span(str(manifest)), "use `invcheck anomalies` or `invcheck suggest`")


def _all_invariants(manifests: Sequence[Json]) -> list[Json]:
    """Each rule once, under the first name that it has."""
    rules: dict[tuple[str, str], Json] = {}
    for spec in (spec for manifest in manifests for spec in manifest.get("invariants", ())):
        taken = {each["name"] for each in rules.values()}
        names = (spec["name"] + f" ({number})" * (number > 1) for number in count(1))
        rules.setdefault((spec["kind"], spec["rule"]), {**spec, "name": next(n for n in names if n not in taken)})
    return list(rules.values())


def _cut_into(split: Functionality, system: System, whole: Functionality, monolith: System) -> int:
    """How many local transactions it has; 0 if the decomposition adds none."""
    before = {each.span for each in local_transactions(whole, monolith)}
    listed = local_transactions(split, system)
    # Branches within one service are listed apart when a cut might lie between them, though none does.
    number = sum(
        not at or each.span in before or each.service != listed[at - 1].service for at, each in enumerate(listed)
    )
    return number if number > len(before) else 0


def _straddles(execute: Execute, system: System) -> bool:
    return len({system.schema[table].service for table in tables_in(execute.sql.statement)}) > 1
