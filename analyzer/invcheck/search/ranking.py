"""Orders the findings, with the one that most deserves a developer's time first.

A rule that each request keeps and two together break is almost always a bug. A proposed rule that one request breaks
alone is more often a wrong guess, a run through unread code may not be real, and a fault is rare. Each cause is shown
once before any is shown again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from invcheck.results import Cause, Finding, Violation

_CAUSES = (Cause.INTERLEAVING, Cause.SEQUENTIAL, Cause.FAULT)
_START_UP = "start-up"  # The code of the assumption that marks an entry point which runs once.


def ranked(findings: Sequence[Finding], weight: Callable[[Finding], float], guessed: bool) -> Mapping[str, Violation]:
    """Each violation by its id, with its rank and what it repeats. `guessed` says that no user wrote the rules."""

    def merit(finding: Finding) -> tuple[object, ...]:
        violation = finding.violation
        cause, unsure = _CAUSES.index(violation.cause), bool(violation.rests_on)
        tier = (cause, unsure) if guessed else (unsure, cause)
        variety = len(set(violation.functionalities))  # A request that races with its like needs the least bad luck.
        return not violation.minimal, _at_start_up(violation), tier, -weight(finding), variety, _effort(violation)

    firsts: list[Violation] = []
    repeats: list[Violation] = []
    seen: dict[object, str] = {}
    for finding in sorted(findings, key=lambda each: (merit(each), each.violation.id)):
        marks = _marks(finding, guessed)
        original = next((seen[mark] for mark in marks if mark in seen), None)
        (repeats if original else firsts).append(replace(finding.violation, repeats=original))
        if original is None:
            seen.update(dict.fromkeys(marks, finding.violation.id))
    return {each.id: replace(each, rank=rank) for rank, each in enumerate([*firsts, *repeats], 1)}


def _marks(finding: Finding, guessed: bool) -> list[object]:
    """Two findings that have one of these in common have one cause."""
    violation = finding.violation
    marks: list[object] = [(violation.cause, str(violation.place))] if violation.place else []
    if guessed:
        marks.append((violation.cause, violation.functionalities))
        if violation.cause is not Cause.INTERLEAVING:  # A wrong guess is broken in many places.
            marks.append((violation.cause, finding.invariant.name))
    return marks


def _at_start_up(violation: Violation) -> bool:
    functionalities = (request.functionality for request in violation.trace.requests)
    return any(assumption.code == _START_UP for each in functionalities for assumption in each.assumptions)


def _effort(violation: Violation) -> tuple[int, int]:
    """How much there is to read."""
    return len(violation.trace.requests), sum(len(step.events) for step in violation.trace.steps)
