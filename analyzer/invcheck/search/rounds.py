"""Puts sets of requests to the solver, and records the answers in each invariant's inquiry.

There are two ways to ask. A `glance` allows few rows and short lists. It is quick, and settles a question only if it
finds a violation. `settle` uses the full bounds: one request, then two, and so on, leaving out the sets that contain
one already found. Either may be cut short by its pace, and then goes on from there when it is called again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from invcheck.project import Project
from invcheck.project.lowerings import NOT_READ
from invcheck.results import Finding, Violation
from invcheck.runtime import Dispatcher, Executor, Pace
from invcheck.search import sizing
from invcheck.search.cast import Cast
from invcheck.search.confirm import Confirmer
from invcheck.search.inquiry import Clearance, Faults, Inquiry
from invcheck.search.jobs import Answer, Job, hint_for, is_large
from invcheck.search.proofs import Prover
from invcheck.search.relevance import Requests
from invcheck.search.slicing import sliced, with_short_lists
from invcheck_ir import deadline
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic
from invcheck_smt.solver.terms import TOO_LARGE

# The room that loops over rows are given in turn: further rounds of counting inserts, and the most rows to add.
_ROOMS = ((0, math.inf), (1, math.inf), (2, math.inf), (3, math.inf))
_ROOMS_IF_LARGE = ((0, 0), (0, 2), *_ROOMS)
_GLANCE_SECONDS = 10.0
Asked = Mapping[Requests, Sequence[Inquiry]]


@dataclass(frozen=True)
class Options:
    timeout: float = 60
    every: bool = False
    serial_correct: bool = False
    replay_on: str | None = None
    find_levels: bool = True  # Say at which isolation level each violation vanishes.


class Rounds:
    def __init__(
        self,
        project: Project,
        cast: Cast,
        inquiries: Sequence[Inquiry],
        confirmer: Confirmer,
        executor: Executor,
        options: Options,
        found: Callable[[Finding], None],
    ) -> None:
        self.cast = cast
        self.inquiries = inquiries
        self.confirmer = confirmer
        self.prover: Prover | None = None
        self.unfinished = False  # Something has been put off for lack of time.
        self._project = project
        self._executor = executor
        self._options = options
        self._found = found
        self._too_large: set[Requests] = set()  # Their formulas are, so no larger set is tried with the full bounds.
        self._dispatchers: dict[Faults, Dispatcher] = {}

    def dispatcher(self, faults: Faults) -> Dispatcher:
        if faults not in self._dispatchers:
            system = self.cast.system
            system = system if faults == system.faults else replace(system, faults=faults)
            self._dispatchers[faults] = Dispatcher(system, self._options.timeout, self._executor)
        return self._dispatchers[faults]

    def is_open(self, inquiry: Inquiry, requests: Requests, faults: Faults) -> bool:
        """Whether the solver could still tell something of these requests, with these faults."""
        if not self.cast.can_run(requests) or requests in inquiry.doubts or inquiry.is_broken_by(requests, faults):
            return False
        clearance = inquiry.cleared.get(requests)
        if clearance and clearance.faults >= faults & self.cast.faults_of(requests):
            return False
        return not self.is_kept(inquiry, requests)

    def is_kept(self, inquiry: Inquiry, requests: Requests) -> bool:
        """Whether the prover's steps show that these requests keep the invariant, at least within the bounds."""
        if self.prover is None or not self.prover.clears_if_they_fit(inquiry.invariant, requests):
            return False
        return self.is_proved(inquiry, requests) or sizing.have_room(self.cast.system, self.cast.of(requests))

    def is_proved(self, inquiry: Inquiry, names: Iterable[str]) -> bool:
        return self.prover is not None and self.prover.clears(inquiry.invariant, set(names) - inquiry.invariant.exempt)

    def accused(self) -> set[str]:
        """The functionalities that are in a violation."""
        return {name for each in self.inquiries for requests in each.violations for name in requests}

    def glance(self, asked: Asked, faults: Faults, pace: Pace) -> None:
        """Take a first look at these sets, in their order."""
        fresh = {
            requests: [each for each in inquiries if (requests, faults) not in each.glanced]
            for requests, inquiries in asked.items()
        }
        sets = [requests for requests in fresh if fresh[requests]]
        jobs = [self._job(self.cast.of(requests), fresh[requests], narrow=True) for requests in sets]
        for at, answers in self.dispatcher(faults).as_done(jobs, pace):
            requests = sets[at]
            for inquiry, answer in zip(fresh[requests], answers, strict=True):
                self._confirm(inquiry, requests, self.cast.of(requests), answer, faults)
                if not answer.late and not inquiry.is_broken_by(requests, faults):
                    inquiry.glanced.add((requests, faults))

    def settle(self, faults: Faults, pace: Pace, among: Sequence[Inquiry]) -> None:
        """Ask all that is open. A size is begun only when the smaller ones have been asked."""
        sizes = {each: self.cast.sets(each, faults, self._options.every) for each in among}
        unproved = [each for each in among if not self.is_proved(each, self.cast.members)]
        for _ in range(self.cast.system.bounds.requests):
            candidates = {inquiry: next(sizes[inquiry]) for inquiry in unproved}
            if not self._options.every:
                asked = self._open_among(candidates, faults)
                large = {requests: asked[requests] for requests in asked if self._is_large(requests)}
                self.glance(large, faults, replace(pace, patience=min(pace.patience, _GLANCE_SECONDS)))
            asked = self._open_among(candidates, faults)
            for attempt in range(len(_ROOMS_IF_LARGE)):
                asked = self._ask(asked, attempt, faults, pace)

    def _is_large(self, requests: Requests) -> bool:
        return is_large([sliced(each, self.cast.system) for each in self.cast.of(requests)])

    def _open_among(self, candidates: Mapping[Inquiry, Sequence[Requests]], faults: Faults) -> Asked:
        """The cheapest come first, but sets whose requests are all in findings already come last."""
        asked = defaultdict(list)
        for inquiry, sets in candidates.items():
            for requests in sets:
                if self.is_open(inquiry, requests, faults):
                    asked[requests].append(inquiry)
        accused = self.accused()
        ordered = sorted(asked, key=lambda each: (accused.issuperset(each), self.cast.cost(each), each))
        return {requests: asked[requests] for requests in ordered}

    def _ask(self, asked: Asked, attempt: int, faults: Faults, pace: Pace) -> Asked:
        """Ask with the full bounds. Returns what must be asked again with more room."""
        lowered = {}
        for requests, inquiries in asked.items():
            if any((name,) in self._too_large for name in requests):
                for inquiry in inquiries:
                    self._record(inquiry, requests, self.cast.of(requests), Answer(undecided=TOO_LARGE), faults)
            elif functionalities := self._with_room(requests, inquiries, attempt, pace):
                lowered[requests] = functionalities
        again = defaultdict(list)
        sets = list(lowered)
        jobs = [self._job(lowered[requests], asked[requests], narrow=False) for requests in sets]
        for at, answers in self.dispatcher(faults).as_done(jobs, pace):
            requests = sets[at]
            for inquiry, answer in zip(asked[requests], answers, strict=True):
                if answer.needs_room and attempt + 1 < len(self._rooms(requests)):
                    again[requests].append(inquiry)
                else:
                    self._record(inquiry, requests, lowered[requests], answer, faults)
        return dict(sorted(again.items()))

    def _rooms(self, requests: Requests) -> Sequence[tuple[int, float]]:
        return _ROOMS_IF_LARGE if self._is_large(requests) else _ROOMS

    def _with_room(
        self, requests: Requests, inquiries: Sequence[Inquiry], attempt: int, pace: Pace
    ) -> tuple[Functionality, ...] | None:
        """The requests as lowered for this attempt. None if that fails, which the inquiries are then told."""
        extra_rounds, most = self._rooms(requests)[attempt]
        functionalities = sizing.for_requests(self._project, requests, extra_rounds, most, pace)
        problems = [gap.problem for each in functionalities for gap in each.gaps if not gap.passable]
        if any(problem.code == NOT_READ for problem in problems):
            self.unfinished = True
        elif problems:
            for inquiry in inquiries:
                inquiry.doubts[requests] += problems
        if problems:
            return None
        for each in functionalities:
            self.cast.learn(each)
        return functionalities

    def _job(self, functionalities: Sequence[Functionality], inquiries: Sequence[Inquiry], narrow: bool) -> Job:
        bodies = tuple(sliced(each, self.cast.system) for each in functionalities)
        hopeful = () if narrow or is_large(bodies) else tuple(e.invariant for e in inquiries if _has_any_rows(e))
        return Job(
            tuple(map(with_short_lists, bodies)) if narrow else bodies,
            tuple(each.invariant for each in inquiries),
            self._options.every,
            hopeful,
            self._options.serial_correct,
            narrow,
            frozenset(gap.label for each in functionalities for gap in each.gaps),
            self._options.find_levels,
        )

    def _record(
        self, inquiry: Inquiry, requests: Requests, lowered: Sequence[Functionality], answer: Answer, faults: Faults
    ) -> None:
        doubts = self._confirm(inquiry, requests, lowered, answer, faults)
        names, span = " + ".join(requests), lowered[0].span
        if answer.undecided == TOO_LARGE:
            self._too_large.add(requests)
        if answer.late:
            self.unfinished = True
        elif answer.undecided:
            hint = hint_for(answer.undecided)
            doubts.append(Diagnostic("undecided", f"{names}: {answer.undecided}", span, hint))
        elif answer.needs_room:
            doubts.append(Diagnostic("no-room", f"{names}: its loops over rows keep adding rows", span, "lower --rows"))
        elif not answer.findings:
            inquiry.cleared[requests] = Clearance(faults, answer.any_rows)
            known = {gap for each in self.cast.of(requests) for gap in each.gaps}  # More room may show more.
            doubts += (gap.problem for each in lowered for gap in each.gaps if gap not in known)
        if doubts:
            inquiry.doubts[requests] += doubts

    def _confirm(
        self, inquiry: Inquiry, requests: Requests, lowered: Sequence[Functionality], answer: Answer, faults: Faults
    ) -> list[Diagnostic]:
        """Replay the answer's findings and record them. Returns why some did not replay."""
        minimal = inquiry.is_minimal(requests, faults)
        with deadline.afresh(math.inf):
            results = [
                self.confirmer.confirm(inquiry.invariant, finding.about(lowered), number, minimal, answer.vanishes_at)
                for number, finding in enumerate(answer.findings)
            ]
        if violations := [each for each in results if isinstance(each, Violation)]:
            inquiry.violations[requests] = violations
            if minimal:
                self._found(Finding(inquiry.invariant, violations[0]))
        return [each for each in results if isinstance(each, Diagnostic)]


def _has_any_rows(inquiry: Inquiry) -> bool:
    """Whether the invariant may yet turn out to hold for any number of rows."""
    return not inquiry.violations and not inquiry.doubts and all(each.any_rows for each in inquiry.cleared.values())
