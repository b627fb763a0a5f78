"""What an analysis returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from invcheck_ir.program import Functionality, Isolation
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Invariant, System
from invcheck_ir.trace import Conditions, Trace


class Status(Enum):
    VIOLATED = "violated"
    HOLDS = "holds"
    PROVED = "proved"
    UNKNOWN = "unknown"


class Cause(Enum):
    SEQUENTIAL = "sequential"
    INTERLEAVING = "interleaving"
    FAULT = "fault"


@dataclass(frozen=True)
class Violation:
    id: str  # Safe in a file name, and stable across runs and unrelated edits.
    cause: Cause
    trace: Trace
    conditions: Conditions
    minimal: bool = True  # False for the larger sets and further schedules that `--all` adds.
    vanishes_at: Isolation | None = None  # The weakest stronger level at which these requests keep the invariant.
    anomaly: str | None = None  # Adya's name for what makes the schedule unlike any serial one: "lost update".

    @property
    def functionalities(self) -> tuple[str, ...]:
        return tuple(sorted(request.functionality.name for request in self.trace.requests))


@dataclass(frozen=True)
class Verdict:
    invariant: Invariant
    violations: tuple[Violation, ...] = ()
    open_questions: tuple[Diagnostic, ...] = ()  # What was not settled. Beside violations, more of them may exist.
    any_rows: bool = False  # It holds however many rows the tables have.
    proved: bool = False  # It holds however many requests there are, too.

    @property
    def status(self) -> Status:
        if self.violations:
            return Status.VIOLATED
        return Status.UNKNOWN if self.open_questions else Status.PROVED if self.proved else Status.HOLDS


@dataclass(frozen=True)
class Report:
    system: System
    functionalities: tuple[Functionality, ...]
    verdicts: tuple[Verdict, ...]
    warnings: tuple[Diagnostic, ...] = ()  # All of them, the functionalities' included.
    assumptions: tuple[Diagnostic, ...] = ()  # Likewise.
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)  # The text of each file read, by span path.
    serial_correct: bool = False  # Eventual invariants were searched only on schedules that no serial one equals.

    @property
    def exit_status(self) -> int:
        statuses = {verdict.status for verdict in self.verdicts}
        return 1 if Status.VIOLATED in statuses else 3 if Status.UNKNOWN in statuses or not statuses else 0


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during the search. What was not settled is `unknown` in the report."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report
