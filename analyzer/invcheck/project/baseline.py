"""Known violations, each accepted with a reason, so that only new ones fail a build."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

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

    @property
    def findings(self) -> list[tuple[Verdict, Violation]]:
        return [(verdict, violation) for verdict in self.report.verdicts for violation in verdict.violations]

    def reason(self, violation: Violation) -> str | None:
        """Why the violation is accepted; None if it is new."""
        return next((entry.reason for entry in self.baseline if entry.id == violation.id), None)

    def new(self, verdict: Verdict) -> list[Violation]:
        return [violation for violation in verdict.violations if self.reason(violation) is None]

    @property
    def stale(self) -> list[Accepted]:
        """The entries that no longer apply. One whose invariant was not settled may still apply."""
        if any(warning.code == "narrowed" for warning in self.report.warnings):
            return []
        found = {violation.id for _, violation in self.findings}
        unsettled = {verdict.invariant.name for verdict in self.report.verdicts if verdict.open_questions}
        return [entry for entry in self.baseline if entry.id not in found and entry.invariant not in unsettled]

    @property
    def exit_status(self) -> int:
        verdicts = self.report.verdicts
        if self.report.exit_status != 1 or any(self.new(verdict) for verdict in verdicts):
            return self.report.exit_status
        return 3 if any(verdict.open_questions for verdict in verdicts) else 0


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
    match document:
        case {"format": int(version)} if version != FORMAT:
            raise InputError(_problem(path, f"baseline format {version} is not supported", _SHAPE))
        case {"format": int(), "accepted": list(entries)}:
            return _entries(path, entries)
    raise InputError(_problem(path, "not a baseline", _SHAPE))


def write_baseline(path: Path, entries: Iterable[Accepted]) -> None:
    text = json.dumps({"format": FORMAT, "accepted": [asdict(entry) for entry in entries]}, indent=2)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text + "\n")
    except OSError as error:
        hint = "name a new file in a folder that exists: a baseline is never overwritten"
        raise InputError(_problem(path, f"cannot be created: {error.strerror}", hint)) from error


def _entries(path: Path, entries: list[object]) -> tuple[Accepted, ...]:
    accepted, problems = [], []
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"id": str(id), "reason": str(reason), **rest} if reason.strip():
                accepted.append(Accepted(id, str(rest.get("invariant", "")), reason))
            case {"id": str(id)}:
                problems.append(_problem(path, f"{id} is accepted with no reason", 'say why in its "reason"'))
            case _:
                problems.append(_problem(path, f"entry {number} has no id", _SHAPE))
    if problems:
        raise InputError(*problems)
    return tuple(accepted)


def _problem(path: Path, message: str, hint: str) -> Diagnostic:
    return Diagnostic("bad-baseline", message, Span(str(path)), hint)
