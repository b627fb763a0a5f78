"""What a real run and the interpreter's must agree on: all that can change a verdict, and nothing else.

That is the sequence of commits that write or lock: for each, the tables that it inserts into, updates, deletes from
and locks, and all rows after it. Plain reads are left out, since the model drops those that nothing uses, and so is the
number of statements, since it deletes a set of rows at once. What a program read, and what it caught, show in the row
that it writes at its end. Generated keys are compared up to renaming.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from harness.real.applications import Application
from harness.real.databases import FIRST_KEY, Rows
from harness.real.runs import End, Log, Statement

_WRITE = re.compile(r"(insert|update|delete)(?: into| from)? (?:\w+ from )?(\w+)")
_LOCK = re.compile(r"select .*? from (\w+).* (?:for (?:no key )?(update)|for (share)|lock in (share) mode)")


@dataclass(frozen=True)
class Request:
    functionality: str
    path: str
    inputs: Mapping[str, int]
    listing: tuple[str, ...] = field(default=(), repr=False)  # Lines that show its code to a reader.

    @property
    def line(self) -> str:
        return f"POST {self.path}?{urlencode(self.inputs)}"


@dataclass(frozen=True)
class Subject:
    """An application, and requests that each start from the same rows."""

    application: Application
    rows: Rows
    requests: tuple[Request, ...]


def outcome(log: Log, initial: Rows, database: str) -> list[str]:
    """One line for each commit: what it did, and then the rows that it added and removed."""
    commits = list(_commits(log, database))
    names = _names_of_new_keys([rows for _, rows in commits])
    lines, before = [], _spelled(initial, names)
    for effects, rows in commits:
        after = _spelled(rows, names)
        changes = [*(f"-{row}" for row in sorted(before - after)), *(f"+{row}" for row in sorted(after - before))]
        lines.append(f"{', '.join(sorted(effects))}: {' '.join(changes)}")
        before = after
    return lines


def _commits(log: Log, database: str) -> Iterator[tuple[set[str], Rows]]:
    pending: dict[str, list[Statement]] = defaultdict(list)
    for each in log:
        if isinstance(each, Statement):
            pending[each.connection].append(each)
        elif isinstance(each, End):
            statements = pending.pop(each.connection, [])
            # PostgreSQL answers the commit of a transaction that has failed with a rollback, and no error.
            lost = database == "postgres" and any(statement.error for statement in statements)
            effects = {effect for statement in statements if (effect := _effect(statement))}
            if each.committed and effects and not lost:
                yield effects, each.rows


def _effect(statement: Statement) -> str:
    sql = re.sub(r'["`]', "", statement.sql.lower())
    if statement.error:
        return ""
    if (write := _WRITE.match(sql)) and statement.count:
        return f"{write[1]} {write[2]}"
    if lock := _LOCK.match(sql):
        return f"lock {lock[1]} for {lock[2] or 'share'}"
    return ""


def _names_of_new_keys(states: Sequence[Rows]) -> dict[tuple[str, int], str]:
    """By table and key, in order of commit and then of content. Every table calls its key `id`."""
    names: dict[tuple[str, int], str] = {}
    for state in states:
        for table in sorted(state):
            new = [row for row in state[table] if _is_new_key("id", row.get("id"))]
            for row in sorted(new, key=lambda row: (_content(row), row["id"])):
                names.setdefault((table, row["id"]), f"new{len(names) + 1}")
    return names


def _is_new_key(column: str, value: Any) -> bool:
    return (column == "id" or column.endswith("_id")) and value is not None and value >= FIRST_KEY


def _content(row: Mapping[str, Any]) -> list[str]:
    return [str(value) for column, value in sorted(row.items()) if not _is_new_key(column, value)]


def _spelled(rows: Rows, names: Mapping[tuple[str, int], str]) -> set[str]:
    """Each row as text. A column such as `team_id` refers to the table that it is named after."""

    def cell(table: str, column: str, value: Any) -> str:
        if not _is_new_key(column, value):
            return f"{column}={value!r}"
        return f"{column}={names.get((table if column == 'id' else column.removesuffix('_id'), value), 'new')}"

    spelled: set[str] = set()
    for table, found in rows.items():
        for row in found:
            text = f"{table}({' '.join(cell(table, *each) for each in sorted(row.items()))})"
            while text in spelled:  # A table with no key may hold a row twice.
                text += "'"
            spelled.add(text)
    return spelled
