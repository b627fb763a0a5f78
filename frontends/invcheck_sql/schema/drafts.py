"""Tables while DDL is still changing them.

Conditions and defaults stay words until the last statement is read: a later migration may rename their columns or
change their types.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum

from invcheck_ir.schema import Action, RowEvent
from invcheck_ir.source import Span
from invcheck_ir.values import Type
from invcheck_sql.syntax.errors import unknown
from invcheck_sql.syntax.words import Kind, Words

UNREAD = "DDL that was not read"


@dataclass(eq=False)
class ColumnDraft:
    name: str
    span: Span
    type: Type = Type.TEXT
    scale: int | None = None
    labels: list[str] | None = None  # Of an ENUM. The columns of one named type share the list.
    unsigned: bool = False
    nullable: bool = True
    default: Words = ()
    generated: bool = False
    stamped: bool = False  # ON UPDATE CURRENT_TIMESTAMP.
    defaulted: bool = False  # H2's NULL_TO_DEFAULT.
    computed: Words = ()
    hidden: bool = False  # It holds the expression of a unique key.
    collation: str | None = None  # Empty for the table's; None for a type that has none.


class Role(Enum):
    """Each value is the ending of the name that PostgreSQL gives such a constraint."""

    PRIMARY = "pkey"
    UNIQUE = "key"
    INDEX = "idx"
    CHECK = "check"
    FOREIGN = "fkey"
    OBSTACLE = "excl"
    TRIGGER = "trigger"


@dataclass(frozen=True)
class TriggerDraft:
    name: str
    before: bool
    events: tuple[RowEvent, ...]
    when: Words
    body: Words  # Empty where it names a function, which may be defined again later.
    function: str
    peculiarity: str  # What keeps it from being modelled, unless it does nothing: "FOR EACH STATEMENT".


@dataclass(eq=False)
class Constraint:
    role: Role
    span: Span
    columns: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # The one given, or those that the databases would make up.
    condition: Words = ()  # Of a CHECK or a partial index.
    unmodelled: str = ""  # What keeps it from being modelled, if anything does: "a deferred constraint".
    parent: str = ""
    parent_columns: tuple[str, ...] = ()
    on_delete: Action = Action.RESTRICT
    on_update: Action = Action.RESTRICT
    trigger: TriggerDraft | None = None
    reaches: tuple[str, ...] | None = None  # The tables that DDL which was not read may make it write; None for any.


@dataclass(eq=False)
class TableDraft:
    name: str
    service: str  # The one whose files define it, or nothing.
    span: Span
    columns: list[ColumnDraft] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    engine: str = ""
    collation: str = ""

    def has(self, column: str) -> bool:
        return any(each.name == column for each in self.columns)

    def column(self, name: str) -> ColumnDraft:
        if not self.has(name):
            raise unknown("column", name, (each.name for each in self.columns), self.name)
        return next(each for each in self.columns if each.name == name)

    def mentioned(self, words: Words) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word.name for word in words if self.has(word.name)))

    def add(self, constraint: Constraint) -> None:
        if not constraint.names:
            constraint.names = self._usual_names(constraint)
        self.constraints.append(constraint)

    def drop_constraints(self, doomed: Iterable[Constraint]) -> None:
        gone = list(doomed)
        self.constraints = [each for each in self.constraints if each not in gone]

    def drop_column(self, name: str) -> None:
        self.columns.remove(self.column(name))
        for each in [each for each in self.columns if name in (word.name for word in each.computed) and each.hidden]:
            self.drop_column(each.name)
        self.constraints = [
            each
            for each in self.constraints
            if name not in each.columns and all(word.name != name for word in each.condition)
        ]

    def rename_column(self, old: str, new: str) -> None:
        self.column(old).name = new
        for column in self.columns:
            column.computed = with_name_replaced(column.computed, old, new)
        for each in self.constraints:
            each.columns = renamed(each.columns, old, new)
            each.condition = with_name_replaced(each.condition, old, new)

    def _usual_names(self, constraint: Constraint) -> tuple[str, ...]:
        role, columns = constraint.role, constraint.columns or self.mentioned(constraint.condition)
        if role is Role.PRIMARY:
            return f"{self.name}_pkey", "primary"
        postgres = "_".join((self.name, *(() if role is Role.CHECK and len(columns) > 1 else columns), role.value))
        if role in (Role.CHECK, Role.FOREIGN):
            number = 1 + sum(each.role is role for each in self.constraints)
            return postgres, f"{self.name}_{'chk' if role is Role.CHECK else 'ibfk'}_{number}"
        return postgres, *columns[:1]


def renamed(names: tuple[str, ...], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)


def with_name_replaced(words: Words, old: str, new: str) -> Words:
    return [replace(word, kind=Kind.QUOTED, text=new) if word.name == old else word for word in words]
