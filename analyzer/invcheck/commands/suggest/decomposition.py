"""The finest decompositions of an application as manifests, with the replayed violation behind each merger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from invcheck.api import analyze
from invcheck.commands.compare.comparison import already_split
from invcheck.commands.compare.manifests import as_file, full_form, is_split, monolith_of, regrouped
from invcheck.commands.suggest.splits import Bond, Split, Splitter, given_bonds, groups_of
from invcheck.commands.suggest.variants import Variant
from invcheck.explain.story import Story, tell
from invcheck.project import Overrides, load
from invcheck.project.files import find_manifest
from invcheck.report.data import Json, dump
from invcheck.results import Report, Status, Violation
from invcheck.runtime import Dispatcher
from invcheck.search import sizing
from invcheck.search.confirm import Confirmer
from invcheck.search.jobs import Job
from invcheck.search.vacuity import check_rules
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

    @property
    def excused(self) -> list[str]:
        """The invariants that the monolith itself is not known to keep."""
        return _excused(self.monolith)

    @property
    def exit_status(self) -> int:
        unsure = any(each.status is Status.UNKNOWN for each in self.monolith.verdicts)
        unread = not all(each.analyzed for each in self.monolith.functionalities)
        return 1 if not self.proposals else 3 if unsure or unread else 0


def decompose(
    app: Path,
    config: Path | None,
    overrides: Overrides,
    pins: Pins,
    most: int,
    timeout: float,
    progress: Callable[[str], None],
) -> Proposals:
    system = load(app, config, overrides).system
    file = find_manifest(app, config)
    manifest = full_form(file)
    if is_split(manifest):
        raise InputError(already_split(file))
    together = [Bond(_tables(each, system.schema, "--together"), "--together names them") for each in pins.together]
    apart = [_tables(each, system.schema, "--apart") for each in pins.apart]
    whole = monolith_of(manifest, system)
    with as_file(whole) as written:
        monolith = load(app, written, overrides)
        report = analyze(app, config=written, timeout=timeout, progress=progress, **asdict(overrides))
    splitter = Splitter(monolith, _excused(report), apart, timeout, progress)
    splits = splitter.finest([*together, *given_bonds(monolith)], most)
    dead_ends = () if splits else tuple(splitter.dead_ends[:1])
    stories = {
        bond: story
        for bond in dict.fromkeys([*(bond for each in splits for bond in each.bonds), *dead_ends])
        if bond.breakage and (story := _replayed(splitter.variant(bond.without), bond, timeout))
    }
    proposals = (Proposal(each, regrouped(whole, monolith.system, groups_of(each.partition))) for each in splits)
    return Proposals(report, tuple(proposals), dead_ends, stories)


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
    job = Job(sizing.for_requests(variant, bond.breakage.requests), (invariant,))
    dispatcher = Dispatcher(system, timeout)
    confirmer = Confirmer(system, check_rules(system, dispatcher)[0], None)
    findings = dispatcher.run([job])[0][0].findings
    results = (confirmer.confirm(invariant, each, 0, True, None) for each in findings)
    return next((tell(each, invariant, system) for each in results if isinstance(each, Violation)), None)
