"""Where the search stands for one invariant."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from invcheck.results import Cause, Violation
from invcheck.search.relevance import Requests, contains
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Fault, Invariant

Faults = frozenset[Fault]


@dataclass(frozen=True)
class Clearance:
    """No run of a set of requests breaks the invariant, as far as their bodies show."""

    faults: Faults
    any_rows: bool  # That is so with any number of rows.


@dataclass(eq=False)
class Inquiry:
    """Each answer is kept under the set of requests that it is about. They come in any order."""

    invariant: Invariant
    # Whether a violation with no fault stands beside one by fewer requests that needs a fault.
    faults_apart: bool = False
    violations: dict[Requests, list[Violation]] = field(default_factory=dict)
    cleared: dict[Requests, Clearance] = field(default_factory=dict)
    doubts: dict[Requests, list[Diagnostic]] = field(default_factory=lambda: defaultdict(list))  # They are final.
    glanced: set[tuple[Requests, Faults]] = field(default_factory=set)  # A first look at these found nothing.

    def is_broken_by(self, requests: Requests, faults: Faults) -> bool:
        """Whether these very requests are known to break it, with no fault unless there are `faults`."""
        found = self.violations.get(requests)
        return bool(found and (faults or found[0].cause is not Cause.FAULT))

    def is_minimal(self, requests: Requests, faults: Faults) -> bool:
        """Whether no smaller set among them is known to break it."""
        smaller = (found for found in self.violations if found != requests and contains(requests, found))
        return not any(self.is_broken_by(found, faults) for found in smaller)

    def reported(self, every: bool) -> list[Violation]:
        """The violations by minimal sets, or with `every` all of them. Smaller sets come first."""
        found = []
        for requests in in_order(self.violations):
            needs_no_fault = self.violations[requests][0].cause is not Cause.FAULT
            rivals = frozenset() if self.faults_apart and needs_no_fault else frozenset(Fault)
            if every or self.is_minimal(requests, rivals):
                found += self.violations[requests]
        return found

    def forget_clean_answers(self) -> None:
        """They were given under facts that no longer stand."""
        self.cleared.clear()
        self.doubts.clear()


def in_order(sets: Iterable[Requests]) -> list[Requests]:
    return sorted(sets, key=lambda requests: (len(requests), requests))
