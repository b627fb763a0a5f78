"""JDBC statements: binding, running and batching."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Cell, Object, Slot, Unknown, Value, boolean, integer
from invcheck_java.libraries.jdbc.commands import UNSET, Command, Outcome, SqlArray, run
from invcheck_java.libraries.jdbc.connections import Connection
from invcheck_java.libraries.jdbc.results import ACCESSORS, BatchKeys, ResultSet
from invcheck_java.libraries.jdbc.sql_errors import SqlError
from invcheck_java.libraries.jdbc.sql_text import spellings
from invcheck_java.libraries.jdk.collections import Collection, listed
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
MODELS.extends("AutoCloseable", "Statement")
MODELS.extends("Statement", "PreparedStatement")
MODELS.extends("Enum", "Types JDBCType")
_CONSTANTS = {"RETURN_GENERATED_KEYS": 1, "NO_GENERATED_KEYS": 2, "SUCCESS_NO_INFO": -2, "EXECUTE_FAILED": -3}
MODELS.constants |= {
    (kind, name): integer(code) for kind in ("Statement", "PreparedStatement") for name, code in _CONSTANTS.items()
}
_REJECTIONS = ("invalid-sql", "sql-syntax", "unknown-table", "unknown-column", "type-mismatch")


class Statement(Object):
    reaches_database = True

    def __init__(self, connection: Connection, text: Expr | None = None, keys: Sequence[str] | None = None) -> None:
        self.kind = "PreparedStatement" if text else "Statement"
        self.connection, self.text, self.keys = connection, text, keys
        self.parameters: dict[int, Cell] = {}
        self.unread: Diagnostic | None = None  # Why its text is only a likeness of what runs.
        self.batch = Slot[tuple[tuple[Expr, Command], ...]](())
        self.outcome = Cell(Outcome(integer(-1)))
        self.most_rows, self.closed = Cell(integer(0)), Cell(boolean(FALSE))

    def close_results(self, m: Machine) -> None:
        def close(rows: ResultSet) -> None:
            m.write(rows.closed, boolean(TRUE))

        m.each_of(m.read(self.outcome), Outcome, lambda one: m.each_of(one.rows, ResultSet, close))

    def command(self, call: Call) -> Command:
        if call.arguments or self.text is None:
            return Command(call.text(0), {}, _keys(call))
        values = {index: call.m.read(cell) for index, cell in self.parameters.items()}
        return Command(self.text, values, self.keys, self.unread)


def _keys(call: Call) -> Sequence[str] | None:
    if len(call.arguments) != 2:
        return None
    if not isinstance(call[1], Array):
        return () if call.constant(1) == _CONSTANTS["RETURN_GENERATED_KEYS"] else None
    return key_columns(call, call[1])


def key_columns(call: Call, *arguments: Value) -> list[str]:
    """The column names in an array or in varargs."""
    names = [call.known(java.as_scalar(call.m, each).term) for _, each in listed(call.m, arguments)]
    return [name.lower() for name in names if isinstance(name, str)]


@MODELS.method("Connection", "prepareStatement prepareCall")
def _prepare(call: Call, connection: Connection) -> Value:
    m, text = call.m, call.text(0)
    statement = Statement(connection, text, _keys(call))
    if not m.setting_up:
        texts = [each for _, each in m.cases(text) or ()]
        m.last_checks[statement] = partial(_check_unused, m, texts, m.span, m.service)
    return statement


def _check_unused(m: Machine, texts: Sequence[str], span: Span, service: str | None) -> None:
    reader = m.environment.reader
    for text in texts:
        try:
            reader.prepare(text, [None] * reader.count_parameters(text), span, service=service)
        except UnreadableError as error:
            if error.problem.code in _REJECTIONS:
                message = f"this SQL is prepared but never run, and a database would reject it: {error.problem.message}"
                m.warnings[replace(error.problem, message=message)] = None


@MODELS.method("Connection", "createStatement")
def _create(call: Call, connection: Connection) -> Value:
    return Statement(connection)


@MODELS.method("PreparedStatement", " ".join(f"set{name}" for name in (*ACCESSORS, "Object", "Null", "Bytes", "Array")))
def _bind(call: Call, statement: Statement) -> None:
    m, kind = call.m, ACCESSORS.get(call.name.removeprefix("set"))
    value = NULL if call.name == "setNull" else call[1]
    if call.name == "setBytes":
        value = Unknown("the bytes that are bound", m.span, nullable=False)
    if kind:
        value = java.coerce(m, value, TypeName(kind), m.context)
    indices = m.cases(call.number(0))
    if indices is None:
        m.unreadable("the parameter's position is not known until run time", "docs/sql.md lists what is modelled")
    for when, index in indices:
        m.when(when, partial(m.write, statement.parameters.setdefault(index, Cell(UNSET)), value))


@MODELS.method("PreparedStatement", "clearParameters")
def _clear(call: Call, statement: Statement) -> None:
    for cell in statement.parameters.values():
        call.m.write(cell, UNSET)


@MODELS.method("Statement", "executeQuery executeUpdate executeLargeUpdate execute")
def _execute(call: Call, statement: Statement) -> Value:
    m = call.m
    command = statement.command(call)
    m.last_checks.pop(statement, None)
    statement.close_results(m)
    with java.where_written(m, command.text):
        outcome = run(m, statement.connection, command)
    m.write(statement.outcome, outcome)

    def result(one: Outcome) -> Value:
        if isinstance(one.rows, ResultSet):
            one.rows.statement = statement
        if isinstance(one.rows, ResultSet) and one.rows.width and one.count == integer(-1):
            m.first_row_only.add(one.rows.execute.name)  # Until the code moves further.
            most = java.as_scalar(m, m.read(statement.most_rows)).term
            capped = m.terms.and_(m.terms.apply(Op.GT, most, ZERO), m.terms.apply(Op.GT, one.rows.size, most))
            one.rows.size = m.terms.if_(capped, most, one.rows.size)
        if call.name == "execute":
            return boolean(m.terms.not_(m.is_null(one.rows)))
        query = call.name == "executeQuery"
        if (one.rows is NULL) if query else (one.count == integer(-1) or isinstance(one.rows, ResultSet)):
            message = f"{call.name}() throws, since this statement returns {'no ' * query}rows"
            m.warn("wrong-execute", message, "use executeUpdate()" if query else "use executeQuery()")
            m.fail("SQLException")
        return one.rows if query else one.count

    return m.each_of(outcome, Outcome, result)


@MODELS.method("Statement", "getResultSet getUpdateCount getLargeUpdateCount getGeneratedKeys")
def _fetch(call: Call, statement: Statement) -> Value:
    def part(one: Outcome) -> Value:
        if call.name == "getGeneratedKeys":
            call.m.fail("SQLException", call.m.is_null(one.keys))
            return one.keys
        return one.rows if call.name == "getResultSet" else one.count

    return call.m.each_of(call.m.read(statement.outcome), Outcome, part)


@MODELS.method("Statement", "addBatch")
def _add_batch(call: Call, statement: Statement) -> None:
    command = statement.command(call)
    call.m.store(statement.batch, (*statement.batch.content, (call.m.guard, command)))


@MODELS.method("Statement", "clearBatch")
def _clear_batch(call: Call, statement: Statement) -> None:
    elsewhere = call.terms.not_(call.m.guard)
    kept = ((call.terms.and_(when, elsewhere), command) for when, command in statement.batch.content)
    call.m.store(statement.batch, tuple(each for each in kept if each[0] != FALSE))


@MODELS.method("Statement", "executeBatch executeLargeBatch")
def _execute_batch(call: Call, statement: Statement) -> Value:
    m, batch = call.m, statement.batch.content
    _clear_batch(call, statement)
    counts = Array(TypeName("int"), None, m.terms.count(when for when, _ in batch))
    failure = Cell(NULL)
    keys: list[tuple[Expr, ResultSet]] = []

    def one(command: Command, position: Expr) -> None:
        m.last_checks.pop(statement, None)
        outcome = run(m, statement.connection, command, in_batch=True)
        counts.set(m, position, m.each_of(outcome, Outcome, lambda each: each.count))
        m.each_of(
            outcome, Outcome, lambda each: m.each_of(each.keys, ResultSet, lambda one: keys.append((m.guard, one)))
        )

    def attempt(command: Command, position: Expr) -> None:
        """MySQL's driver goes on after a failure, and throws at the end."""

        def fail(error: Value) -> None:
            counts.set(m, position, integer(_CONSTANTS["EXECUTE_FAILED"]))
            m.write(failure, error)
            m.each_of(error, SqlError, partial(_report_counts, m, counts, position))
            if m.settings.dialect is not Dialect.MYSQL:
                m.jump("break", label=counts)

        m.catching(partial(one, command, position), fail)

    def run_all() -> None:
        for index, (when, command) in enumerate(batch):
            m.when(when, partial(attempt, command, m.terms.count(earlier for earlier, _ in batch[:index])))

    m.until(("break",), run_all, (counts,))
    m.jump("throw", m.read(failure), when=m.terms.not_(m.is_null(m.read(failure))))
    if statement.keys is not None:
        m.write(statement.outcome, Outcome(integer(-1), NULL, BatchKeys(keys)))
    return counts


def _report_counts(m: Machine, counts: Array, position: Expr, error: SqlError) -> None:
    """PostgreSQL's driver marks the whole batch as failed. The standard has a driver that stops list those before."""
    if m.settings.dialect is Dialect.GENERIC:
        counts = Array.of(m, counts.element, None, [each for _, each in java.entries_of(m, counts)], position)
    elif m.settings.dialect is Dialect.POSTGRES:
        failed = [integer(_CONSTANTS["EXECUTE_FAILED"]) for _ in java.entries_of(m, counts)]
        counts = Array.of(m, counts.element, None, failed, counts.length)
    error.counts = counts


@MODELS.method("Statement", "getMoreResults")
def _more_results(call: Call, statement: Statement) -> Value:
    """A text of several statements is not modelled, so there are none."""
    statement.close_results(call.m)
    call.m.write(statement.outcome, Outcome(integer(-1)))
    return boolean(FALSE)


@MODELS.method("PreparedStatement", "getParameterMetaData")
def _parameter_metadata(call: Call, statement: Statement) -> Value:
    return statement


@MODELS.method("PreparedStatement", "getParameterCount")
def _parameter_count(call: Call, statement: Statement) -> Value:
    texts, count = spellings(call.m, statement.text or const("")), call.m.environment.reader.count_parameters
    return call.m.merge([(each.condition, integer(count(each.text) - len(each.spliced))) for each in texts])


@MODELS.method("Statement", "getConnection")
def _connection(call: Call, statement: Statement) -> Value:
    return statement.connection


@MODELS.method("Statement", "setMaxRows setLargeMaxRows")
def _set_max_rows(call: Call, statement: Statement) -> None:
    call.m.write(statement.most_rows, call.scalar(0, "int"))


@MODELS.method("Statement", "close isClosed")
def _close(call: Call, statement: Statement) -> Value:
    if call.name == "close":
        statement.close_results(call.m)
        call.m.write(statement.closed, boolean(TRUE))
    return call.m.read(statement.closed)


@MODELS.method("Statement", "getWarnings closeOnCompletion setFetchSize setQueryTimeout setPoolable clearWarnings")
@MODELS.method("Statement", "setFetchDirection setEscapeProcessing")
def _tune(call: Call, statement: Statement) -> None:
    pass


@MODELS.method("Connection", "createArrayOf")
def _create_array(call: Call, connection: Connection) -> Value:
    return SqlArray(Collection("ArrayList", java.entries_of(call.m, call[1])))
