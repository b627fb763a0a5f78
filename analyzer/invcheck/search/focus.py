"""The invariants and functionalities that a run is narrowed to. Every invariant still shapes the initial database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

from invcheck.project import Project
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Invariant
from invcheck_sql import suggest

Named = TypeVar("Named", Invariant, Functionality)


@dataclass(frozen=True)
class Focus:
    invariants: tuple[Invariant, ...]
    functionalities: tuple[Functionality, ...]
    warnings: tuple[Diagnostic, ...] = ()  # One for each kind of thing that was left out.


def focus_on(
    project: Project, invariants: Iterable[str] | None = None, functionalities: Iterable[str] | None = None
) -> Focus:
    """Each name may hold wildcards. With no names, all are taken."""
    problems: list[Diagnostic] = []
    warnings: list[Diagnostic] = []

    def pick(kind: str, everything: Sequence[Named], patterns: Sequence[str]) -> tuple[Named, ...]:
        names, span = [each.name for each in everything], Span(f"--{kind}")
        chosen = set() if patterns else set(names)
        for pattern in patterns:
            found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
            chosen.update(found)
            if not found:
                hint = suggest(pattern, names) if names else f"the application has no {kind}"
                problems.append(Diagnostic(f"unknown-{kind}", f"no {kind} is named '{pattern}'", span, hint))
        if len(chosen) < len(names):
            message = f"this run leaves out {len(names) - len(chosen)} of {len(names)}, and says nothing of those"
            warnings.append(Diagnostic("narrowed", message, span, f"drop --{kind} to check them all"))
        return tuple(each for each in everything if each.name in chosen)

    rules = pick("invariant", project.system.invariants, list(invariants or ()))
    code = pick("functionality", project.functionalities, list(functionalities or ()))
    if problems:
        raise InputError(*problems)
    return Focus(rules, code, tuple(warnings))
