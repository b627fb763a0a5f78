"""The part of a JSON report that says how to run its violations again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from invcheck.project.shapes import Flaw, Mark, Mistake, read_shape
from invcheck.report.folder import DATA
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Bounds, Fault
from invcheck_sql import suggest


@dataclass(frozen=True)
class SavedRequest:
    functionality: str
    inputs: dict[str, Any]


@dataclass(frozen=True)
class SavedViolation:
    id: str
    initial: dict[str, list[dict[str, Any]]]
    requests: Annotated[list[SavedRequest], Mark.FILLED]


@dataclass(frozen=True)
class SavedInvariant:
    name: str
    rule: str
    violations: list[SavedViolation]


@dataclass(frozen=True)
class Saved:
    format: Annotated[int, range(1, 2)]
    bounds: Bounds
    faults: list[Fault]
    invariants: list[SavedInvariant]
    isolation_option: Isolation | None = None

    def select(self, ids: Sequence[str]) -> list[tuple[SavedInvariant, SavedViolation]]:
        """The violations with these ids; with no id, all of them."""
        found = {each.id: (invariant, each) for invariant in self.invariants for each in invariant.violations}
        if problems := [
            Diagnostic("unknown-violation", f"the report has no violation '{each}'", Span("ID"), suggest(each, found))
            for each in ids
            if each not in found
        ]:
            raise InputError(*problems)
        return [found[each] for each in dict.fromkeys(ids or found)]


def read_saved(path: Path) -> Saved:
    """From a report's folder, or from the JSON file itself."""
    file = path / DATA if path.is_dir() else path
    try:
        mistakes: list[Mistake] = []
        saved: Saved = read_shape(Saved, json.loads(file.read_text("utf-8-sig")), mistakes)
        if not (mistakes := [each for each in mistakes if each.flaw is not Flaw.UNKNOWN_KEY]):
            return saved
        message = f"is not a report of invcheck's: {mistakes[0]}"
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        message = "is not UTF-8 text"
    except (ValueError, RecursionError) as error:
        message = f"is not JSON: {error}"
    hint = "run `invcheck analyze` first, or name its folder or its JSON output with --report"
    raise InputError(Diagnostic("bad-report", message, Span(str(file)), hint))
