"""Asks about one request, then two, and so on, leaving out the sets that contain one already found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from invcheck.project import Project
from invcheck.results import Verdict, Violation
from invcheck.runtime import Dispatcher
from invcheck.search import sizing
from invcheck.search.confirm import Confirmer
from invcheck.search.focus import Focus
from invcheck.search.jobs import Answer, Job
from invcheck.search.proofs import Prover, loops_over_rows
from invcheck.search.relevance import Influence, Requests, contains
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Invariant

_RETRIES = 3  # Times that loops over rows are given more room, when requests insert rows in such loops.
Item = TypeVar("Item")


@dataclass(eq=False)
class _Inquiry:
    """Where the search stands for one invariant."""

    invariant: Invariant
    frontier: list[Requests] = field(default_factory=lambda: [()])  # The sets of the last round that may grow.
    # By the set that they are about. Answers come in any order.
    violations: dict[Requests, list[Violation]] = field(default_factory=lambda: defaultdict(list))
    open_questions: dict[Requests, list[Diagnostic]] = field(default_factory=lambda: defaultdict(list))
    any_rows: bool = True  # Of every set so far.
    proved: bool = False
    unasked: int = 1  # How many answers it still waits for; one stands for all later rounds.

    def is_minimal(self, requests: Requests) -> bool:
        return not any(contains(requests, found) for found in self.violations if found != requests)


class Search:
    def __init__(self, project: Project, focus: Focus, every: bool = False, serial_correct: bool = False) -> None:
        self._project = project
        self._focus = focus
        self._every = every
        self._serial_correct = serial_correct
        self._inquiries = [_Inquiry(invariant) for invariant in focus.invariants]

    def run(self, dispatcher: Dispatcher, confirmer: Confirmer) -> None:
        system = self._project.system
        functionalities = sizing.for_any_requests(self._project, self._focus.functionalities)
        prover, names = Prover(system, functionalities, dispatcher), {each.name for each in functionalities}
        prover.run()
        hidden = any(loops_over_rows(each, system) and not (each.covered or each.gaps) for each in functionalities)
        for inquiry in self._inquiries:
            inquiry.any_rows = not hidden
            if prover.clears(inquiry.invariant, names):
                inquiry.proved, inquiry.any_rows, inquiry.frontier, inquiry.unasked = True, True, [], 0
        influence = Influence(system, functionalities)
        gaps = {each.name: [gap.problem for gap in each.gaps] for each in functionalities}
        for size in range(1, system.bounds.requests + 1):
            asked = self._next_round(influence, prover, gaps, last=size == system.bounds.requests)
            for attempt in range(_RETRIES + 1):
                asked = self._ask(asked, attempt, dispatcher, confirmer)

    def verdicts(self) -> tuple[Verdict, ...]:
        """As far as `run` has got."""
        verdicts = []
        for each in self._inquiries:
            questions = list(dict.fromkeys(_in_order(each.open_questions)))
            if each.unasked:
                span = each.invariant.rule.span
                questions.append(Diagnostic("interrupted", "the search was interrupted", span, "run it again"))
            violations = tuple(_in_order(each.violations))
            any_rows = each.any_rows and not questions and not violations
            verdicts.append(Verdict(each.invariant, violations, tuple(questions), any_rows, each.proved))
        return tuple(verdicts)

    def _next_round(
        self, influence: Influence, prover: Prover, gaps: Mapping[str, Sequence[Diagnostic]], last: bool
    ) -> dict[Requests, list[_Inquiry]]:
        asked = defaultdict(list)
        for inquiry in (each for each in self._inquiries if each.frontier):
            grown = {larger for each in inquiry.frontier for larger in influence.extensions(inquiry.invariant, each)}
            inquiry.frontier, unasked = [], 0
            for requests in sorted(grown):
                if not self._every and not inquiry.is_minimal(requests):
                    continue
                if unread := [problem for name in requests for problem in gaps[name]]:
                    inquiry.open_questions[requests] += unread
                    continue
                inquiry.frontier.append(requests)
                if not prover.clears(inquiry.invariant, requests):
                    asked[requests].append(inquiry)
                    unasked += 1
            inquiry.unasked = unasked + bool(inquiry.frontier and not last)
        return dict(sorted(asked.items()))

    def _ask(
        self, asked: Mapping[Requests, Sequence[_Inquiry]], attempt: int, dispatcher: Dispatcher, confirmer: Confirmer
    ) -> dict[Requests, list[_Inquiry]]:
        """Returns what must be asked again with more room."""
        jobs = {}
        for requests, inquiries in asked.items():
            functionalities = sizing.for_requests(self._project, requests, attempt)
            if unread := [gap.problem for each in functionalities for gap in each.gaps]:
                for inquiry in inquiries:
                    inquiry.open_questions[requests] += unread
                    inquiry.unasked -= 1
                continue
            invariants = tuple(each.invariant for each in inquiries)
            hopeful = tuple(each.invariant for each in inquiries if each.any_rows and not each.open_questions)
            jobs[requests] = Job(functionalities, invariants, self._every, hopeful, self._serial_correct)
        again = defaultdict(list)
        sets = list(jobs)
        for at, answers in dispatcher.as_done(list(jobs.values())):
            requests = sets[at]
            for inquiry, answer in zip(asked[requests], answers, strict=True):
                if answer.needs_room and attempt < _RETRIES:
                    again[requests].append(inquiry)
                else:
                    self._record(inquiry, requests, jobs[requests], answer, confirmer)
        return dict(sorted(again.items()))

    def _record(self, inquiry: _Inquiry, requests: Requests, job: Job, answer: Answer, confirmer: Confirmer) -> None:
        minimal = inquiry.is_minimal(requests)
        for number, finding in enumerate(answer.findings):
            finding = finding.about(job.functionalities)
            result = confirmer.confirm(inquiry.invariant, finding, number, minimal, answer.vanishes_at)
            if isinstance(result, Diagnostic):
                inquiry.open_questions[requests].append(result)
            else:
                inquiry.violations[requests].append(result)
        names, span = " + ".join(requests), job.functionalities[0].span
        if answer.undecided:
            hint = "raise --timeout, or lower the bounds"
            inquiry.open_questions[requests].append(Diagnostic("undecided", f"{names}: {answer.undecided}", span, hint))
        if answer.needs_room:
            message = f"{names}: its loops over rows keep adding rows"
            inquiry.open_questions[requests].append(Diagnostic("no-room", message, span, "lower --rows"))
        inquiry.any_rows &= answer.any_rows
        inquiry.unasked -= 1


def _in_order(found: Mapping[Requests, Sequence[Item]]) -> Iterator[Item]:
    """Smaller sets first."""
    return (each for requests in sorted(found, key=lambda names: (len(names), names)) for each in found[requests])
