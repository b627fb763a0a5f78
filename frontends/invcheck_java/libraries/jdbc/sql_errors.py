"""The exceptions that JDBC drivers throw."""

from dataclasses import dataclass
from itertools import groupby

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Apply, ColumnRef, Const, Expr, Op, Parameter, Select
from invcheck_ir.program import Execute, Origin
from invcheck_ir.schema import Dialect, references_to
from invcheck_ir.statements import Delete, Failure, Insert, Update
from invcheck_ir.values import Type
from invcheck_java.index.classes import Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Scalar, Thrown, Unknown, Value, integer, string

MODELS = Models()
MODELS.extends("Exception", "SQLException")
MODELS.extends(
    "SQLException",
    "BatchUpdateException SQLNonTransientException SQLTransientException SQLRecoverableException "
    "SQLWarning PSQLException",
)
MODELS.extends(
    "SQLNonTransientException",
    "SQLIntegrityConstraintViolationException SQLDataException SQLSyntaxErrorException SQLFeatureNotSupportedException",
)
MODELS.extends("SQLTransientException", "SQLTransactionRollbackException SQLTimeoutException")


@dataclass(frozen=True)
class Cause:
    """One way for a statement to fail, as the databases report it."""

    failure: Failure
    state: str  # The standard's, as PostgreSQL has it.
    mysql_state: str
    mysql_code: int
    h2_code: int


CAUSES = {
    "unique": Cause(Failure.UNIQUE, "23505", "23000", 1062, 23505),
    "null": Cause(Failure.CONSTRAINT, "23502", "23000", 1048, 23502),
    "no parent": Cause(Failure.CONSTRAINT, "23503", "23000", 1452, 23506),
    "has children": Cause(Failure.CONSTRAINT, "23503", "23000", 1451, 23503),
    "check": Cause(Failure.CONSTRAINT, "23514", "HY000", 3819, 23513),
    "division": Cause(Failure.DATA, "22012", "22012", 1365, 22012),
    "several rows": Cause(Failure.DATA, "21000", "21000", 1242, 90053),
    "aborted": Cause(Failure.ABORTED, "25P02", "HY000", 0, 0),
    "serialization": Cause(Failure.SERIALIZATION, "40001", "40001", 1213, 40001),
    "deadlock": Cause(Failure.DEADLOCK, "40P01", "40001", 1213, 40001),
    "locked": Cause(Failure.LOCKED, "55P03", "HY000", 3572, 50200),
}
_H2_CODE = r'(?<!")\b235(0[2356]|13)\b(?!")'
# By the first two characters of the state.
_SUBCLASSES = {
    "23": "SQLIntegrityConstraintViolationException",
    "22": "SQLDataException",
    "40": "SQLTransactionRollbackException",
}


def _impossible(m: Machine, execute: Execute) -> set[str]:
    """The kinds of constraint that a statement cannot break."""
    statement, schema = execute.sql.statement, m.environment.schema
    if isinstance(statement, Select | Delete):
        return {"null", "no parent", "check"}
    table = schema[statement.table]
    if isinstance(statement, Update):
        written = [(each.column, each.value) for each in statement.assignments]
    else:
        written = [pair for row in statement.rows for pair in zip(statement.columns, row, strict=True)]

    def is_there(value: Expr) -> bool:
        match value:
            case Parameter(index):
                return m.terms.is_total(execute.arguments[index])
            case ColumnRef(alias, column):
                return alias == statement.alias and not table.column(column).nullable
            case Apply(Op.ADD | Op.SUB | Op.MUL | Op.CAST | Op.NOW, operands):
                return all(map(is_there, operands))
        return isinstance(value, Const) and value.value is not None

    upserts = isinstance(statement, Insert) and statement.on_conflict is not None
    possible = {
        "null": upserts or not all(table.column(name).nullable or is_there(value) for name, value in written),
        "no parent": bool(table.foreign_keys),
        "has children": (upserts or isinstance(statement, Update)) and any(references_to(schema, table.name)),
        "check": bool(table.checks),
    }
    return {name for name, can in possible.items() if not can}


class SqlError(Thrown):
    """A failed statement. Its class and codes follow from `execute.failure`."""

    def __init__(self, m: Machine, execute: Execute, in_batch: bool = False) -> None:
        message = Unknown("the database's error message", m.span, nullable=False)
        super().__init__("BatchUpdateException" if in_batch else "SQLException", message)
        self.execute = execute
        self.counts: Value = NULL  # Of the batch that it was in.

    def failed_with(self, m: Machine, failure: Failure) -> Expr:
        return m.terms.apply(Op.EQ, self.execute.failure, const(int(failure)))

    def is_a(self, m: Machine, kind: Kind) -> Expr:
        if kind in m.lineage(self.kind):
            return TRUE
        if self.kind != "SQLException":
            return FALSE
        if m.settings.dialect is Dialect.POSTGRES or kind == "PSQLException":  # Its driver has the one class.
            return const(kind == "PSQLException")
        wanted = [prefix for prefix, name in _SUBCLASSES.items() if kind in m.lineage(name)]
        if not wanted:
            return FALSE
        return m.terms.or_(*(when for when, cause in self.causes(m) if _state_of(m, cause)[:2] in wanted))

    def causes(self, m: Machine) -> list[tuple[Expr, Cause]]:
        """The IR does not tell apart the causes of one failure, so it may be any that the statement allows."""

        def pick() -> list[tuple[Expr, Cause]]:
            impossible = _impossible(m, self.execute)
            possible, found = [cause for name, cause in CAUSES.items() if name not in impossible], []
            for failure, group in groupby(possible, lambda cause: cause.failure):
                *others, last = group
                rest = self.failed_with(m, failure)
                for cause in others:
                    chosen = m.choose(Type.BOOL, Origin.UNKNOWN, f"the error is {_state_of(m, cause)}", TRUE)
                    found.append((m.terms.and_(rest, chosen), cause))
                    rest = m.terms.and_(rest, m.terms.not_(chosen))
                found.append((rest, last))
            return found

        return m.shared((self.execute.name, "causes"), pick)


def _state_of(m: Machine, cause: Cause) -> str:
    return cause.mysql_state if m.settings.dialect is Dialect.MYSQL else cause.state


class ApplicationSqlError(Thrown):
    """One that the application made itself."""

    state: Value = NULL
    code: Value = integer(0)


def throw_if_failed(m: Machine, execute: Execute, in_batch: bool = False) -> None:
    failed = m.terms.apply(Op.NE, execute.failure, const(int(Failure.NONE)))
    m.jump("throw", SqlError(m, execute, in_batch), when=failed)


@MODELS.static("SQLException SQLIntegrityConstraintViolationException SQLTransactionRollbackException", "new")
def _new(call: Call) -> Value:
    error = ApplicationSqlError(call.kind)
    details = []
    for argument in call.arguments:
        if java.is_a(call.m, argument, "Throwable") != FALSE and not isinstance(argument, Scalar):
            call.m.write(error.cause, argument)
        else:
            details.append(argument)
    defaults: list[Value] = [NULL, NULL, integer(0)]
    error.message, error.state, error.code = details + defaults[len(details) :]
    return error


@MODELS.method("SQLException", "getSQLState")
def _state(call: Call, error: Thrown) -> Value:
    if not isinstance(error, SqlError):
        return error.state if isinstance(error, ApplicationSqlError) else NULL
    return call.m.merge([(when, string(_state_of(call.m, cause))) for when, cause in error.causes(call.m)])


@MODELS.method("SQLException", "getErrorCode")
def _code(call: Call, error: Thrown) -> Value:
    if not isinstance(error, SqlError):
        return error.code if isinstance(error, ApplicationSqlError) else integer(0)
    if call.m.settings.dialect is Dialect.POSTGRES:
        return integer(0)
    # With no `database`, the codes that the application compares with tell which driver it was written for.
    h2 = call.m.settings.dialect is Dialect.GENERIC and any(call.m.environment.classes.mentioning(_H2_CODE))
    return call.m.merge(
        [(when, integer(each.h2_code if h2 else each.mysql_code)) for when, each in error.causes(call.m)]
    )


@MODELS.method("SQLException", "getNextException")
def _next(call: Call, error: Thrown) -> Value:
    in_batch = isinstance(error, SqlError) and error.kind == "BatchUpdateException"
    return SqlError(call.m, error.execute) if isinstance(error, SqlError) and in_batch else NULL


@MODELS.method("BatchUpdateException", "getUpdateCounts")
def _counts(call: Call, error: Thrown) -> Value:
    return error.counts if isinstance(error, SqlError) else NULL
