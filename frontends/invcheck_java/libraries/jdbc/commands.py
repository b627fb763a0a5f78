"""Runs SQL for JDBC: works out its text and arguments, emits it, and throws where it fails."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from invcheck_ir.build import const, is_null_literal, null
from invcheck_ir.expr import FALSE, TRUE, Apply, Expr, Op, Select
from invcheck_ir.program import Execute, Isolation, Origin
from invcheck_ir.source import UnreadableError
from invcheck_ir.statements import Insert
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Cell, Null, Object, Scalar, Unknown, Value, integer
from invcheck_java.libraries.jdbc.connections import Connection
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdbc.sql_errors import throw_if_failed
from invcheck_java.libraries.jdbc.sql_text import Spelling, spellings
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.syntax.tree import TypeName

_ANY = re.compile(r"(?:=\s*ANY|(?:<>|!=)\s*ALL)\s*\(\s*\?\s*\)", re.IGNORECASE)
_EMPTY_LIST = re.compile(r"\bIN\s*\(\s*\)", re.IGNORECASE)
_LAST_KEY = r"\b(?:last_insert_id|lastval)\s*\(\s*\)"


class _Unset(Object):
    """A parameter that has not been bound."""


UNSET = _Unset()


@dataclass(frozen=True)
class Command:
    """SQL with all that it takes to run it."""

    text: Expr
    parameters: Mapping[int, Value]  # Counted from 1.
    keys: Sequence[str] | None = None  # The generated columns to return; empty for the driver's choice.


class SqlArray(Object):
    kind = "Array"

    def __init__(self, elements: Collection) -> None:
        self.elements = elements


class Outcome(Object):
    """What running a statement left to be fetched."""

    def __init__(self, count: Value, rows: Value = NULL, keys: Value = NULL) -> None:
        self.count, self.rows, self.keys = count, rows, keys


def run(m: Machine, connection: Connection, command: Command, in_batch: bool = False) -> Value:
    """Run SQL and throw where it fails. Gives an `Outcome`."""
    if m.setting_up:
        m.note(
            "startup-sql", "SQL that runs at start-up is not modelled", "the initial database stands for its effects"
        )
        unknown = Unknown("the result of SQL that runs at start-up", m.span, nullable=False, excused=True)
        return Outcome(unknown, unknown, unknown)
    for index, value in command.parameters.items():
        if isinstance(value, SqlArray):
            return _run_with_list(m, connection, command, index, value, in_batch)
    return m.branch(
        (m.terms.and_(spelling.condition, when), partial(_run_one, m, connection, command, spelling, level, in_batch))
        for spelling in spellings(m, command.text)
        for when, level in connection.levels(m)
    )


def _run_with_list(
    m: Machine, connection: Connection, command: Command, index: int, array: SqlArray, in_batch: bool
) -> Value:
    """`= ANY (?)` with an array is `IN` with a `?` for each element."""
    texts, count = m.cases(command.text) or [], m.environment.reader.count_parameters
    text = texts[0][1] if len(texts) == 1 else ""
    match = next((each for each in _ANY.finditer(text) if count(text[: each.end()]) == index), None)
    if match is None:
        m.unreadable("an array is modelled only in `= ANY (?)` and `<> ALL (?)`", "use IN", "dynamic-sql")

    def sized(size: int) -> Value:
        # No value is in an empty array, as none is in an empty subquery.
        test = f"{'' if match[0][0] == '=' else ' NOT'} IN ({', '.join('?' * size) or 'SELECT NULL WHERE 1 = 0'})"
        parameters = {at + (size - 1) * (at > index): each for at, each in command.parameters.items() if at != index}
        parameters |= {index + at: java.invoke(m, array.elements, "get", integer(at)) for at in range(size)}
        spelled = const(text[: match.start()] + test + text[match.end() :])
        return run(m, connection, Command(spelled, parameters, command.keys), in_batch)

    return m.branch((when, partial(sized, size)) for when, size in m.cases(array.elements.size(m)) or ())


def _run_one(
    m: Machine, connection: Connection, command: Command, spelling: Spelling, level: Isolation | None, in_batch: bool
) -> Outcome:
    reader, keys = m.environment.reader, command.keys
    if connection.control(m, spelling.text):
        return Outcome(integer(0))
    if _EMPTY_LIST.search(spelling.text):
        m.fail("SQLSyntaxErrorException")
    tracks_keys = m.shared("asks for the last key", lambda: any(m.environment.classes.mentioning(f"(?i){_LAST_KEY}")))
    if keys is None and tracks_keys and re.match(r"\s*insert\b(?!.*\breturning\b)", spelling.text, re.I | re.S):
        keys = ()
    try:
        text, arguments = _with_last_key(m, connection, spelling.text, _arguments(m, command, spelling))
        types = [None if is_null_literal(each) else each.type for each in arguments]
        sql = reader.prepare(text, types, m.span, service=m.service, keys=keys)
    except UnreadableError as error:
        unknown = m.gap(error)
        return Outcome(unknown, unknown, unknown)
    execute = java.run_sql(m, sql, arguments, connection.number, level)
    outcome = _outcome(m, execute, keys is not None)
    connection.after_statement(m)
    throw_if_failed(m, execute, in_batch)
    if tracks_keys and isinstance(rows := outcome.keys, ResultSet) and rows.labels:
        m.when(m.terms.apply(Op.GT, rows.size, ZERO), lambda: m.write(_last_key(m, connection), rows.cell(m, 0, 0)))
    return outcome


def _last_key(m: Machine, connection: Connection) -> Cell:
    earlier = Unknown("the connection's last generated key", m.span, nullable=False)
    return m.local(("last key", connection.number), lambda: Cell(earlier))


def _with_last_key(m: Machine, connection: Connection, text: str, arguments: list[Expr]) -> tuple[str, list[Expr]]:
    """The key that the connection generated last is known here, so it is bound in place of the function."""
    while match := re.search(_LAST_KEY, text, re.IGNORECASE):
        before = text[: match.start()]
        key = java.as_scalar(m, m.read(_last_key(m, connection)), "long").term
        arguments.insert(m.environment.reader.count_parameters(before), key)
        text = f"{before}?{text[match.end() :]}"
    return text, arguments


def _outcome(m: Machine, execute: Execute, wants_keys: bool) -> Outcome:
    statement, rows = execute.sql.statement, ResultSet(m, execute, wants_keys)
    if isinstance(statement, Select):
        return Outcome(integer(-1), rows)
    m.terms.declare(execute.count)
    count = integer(execute.count)
    if isinstance(statement, Insert) and not statement.source and not statement.on_conflict:
        count = integer(len(statement.rows))
        rows.size = count.term if rows.labels else rows.size
    return Outcome(count, NULL, rows) if wants_keys or not rows.labels else Outcome(count, rows)


def _arguments(m: Machine, command: Command, spelling: Spelling) -> list[Expr]:
    total = m.environment.reader.count_parameters(spelling.text)
    wanted = total - len(spelling.spliced)
    for index in sorted({*command.parameters, *range(1, wanted + 1)}):
        unset = m.holds(command.parameters.get(index, UNSET), lambda value: const(value is UNSET))
        wrong = unset if 1 <= index <= wanted else m.terms.not_(unset)
        if m.terms.implies(m.guard, wrong):
            problem = "is not set" if 1 <= index <= wanted else "is set but does not exist"
            m.warn("unbound-parameter", f"parameter {index} {problem}, so this throws", f"the SQL has {wanted} `?`")
        m.fail("SQLException", wrong)
    bound = (_as_term(m, command.parameters[index]) for index in range(1, wanted + 1))
    return [spelling.spliced.get(position) or next(bound) for position in range(total)]


def _unique_if_fresh(m: Machine, text: Expr) -> Expr:
    """A text with a random UUID in it is as unlike every other as the UUID is."""

    def is_fresh(term: Expr) -> bool:
        parts = m.terms.definition(term)
        return term in m.terms.fresh or (
            isinstance(parts, Apply) and parts.op is Op.CONCAT and any(map(is_fresh, parts.operands))
        )

    if text in m.terms.fresh or not is_fresh(text):
        return text
    return m.shared(("fresh", text), lambda: m.choose(Type.TEXT, Origin.FRESH, "a text with a random UUID", TRUE))


def _as_term(m: Machine, value: Value) -> Expr:
    if m.terms.implies(m.guard, m.holds(value, lambda one: FALSE if isinstance(one, Unknown) else m.is_null(one))):
        return null(Type.TEXT)  # A literal, which is how an AUTO_INCREMENT column is asked for a key.
    terms: list[tuple[Expr, Expr]] = []
    for when, option in m.options(value):
        if isinstance(option, Unknown):
            option = m.options(java.coerce(m, option, TypeName("String"), m.context))[0][1]
        if isinstance(option, Scalar):
            terms.append((when, _unique_if_fresh(m, option.term)))
        elif not isinstance(option, Null):
            m.unreadable("this kind of object cannot be bound to a `?`", "bind a number, text, boolean or date")
    kinds = {term.type for _, term in terms}
    if len(kinds) > 1 and kinds != {Type.INT, Type.DECIMAL}:
        m.unreadable("values of different types may be bound to one `?`", "bind one type")
    kind = Type.DECIMAL if len(kinds) > 1 else next(iter(kinds), Type.TEXT)
    result: Expr = null(kind)
    for when, term in terms:
        result = m.terms.if_(when, m.terms.cast(term, kind), result)
    return result
