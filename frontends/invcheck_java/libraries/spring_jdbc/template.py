"""`JdbcTemplate` and `NamedParameterJdbcTemplate`."""

from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Op
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Closure,
    Instance,
    Object,
    Scalar,
    Unknown,
    Value,
    integer,
)
from invcheck_java.libraries.jdbc.connections import DataSource
from invcheck_java.libraries.jdbc.statements import key_columns
from invcheck_java.libraries.jdk.collections import Collection, listed, to_array
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring.tx.errors import translating
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.operations import Prepare, Use, call_back
from invcheck_java.libraries.spring_jdbc.parameters import each_named
from invcheck_java.libraries.spring_jdbc.running import prepared
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_PLAIN, _NAMED, _SUPPORT = "JdbcTemplate", "NamedParameterJdbcTemplate", "JdbcDaoSupport"
_BOTH = f"{_PLAIN} {_NAMED}"
MODELS.extends("JdbcOperations", _PLAIN)
MODELS.extends("NamedParameterJdbcOperations", _NAMED)
MODELS.extends("Object", _SUPPORT)
MODELS.extends(_SUPPORT, "NamedParameterJdbcDaoSupport")
MODELS.extends("RowMapper", "BeanPropertyRowMapper DataClassRowMapper")
MODELS.extends("DataRetrievalFailureException", "IncorrectResultSetColumnCountException")


class _Template(Object):
    reaches_database = True

    def __init__(self, kind: str) -> None:
        self.kind = kind


@MODELS.provider(f"{_PLAIN} JdbcOperations")
def _provide_plain(m: Machine) -> Value:
    return _Template(_PLAIN)


@MODELS.provider(f"{_NAMED} NamedParameterJdbcOperations")
def _provide_named(m: Machine) -> Value:
    return _Template(_NAMED)


@MODELS.static(f"{_BOTH} {_SUPPORT} NamedParameterJdbcDaoSupport", "new")
def _new(call: Call) -> Value:
    return _Template(str(call.kind))


@MODELS.method(f"{_BOTH} {_SUPPORT}", "getJdbcTemplate getJdbcOperations getNamedParameterJdbcTemplate getDataSource")
def _related(call: Call, template: Object) -> Value:
    return DataSource() if call.name == "getDataSource" else _Template(_NAMED if "Named" in call.name else _PLAIN)


@MODELS.method(f"{_PLAIN} {_SUPPORT}", "setDataSource setJdbcTemplate setFetchSize setQueryTimeout afterPropertiesSet")
def _tune(call: Call, template: Object) -> None:
    pass


def _is_callback(m: Machine, value: Value) -> bool:
    return any(isinstance(one, Closure | Instance) for _, one in m.options(value))


def _values(m: Machine, arguments: Sequence[Value]) -> list[Value]:
    """An `Object[]`, perhaps with an `int[]` of SQL types after it, or else the arguments themselves."""
    first = arguments[0] if arguments else NULL
    spread = isinstance(first, Array) and first.element.name != "byte"
    return [value for _, value in listed(m, [first])] if spread else list(arguments)


def _statement(call: Call, template: _Template, arguments: Sequence[Value]) -> Prepare:
    """The first argument of the call is SQL or a `PreparedStatementCreator`. `arguments` are what is bound."""
    m = call.m
    if template.kind == _NAMED:
        return partial(each_named, m, call.text(0), arguments[0] if arguments else Map("HashMap"))

    def prepare(keys: Sequence[str] | None, use: Use) -> Value:
        if _is_callback(m, call[0]):
            return use(call_back(m, call[0], "createPreparedStatement", transactions.connection(m)))
        if arguments and _is_callback(m, arguments[0]):
            statement = prepared(m, call.text(0), (), keys)
            call_back(m, arguments[0], "setValues", statement)
            return use(statement)
        return _each_length(m, arguments, lambda values: use(prepared(m, call.text(0), values, keys)))

    return prepare


def _each_length(m: Machine, arguments: Sequence[Value], use: Callable[[Sequence[Value]], Value]) -> Value:
    """An array of arguments that was built along with the SQL has a length that differs by path."""

    def spread(first: Value) -> Value:
        values = _values(m, [first, *arguments[1:]])
        lengths = m.cases(first.length) if isinstance(first, Array) and first.element.name != "byte" else None
        return m.branch((when, partial(use, values[:length])) for when, length in lengths or [(TRUE, len(values))])

    is_array = arguments and all(isinstance(one, Array) for _, one in m.options(arguments[0]))
    return m.each(arguments[0], spread) if is_array else use(arguments)


def _split(call: Call, template: _Template) -> tuple[Prepare, Value]:
    """The statement, and the callback or class for its rows, which comes before varargs and after any others."""
    rest = list(call.arguments[1:])
    first = call.m.options(rest[0])[0][1]
    describes_rows = isinstance(first, ClassObject) or (
        isinstance(first, Object) and "RowMapper" in call.m.lineage(first.kind)
    )
    leads = template.kind == _PLAIN and (
        describes_rows or (_is_callback(call.m, first) and not (rest[1:] and _takes_rows(call.m, rest[1])))
    )
    wanted = rest.pop(0 if leads else -1)
    return _statement(call, template, rest), wanted


def _takes_rows(m: Machine, value: Value) -> bool:
    return _is_callback(m, value) or any(
        isinstance(one, Object) and one.kind == "RowMapper" for _, one in m.options(value)
    )


def _reader(m: Machine, wanted: Value) -> rows.RowReader:
    if isinstance(wanted, ClassObject):
        return partial(rows.as_value, m, wanted.named)
    return operations.mapping_with(m, wanted)


@MODELS.method(_BOTH, "query")
def _query(call: Call, template: _Template) -> Value:
    return operations.query_with(call.m, *_split(call, template))


@MODELS.method(_BOTH, "queryForObject queryForStream queryForList queryForMap")
def _query_for(call: Call, template: _Template) -> Value:
    m, name = call.m, call.name
    if name in ("queryForObject", "queryForStream") or any(isinstance(each, ClassObject) for each in call.arguments):
        prepare, wanted = _split(call, template)
        found = operations.query_list(m, prepare, _reader(m, wanted))
    else:
        found = operations.query_list(m, _statement(call, template, call.arguments[1:]), partial(rows.as_map, m))
    if name == "queryForStream":
        return java.invoke(m, found, "stream")
    return found if name == "queryForList" else operations.single(m, found)


@MODELS.method(_BOTH, "queryForRowSet")
def _query_for_rows(call: Call, template: _Template) -> Value:
    return operations.query(call.m, _statement(call, template, call.arguments[1:]), lambda found: found)


@MODELS.method(_BOTH, "update")
def _update(call: Call, template: _Template) -> Value:
    holder = next((each for each in call.arguments if isinstance(each, rows.KeyHolder)), NULL)
    columns = key_columns(call, call[3]) if holder is not NULL and call.arguments[3:] else ()
    return operations.update(call.m, _statement(call, template, call.arguments[1:]), holder, columns)


@MODELS.method(_PLAIN, "execute")
def _execute(call: Call, template: _Template) -> Value:
    m, prepare = call.m, _statement(call, template, ())
    if call.arguments[1:]:
        return translating(m, lambda: prepare(None, partial(call_back, m, call[1], "doInPreparedStatement")))
    if not _is_callback(m, call[0]):
        return translating(m, lambda: prepare(None, lambda statement: java.invoke(m, statement, "execute")))
    if not isinstance(call[0], Object) or "ConnectionCallback" not in m.lineage(call[0].kind):
        raise UnmodelledError
    return translating(m, lambda: call_back(m, call[0], "doInConnection", transactions.connection(m)))


@MODELS.method(_BOTH, "batchUpdate")
def _batch_update(call: Call, template: _Template) -> Value:
    """Each statement of a batch is run by itself, in order."""
    m, counts = call.m, Collection("ArrayList")

    def run(prepare: Prepare) -> None:
        counts.add(m, operations.update(m, prepare))

    def set_by(setter: Value, item: Value) -> None:
        bind = Closure(lambda given: call_back(m, setter, "setValues", given[0], item))
        run(_statement(call, template, [bind]))

    if len(call.arguments) == 1 or isinstance(call[1], Scalar):
        texts = Collection("ArrayList", listed(m, call.arguments))
        java.iterate(m, texts, lambda text: run(lambda keys, use: use(prepared(m, java.text_of(m, text)))))
    elif any(isinstance(each, rows.KeyHolder) for each in call.arguments):
        raise UnmodelledError
    elif len(call.arguments) == 4:
        java.iterate(m, call[1], partial(set_by, call[3]))
        return _in_batches(call, counts)
    elif _is_callback(m, call[1]):
        size = java.as_scalar(m, java.invoke(m, call[1], "getBatchSize")).term
        indices = [
            (m.terms.apply(Op.GT, size, const(at)), integer(at)) for at in range(java.size_bound(m, size, "this batch"))
        ]
        java.iterate(m, Collection("ArrayList", indices), partial(set_by, call[1]))
    else:
        java.iterate(m, call[1], lambda each: run(_statement(call, template, [each])))
    return to_array(m, java.entries_of(m, counts), TypeName("int"))


def _in_batches(call: Call, counts: Collection) -> Value:
    m, entries = call.m, java.entries_of(call.m, counts)
    size = java.as_scalar(m, call[2]).constant
    if not isinstance(size, int) or size < len(entries):
        return java.coerce(
            m, Unknown("the counts of a batch", m.span, nullable=False), TypeName("int", (), 2), m.context
        )
    batch = to_array(m, entries, TypeName("int"))
    return to_array(m, [(m.terms.or_(*(when for when, _ in entries)), batch)], TypeName("int", (), 1))


@MODELS.static("DataAccessUtils", "singleResult requiredSingleResult nullableSingleResult optionalResult")
def _single_result(call: Call) -> Value:
    found = operations.single(call.m, call[0], required=call.name.startswith(("required", "nullable")))
    return Optional(found) if call.name == "optionalResult" else found
