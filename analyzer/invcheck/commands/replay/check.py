"""Asks the solver about each saved violation, and replays what it finds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from invcheck.commands.replay.pins import pin_inputs, pin_rows
from invcheck.commands.replay.saved import Saved, SavedInvariant, SavedViolation
from invcheck.explain.story import Story, tell
from invcheck.project import Overrides, Project, load
from invcheck.results import Violation
from invcheck.runtime import Dispatcher
from invcheck.search import sizing
from invcheck.search.confirm import Confirmer
from invcheck.search.jobs import Job
from invcheck.search.vacuity import check_functionalities, check_rules
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant
from invcheck_ir.trace import Conditions
from invcheck_sql import suggest

_ROOMS = 4  # Times that loops over rows are given room for the rows that the requests insert.
_SAVED_VALUES = Conditions(("the saved rows and inputs",))  # The solver's own would take the pins for granted.


class State(Enum):
    VIOLATED = "violated"
    FIXED = "fixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Recheck:
    id: str
    invariant: str
    story: Story | None = None  # How it happens today.
    same_values: bool = False  # The story starts from the saved rows and inputs.
    open_questions: tuple[Diagnostic, ...] = ()
    rule_changed: bool = False

    @property
    def state(self) -> State:
        return State.VIOLATED if self.story else State.UNKNOWN if self.open_questions else State.FIXED


def exit_status(results: Sequence[Recheck]) -> int:
    states = {result.state for result in results}
    return 1 if State.VIOLATED in states else 3 if State.UNKNOWN in states else 0


def recheck(
    app: Path,
    saved: Saved,
    ids: Sequence[str] = (),
    *,
    config: Path | None = None,
    timeout: float = 60,
    replay_on: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Recheck]:
    """With the report's bounds, faults and `--isolation`, and all else as it is today. Raises `InputError`."""
    chosen = saved.select(ids)
    progress("Reading the application")
    bounds, faults = saved.bounds, frozenset(saved.faults)
    project = load(
        app,
        config,
        Overrides(bounds.requests, bounds.rows, bounds.loop, saved.isolation_option, faults),
    )
    valid_rows, _ = check_rules(project.system, Dispatcher(project.system, timeout))
    checker = _Checker(project, Confirmer(project.system, valid_rows, replay_on), timeout, Span(str(app)))
    results = []
    for invariant, violation in chosen:
        progress(f"Replaying {violation.id}")
        results.append(checker.check(invariant, violation))
    return results


@dataclass(frozen=True)
class _Checker:
    project: Project
    confirmer: Confirmer
    timeout: float
    app: Span

    def check(self, saved: SavedInvariant, violation: SavedViolation) -> Recheck:
        result, system = Recheck(violation.id, saved.name), self.project.system
        if missing := tuple(dict.fromkeys(self._missing(saved, violation))):
            return replace(result, open_questions=missing)
        invariant = next(each for each in system.invariants if each.name == saved.name)
        result = replace(result, rule_changed=invariant.rule.text.split() != saved.rule.split())
        names = {request.functionality for request in violation.requests}
        involved = [each for each in self.project.functionalities if each.name in names]
        # An `assume` that no input meets is bad input, and no fix.
        list(check_functionalities(system, involved, Dispatcher(system, self.timeout)))
        for pinned in (True, False):
            found = self._search(invariant, violation, pinned)
            if isinstance(found, Violation):
                found = replace(found, conditions=_SAVED_VALUES) if pinned else found
                return replace(result, story=tell(found, invariant, system), same_values=pinned, open_questions=())
            result = replace(result, open_questions=tuple(dict.fromkeys((*result.open_questions, *found))))
        return result

    def _missing(self, saved: SavedInvariant, violation: SavedViolation) -> Iterator[Diagnostic]:
        """What is gone may only have been renamed, so it does not count as fixed."""
        invariants = [each.name for each in self.project.system.invariants]
        functionalities = [each.name for each in self.project.functionalities]
        wanted = [("functionality", each.functionality, functionalities) for each in violation.requests]
        for kind, name, known in (("invariant", saved.name, invariants), *wanted):
            if name not in known:
                yield Diagnostic(f"unknown-{kind}", f"there is no {kind} '{name}' now", self.app, suggest(name, known))

    def _search(self, invariant: Invariant, violation: SavedViolation, pinned: bool) -> Violation | list[Diagnostic]:
        """A replayed run, or else what is left open."""
        system = pin_rows(self.project.system, violation.initial) if pinned else self.project.system
        reason = "its loops over rows keep adding rows"
        for extra_rounds in range(_ROOMS):
            requests = sizing.for_requests(
                self.project, [each.functionality for each in violation.requests], extra_rounds
            )
            if gaps := [gap.problem for each in requests for gap in each.gaps]:
                return gaps
            if pinned:
                requests = tuple(map(pin_inputs, requests, (each.inputs for each in violation.requests)))
            ((answer,),) = Dispatcher(system, self.timeout).run([Job(requests, (invariant,))])
            if answer.findings:
                confirmed = self.confirmer.confirm(invariant, answer.findings[0], 0, True, answer.vanishes_at)
                return confirmed if isinstance(confirmed, Violation) else [confirmed]
            if not answer.needs_room:
                reason = answer.undecided
                break
        return [Diagnostic("undecided", reason, requests[0].span, "raise --timeout")] if reason else []
