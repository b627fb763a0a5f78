"""What the DDL so far has defined, and the scripts that it comes from."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

from invcheck_ir.memo import remembered
from invcheck_ir.source import Diagnostic, Span
from invcheck_sql.catalog import View
from invcheck_sql.schema.conditional import Variable
from invcheck_sql.schema.drafts import UNREAD, Constraint, Role, TableDraft
from invcheck_sql.syntax.errors import SqlError
from invcheck_sql.syntax.words import Word, Words

_RUNS_CODE = {"trigger", "rule", "customchange", "executecommand"}


@dataclass(frozen=True)
class Script:
    path: str
    text: str
    service: str  # The one whose sources hold the file, or nothing.
    origin: Span | None = None  # The code that it was generated from.
    repeats: bool = False  # It runs only where it is needed, so its work may have been done already.

    def span(self, start: int, end: int) -> Span:
        if self.origin:
            return self.origin
        starts = _line_starts(self.text)
        line = bisect_right(starts, start)
        return Span(self.path, line, start - starts[line - 1], end - start)

    def locate(self, word: Word) -> Span:
        return self.span(word.start, word.end)


@remembered
def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", text))]


@dataclass(eq=False)
class Database:
    """What the statements so far have defined."""

    tables: list[TableDraft] = field(default_factory=list)
    views: dict[str, View] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)
    domains: dict[str, Words] = field(default_factory=dict)
    routines: dict[str, Words] = field(default_factory=dict)  # The body of each function and procedure.
    variables: dict[str, Variable] = field(default_factory=dict)  # MySQL's, and its prepared statements.
    defaults: TableDraft = field(default_factory=lambda: TableDraft("", "", Span("")))  # Its engine and collation.
    lenient: bool = False  # A mistake is a warning, and costs only the tables that it concerns.
    warnings: list[Diagnostic] = field(default_factory=list)
    _by_name: dict[str, list[TableDraft]] = field(default_factory=dict)

    def add(self, table: TableDraft) -> None:
        self.tables.append(table)
        self._by_name.setdefault(table.name, []).append(table)

    def drop(self, table: TableDraft) -> None:
        self.tables.remove(table)
        self._by_name[table.name].remove(table)

    def rename(self, table: TableDraft, name: str) -> None:
        self._by_name[table.name].remove(table)
        self._by_name.setdefault(name, []).append(table)
        table.name = name

    def own(self, name: str, service: str) -> TableDraft | None:
        return next((each for each in self._by_name.get(name, ()) if each.service == service), None)

    def find(self, name: str, service: str) -> TableDraft | None:
        """The service's own table of that name, or else the only one."""
        named = self._by_name.get(name, [])
        return self.own(name, service) or (named[0] if len(named) == 1 else None)

    def references_to(self, table: TableDraft) -> list[tuple[TableDraft, Constraint]]:
        keys = ((child, key) for child in self.tables for key in child.constraints if key.role is Role.FOREIGN)
        return [(child, key) for child, key in keys if self.find(key.parent, child.service) is table]

    def set_aside(self, texts: Iterable[str], span: Span, error: SqlError) -> None:
        """Warn of DDL that was not read, and make a gap of each write to a table that its texts mention."""
        mentioned = set(re.findall(r"\w+", " ".join(texts).lower()))
        mentioned |= {word for name in mentioned & self.routines.keys() for word in _words_in(self.routines[name])}
        tables = [table for table in self.tables if table.name in mentioned]
        names = tuple(table.name for table in tables)
        # Without a trigger it can do no more than refuse a write, fill a column, or cascade among these tables.
        reaches = names if mentioned.isdisjoint(_RUNS_CODE) else None
        for table in tables:
            table.add(Constraint(Role.TRIGGER, span, unmodelled=UNREAD, reaches=reaches))
        effect = (
            f"; no verdict that writes to {', '.join(names)} could change is clean" if names else "; it is passed over"
        )
        self.warnings.append(Diagnostic(error.code, error.message + effect, span, error.hint))


def _words_in(body: Words) -> list[str]:
    return re.findall(r"\w+", " ".join(word.text for word in body).lower())
