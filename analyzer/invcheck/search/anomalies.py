"""Asks each set of requests that can conflict for its cycles, and keeps those that show again in a replay.

With no time limit there is one turn, which settles every set. With one, the turns repeat with more patience, and each
begins with a glance at the large sets. Bodies are not sliced: a query whose rows go only to the user is part of an
anomaly too. A functionality with gaps is searched as if they were harmless, and keeps the survey from being complete.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, islice, pairwise, permutations

from invcheck.explain.cycles import Cycle, Name, Place, cycles_of
from invcheck.explain.transactions import local_transactions
from invcheck.project import Project
from invcheck.project.lowerings import NOT_READ, not_read
from invcheck.replay import ReplayError, replay
from invcheck.runtime import Dispatcher, Executor, Pace, Workspace, statements_in
from invcheck.runtime.work import Failure
from invcheck.search import sizing
from invcheck.search.cast import is_passable
from invcheck.search.confirm import violation_id
from invcheck.search.jobs import Answer, is_large, narrow_run
from invcheck.search.relevance import Requests, body_footprint, contains
from invcheck.search.slicing import with_short_lists
from invcheck.search.vacuity import check_rules
from invcheck_ir import deadline
from invcheck_ir.footprint import EXISTENCE, Footprint
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import System
from invcheck_ir.trace import Trace
from invcheck_smt import NoRoomError, Run, UndecidedError, inserts
from invcheck_smt.questions.cycles import FINISHED, CycleQuestion, Tangle

_FIRST_PATIENCE = 4.0  # Seconds for each piece of work in the first turn.
_BATCH = 16  # Sets that are lowered before any of them is asked.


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

    @property
    def rests_on(self) -> tuple[Diagnostic, ...]:
        """The code of its requests that was not read, and is taken to do no harm."""
        return tuple(dict.fromkeys(gap.problem for each in self.trace.requests for gap in each.functionality.gaps))


@dataclass(frozen=True)
class Survey:
    system: System
    functionalities: tuple[Functionality, ...]
    anomalies: tuple[Anomaly, ...]  # One of each name for each group of local transactions.
    open_questions: tuple[Diagnostic, ...]
    sources: Mapping[str, str]
    settled: frozenset[Requests]  # The sets of requests that the solver searched to the end.
    schedules: int  # The orders of the local transactions, over all sets of two or more requests.
    searched: int  # Those of the settled sets. In a complete survey, the others can have no new anomaly.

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
    narrow: bool  # It is a glance, with few rows, which stops at the first cycle.

    @property
    def label(self) -> str:
        return "Looking for cycles in " + " + ".join(each.name for each in self.functionalities)

    def run(self, workspace: Workspace) -> tuple[list[Tangle], Answer]:
        tangles: list[Tangle] = []
        try:
            for each in islice(self._tangles(workspace), 1 if self.narrow else None):
                tangles.append(each)  # One by one, to keep those found before a time limit.
        except NoRoomError:
            return tangles, Answer(undecided="its loops over rows keep adding rows")
        except UndecidedError as error:
            workspace.hurried = True
            return tangles, Answer(undecided=str(error), late=not deadline.remaining())
        except deadline.OutOfTime:
            return tangles, Answer(late=True)
        return tangles, Answer()

    def undecided(self, failure: Failure | UndecidedError) -> tuple[list[Tangle], Answer]:
        return [], Answer.failed(failure)

    def _tangles(self, workspace: Workspace) -> Iterator[Tangle]:
        if not self.narrow:
            yield from CycleQuestion(Run(workspace.initial(), self.functionalities), workspace.timeout).tangles()
            return
        for whole in {each.name: at for at, each in enumerate(self.functionalities)}.values():
            run = narrow_run(workspace.system, self.functionalities, whole)
            yield from CycleQuestion(run, workspace.timeout).tangles()


@dataclass(frozen=True)
class Effort:
    """How much is spent on the sets with large requests, which take nearly all of the time."""

    seconds: float = math.inf
    first: frozenset[Requests] = frozenset()  # These are asked before the others.


_EVERYTHING = Effort()


def find_anomalies(
    project: Project,
    timeout: float,
    executor: Executor | None = None,
    names: Sequence[str] | None = None,
    effort: Effort = _EVERYTHING,
) -> Survey:
    """Search the runs with no fault, until all is settled or the enclosing deadline ends.

    `names` narrows the entry points. A set of requests is left out if a part of it has an anomaly already.
    """
    surveyor = _Surveyor(project, list(project.entries if names is None else names), timeout, executor, effort)
    patience = math.inf if deadline.remaining() == math.inf else _FIRST_PATIENCE
    while not surveyor.turn(Pace(patience)) and deadline.remaining() and patience < math.inf:
        patience *= 3
    return surveyor.survey()


def read_in_time(project: Project, names: Sequence[str], patience: float = math.inf) -> tuple[Functionality, ...]:
    """Lower these entry points in at most half of the time that is left. Those that write come first."""
    with deadline.within(deadline.remaining() / 2):
        ordered = sorted(names, key=lambda name: project.effects(name).writes == frozenset())
        project.read(ordered, Pace(min(patience, max(2 * _FIRST_PATIENCE, deadline.remaining() / 10))))
    return project.so_far(names)


class _Surveyor:
    def __init__(
        self, project: Project, names: Sequence[str], timeout: float, executor: Executor | None, effort: Effort
    ) -> None:
        self._first = effort.first
        self._spare = effort.seconds  # What is left for large sets.
        self._project = project
        self._names = names
        self._system = replace(project.system, faults=frozenset())
        self._dispatcher = Dispatcher(self._system, timeout, executor)
        self._valid_rows, _ = check_rules(self._system, self._dispatcher)
        self._functionalities: tuple[Functionality, ...] = ()
        self._found: dict[str, Anomaly] = {}
        self._questions: list[Diagnostic] = []
        self._glanced: set[Requests] = set()
        self._asked: set[Requests] = set()  # Asking these again would tell no more.
        self._settled: set[Requests] = set()
        self._given_up: set[Requests] = set()  # The large sets for which no time was left.
        self._waiting: list[Requests] = []
        self._finished = False

    def turn(self, pace: Pace) -> bool:
        """Ask what is open, and say whether that was all."""
        self._functionalities = read_in_time(self._project, self._names, 2 * pace.patience)
        members = {each.name: each for each in self._functionalities if is_passable(each)}
        footprints = {name: body_footprint(each, self._system.schema) for name, each in members.items()}
        if not self._ask_all(members, footprints, pace):
            return False
        # Where requests insert rows, a loop may go on into code that the first lowering lacks.
        roomier = () if self._given_up else self._roomier(members, footprints, pace)
        footprints |= {each.name: footprints[each.name] | body_footprint(each, self._system.schema) for each in roomier}
        problems = [gap.problem for each in (*self._functionalities, *roomier) for gap in each.gaps]
        self._finished = self._ask_all(members, footprints, pace) and all(e.code != NOT_READ for e in problems)
        self._note_new_gaps(roomier)
        return self._finished

    def survey(self) -> Survey:
        questions = list(dict.fromkeys(self._questions))
        if self._given_up or not self._finished:
            number = len(self._given_up.union(self._waiting))
            left = f", with {number} sets of requests to go (raise --budget)" * (number > 1)
            questions.append(replace(not_read("", Span(".")), message=f"the time ended the search{left}"))
        lengths = {each.name: len(local_transactions(each, self._system)) for each in self._functionalities}
        return Survey(
            self._system,
            self._functionalities,
            tuple(sorted(self._found.values(), key=lambda each: (each.sites, list(Name).index(each.cycle.name)))),
            tuple(questions),
            self._project.sources,
            frozenset(self._settled),
            _all_schedules(filter(None, lengths.values()), self._system.bounds.requests),
            sum(_schedules([lengths[name] for name in requests]) for requests in self._settled),
        )

    def _ask_all(self, members: Mapping[str, Functionality], footprints: Mapping[str, Footprint], pace: Pace) -> bool:
        """Smaller sets come first, and of one size the cheapest. Returns whether none is left waiting."""
        costs = {name: statements_in(each) for name, each in members.items()}
        heavy = {name for name, each in members.items() if is_large([each])}
        for size in range(2, self._system.bounds.requests + 1):
            sets = sorted(self._open_sets(footprints, size), key=lambda each: sum(costs[name] for name in each))
            large = [each for each in sets if heavy.intersection(each)]
            self._settle([each for each in sets if heavy.isdisjoint(each)], pace)
            began = time.monotonic()
            with deadline.within(self._spare):
                self._ask_large(sorted(large, key=lambda each: each not in self._first), members, pace)
            self._spare -= time.monotonic() - began
            if self._spare < math.inf and (self._spare <= 0 or pace.patience == math.inf):
                self._given_up.update(each for each in large if each not in self._asked)
            self._waiting = [each for each in sets if each not in self._asked and each not in self._given_up]
            if self._waiting or not deadline.remaining():
                return False
        return True

    def _ask_large(self, sets: Sequence[Requests], members: Mapping[str, Functionality], pace: Pace) -> None:
        """Where time is limited, each gets a glance before any is settled."""
        if 0 < deadline.remaining() < math.inf:
            fresh = [tuple(members[name] for name in each) for each in sets if each not in self._glanced]
            self._ask(fresh, Pace(min(pace.patience, deadline.remaining() / 3)), narrow=True)
        self._settle(sets, pace)

    def _settle(self, sets: Sequence[Requests], pace: Pace) -> None:
        for start in range(0, len(sets), _BATCH):
            if deadline.remaining():
                batch = sets[start : start + _BATCH]
                self._ask([sizing.for_requests(self._project, each, pace=pace) for each in batch], pace)

    def _open_sets(self, footprints: Mapping[str, Footprint], size: int) -> Iterator[Requests]:
        known = {each.functionalities for each in self._found.values() if len(each.functionalities) < size}
        for requests in combinations_with_replacement(sorted(footprints), size):
            if size > 2 and not deadline.remaining():
                return
            is_open = requests not in self._asked and _can_close([footprints[name] for name in requests])
            if is_open and not any(contains(requests, smaller) for smaller in known):
                yield requests

    def _roomier(
        self, members: Mapping[str, Functionality], footprints: Mapping[str, Footprint], pace: Pace
    ) -> tuple[Functionality, ...]:
        growing = {table for each in footprints.values() for table, column in each.writes if column == EXISTENCE}
        cramped = [n for n, e in members.items() if not e.covered and sizing.can_overflow(self._system, e, growing)]
        most: Counter[str] = Counter()
        for each in members.values() if cramped else ():
            most |= Counter(inserts(self._system, [each]))

        def capacity(table: str) -> int:
            return self._system.bounds.rows + most[table] * self._system.bounds.requests

        self._project.prepare(cramped, capacity, pace)
        return tuple(self._project.lower(name, capacity) for name in cramped)

    def _note_new_gaps(self, lowered: Iterable[Functionality]) -> None:
        known = {gap.problem for each in self._functionalities for gap in each.gaps}
        problems = (gap.problem for each in lowered for gap in each.gaps)
        self._questions += (each for each in problems if each not in known and each.code != NOT_READ)

    def _ask(self, sets: Sequence[tuple[Functionality, ...]], pace: Pace, narrow: bool = False) -> None:
        for lowered in sets:
            self._note_new_gaps(lowered)
            if any(not gap.passable and gap.problem.code != NOT_READ for each in lowered for gap in each.gaps):
                self._asked.add(_names(lowered))
        sets = [lowered for lowered in sets if all(map(is_passable, lowered))]
        hunts = [_Hunt(tuple(_bare(each, narrow) for each in lowered), narrow) for lowered in sets]
        outcomes = dict(self._dispatcher.as_done(hunts, pace))
        for at, lowered in enumerate(sets):
            tangles, answer = outcomes[at]
            with deadline.afresh(math.inf):
                doubts = [doubt for tangle in tangles for doubt in self._confirm(lowered, tangle)]
            if answer.late:
                continue
            (self._glanced if narrow else self._asked).add(_names(lowered))
            if answer.undecided:
                doubts.append(_question(lowered, "undecided", answer.undecided, "raise --timeout, or lower the bounds"))
            if not narrow:
                self._questions += doubts
                self._settled.update([] if answer.undecided else [_names(lowered)])

    def _confirm(self, lowered: Sequence[Functionality], tangle: Tangle) -> list[Diagnostic]:
        """Replay a run and keep its anomalies. Returns why it has none."""
        others = {table: rows for table, rows in self._valid_rows.items() if table not in tangle.tables}
        requests = (replace(e, functionality=f) for e, f in zip(tangle.witness.requests, lowered, strict=True))
        witness = replace(tangle.witness, initial={**tangle.witness.initial, **others}, requests=tuple(requests))
        try:
            trace = replay(self._system, FINISHED, witness)
        except ReplayError as error:
            reason = f"the solver found a cycle, but its run did not replay: {error}"
            return [_question(lowered, "not-replayed", reason, "please report this with the application")]
        cycles: dict[tuple[Site, ...], Cycle] = {}
        for cycle in cycles_of(trace, self._system.schema):
            sites = {site_of(trace, end) for arc in cycle.arcs for end in (arc.earlier, arc.later)}
            cycles.setdefault(tuple(sorted(sites)), cycle)
        for through, cycle in cycles.items():
            places = [f"{site.functionality} {site.span}:{site.span.column}" for site in through]
            identity = violation_id(cycle.name.value, places)
            if identity not in self._found or len(trace.steps) < len(self._found[identity].trace.steps):
                self._found[identity] = Anomaly(identity, through, cycle, trace)
        reason = "the solver found a cycle, but in the replay one of its writes made no difference to its reader"
        hint = "with other rows it might; read these functionalities side by side"
        return [] if cycles else [_question(lowered, "not-replayed", reason, hint)]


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


def _bare(functionality: Functionality, narrow: bool) -> Functionality:
    return replace(with_short_lists(functionality) if narrow else functionality, gaps=())


def _names(functionalities: Sequence[Functionality]) -> Requests:
    return tuple(each.name for each in functionalities)


def _schedules(lengths: Sequence[int]) -> int:
    """The orders in which requests with these numbers of local transactions can run."""
    return math.factorial(sum(lengths)) // math.prod(map(math.factorial, lengths))


def _all_schedules(lengths: Iterable[int], most: int) -> int:
    """The sum of `_schedules` over every set of two or more requests, without listing those sets."""
    by_size = [Counter({0: 1}), *(Counter[int]() for _ in range(most))]  # Each counts schedules by their length.
    for length in lengths:
        for smaller, larger in pairwise(by_size):
            for steps, number in smaller.items():
                larger[steps + length] += number * math.comb(steps + length, length)
    return sum(each.total() for each in by_size[2:])


def _question(functionalities: Sequence[Functionality], code: str, reason: str, hint: str) -> Diagnostic:
    return Diagnostic(code, f"{' + '.join(_names(functionalities))}: {reason}", functionalities[0].span, hint)
