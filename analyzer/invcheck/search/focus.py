"""The invariants and functionalities that a run is narrowed to. Every invariant still shapes the initial database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from invcheck.project import Project
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Invariant, System
from invcheck_sql import suggest


@dataclass(frozen=True)
class Focus:
    names: tuple[str, ...]  # Of the entry points.
    rule_patterns: tuple[str, ...] = ()  # They stay patterns, since with no manifest the rules come later.
    is_narrowed: bool = False  # Some entry points are left out.

    def rules(self, system: System) -> list[Invariant]:
        chosen = _matching([each.name for each in system.invariants], self.rule_patterns)
        return [each for each in system.invariants if each.name in chosen]

    def mistakes(self, system: System) -> list[Diagnostic]:
        return list(_mistakes("invariant", [each.name for each in system.invariants], self.rule_patterns))

    def warnings(self, project: Project, system: System) -> Iterator[Diagnostic]:
        """One for each kind of thing that is left out."""
        counts = {
            "invariant": (len(self.rules(system)), len(system.invariants)),
            "functionality": (len(self.names), len(project.entries)),
        }
        for kind, (chosen, every) in counts.items():
            if chosen < every:
                message = f"this run leaves out {every - chosen} of {every}, and says nothing of those"
                yield Diagnostic("narrowed", message, Span(f"--{kind}"), f"drop --{kind} to check them all")


def focus_on(project: Project, invariants: Sequence[str] = (), functionalities: Sequence[str] = ()) -> Focus:
    """Each name may hold wildcards. With no names, all are taken. Raises `InputError` for one that matches nothing."""
    entries = list(project.entries)
    names = _matching(entries, functionalities)
    focus = Focus(tuple(names), tuple(invariants), len(names) < len(entries))
    problems = [] if project.inputs.inferred else focus.mistakes(project.system)
    if problems := [*problems, *_mistakes("functionality", entries, functionalities)]:
        raise InputError(*problems)
    return focus


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    wildcards = [pattern for pattern in patterns if pattern not in names]
    return [
        name for name in names if not patterns or name in patterns or any(fnmatchcase(name, each) for each in wildcards)
    ]


def _mistakes(kind: str, names: Sequence[str], patterns: Sequence[str]) -> Iterator[Diagnostic]:
    for pattern in (pattern for pattern in patterns if not _matching(names, [pattern])):
        hint = suggest(pattern, names) if names else f"the application has no {kind}"
        yield Diagnostic(f"unknown-{kind}", f"no {kind} is named '{pattern}'", Span(f"--{kind}"), hint)
