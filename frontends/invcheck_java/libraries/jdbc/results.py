"""JDBC result sets."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Aggregate, Apply, ColumnRef, Const, Expr, Fold, Op, Select
from invcheck_ir.program import Execute, Origin
from invcheck_ir.schema import Dialect, Schema
from invcheck_ir.statements import Statement, outputs_of
from invcheck_ir.values import Type
from invcheck_java.index.classes import SQL_DATE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    SCALARS,
    Cell,
    ClassObject,
    Object,
    Scalar,
    Unknown,
    Value,
    boolean,
    default_value,
    integer,
)
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
MODELS.extends("AutoCloseable", "ResultSet")
_OPTIONS = {"TYPE_FORWARD_ONLY": 1003, "TYPE_SCROLL_INSENSITIVE": 1004, "CONCUR_READ_ONLY": 1007}
MODELS.constants |= {("ResultSet", name): integer(code) for name, code in _OPTIONS.items()}

# The Java type behind each `getX` and `setX`.
ACCESSORS = {name.capitalize(): name for name in BOXES if name != "char"} | {
    "String": "String",
    "NString": "String",
    "BigDecimal": "BigDecimal",
    "Date": SQL_DATE,
    "Time": "Time",
    "Timestamp": "Timestamp",
}
_MOST_COLUMNS = 4096  # As in MySQL.
_OBJECTS = {
    Type.BOOL: "Boolean",
    Type.INT: "Integer",
    Type.DECIMAL: "BigDecimal",
    Type.TEXT: "String",
    Type.DATE: SQL_DATE,
    Type.TIME: "Time",
    Type.TIMESTAMP: "Timestamp",
}


class ResultSet(Object):
    kind = "ResultSet"
    mutable = reaches_database = True

    def __init__(self, m: Machine, execute: Execute, generated_keys: bool = False) -> None:
        self.execute, self.generated_keys = execute, generated_keys
        self.statement: Value = NULL
        self.labels = [output.name for output in outputs_of(execute.sql.statement)]
        self.width = execute.width
        self.unknown: Collection[int] = ()  # The columns that were not read.
        self.rounds = m.rounds
        self.position = Cell(integer(0))  # Counted from 1.
        self.was_null, self.closed = Cell(boolean(FALSE)), Cell(boolean(FALSE))
        self.size: Expr = execute.count
        if _has_one_row(execute.sql.statement):
            self.size = ONE
        elif not self.labels:
            self.size = ZERO
        elif m.terms.values(execute.count, TRUE) is None:
            m.terms.declare(execute.count, range(execute.width + 1))

    def cell(self, m: Machine, row: int, column: int) -> Value:
        """A value, as `getObject` gives it."""
        if column in self.unknown:
            label = f"the column {self.labels[column] or column + 1}"
            return m.shared((self, row, column), lambda: Unknown(label, self.execute.span))
        statement, term = self.execute.sql.statement, self.execute.cell(row, column)
        certain = _never_null(outputs_of(statement)[column].value, statement, m.environment.schema)
        null = FALSE if certain else m.terms.apply(Op.IS_NULL, term)
        return Scalar(
            term,
            _OBJECTS[term.type],
            null,
            _scale(outputs_of(statement)[column].value, statement, m.environment.schema),
        )

    def check_open(self, m: Machine) -> None:
        closed = m.holds(m.read(self.closed), lambda one: one.term if isinstance(one, Scalar) else FALSE)
        if m.terms.implies(m.guard, closed):
            hint = "closing a statement or running it again closes its result set"
            m.warn("closed-result", "this result set has been closed, so this throws", hint)
        m.fail("SQLException", closed)

    def on_row(self, m: Machine, position: Expr) -> Expr:
        return m.terms.and_(m.terms.apply(Op.GE, position, ONE), m.terms.apply(Op.GE, self.size, position))


class AnyRows(ResultSet):
    """The result of a query that was not read. It has a column for any label that the code asks for."""

    def __init__(self, m: Machine, execute: Execute, labels: Sequence[str]) -> None:
        super().__init__(m, execute)
        self.labels, self.unknown, self.width = list(labels), range(_MOST_COLUMNS), max(m.settings.loop, 1)
        there = [
            m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, "the query finds a row", TRUE)) for _ in range(self.width)
        ]
        self.size = m.terms.count(m.terms.and_(*there[: at + 1]) for at in range(self.width))

    def index(self, key: str | int) -> int:
        if isinstance(key, int):
            self.labels += [""] * (min(key, _MOST_COLUMNS) - len(self.labels))
            return min(max(key, 1), _MOST_COLUMNS) - 1
        self.labels += [key.lower()] * (key.lower() not in self.labels)
        return self.labels.index(key.lower())


def _has_one_row(statement: Statement) -> bool:
    if not isinstance(statement, Select) or statement.group_by != ():
        return False
    return statement.having == TRUE and statement.limit is None and statement.offset is None


def _never_null(value: Expr, statement: Statement, schema: Schema) -> bool:
    match value:
        case Const(constant):
            return constant is not None
        case Aggregate(Fold.COUNT):
            return True
        case Apply(Op.COALESCE, operands):
            return any(_never_null(each, statement, schema) for each in operands)
        case ColumnRef(alias, column) if isinstance(statement, Select):
            tables = (each.relation for each in statement.sources if each.alias == alias and not each.outer)
            table = next(tables, None)
            return isinstance(table, str) and statement.group_by != () and not schema[table].column(column).nullable
        case ColumnRef(alias, column) if not isinstance(statement, Select) and alias == statement.alias:
            return not schema[statement.table].column(column).nullable
    return False


def _scale(value: Expr, statement: Statement, schema: Schema) -> int | None:
    """Drivers give a DECIMAL column's values with the column's scale."""
    if not isinstance(value, ColumnRef) or not isinstance(statement, Select) or value.type is not Type.DECIMAL:
        return None
    table = next((each.relation for each in statement.sources if each.alias == value.alias), None)
    return schema[table].column(value.column).scale if isinstance(table, str) else None


def _position(call: Call, rows: ResultSet) -> Expr:
    rows.check_open(call.m)
    return java.as_scalar(call.m, call.m.read(rows.position)).term


@MODELS.method("ResultSet", "next previous first last absolute beforeFirst afterLast")
def _move(call: Call, rows: ResultSet) -> Value:
    m, position = call.m, _position(call, rows)
    if call.name in ("next", "previous"):
        position = m.terms.apply(Op.ADD if call.name == "next" else Op.SUB, position, ONE)
    elif call.name == "absolute":
        position = const(call.constant(0))
        if call.constant(0) < 0:
            position = m.terms.total((rows.size, position, ONE))
    elif call.name == "afterLast":
        position = m.terms.total((rows.size, ONE))
    else:
        position = {"first": ONE, "last": rows.size, "beforeFirst": ZERO}[call.name]
    m.write(rows.position, integer(position))
    reached = [at for _, at in m.cases(position) or ()]
    later_rounds = [each for each in m.rounds if each not in rows.rounds]
    if reached != [1] or call.name not in ("next", "first") or later_rounds:
        m.first_row_only.discard(rows.execute.name)
    left = max(reached, default=0) if call.name == "previous" else rows.width - min(reached, default=0)
    java.measure(m, rows, left)
    for each in later_rounds:
        each.rows_left[rows] = left
    return boolean(rows.on_row(m, position))


@MODELS.method("ResultSet", "getRow isFirst isLast isBeforeFirst isAfterLast")
def _where(call: Call, rows: ResultSet) -> Value:
    terms, position = call.terms, _position(call, rows)
    call.m.first_row_only.discard(rows.execute.name)
    if call.name == "getRow":
        return integer(terms.if_(rows.on_row(call.m, position), position, ZERO))
    wanted = {"isFirst": ONE, "isBeforeFirst": ZERO}.get(call.name, rows.size)
    there = terms.apply(Op.GT if call.name == "isAfterLast" else Op.EQ, position, wanted)
    return boolean(terms.and_(terms.apply(Op.GE, rows.size, ONE), there))


@MODELS.method("ResultSet", " ".join(f"get{name}" for name in (*ACCESSORS, "Object")))
def _get(call: Call, rows: ResultSet) -> Value:
    m, kind = call.m, ACCESSORS.get(call.name.removeprefix("get"))
    if call.name == "getObject" and call.arguments[1:]:
        wanted = call[1]
        if not isinstance(wanted, ClassObject) or wanted.named not in SCALARS:
            raise UnmodelledError
        kind = str(wanted.named)
    columns = m.cases(call.scalar(0).term)
    if columns is None:
        m.unreadable("the column to read is not known until run time", "docs/sql.md lists what is modelled")
    position = _position(call, rows)
    m.fail("SQLException", m.terms.not_(rows.on_row(m, position)))
    return m.branch((when, partial(_read, m, rows, position, column, kind)) for when, column in columns)


def _read(m: Machine, rows: ResultSet, position: Expr, key: str | int, kind: str | None) -> Value:
    column = _column_index(m, rows, key)
    numbers = [(m.terms.apply(Op.EQ, position, const(row + 1)), row) for row in range(rows.width)]
    value = m.merge([(when, rows.cell(m, row, column)) for when, row in numbers])
    m.write(rows.was_null, boolean(m.is_null(value)))
    if not isinstance(value, Scalar):
        return java.coerce(m, value, TypeName(kind), m.context) if kind and column in rows.unknown else value
    if kind is None:
        return replace(value, kind="Number") if value.kind == "Integer" else value
    converted = m.terms.cast(value.term, SCALARS[kind])
    if value.term.type is Type.TEXT and converted.type is not Type.TEXT:
        m.fail("SQLException", m.terms.and_(m.terms.not_(value.null), m.terms.apply(Op.IS_NULL, converted)))
    zero = default_value(TypeName(kind))
    if isinstance(zero, Scalar):
        return Scalar(m.terms.apply(Op.COALESCE, converted, zero.term), kind)
    return Scalar(converted, kind, value.null, value.scale if kind == "BigDecimal" else None)


def _labelled(m: Machine, rows: ResultSet, key: str) -> int | None:
    """MySQL's and H2's drivers also take "table.column", and H2's the name of a column that has an alias."""
    statement, (table, _, name) = rows.execute.sql.statement, key.rpartition(".")
    sources = statement.sources if isinstance(statement, Select) else ()
    aliases = [each.alias for each in sources if table in (each.alias, each.relation)]
    columns = [each.value if isinstance(each.value, ColumnRef) else None for each in outputs_of(statement)]
    unaliased = m.settings.dialect is Dialect.GENERIC
    fits = (
        [label == key for label in rows.labels],
        [bool(each and each.alias in aliases and each.column == name) for each in columns],
        [label == name for label in rows.labels],
        [bool(each and unaliased and each.column == key) for each in columns],
    )
    return next((each.index(True) for each in fits if any(each)), None)


def _column_index(m: Machine, rows: ResultSet, key: str | int) -> int:
    if isinstance(rows, AnyRows):
        return rows.index(key)
    labels: Sequence[str] = rows.labels
    if isinstance(key, int) and 1 <= key <= len(labels):
        return key - 1
    if isinstance(key, str):
        if (found := _labelled(m, rows, key.lower())) is not None:
            return found
        if rows.generated_keys and key.upper() == "GENERATED_KEY":  # MySQL's name for it.
            return 0
    m.warn("unknown-label", f"the result has no column {key}, so this throws", f"it has {', '.join(labels)}")
    m.fail("SQLException")
    return 0


@MODELS.method("ResultSet", "wasNull")
def _was_null(call: Call, rows: ResultSet) -> Value:
    return call.m.read(rows.was_null)


@MODELS.method("ResultSet", "getStatement")
def _statement(call: Call, rows: ResultSet) -> Value:
    return rows.statement


@MODELS.method("ResultSet", "findColumn")
def _find_column(call: Call, rows: ResultSet) -> Value:
    return integer(_column_index(call.m, rows, call.constant(0)) + 1)


@MODELS.method("ResultSet", "getBytes getBlob getClob getBinaryStream getCharacterStream getArray")
def _get_opaque(call: Call, rows: ResultSet) -> Value:
    call.m.fail("SQLException", call.terms.not_(rows.on_row(call.m, _position(call, rows))))
    return Unknown(f"{call.name}()", call.m.span)


class _Columns(Object):
    kind = "ResultSetMetaData"

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels


@MODELS.method("ResultSet", "getMetaData")
def _metadata(call: Call, rows: ResultSet) -> Value:
    return _Columns(rows.labels)


@MODELS.method("ResultSetMetaData", "getColumnCount getColumnLabel getColumnName")
def _describe(call: Call, columns: _Columns) -> Value:
    if call.name == "getColumnCount":
        return integer(len(columns.labels))
    if not 1 <= call.constant(0) <= len(columns.labels):
        call.m.fail("SQLException")
    return Scalar(const(columns.labels[call.constant(0) - 1]), "String")


@MODELS.method("ResultSet", "close isClosed setFetchSize setFetchDirection")
def _close(call: Call, rows: ResultSet) -> Value:
    if call.name == "close":
        call.m.write(rows.closed, boolean(TRUE))
    return call.m.read(rows.closed)


class BatchKeys(Object):
    """The generated keys of a batch: those of each statement that ran, one after the other."""

    kind = "BatchKeys"
    mutable = reaches_database = True

    def __init__(self, parts: Sequence[tuple[Expr, ResultSet]]) -> None:
        self.parts_run, self.current, self.moves = parts, Cell(NULL), Cell(integer(0))


@MODELS.method("BatchKeys", "*")
def _batch_keys(call: Call, keys: BatchKeys) -> Value:
    m = call.m
    if call.name == "close":
        return NULL
    if call.name != "next":
        m.fail("SQLException", m.is_null(m.read(keys.current)))
        return java.invoke(m, m.read(keys.current), call.name, *call.arguments)
    position = m.terms.total((java.as_scalar(m, m.read(keys.moves)).term, ONE))
    m.write(keys.moves, integer(position))
    m.write(keys.current, NULL)
    start = ZERO
    for when, rows in keys.parts_run:
        within = m.terms.apply(Op.SUB, position, start)
        with m.under(m.terms.and_(m.guard, when, rows.on_row(m, within))):
            m.write(rows.position, integer(within))
            m.write(keys.current, rows)
        start = m.terms.total((start, m.terms.if_(when, rows.size, ZERO)))
    java.measure(
        m,
        keys,
        sum(rows.width for _, rows in keys.parts_run) - min((at for _, at in m.cases(position) or ()), default=0),
    )
    return boolean(m.terms.not_(m.is_null(m.read(keys.current))))
