"""JPA's exceptions. Each is thrown as Spring translates it, and remembers what it was before."""

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Execute
from invcheck_ir.statements import Failure
from invcheck_java.interpreter.state.machine import Action, Machine
from invcheck_java.interpreter.state.models import Models
from invcheck_java.interpreter.state.values import Single, Thrown, Unknown, Value
from invcheck_java.libraries.jpa.context import paths
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring.tx.errors import JDBC_TRANSLATION, DataAccessError

MODELS = Models()
MODELS.extends("RuntimeException", "PersistenceException")
MODELS.extends(
    "PersistenceException",
    "OptimisticLockException PessimisticLockException LockTimeoutException EntityExistsException "
    "EntityNotFoundException NoResultException NonUniqueResultException TransactionRequiredException "
    "RollbackException HibernateException",
)
MODELS.extends(
    "HibernateException", "LazyInitializationException PropertyValueException StaleStateException JDBCException"
)
MODELS.extends("StaleStateException", "StaleObjectStateException")
MODELS.extends("RuntimeException", "InvalidPropertyException")

STALE = "OptimisticLockException"
_TRANSLATED = {
    STALE: "ObjectOptimisticLockingFailureException",
    "EntityExistsException": "DataIntegrityViolationException",
    "PropertyValueException": "DataIntegrityViolationException",
    "EntityNotFoundException": "JpaObjectRetrievalFailureException",
    "NoResultException": "EmptyResultDataAccessException",
    "NonUniqueResultException": "IncorrectResultSizeDataAccessException",
    "HibernateException": "JpaSystemException",
}
_HARMLESS = (
    "NoResultException",
    "NonUniqueResultException",
    "TransactionRequiredException",
    "IllegalArgumentException",
)
# Unlike JdbcTemplate, Hibernate's translation does not tell a duplicate key from other constraints.
_FAILURES = JDBC_TRANSLATION | {
    Failure.UNIQUE: "DataIntegrityViolationException",
    Failure.ABORTED: "JpaSystemException",
}
_UNTRANSLATED_FAILURES = dict.fromkeys(_FAILURES, "JDBCException") | {
    Failure.SERIALIZATION: STALE,
    Failure.DEADLOCK: STALE,
    Failure.LOCKED: "LockTimeoutException",
}


class _Translated(Thrown):
    def __init__(self, m: Machine, name: str, dooms: bool) -> None:
        original = Thrown(name, Unknown(f"the message of {name}", m.span))
        super().__init__(_TRANSLATED.get(name, "InvalidDataAccessApiUsageException"), original.message, original)
        self.original, self.dooms = original, dooms


class _Failed(DataAccessError):
    def __init__(self, m: Machine, execute: Execute) -> None:
        super().__init__(m, execute, _FAILURES)
        self.original = DataAccessError(m, execute, _UNTRANSLATED_FAILURES)


def throw(m: Machine, name: str, when: Expr = TRUE, exactly: bool = False, dooms: bool = False) -> None:
    """With `exactly`, the paths that go on are known to be those where `when` is false.

    With `dooms`, even an exception that is otherwise harmless marks the transaction for rollback.
    """
    dooms = dooms or name not in _HARMLESS
    m.jump("throw", _Translated(m, name, dooms), when=paths.witness(m, when) if dooms and not exactly else when)


def throw_failure(m: Machine, execute: Execute) -> None:
    """A statement that is skipped does not fail."""
    when = m.terms.apply(Op.NE, execute.failure, const(int(Failure.NONE)))
    m.jump("throw", _Failed(m, execute), when=paths.as_witness(m, when))


def dooming(m: Machine, action: Action) -> Value:
    """Most of JPA's exceptions doom the transaction, even if they are caught."""
    mark, transaction = len(m.exits), transactions.current(m)
    arrivals = m.attempt(action)
    thrown = [each for each in m.exits[mark:] if isinstance(each.value, _Translated | _Failed)]
    fatal = (each.guard for each in thrown if not isinstance(each.value, _Translated) or each.value.dooms)
    if transaction and (doomed := m.terms.or_(*fatal)) != FALSE:
        with m.under(doomed):
            transaction.mark_rollback_only(m)
    return m.join(arrivals)


def untranslated(m: Machine, action: Action) -> Value:
    """Run an action whose exceptions do not pass through Spring."""

    def original(exception: Single) -> Value:
        return exception.original if isinstance(exception, _Translated | _Failed) else exception

    return m.catching(action, lambda thrown: m.jump("throw", m.each(thrown, original)))
