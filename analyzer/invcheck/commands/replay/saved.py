"""The part of a JSON report that says what it found, and how to run that again."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from invcheck.project.mistakes import describe
from invcheck.report.folder import DATA
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Bounds, Fault, Kind
from invcheck_sql import suggest


class SavedRequest(BaseModel):
    functionality: str
    inputs: dict[str, Any]


class SavedViolation(BaseModel):
    id: str
    initial: dict[str, list[dict[str, Any]]]
    requests: Annotated[list[SavedRequest], Field(min_length=1)]
    accepted: str | None = None  # The reason that the report's own baseline gave.


class SavedInvariant(BaseModel):
    name: str
    rule: str
    kind: Kind = Kind.ABSOLUTE
    violations: list[SavedViolation]


class SavedAnomaly(BaseModel):
    id: str
    name: str
    requests: list[SavedRequest] = []
    accepted: str | None = None


class Saved(BaseModel):
    """Keys that are not listed here are passed over, since a report may gain some."""

    format: Literal[1]
    bounds: Bounds
    faults: list[Fault]
    invariants: list[SavedInvariant]
    anomalies: list[SavedAnomaly] = []
    inferred: bool = False
    isolation_option: Isolation | None = None

    def select(self, ids: Sequence[str]) -> list[tuple[SavedInvariant, SavedViolation] | SavedAnomaly]:
        """The violations and anomalies with these ids; with no id, all of them."""
        found: dict[str, tuple[SavedInvariant, SavedViolation] | SavedAnomaly] = {}
        found |= {each.id: (invariant, each) for invariant in self.invariants for each in invariant.violations}
        found |= {each.id: each for each in self.anomalies if each.requests}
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
        return Saved.model_validate(json.loads(file.read_text("utf-8-sig")))
    except ValidationError as error:
        message = f"is not a report of invcheck's: {describe(error.errors()[0])}"
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        message = "is not UTF-8 text"
    except (ValueError, RecursionError) as error:
        message = f"is not JSON: {error}"
    hint = "run `invcheck analyze` first, or name its folder or its JSON output with --report"
    raise InputError(Diagnostic("bad-report", message, Span(str(file)), hint))
