"""A proposed invariant, and the spelling of names in its rule."""

import re
from dataclasses import dataclass
from enum import Enum

from invcheck_ir.schema import Table
from invcheck_ir.system import Kind
from invcheck_sql import quote_name

# Rows that record what happened, and so stay as they are when what they mention changes or goes.
_RECORDS = re.compile(r"(^|_)(logs?|audits?|history|histories|events?|outbox|inbox|archives?|snapshots?)(_|$)")


class Pattern(Enum):
    REFERENCE = "reference"
    COPY = "copied column"
    QUANTITY = "guarded quantity"
    UNIQUENESS = "checked uniqueness"
    COUNTER = "counter"


@dataclass(frozen=True)
class Proposal:
    pattern: Pattern
    name: str
    kind: Kind
    rule: str
    evidence: str
    assumptions: tuple[str, ...] = ()  # They keep out initial rows that the application would not have made.

    @property
    def description(self) -> str:
        return f"Proposed as a {self.pattern.value}: {self.evidence}."


def is_record(table: Table) -> bool:
    return bool(_RECORDS.search(table.sql_name))


def spell(*names: str) -> str:
    """A table's name, or that of a column after its table or alias."""
    parts = (*names[0].split("."), *names[1:])
    # Beside a dot, a keyword is a name.
    return ".".join(part if len(parts) > 1 and part.isidentifier() else quote_name(part) for part in parts)


def title(*words: str) -> str:
    """The name of an invariant."""
    return re.sub(r"[\W_]+", "-", "-".join(words)).strip("-")
