"""Values that nobody has used: generated keys and random UUIDs."""

from uuid import UUID

from invcheck.replay.engine import Database, ReplayError, Result
from invcheck_ir.evaluate import cast
from invcheck_ir.schema import Schema, references_to
from invcheck_ir.statements import Failure, Insert
from invcheck_ir.values import Row, Type, Value


class Fresh:
    def __init__(self, schema: Schema, initial: Database) -> None:
        self._schema = schema
        self._initial = initial
        self._held = {table: list(rows.values()) for table, rows in initial.items()}  # Every version of every row.
        self._used = {value for rows in self._held.values() for row in rows for value in row.values()}

    def value(self, kind: Type) -> Value:
        """One for a witness that names none."""
        number = 1
        while (value := _numbered(number, kind)) in self._used:
            number += 1
        self._used.add(value)
        return value

    def keys(self, insert: Insert, offered: int, given: tuple[Row, ...]) -> tuple[Row, ...]:
        """The generated values of that many rows: those that are given, and fresh ones for the rest."""
        columns = [column for column in self._schema[insert.table].columns if column.name not in insert.columns]
        self._used.update(value for row in given for value in row.values())
        return tuple(
            {each.name: row[each.name] if each.name in row else self.value(each.type) for each in columns}
            for row in (*given, *[{}] * (offered - len(given)))
        )

    def check(self, insert: Insert, generated: tuple[Row, ...], result: Result) -> None:
        """Refuse an insert that stored a generated key which is not fresh, or may have failed for one."""
        inserted = [change.after for _, change in result.changes if change.before is None and change.after]
        for at, row in enumerate(generated):
            for column, value in row.items():
                counts = result.failure is Failure.UNIQUE or any(each.get(column) == value for each in inserted)
                repeated = result.failure is Failure.UNIQUE and any(each[column] == value for each in generated[:at])
                if repeated or (counts and value in self._taken(insert.table, column)):
                    raise ReplayError(f"the key generated for {insert.table}.{column} is not fresh")

    def note(self, result: Result) -> None:
        for _, change in result.changes:
            if change.after:
                self._held.setdefault(change.table, []).append(change.after)
                self._used.update(change.after.values())

    def _taken(self, table: str, column: str) -> set[Value]:
        taken = {row[column] for row in self._held.get(table, [])}
        for child, key in references_to(self._schema, table):
            if column in key.parent_columns:
                reference = key.columns[key.parent_columns.index(column)]
                taken.update(row[reference] for row in self._initial.get(child.name, {}).values())
        return taken


def plain_value(kind: Type) -> Value:
    """What stands in for a value that the witness leaves open."""
    return "" if kind is Type.TEXT else cast(0, Type.INT, kind)


def _numbered(number: int, kind: Type) -> Value:
    return str(UUID(int=number, version=4)) if kind is Type.TEXT else number
