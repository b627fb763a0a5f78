"""Asks each set of requests that can conflict for its cycles, and keeps those that show again in a replay."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations_with_replacement, pairwise, permutations

from invcheck.explain.cycles import Cycle, Name, Place, cycles_of
from invcheck.project import Project
from invcheck.replay import ReplayError, replay
from invcheck.runtime import Dispatcher, Executor, Workspace
from invcheck.runtime.dispatch import reason_for
from invcheck.runtime.work import Failure
from invcheck.search import sizing
from invcheck.search.confirm import violation_id
from invcheck.search.relevance import Requests, contains
from invcheck.search.vacuity import check_rules
from invcheck_ir.footprint import Footprint, functionality_footprint
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import System
from invcheck_ir.trace import Trace
from invcheck_ir.values import Row
from invcheck_smt import NoRoomError, Run, UndecidedError
from invcheck_smt.questions.cycles import FINISHED, CycleQuestion, Tangle


@dataclass(frozen=True, order=True)
class Site:
    """A local transaction of a functionality."""

    functionality: str
    span: Span  # Of its first statement.
    handler: str
    service: str


@dataclass(frozen=True)
class Anomaly:
    id: str
    sites: tuple[Site, ...]  # Those that its cycle runs through, sorted.
    cycle: Cycle
    trace: Trace

    @property
    def functionalities(self) -> Requests:
        return tuple(sorted(request.functionality.name for request in self.trace.requests))


@dataclass(frozen=True)
class Survey:
    system: System
    functionalities: tuple[Functionality, ...]
    anomalies: tuple[Anomaly, ...]  # One of each name for each group of local transactions.
    open_questions: tuple[Diagnostic, ...]
    sources: Mapping[str, str]

    @property
    def groups(self) -> dict[tuple[Site, ...], list[Anomaly]]:
        groups: dict[tuple[Site, ...], list[Anomaly]] = {}
        for each in self.anomalies:
            groups.setdefault(each.sites, []).append(each)
        return groups

    @property
    def is_complete(self) -> bool:
        return bool(self.functionalities) and not self.open_questions and all(f.analyzed for f in self.functionalities)

    @property
    def exit_status(self) -> int:
        return 1 if self.anomalies else 0 if self.is_complete else 3


@dataclass(frozen=True)
class _Hunt:
    """Its answer is the runs that it found, and why there may be more."""

    functionalities: tuple[Functionality, ...]

    @property
    def label(self) -> str:
        return "Looking for cycles in " + " + ".join(each.name for each in self.functionalities)

    def run(self, workspace: Workspace) -> tuple[list[Tangle], str]:
        tangles: list[Tangle] = []
        try:
            for each in CycleQuestion(Run(workspace.initial(), self.functionalities), workspace.timeout).tangles():
                tangles.append(each)  # One by one, to keep those found before a time limit.
        except NoRoomError:
            return tangles, "its loops over rows keep adding rows"
        except UndecidedError as error:
            return tangles, str(error)
        return tangles, ""

    def undecided(self, failure: Failure | UndecidedError) -> tuple[list[Tangle], str]:
        return [], reason_for(failure)


def find_anomalies(project: Project, timeout: float, progress: Callable[[str], None]) -> Survey:
    """Of runs with no fault. A set of requests is left out if a part of it has an anomaly already."""
    system = replace(project.system, faults=frozenset())
    footprints = {
        each.name: functionality_footprint(each, system.schema)
        for each in sizing.for_any_requests(project)
        if each.analyzed
    }
    found: dict[str, Anomaly] = {}
    questions: list[Diagnostic] = []
    with Executor(jobs=None, progress=progress) as executor:
        dispatcher = Dispatcher(system, timeout, executor)
        valid_rows, _ = check_rules(system, dispatcher)
        for size in range(2, system.bounds.requests + 1):
            known = {each.functionalities for each in found.values()}
            hunts = [
                _Hunt(sizing.for_requests(project, requests))
                for requests in combinations_with_replacement(sorted(footprints), size)
                if _can_close([footprints[name] for name in requests])
                if not any(contains(requests, smaller) for smaller in known)
            ]
            questions += (gap.problem for hunt in hunts for each in hunt.functionalities for gap in each.gaps)
            hunts = [hunt for hunt in hunts if all(each.analyzed for each in hunt.functionalities)]
            outcomes: list[list[Anomaly | Diagnostic]] = [[] for _ in hunts]
            for at, (tangles, undecided) in dispatcher.as_done(hunts):
                if undecided:
                    hint = "raise --timeout, or lower the bounds"
                    outcomes[at].append(_question(hunts[at], "undecided", undecided, hint))
                outcomes[at] += (each for one in tangles for each in _confirm(system, valid_rows, hunts[at], one))
            for each in chain.from_iterable(outcomes):
                if isinstance(each, Diagnostic):
                    questions.append(each)
                elif each.id not in found or len(each.trace.steps) < len(found[each.id].trace.steps):
                    found[each.id] = each
    anomalies = sorted(found.values(), key=lambda each: (each.sites, list(Name).index(each.cycle.name)))
    return Survey(system, project.functionalities, tuple(anomalies), tuple(dict.fromkeys(questions)), project.sources)


def site_of(trace: Trace, place: Place) -> Site:
    step = trace.steps[place[0]]
    first = next(each for each in trace.steps if each.transaction == step.transaction)
    return Site(trace.requests[step.thread.request].functionality.name, first.span, step.handler, step.service)


def _can_close(footprints: Sequence[Footprint]) -> bool:
    """The requests can stand in a ring in which each conflicts with the next."""
    first, *others = footprints
    return any(
        all(a.writes & (b.reads | b.writes) or b.writes & a.reads for a, b in pairwise((first, *ring, first)))
        for ring in permutations(others)
    )


def _confirm(
    system: System, valid_rows: Mapping[str, tuple[Row, ...]], hunt: _Hunt, tangle: Tangle
) -> Iterator[Anomaly | Diagnostic]:
    others = {table: rows for table, rows in valid_rows.items() if table not in tangle.tables}
    try:
        trace = replay(system, FINISHED, replace(tangle.witness, initial={**tangle.witness.initial, **others}))
    except ReplayError as error:
        reason = f"the solver found a cycle, but its run did not replay: {error}"
        yield _question(hunt, "not-replayed", reason, "please report this with the application")
        return
    cycles: dict[tuple[Site, ...], Cycle] = {}
    for cycle in cycles_of(trace, system.schema):
        sites = {site_of(trace, end) for arc in cycle.arcs for end in (arc.earlier, arc.later)}
        cycles.setdefault(tuple(sorted(sites)), cycle)
    if not cycles:
        reason = "the solver found a cycle, but in the replay one of its writes made no difference to its reader"
        yield _question(
            hunt, "not-replayed", reason, "with other rows it might; read these functionalities side by side"
        )
    for through, cycle in cycles.items():
        places = [f"{site.functionality} {site.span}:{site.span.column}" for site in through]
        yield Anomaly(violation_id(cycle.name.value, places), through, cycle, trace)


def _question(hunt: _Hunt, code: str, reason: str, hint: str) -> Diagnostic:
    names = " + ".join(each.name for each in hunt.functionalities)
    return Diagnostic(code, f"{names}: {reason}", hunt.functionalities[0].span, hint)
