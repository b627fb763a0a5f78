"""A model as UPPAAL stores it: templates whose declarations and labels are still text.

Models from files and from applications both take this form, so what is exported is exactly what was checked.
"""

from dataclasses import dataclass, field

from invcheck_ir.source import Diagnostic, InputError, Span

SUBSET = "docs/deadlines.md lists the part of UPPAAL's language that is read"


@dataclass(frozen=True)
class Text:
    """A piece of UPPAAL's language, and the place where it starts."""

    text: str = ""
    span: Span = field(default=Span("model"), compare=False)


@dataclass(frozen=True)
class Location:
    name: str
    invariant: Text = Text()
    urgent: bool = False
    committed: bool = False


@dataclass(frozen=True)
class Transition:
    source: str
    target: str
    guard: Text = Text()
    synchronisation: Text = Text()
    assignment: Text = Text()
    select: Text = Text()


@dataclass(frozen=True)
class Template:
    name: str
    locations: tuple[Location, ...]
    initial: str
    transitions: tuple[Transition, ...]
    parameters: Text = Text()
    declarations: Text = Text()


@dataclass(frozen=True)
class Model:
    declarations: Text
    templates: tuple[Template, ...]
    system: Text
    queries: tuple[Text, ...]


def mistake(span: Span, message: str, hint: str) -> InputError:
    """Return the error for a model that is wrong."""
    return InputError(Diagnostic("bad-model", message, span, hint))


def unsupported(span: Span, what: str) -> InputError:
    """Return the error for a model that UPPAAL may take, but that is outside the subset."""
    return InputError(Diagnostic("unsupported-model", f"not supported: {what}", span, SUBSET))
