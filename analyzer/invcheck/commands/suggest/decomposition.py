"""The finest decompositions of an application as manifests, with the replayed violation behind each merger."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from invcheck.commands.bench import Choices, open_bench, viewed
from invcheck.commands.compare.comparison import already_split
from invcheck.commands.compare.manifests import is_split, load_with, monolith_of, regrouped
from invcheck.commands.suggest.search import UNAIDED_BUDGET
from invcheck.commands.suggest.splits import Bond, Split, Splitter, given_bonds, groups_of
from invcheck.commands.suggest.variants import Variant
from invcheck.explain.story import Story, tell
from invcheck.inference import Inferred
from invcheck.project.files import check_app, locate_manifest
from invcheck.report.data import Json, dump
from invcheck.results import Report, Status, Violation
from invcheck.runtime import Dispatcher
from invcheck.search import sizing
from invcheck.search.anomalies import read_in_time
from invcheck.search.confirm import Confirmer
from invcheck.search.jobs import Job
from invcheck.search.slicing import sliced
from invcheck.search.vacuity import check_rules
from invcheck_ir import deadline
from invcheck_ir.schema import Schema
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_sql import suggest


@dataclass(frozen=True)
class Pins:
    together: Sequence[Sequence[str]] = ()
    apart: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Proposal:
    split: Split
    manifest: Json


@dataclass(frozen=True)
class Proposals:
    monolith: Report
    proposals: tuple[Proposal, ...]
    dead_ends: tuple[Bond, ...]  # With no proposal, the bonds that the pins forbid.
    stories: Mapping[Bond, Story]  # A breakage that has none is one that the solver could not settle.
    cut_short: bool  # The budget ended before any was found.

    @property
    def excused(self) -> list[str]:
        """The invariants that the monolith itself is not known to keep."""
        return _excused(self.monolith)

    @property
    def exit_status(self) -> int:
        unsure = any(each.status is Status.UNKNOWN for each in self.monolith.verdicts)
        unread = not all(each.analyzed for each in self.monolith.functionalities)
        if not self.proposals:
            return 3 if self.cut_short else 1
        return 3 if unsure or unread else 0


def decompose(
    app: Path, config: Path | None, choices: Choices, pins: Pins, most: int, progress: Callable[[str], None]
) -> Proposals:
    check_app(app)
    file, timeout = locate_manifest(app, config, []), choices.timeout
    with open_bench(app, choices, progress, math.inf if file else UNAIDED_BUDGET) as bench:
        given = bench.load(config)
        schema, manifest = given.system.schema, given.inputs.manifest.written()
        if is_split(manifest):
            raise InputError(already_split(file or app))
        together = [Bond(_tables(each, schema, "--together"), "--together names them") for each in pins.together]
        apart = [_tables(each, schema, "--apart") for each in pins.apart]
        with deadline.within(deadline.remaining() / 2):
            whole = monolith_of(manifest if file else manifest | _as_stated(bench.infer(given)), given.system)
            loaded = load_with(bench, whole)
            report = bench.analyze(loaded)
            functionalities = read_in_time(loaded, bench.names(loaded))
        report = replace(report, functionalities=functionalities)
        monolith = viewed(loaded, loaded.system, functionalities)
        unchosen = {each.name for each in report.system.invariants} - {e.invariant.name for e in report.verdicts}
        splitter = Splitter(monolith, [*_excused(report), *unchosen], apart, timeout, progress)
        splits = splitter.finest([*together, *given_bonds(monolith)], most)
        dead_ends = () if splits or splitter.cut_short else tuple(splitter.dead_ends[:1])
        stories = {
            bond: story
            for bond in dict.fromkeys([*(bond for each in splits for bond in each.bonds), *dead_ends])
            if bond.breakage and (story := _replayed(splitter.variant(bond.without), bond, timeout))
        }
    proposals = (Proposal(each, regrouped(whole, monolith.system, groups_of(each.partition))) for each in splits)
    return Proposals(report, tuple(proposals), dead_ends, stories, splitter.cut_short and not splits)


def _as_stated(inferred: Inferred) -> Json:
    """The keys of a manifest that states these rules and facts."""
    invariants = [
        {"name": each.name, "kind": each.kind.value, "rule": each.rule.text, "except": sorted(each.exempt)}
        for each in inferred.invariants
    ]
    return {"invariants": invariants, "assume": [each.text for each in inferred.facts]}


def write_manifest(folder: Path, manifest: Json) -> Path:
    """Under the first name that is free, unless a file there has these very contents."""
    content = dump(manifest).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / f"decomposition-{number}.json" for number in count(1))
        path = next(
            p for p in paths if not (p.exists() or p.is_symlink()) or (p.is_file() and p.read_bytes() == content)
        )
        if not path.exists():
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        message, hint = f"cannot take the manifests: {error.strerror}", "choose another folder with --out"
        raise InputError(Diagnostic("report-folder", message, Span(str(folder)), hint)) from error
    return path


def _excused(monolith: Report) -> list[str]:
    """Code that was not read leaves a rule unknown, but the rest of the code can still be held to it."""
    unread = {gap.problem for each in monolith.functionalities for gap in each.gaps}
    return [each.invariant.name for each in monolith.verdicts if each.violations or set(each.open_questions) - unread]


def _tables(names: Sequence[str], schema: Schema, option: str) -> tuple[str, ...]:
    tables = tuple(dict.fromkeys(name.strip().lower() for name in names))
    for name in (name for name in tables if name not in schema):
        raise InputError(
            Diagnostic("unknown-table", f"no service has a table '{name}'", Span(option), suggest(name, schema))
        )
    if len(tables) < 2:
        raise InputError(Diagnostic("bad-pin", "name at least two tables", Span(option), "put commas between them"))
    return tables


def _replayed(variant: Variant, bond: Bond, timeout: float) -> Story | None:
    assert bond.breakage
    system = variant.system
    invariant = next(each for each in system.invariants if each.name == bond.breakage.invariant)
    lowered = sizing.for_requests(variant, bond.breakage.requests)
    job = Job(tuple(sliced(each, system) for each in lowered), (invariant,))
    dispatcher = Dispatcher(system, timeout)
    confirmer = Confirmer(system, check_rules(system, dispatcher)[0], None)
    findings = dispatcher.run([job])[0][0].findings
    results = (confirmer.confirm(invariant, each.about(lowered), 0, True, None) for each in findings)
    return next((tell(each, invariant, system) for each in results if isinstance(each, Violation)), None)
