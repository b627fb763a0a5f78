"""What one method does itself, and which methods it may call."""

from dataclasses import dataclass, field
from enum import Enum

from invcheck_ir.source import Span
from invcheck_java.accounting.effects import NOTHING, Effects
from invcheck_java.index.classes import Method


class Via(Enum):
    """The object on which a call is made."""

    THIS = "this"
    FRESH = "fresh"  # One that the caller has made, so that changes to its fields concern nobody else.
    OTHER = "other"


@dataclass
class Facts:
    effects: dict[Span, Effects] = field(default_factory=dict)
    own: Effects = NOTHING  # What it changes in `this`.
    calls: dict[tuple[Method, Via], None] = field(default_factory=dict)
    guessed: set[Method] = field(default_factory=set)  # The callees that go by their name alone.
    runs_kept: bool = False  # It may run a lambda that was kept in a field.
    size: int = 0  # In calls.
