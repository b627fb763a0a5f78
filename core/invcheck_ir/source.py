"""Places in the user's files, and what we have to say about them."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Span:
    path: str  # Relative to the app folder, with forward slashes.
    line: int = 0  # Counted from 1; 0 stands for the whole file.
    column: int = 0  # Characters, counted from 0.
    length: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True)
class Diagnostic:
    code: str  # Stable and readable: "unknown-column".
    message: str
    span: Span
    hint: str


class InputError(Exception):
    """The input is wrong, and no verdict can be given until the user mends it."""

    def __init__(self, *problems: Diagnostic) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(f"{problem.span}: {problem.message}" for problem in self.problems)


class UnreadableError(Exception):
    """Code that cannot be modelled. It costs the functionalities that reach it, not the whole run."""

    def __init__(self, problem: Diagnostic, writes: frozenset[str] | None = None) -> None:
        super().__init__(problem, writes)
        self.problem = problem
        self.writes = writes  # The tables that the code might write; None when it might write any.
