"""JDBC savepoints. The IR cannot undo part of a transaction, so only a rollback with nothing to undo is modelled."""

from invcheck_ir.build import const
from invcheck_ir.expr import Expr, Op, Select
from invcheck_ir.program import Execute
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Object, Value
from invcheck_java.libraries.jdbc.connections import Connection

MODELS = Models()


class _Savepoint(Object):
    kind = "Savepoint"

    def __init__(self, position: int) -> None:
        self.position = position  # In the body.


@MODELS.method("Connection", "setSavepoint releaseSavepoint")
def _set(call: Call, connection: Connection) -> Value:
    return _Savepoint(len(call.terms.body))


@MODELS.method("Connection", "rollback/1")
def _roll_back(call: Call, connection: Connection) -> None:
    m = call.m

    def check(savepoint: _Savepoint) -> None:
        since = [each for each in m.terms.body[savepoint.position :] if isinstance(each, Execute)]
        if any(
            m.terms.possible(m.guard, _leaves_trace(m, each)) for each in since if each.connection == connection.number
        ):
            message = "rolling back to a savepoint is not modelled after a write, nor after an error on PostgreSQL"
            m.unreadable(message, "roll back the whole transaction, or use ON CONFLICT")

    m.each_of(java.require(m, call[0]), _Savepoint, check)


def _leaves_trace(m: Machine, execute: Execute) -> Expr:
    succeeded = m.terms.apply(Op.EQ, execute.failure, const(int(Failure.NONE)))
    writes, aborts = not isinstance(execute.sql.statement, Select), m.settings.dialect is Dialect.POSTGRES
    return m.terms.and_(execute.guard, m.terms.if_(succeeded, const(writes), const(aborts)))
