"""What a remedy is, and what those who propose one know."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from invcheck.commands.suggest.variants import Variant
from invcheck.explain.origins import origin_of
from invcheck.project import Project
from invcheck.report.data import Json
from invcheck.results import Violation
from invcheck.search.relevance import body_footprint
from invcheck_ir.footprint import tables_of
from invcheck_ir.program import Execute, Functionality
from invcheck_ir.source import Span
from invcheck_ir.system import Invariant
from invcheck_ir.trace import Event, Step


class Measure(Enum):
    """Cheapest first: by how much must change, and by how much concurrency or independence is given up."""

    READ_UNDER_LOCK = "read-after-locking"
    AFTER_COMMIT = "release-after-commit"
    UNIQUE_KEY = "unique-key"
    GUARD = "guard-write"
    VERSION = "version-column"
    LOCK = "lock-row"
    IDEMPOTENCE = "idempotent-handler"
    IDEMPOTENCY_KEY = "idempotency-key"
    OUTBOX = "outbox"
    ISOLATION = "raise-isolation"
    WHAT_IF = "what-if"
    TURNS_BY_KEY = "one-at-a-time-by-key"
    EVENTUAL = "eventual-rule"
    ONE_SERVICE = "one-service"
    TURNS = "one-at-a-time"


@dataclass(frozen=True)
class Edit:
    span: Span
    text: str  # What to do there.


@dataclass(frozen=True)
class Remedy:
    measure: Measure
    title: str
    edits: tuple[Edit, ...]
    # The rest is for checking it.
    build: Callable[[], Variant] = field(compare=False, repr=False)
    tables: frozenset[str] = frozenset()  # Any request that uses one of these may now behave differently.
    invariants: frozenset[str] = frozenset()  # These now mean something else.
    parts: tuple[Measure, ...] = ()  # For two remedies together, the kind of each. `measure` is then the costlier.

    def followed_by(self, second: "Remedy") -> "Remedy":
        """Both together. The second was proposed for the application that this one builds."""
        parts = self.measure, second.measure
        return Remedy(
            max(parts, key=list(Measure).index),
            f"{self.title}, and {second.title[0].lower()}{second.title[1:]}",
            (*self.edits, *second.edits),
            second.build,
            self.tables | second.tables,
            self.invariants | second.invariants,
            parts,
        )


@dataclass(frozen=True)
class Case:
    """A violation, in its application."""

    project: Project
    invariant: Invariant
    violation: Violation
    manifest: Span
    monolith: Callable[[], Project] | None  # None where the services have their own code.
    with_cuts: Callable[[Sequence[Json]], Project] | None  # Likewise. It has these in place of its `cuts`.
    timeout: float

    @property
    def functionalities(self) -> list[Functionality]:
        """Each of the violation's, once."""
        return list({each.functionality.name: each.functionality for each in self.violation.trace.requests}.values())

    def statements(self) -> Iterator[tuple[Step, Event, Execute]]:
        """Those that its run has."""
        trace = self.violation.trace
        return ((step, event, origin_of(trace, step, event)) for step in trace.steps for event in step.events)


def tables_used(functionality: Functionality, project: Project) -> set[str]:
    footprint = body_footprint(functionality, project.system.schema)
    return set(tables_of(footprint.reads | footprint.writes))
