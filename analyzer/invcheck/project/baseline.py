"""Known violations, each accepted with a reason, so that only new ones fail a build."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictInt, ValidationError
from pydantic_core import ErrorDetails

from invcheck.project.mistakes import describe
from invcheck.results import Report, Verdict, Violation
from invcheck_ir.source import Diagnostic, InputError, Span

FORMAT = 1
_SHAPE = f'a baseline is {{"format": {FORMAT}, "accepted": [{{"id": ..., "invariant": ..., "reason": ...}}]}}'


@dataclass(frozen=True)
class Accepted:
    id: str
    invariant: str  # For the file's readers: a violation is matched by its id alone.
    reason: str


@dataclass(frozen=True)
class Review:
    """A report, set against a baseline."""

    report: Report
    baseline: tuple[Accepted, ...] = ()

    def reason(self, violation: Violation) -> str | None:
        """Why the violation is accepted; None if it is new."""
        return next((entry.reason for entry in self.baseline if entry.id == violation.id), None)

    def new(self, verdict: Verdict) -> list[Violation]:
        return [violation for violation in verdict.violations if self.reason(violation) is None]

    @property
    def stale(self) -> list[Accepted]:
        """The entries that no longer apply. One whose invariant was not settled may still apply."""
        if self.report.out_of_budget or any(warning.code == "narrowed" for warning in self.report.warnings):
            return []
        found = {finding.violation.id for finding in self.report.findings}
        unsettled = {verdict.invariant.name for verdict in self.report.verdicts if verdict.open_questions}
        return [entry for entry in self.baseline if entry.id not in found and entry.invariant not in unsettled]

    @property
    def exit_status(self) -> int:
        report = self.report
        if report.exit_status != 1 or any(self.reason(each.violation) is None for each in report.findings):
            return report.exit_status
        return 0 if report.is_complete else 3


class _Entry(BaseModel):
    id: str
    invariant: str = ""
    reason: Annotated[str, Field(pattern=r"\S")]


class _Baseline(BaseModel):
    format: Annotated[StrictInt, Field(ge=FORMAT, le=FORMAT)]
    accepted: list[_Entry]


def read_baseline(path: Path) -> tuple[Accepted, ...]:
    try:
        document = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            _problem(path, f"cannot be read: {error.strerror}", "`invcheck baseline` writes one")
        ) from error
    except json.JSONDecodeError as error:
        span = Span(str(path), error.lineno, error.colno - 1)
        raise InputError(Diagnostic("bad-baseline", f"not valid JSON: {error.msg}", span, _SHAPE)) from error
    except UnicodeDecodeError as error:
        raise InputError(_problem(path, "not UTF-8 text", "save it as UTF-8")) from error
    except (ValueError, RecursionError) as error:
        raise InputError(_problem(path, "not a baseline", _SHAPE)) from error
    try:
        return tuple(
            Accepted(each.id, each.invariant, each.reason) for each in _Baseline.model_validate(document).accepted
        )
    except ValidationError as error:
        raise InputError(*dict.fromkeys(_explain(path, each, document) for each in error.errors())) from None


def write_baseline(path: Path, entries: Iterable[Accepted]) -> None:
    text = json.dumps({"format": FORMAT, "accepted": [asdict(entry) for entry in entries]}, indent=2)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text + "\n")
    except OSError as error:
        hint = "name a new file in a folder that exists: a baseline is never overwritten"
        raise InputError(_problem(path, f"cannot be created: {error.strerror}", hint)) from error


def _explain(path: Path, mistake: ErrorDetails, document: Any) -> Diagnostic:
    match mistake["loc"]:
        case ("format",) if isinstance(mistake["input"], int):
            return _problem(path, f"baseline format {mistake['input']} is not supported", _SHAPE)
        case ("accepted", int(index), "reason") if isinstance(id := document["accepted"][index].get("id"), str):
            return _problem(path, f"{id} is accepted with no reason", 'say why in its "reason"')
        case ("accepted", int(), "invariant"):
            return _problem(path, describe(mistake), _SHAPE)
        case ("accepted", int(index), *_):
            return _problem(path, f"entry {index + 1} has no id", _SHAPE)
    return _problem(path, "not a baseline", _SHAPE)


def _problem(path: Path, message: str, hint: str) -> Diagnostic:
    return Diagnostic("bad-baseline", message, Span(str(path)), hint)
