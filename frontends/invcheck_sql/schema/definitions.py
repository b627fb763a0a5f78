"""The definitions of columns, constraints and indexes, as CREATE and ALTER both write them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from invcheck_ir.schema import Action, Dialect
from invcheck_ir.source import Span
from invcheck_ir.values import Type
from invcheck_sql.expressions.conversions import EXACT_TYPES, SERIAL_TYPES, type_named
from invcheck_sql.schema.drafts import ColumnDraft, Constraint, Role, TableDraft, with_name_replaced
from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.errors import SqlError, invalid
from invcheck_sql.syntax.words import Kind, Word, Words, split_at_commas, split_words

_MAX_SCALE = 1000
_TYPE_TAILS = ("PRECISION", "VARYING", "WITH TIME ZONE", "WITHOUT TIME ZONE", "SIGNED", "LARGE OBJECT", "VARCHAR")
_COLLATED_TYPES = ("char", "character", "varchar", "nchar", "nvarchar", "tinytext", "text", "mediumtext", "longtext")
_LONG_PREFIX = 100  # A key on so many characters is there for MySQL's limit on a key's size, and means the whole text.
_AFTER_DEFAULT = (
    *("NOT", "NULL", "PRIMARY", "UNIQUE", "CHECK", "REFERENCES", "CONSTRAINT", "GENERATED", "AUTO_INCREMENT"),
    *("COMMENT", "COLLATE", "ON", "AFTER", "FIRST", "NULL_TO_DEFAULT"),
)
_NO_EFFECT = (
    *("NOT DEFERRABLE", "DEFERRABLE", "INITIALLY IMMEDIATE", "NOT VALID", "NO INHERIT", "ENFORCED", "MATCH SIMPLE"),
    *("VISIBLE", "INVISIBLE", "STORED", "VIRTUAL", "BINARY", "ASC", "DESC", "NULLS DISTINCT"),
)
_NO_EFFECT_WITH_VALUE = (
    *("COMMENT", "COLLATE", "CHARACTER SET", "CHARSET", "USING INDEX TABLESPACE", "USING", "TABLESPACE", "INCLUDE"),
    *("WITH PARSER", "WITH", "STORAGE", "COMPRESSION", "KEY_BLOCK_SIZE", "ALGORITHM", "LOCK", "SRID"),
)
_UNMODELLED = {
    "INITIALLY DEFERRED": "a deferred constraint",
    "NULLS NOT DISTINCT": "a key with NULLS NOT DISTINCT",
    "MATCH FULL": "a foreign key with MATCH FULL",
    "NOT ENFORCED": "a constraint that is not enforced",
}
_ACTIONS = {
    "RESTRICT": Action.RESTRICT,
    "NO ACTION": Action.RESTRICT,
    "CASCADE": Action.CASCADE,
    "SET NULL": Action.SET_NULL,
}


@dataclass(frozen=True)
class Definer:
    """Adds definitions to one table."""

    table: TableDraft
    enums: Mapping[str, list[str]]
    domains: Mapping[str, Words]
    locate: Callable[[Word], Span]

    def element(self, cursor: Cursor) -> None:
        """A column or a constraint."""
        if at_constraint(cursor):
            self._table_constraint(cursor)
            return
        span, name = self.locate(cursor.peek()), cursor.name()
        if self.table.has(name):
            raise SqlError("duplicate-column", f"the column '{name}' is defined twice", "remove one of them", name)
        self.table.columns.append(ColumnDraft(name, span))
        self.define(self.table.columns[-1], cursor)

    def define(self, column: ColumnDraft, cursor: Cursor) -> None:
        """A column's type and all that follows it."""
        self.set_type(column, cursor)
        while not cursor.done:
            if not self._attribute(column, cursor) and not _skip_option(cursor):
                self._column_constraint(column, cursor)

    def set_type(self, column: ColumnDraft, cursor: Cursor) -> None:
        name, sizes = cursor.name(), []
        if name in self.domains:
            domain = with_name_replaced(self.domains[name], "value", column.name)
            self.define(column, Cursor(domain))
            return
        column.type, column.labels, column.unsigned = type_named(name), self.enums.get(name), False
        while cursor.at("(", "[", "ARRAY", "UNSIGNED", "ZEROFILL", *_TYPE_TAILS):
            if cursor.at("("):
                sizes = [word.text for word in cursor.group() if word.key != ","]
            elif cursor.at("[", "ARRAY"):
                cursor.item()
                column.type, column.labels = Type.TEXT, None
            elif cursor.take("UNSIGNED", "ZEROFILL"):
                column.unsigned = True
            else:
                cursor.take(*_TYPE_TAILS)
        column.collation = "citext_ci" if name == "citext" else "" if name in _COLLATED_TYPES else None
        if name == "enum":
            column.labels = sizes
        if name == "bit" and sizes not in ([], ["1"]):
            column.type = Type.INT
        column.scale = _scale(name, sizes) if column.type is Type.DECIMAL else None
        if name in SERIAL_TYPES:
            column.generated, column.nullable = True, False

    def index(self, cursor: Cursor, role: Role, span: Span, name: str) -> None:
        """The list of an index or key, with the options around it."""
        constraint = Constraint(role, span, names=(name,) if name else ())
        _options(constraint, cursor)
        parts = split_at_commas(cursor.group())
        if role is Role.INDEX:  # It serves look-ups as far as its parts are plain columns.
            parts = list(takewhile(self._plain_column, parts))
        constraint.columns = tuple(self._plain_column(part) or self._hidden_column(part, span) for part in parts)
        _options(constraint, cursor)
        if cursor.take("WHERE"):
            constraint.condition = cursor.rest()
        finish(cursor)
        self.table.add(constraint)

    def _plain_column(self, part: Words) -> str:
        """The column that a part of a key is, or nothing."""
        if not part:
            raise invalid("a key has an empty part")
        prefix = part[2].text if self._is_prefix(part) else ""
        is_whole = prefix.isdecimal() and int(prefix[:9]) >= _LONG_PREFIX
        is_name = all(word.name for word in part) or part[0].kind is Kind.STRING
        return part[0].text.lower() if is_name or is_whole else ""

    def _is_prefix(self, part: Words) -> bool:
        return len(part) >= 4 and self.table.has(part[0].name) and part[2].kind is Kind.NUMBER and part[1].key == "("

    def _hidden_column(self, part: Words, span: Span) -> str:
        """A key on an expression is a key on a column that is computed by it."""
        if self._is_prefix(part):
            left, opening, comma, closing = split_words("LEFT(,)", Dialect.GENERIC)
            part = [left, opening, part[0], comma, part[2], closing]
        while part[-1].kind is Kind.BARE and any(word.key == ")" for word in part):
            part = part[:-1]  # An order or an operator class.
        name = "_".join(word.name for word in part if word.name)[:40] + f"_{len(self.table.columns)}"
        self.table.columns.append(ColumnDraft(name, span, computed=part, hidden=True))
        return name

    def _attribute(self, column: ColumnDraft, cursor: Cursor) -> bool:
        if nullity := cursor.take("NOT NULL", "NULL"):
            column.nullable = nullity == "NULL"
        elif cursor.take("DEFAULT"):
            column.default = cursor.until(*_AFTER_DEFAULT)
        elif cursor.take("ON UPDATE"):
            cursor.until(*_AFTER_DEFAULT, "DEFAULT")
            column.stamped = True
        elif cursor.take("NULL_TO_DEFAULT"):
            column.defaulted = True
        elif cursor.take("GENERATED ALWAYS AS IDENTITY", "GENERATED BY DEFAULT AS IDENTITY", "AUTO_INCREMENT") or (
            cursor.take("AUTOINCREMENT", "IDENTITY")
        ):
            column.generated, column.nullable = True, False
            if cursor.at("("):
                cursor.group()
        elif cursor.take("GENERATED ALWAYS AS", "AS"):
            column.computed = cursor.group()
        elif collation := take_collation(cursor):
            column.collation = None if column.collation is None else collation
        elif cursor.at("FIRST", "AFTER"):
            self.table.columns.remove(column)
            place = (
                0 if cursor.next().key == "FIRST" else self.table.columns.index(self.table.column(cursor.name())) + 1
            )
            self.table.columns.insert(place, column)
        else:
            return False
        return True

    def _column_constraint(self, column: ColumnDraft, cursor: Cursor) -> None:
        span = self.locate(cursor.peek())
        names = (cursor.name(),) if cursor.take("CONSTRAINT") else ()
        if names and cursor.at("NOT NULL", "NULL", "DEFAULT"):
            return
        constraint = Constraint(Role.UNIQUE, span, (column.name,), names)
        if cursor.take("PRIMARY KEY", "KEY"):
            constraint.role = Role.PRIMARY
        elif cursor.take("CHECK"):
            constraint.role, constraint.columns, constraint.condition = Role.CHECK, (), cursor.group()
        elif cursor.take("REFERENCES", "FOREIGN KEY REFERENCES"):
            _reference(constraint, cursor)
        elif not cursor.take("UNIQUE KEY", "UNIQUE"):
            raise cursor.unexpected(f"a comma or a constraint of the column '{column.name}'")
        _options(constraint, cursor)
        self.table.add(constraint)

    def _table_constraint(self, cursor: Cursor) -> None:
        span = self.locate(cursor.peek())
        name = cursor.name() if cursor.take("CONSTRAINT") and not at_constraint(cursor) else ""
        kind = cursor.expect("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "EXCLUDE", "KEY", "INDEX", *_TEXT_INDEXES)
        cursor.take("KEY", "INDEX")
        if not cursor.at("(", "USING", "NULLS"):
            index_name = cursor.name()
            name = name or index_name
        constraint = Constraint(Role.CHECK, span, names=(name,) if name else ())
        if kind == "CHECK":
            constraint.condition = cursor.group()
        elif kind == "FOREIGN KEY":
            constraint.columns = cursor.names()
            cursor.expect("REFERENCES")
            _reference(constraint, cursor)
        elif kind == "EXCLUDE":
            constraint.role, constraint.unmodelled = Role.OBSTACLE, "an exclusion constraint"
            constraint.columns = self.table.mentioned(cursor.rest())
        else:
            self.index(cursor, {"PRIMARY KEY": Role.PRIMARY, "UNIQUE": Role.UNIQUE}.get(kind, Role.INDEX), span, name)
            return
        _options(constraint, cursor)
        finish(cursor)
        self.table.add(constraint)


_TEXT_INDEXES = ("FULLTEXT", "SPATIAL")


def at_constraint(cursor: Cursor) -> bool:
    """`key` and `index` may also name a column: then comes a type, with at most numbers or labels in its brackets."""
    if cursor.at("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK (", "EXCLUDE USING", "EXCLUDE ("):
        return True
    if not cursor.at("KEY", "INDEX", *_TEXT_INDEXES):
        return False
    for ahead in (1, 2):
        if cursor.peek(ahead).key in ("USING", "KEY", "INDEX") and cursor.peek(1).key != "PRIMARY":
            return cursor.peek(ahead - 1).key != "PRIMARY"
        if cursor.peek(ahead).key == "(":
            return cursor.peek(ahead + 1).kind not in (Kind.NUMBER, Kind.STRING)
    return False


def take_collation(cursor: Cursor) -> str:
    """Move past a collation or a character set, and give the collation that it comes to."""
    if cursor.take("BINARY"):
        return "binary"
    kind = cursor.take("COLLATE", "CHARACTER SET", "CHARSET")
    if not kind:
        return ""
    cursor.take("=")
    name = cursor.name()
    if kind == "COLLATE" or name == "binary":
        return name
    return take_collation(cursor) or f"{name}_ci"


def table_options(table: TableDraft, cursor: Cursor) -> None:
    while not cursor.done:
        if cursor.take("ENGINE =", "ENGINE", "TYPE ="):
            table.engine = cursor.name()
        elif collation := take_collation(cursor):
            table.collation = collation
        else:
            cursor.item()


def finish(cursor: Cursor) -> None:
    if not cursor.done:
        raise cursor.unexpected("a comma or the end of the definition")


def _scale(name: str, sizes: list[str]) -> int | None:
    if name == "money":
        return 2
    if len(sizes) == 2:
        if not sizes[1].isdecimal() or int(sizes[1][:9]) > _MAX_SCALE:
            raise invalid(f"the scale of {name.upper()} must be a number from 0 to {_MAX_SCALE}", culprit=sizes[1])
        return int(sizes[1])
    return 0 if sizes and name in (*EXACT_TYPES, "number") else None


def _reference(constraint: Constraint, cursor: Cursor) -> None:
    constraint.role, constraint.parent = Role.FOREIGN, cursor.name()
    constraint.parent_columns = cursor.names() if cursor.at("(") else ()


def _options(constraint: Constraint, cursor: Cursor) -> None:
    while True:
        if option := cursor.take(*_UNMODELLED):
            constraint.unmodelled = _UNMODELLED[option]
        elif constraint.role is Role.FOREIGN and (event := cursor.take("ON DELETE", "ON UPDATE")):
            action = cursor.expect(*_ACTIONS, "SET DEFAULT")
            if action not in _ACTIONS or (cursor.at("(") and cursor.group()):
                constraint.unmodelled = f"a foreign key with this form of {event}"
            elif event == "ON DELETE":
                constraint.on_delete = _ACTIONS[action]
            else:
                constraint.on_update = _ACTIONS[action]
        elif not _skip_option(cursor):
            return


def _skip_option(cursor: Cursor) -> bool:
    """Move past an option that changes no row."""
    if not cursor.take(*_NO_EFFECT_WITH_VALUE):
        return bool(cursor.take(*_NO_EFFECT))
    cursor.take("=")
    cursor.item()
    while cursor.take("."):
        cursor.item()
    return True
