"""The unit of the bounded search: one set of requests against some invariants."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from invcheck.runtime import Workspace, statements_in
from invcheck_ir.program import Body, Execute, Functionality, Isolation, Send, executions
from invcheck_ir.system import Invariant, Kind, System
from invcheck_smt import Finding, Initial, NoRoomError, Question, Run, Terms, UndecidedError, kept_with_any_rows
from invcheck_smt.questions.cycles import is_unserializable

_LEVELS = list(Isolation)  # Weakest first.


@dataclass(frozen=True)
class Answer:
    findings: tuple[Finding, ...] = ()
    vanishes_at: Isolation | None = None
    undecided: str = ""  # Why the solver gave up.
    needs_room: bool = False
    any_rows: bool = False  # There is no violation with any number of rows.


@dataclass(frozen=True)
class Job:
    functionalities: tuple[Functionality, ...]
    invariants: tuple[Invariant, ...]
    every: bool = False  # Every distinct schedule, not only the best.
    hopeful: tuple[Invariant, ...] = ()  # Those that may yet hold for any number of rows.
    serial_correct: bool = False

    @property
    def label(self) -> str:
        return "Checking " + " + ".join(each.name for each in self.functionalities)

    @property
    def size(self) -> int:
        return statements_in(*self.functionalities) * len(self.invariants)

    def run(self, workspace: Workspace) -> list[Answer]:
        """An answer for each invariant."""
        system, timeout = workspace.system, workspace.timeout
        kept = kept_with_any_rows(system, self.functionalities, self.hopeful, timeout) if self.hopeful else []
        if len(kept) == len(self.invariants):
            return [Answer(any_rows=True)] * len(kept)
        run = Run(workspace.initial(), self.functionalities)
        answers = [
            Answer(any_rows=True) if each in kept else self._answer(run, each, timeout) for each in self.invariants
        ]
        workspace.hurried = any(a.undecided or not all(f.conditions.checked for f in a.findings) for a in answers)
        return answers

    def undecided(self, reason: str) -> list[Answer]:
        return [Answer(undecided=reason)] * len(self.invariants)

    def _answer(self, run: Run, invariant: Invariant, timeout: float) -> Answer:
        findings: list[Finding] = []
        among = None
        if self.serial_correct and invariant.kind is Kind.EVENTUAL:
            among = is_unserializable(run)
        try:
            for finding in Question(run, invariant, timeout, among).findings(self.every):
                findings.append(finding)  # One by one, to keep those found before a time limit.
        except NoRoomError:
            return Answer(needs_room=True)
        except UndecidedError as error:
            return Answer(tuple(findings), undecided=str(error))
        concurrent = findings and not findings[0].sequential
        return Answer(tuple(findings), _weakest_safe_level(run, invariant, timeout) if concurrent else None)


def _weakest_safe_level(run: Run, invariant: Invariant, timeout: float) -> Isolation | None:
    system = run.system
    with suppress(UndecidedError, NoRoomError):
        for level in _stronger_levels(system, run.functionalities):
            services = {n: replace(s, isolation=_at_least(s.isolation, level)) for n, s in system.services.items()}
            raised = [replace(each, body=_raised(each.body, level)) for each in run.functionalities]
            stricter = Run(Initial(Terms(), replace(system, services=services)), raised)
            if not Question(stricter, invariant, timeout).is_breakable():
                return level
    return None


def _stronger_levels(system: System, functionalities: Sequence[Functionality]) -> Iterator[Isolation]:
    used = (system.isolation_of(execute) for each in functionalities for execute in executions(each.body))
    yield from _LEVELS[min(map(_LEVELS.index, used), default=len(_LEVELS)) + 1 :]


def _at_least(level: Isolation, floor: Isolation) -> Isolation:
    return max(level, floor, key=_LEVELS.index)


def _raised(body: Body, floor: Isolation) -> Body:
    """With the levels that the code sets for itself no lower than `floor`."""
    return tuple(
        replace(each, body=_raised(each.body, floor))
        if isinstance(each, Send)
        else replace(each, isolation=_at_least(each.isolation, floor))
        if isinstance(each, Execute) and each.isolation
        else each
        for each in body
    )
