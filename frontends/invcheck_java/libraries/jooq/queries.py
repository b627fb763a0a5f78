"""jOOQ's `DSLContext`, and the queries that it builds step by step and then runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.expr import TRUE, Expr, Op
from invcheck_ir.schema import Dialect
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Closure,
    Entries,
    Object,
    Scalar,
    Slot,
    Unknown,
    Value,
    boolean,
    integer,
)
from invcheck_java.libraries.jdk.collections import Collection, to_array
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.jooq import records, terms
from invcheck_java.libraries.jooq.operators import CONNECTIVES
from invcheck_java.libraries.jooq.records import Record, Storing, listed_values, set_clause
from invcheck_java.libraries.jooq.terms import Relation, Term, conjunction, is_text, one, script_of
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring_jdbc import rows
from invcheck_java.libraries.spring_jdbc.scripts import Fragment, Part, Script, Trim, When, joined, quoted, several
from invcheck_java.syntax.tree import TypeName

MODELS = Models(packages="org.jooq")
MODELS.extends("ArrayList", "JooqResult")
CONTEXTS = "DSLContext DefaultDSLContext CloseableDSLContext"
_STARTS = "select selectDistinct selectFrom selectCount selectOne selectZero insertInto update deleteFrom delete"
_JOINS = {"join": "JOIN", "innerJoin": "JOIN", "crossJoin": "CROSS JOIN", "rightJoin": "RIGHT JOIN"}
_JOINS |= dict.fromkeys(("leftJoin", "leftOuterJoin"), "LEFT JOIN")
_LOCKS = {"forUpdate": "FOR UPDATE", "forShare": "FOR SHARE", "forNoKeyUpdate": "FOR NO KEY UPDATE"}
_LOCKS |= {"forKeyShare": "FOR KEY SHARE", "skipLocked": "SKIP LOCKED", "noWait": "NOWAIT"}
_LISTS = {"groupBy": "GROUP BY", "orderBy": "ORDER BY"}
_TESTED = {"where": "WHERE", "having": "HAVING"}
_ENDS = ("WHERE", "GROUP BY", "HAVING", "ORDER BY", "LIMIT", "OFFSET")
_Assignment = tuple[Expr, str, Script]


class Query(Fragment):
    """Each step changes it on the paths that take the step. As a fragment it is a subquery."""

    kind = "JooqQuery"
    mutable = reaches_database = True

    def __init__(self, m: Machine, verb: str, target: Relation | None = None) -> None:
        self._m, self.verb, self.target = m, verb, target
        self.fields: list[Term] = []  # What it selects, inserts or returns.
        self.returned: list[Term] = []
        self.sources: list[Relation] = []
        self.clauses: dict[str, Slot[Script]] = {}
        self.assignments = {name: Slot[tuple[_Assignment, ...]](()) for name in ("SET", "DO UPDATE")}
        self.testing = "WHERE"  # The clause that `and` adds to.
        self.in_mysql_form = False  # Its upsert takes no SET.

    @property
    def script(self) -> Script:
        return ["(", *self.spelled(), ")"]

    def clause(self, name: str) -> Script:
        return self.clauses[name].content if name in self.clauses else ()

    def put(self, name: str, script: Script) -> None:
        self._m.store(self.clauses.setdefault(name, Slot(())), script)

    def add(self, name: str, *parts: Part) -> None:
        self.put(name, [*self.clause(name), When(self._m.guard, parts)])

    def test(self, word: str, condition: Script) -> None:
        self.put(self.testing, terms.combined(self.clause(self.testing), word, condition, self._m.guard))

    def assign(self, changes: Sequence[_Assignment]) -> None:
        m, slot = self._m, self.assignments["DO UPDATE" if self.clause("CONFLICT") else "SET"]
        m.store(slot, (*slot.content, *((m.terms.and_(m.guard, when), name, value) for when, name, value in changes)))

    def outputs(self) -> list[Term]:
        if self.verb != "SELECT":
            return self.returned
        return self.fields or [field for each in self.sources for field in each.fields(self._m)]

    def spelled(self) -> Script:
        ends = [Trim(self.clause(name), name, leading=",") for name in _ENDS]
        outputs = joined([each.definition or each.script for each in self.outputs()])
        table, returning = self.target.spelled(self._m) if self.target else "", Trim(outputs, "RETURNING")
        changes = self.assignments["SET"].content
        match self.verb:
            case "SELECT":
                start = ["SELECT ", *self.clause("DISTINCT"), *outputs, Trim(self._from(), "FROM", leading=",")]
                return [*start, *ends, *self.clause("LOCK")]
            case "UPDATE":
                return [
                    f"UPDATE {table} ",
                    set_clause(changes),
                    Trim(self._from(), "FROM", leading=","),
                    *ends,
                    returning,
                ]
            case "DELETE":
                return [f"DELETE FROM {table} ", *ends, returning]
            case "INSERT":
                names = ", ".join(quoted(self._m, each.name) for each in self.fields)
                given = [
                    f"({names}) " * bool(names),
                    Trim(self.clause("VALUES"), "VALUES", leading=","),
                    *self.clause("QUERY"),
                ]
                updates = set_clause(self.assignments["DO UPDATE"].content)
                updates = replace(updates, prefix="") if self.in_mysql_form else updates
                upsert = [*self.clause("CONFLICT"), updates, ends[0]]
                return [f"INSERT INTO {table} ", *(listed_values(changes) if changes else given), *upsert, returning]
        return self.clause("TEXT")

    def _from(self) -> Script:
        items = ((self.clause(f"FROM {at}"), Trim(self.clause(f"ON {at}"), "ON")) for at in range(len(self.sources)))
        return [part for source, on in items for part in (*source, on)]


class _Context(Object):
    """It is also its own `Configuration`."""

    kind = "JooqContext"
    reaches_database = True


@MODELS.provider(CONTEXTS)
def _provide(m: Machine) -> Value:
    return _Context()


@MODELS.static("DSL", "using")
def _using(call: Call) -> Value:
    if not isinstance(call[0], _Context):
        raise UnmodelledError
    return call[0]


@MODELS.static("DSL", _STARTS)
def _start(call: Call) -> Query:
    m, name = call.m, call.name
    if not name.startswith("select"):
        query = Query(m, name[:6].upper(), one(m, call[0], Relation))
        query.fields = _fields(m, call.arguments[1:])
        return query
    query = Query(m, "SELECT")
    constants = {"selectCount": "COUNT(*)", "selectOne": "1", "selectZero": "0"}
    if name == "selectFrom":
        query.target = one(m, call[0], Relation)
        _step(replace(call, name="from"), query)
    else:
        query.fields = [Term([constants[name]], "count")] if name in constants else _fields(m, call.arguments)
    query.put("DISTINCT", ["DISTINCT " * (name == "selectDistinct")])
    return query


def _fields(m: Machine, arguments: Sequence[Value]) -> list[Term]:
    fields: list[Term] = []
    for when, value in several(m, arguments):
        found = one(m, value, Object)
        if when != TRUE or not isinstance(found, Term | Relation):
            raise UnmodelledError
        fields += found.fields(m) if isinstance(found, Relation) else [found]
    return fields


@MODELS.method("JooqContext", "*")
def _on_context(call: Call, context: _Context) -> Value:
    m, name = call.m, call.name
    match name:
        case _ if name in _STARTS.split():
            return _start(call)
        case "dsl" | "configuration":
            return context
        case "transaction" | "transactionResult":
            given = [] if isinstance(call[0], Closure) and not call[0].unary else [context]
            nested = transactions.Definition(transactions.Propagation.NESTED)
            return transactions.transactional(m, nested, partial(java.apply, m, call[0], *given))
        case "newRecord":
            return records.new_record(m, one(m, call[0], Relation), call.arguments[1:])
        case "executeInsert" | "executeUpdate" | "executeDelete" if len(call.arguments) == 1:
            return _each_record(m, call[0], name.removeprefix("execute").lower(), versioned=False)
        case "batchStore" | "batchInsert" | "batchUpdate" | "batchDelete" | "batch":
            return _Batch(several(m, call.arguments), name.removeprefix("batch").lower())
        case "query" | "resultQuery" | "execute" | "fetch" | "fetchOne" | "fetchOptional" | "fetchSingle" if is_text(
            m, call[0]
        ):
            query = Query(m, "")
            query.put("TEXT", terms.plain_sql(m, call.arguments))
            return query if name.lower().endswith("query") else _run(replace(call, arguments=()), query)
        case "fetchExists" | "fetchCount":
            inner = _query_in(call).script
            text = ["SELECT EXISTS ", *inner] if name == "fetchExists" else ["SELECT COUNT(*) FROM ", *inner, " AS q"]
            value = Term([], holds="Boolean" if name == "fetchExists" else "Integer")
            return java.invoke(m, java.invoke(m, records.fetch(m, text, [value], None), "get", integer(0)), "value1")
        case "fetchValue":
            return java.invoke(m, _query_in(call), "fetchOne", integer(0))
        case "execute" | "fetch" | "fetchOne" | "fetchSingle" | "fetchOptional" | "fetchAny":
            return _run(replace(call, arguments=()), _query_in(call))
    raise UnmodelledError


def _query_in(call: Call) -> Query:
    """The query that a call is given, or the one for its table and conditions."""
    if isinstance(call[0], Query):
        return call[0]
    query = _start(replace(call, name="selectFrom", arguments=call.arguments[:1]))
    query.test("AND", conjunction(call.m, call.arguments[1:]))
    return query


def _each_record(m: Machine, value: Value, action: str, versioned: bool = True) -> Value:
    return m.each(java.require(m, value), lambda each: Storing(m, one(m, each, Record), versioned).run(action))


class _Batch(Object):
    kind = "JooqBatch"
    reaches_database = True

    def __init__(self, parts: Entries, action: str) -> None:
        self.entries, self.action = parts, action


@MODELS.method("JooqBatch", "execute/0")
def _execute_batch(call: Call, batch: _Batch) -> Value:
    m, counts = call.m, Collection("ArrayList")

    def run(each: Value) -> None:
        counts.add(m, _each_record(m, each, batch.action) if batch.action else java.invoke(m, each, "execute"))

    java.visit_entries(m, batch.entries, run)
    return to_array(m, java.entries_of(m, counts), TypeName("int"))


@MODELS.method("JooqQuery", "*")
def _on_query(call: Call, query: Query) -> Value:
    if call.name.startswith("fetch") or call.name in ("execute", "stream", "forEach"):
        return _run(call, query)
    if call.name == "asField":
        return java.invoke(call.m, Term(query.script), "as", call[0]) if call.arguments else Term(query.script)
    if query.verb == "SELECT" or not _writing_step(call, query):
        _step(call, query)
    return query


def _step(call: Call, query: Query) -> None:
    m, name = call.m, call.name
    if name == "from" or name in _JOINS:
        for each in call.arguments:
            relation = one(m, each, Relation)
            query.add(f"FROM {len(query.sources)}", f" {_JOINS.get(name, ',')} {relation.spelled(m)} ")
            query.sources.append(relation)
    elif name in ("on", *_TESTED, *CONNECTIVES):
        query.testing = f"ON {len(query.sources) - 1}" if name == "on" else _TESTED.get(name, query.testing)
        query.test(CONNECTIVES.get(name, "AND"), conjunction(m, call.arguments))
    elif name in ("whereExists", "whereNotExists"):
        query.testing = "WHERE"
        query.test("AND", ["NOT " * ("Not" in name), "EXISTS ", *script_of(m, call[0])])
    elif name in _LISTS:
        for when, each in several(m, call.arguments):
            query.add(_LISTS[name], When(when, [", ", *script_of(m, each)]))
    elif name in ("limit", "offset"):
        for clause, value in zip(
            ("OFFSET", "LIMIT") if call.arguments[1:] else [name.upper()], call.arguments, strict=True
        ):
            query.add(clause, *script_of(m, value))
    elif name in _LOCKS:
        query.add("LOCK", f" {_LOCKS[name]} ")
    elif name == "of":
        query.add(
            "LOCK",
            " OF ",
            ", ".join(quoted(m, e.alias or e.name) for e in (one(m, a, Relation) for a in call.arguments)),
        )
    elif name == "select" and query.verb == "SELECT":
        query.fields += _fields(m, call.arguments)
    elif name not in ("queryTimeout", "fetchSize"):
        raise UnmodelledError


def _writing_step(call: Call, query: Query) -> bool:
    """False if the step is not one that only a write has."""
    m, target = call.m, query.target
    assert target or not query.verb
    match call.name, call.arguments:
        case "set", [field, value]:
            query.assign([(TRUE, quoted(m, one(m, field, Term).name), _stored(m, one(m, field, Term), value))])
        case "set", [given]:
            query.assign(_assignments_in(m, given))
        case "setNull", [field]:
            query.assign([(TRUE, quoted(m, one(m, field, Term).name), ["NULL"])])
        case "columns", _:
            query.fields = _fields(m, call.arguments)
        case "values", _:
            query.add("VALUES", ", (", *joined([script_of(m, each) for _, each in several(m, call.arguments)]), ")")
        case "select", [Query() as source]:
            query.add("QUERY", *source.spelled())
        case "onConflict", _:
            names = ", ".join(quoted(m, each.name) for each in _fields(m, call.arguments))
            query.add("CONFLICT", f" ON CONFLICT {names and f'({names})'}")
        case "onDuplicateKeyUpdate", [] if target and m.settings.dialect is not Dialect.MYSQL:
            query.add("CONFLICT", f" ON CONFLICT ({', '.join(target.table(m).primary_key)}) DO UPDATE ")
        case "onDuplicateKeyUpdate", [] if target:
            query.add("CONFLICT", " ON DUPLICATE KEY UPDATE ")
            query.in_mysql_form = True
        case "onConflictDoNothing" | "onDuplicateKeyIgnore", []:
            query.add("CONFLICT", " ON CONFLICT DO NOTHING ")
        case "doUpdate" | "doNothing", []:
            query.add("CONFLICT", f" DO {call.name[2:].upper()} ")
        case "returning" | "returningResult", _ if target:
            query.returned = _fields(m, call.arguments) or target.fields(m)
        case _:
            return False
    return True


def _stored(m: Machine, field: Term, value: Value) -> Script:
    return script_of(m, Unknown("a converted value", m.span) if field.holds == "Object" else value)


def _assignments_in(m: Machine, given: Value) -> list[_Assignment]:
    """Those of a record or of a map."""
    if not isinstance(given, Map):
        return Storing(m, one(m, given, Record), versioned=False).assignments()
    pairs = (
        (when, java.invoke(m, e, "getKey"), java.invoke(m, e, "getValue")) for when, e in java.entries_of(m, given)
    )
    return [(when, quoted(m, one(m, key, Term).name), script_of(m, value)) for when, key, value in pairs]


def _run(call: Call, query: Query) -> Value:
    m, name = call.m, call.name
    if name == "execute":
        if query.verb == "SELECT" or query.returned:
            return java.invoke(m, records.fetch(m, query.spelled(), query.outputs(), None), "size")
        return records.execute(m, query.spelled())
    taking = name.removesuffix("Into").removeprefix("fetch")
    if taking not in ("", "One", "Single", "Optional", "Any", "Stream", "Lazy", "Set", "Map", "stream", "forEach"):
        raise UnmodelledError
    fetched = records.fetch(m, query.spelled(), query.outputs(), query.target)
    found = Collection("JooqResult", java.entries_of(m, fetched))
    if taking in ("stream", "forEach", "Map"):
        return java.invoke(m, found, "intoMap" if taking == "Map" else name, *call.arguments)
    if taking in ("One", "Single", "Optional", "Any"):
        absent = "NoDataFoundException" if taking == "Single" else None
        first = found.pick(m, found.at(m, ZERO))
        first = m.select(m.terms.apply(Op.EQ, found.size(m), ZERO), NULL, first)
        row = first if taking == "Any" else rows.only(m, found, absent, "TooManyRowsException")
        value = m.when(m.is_null(row), lambda: NULL, partial(_taken, call, row))
        return Optional(value) if taking == "Optional" else value
    result = _mapped(call, found, "LinkedHashSet" if taking == "Set" else "ArrayList") if call.arguments else found
    return java.invoke(m, result, "stream") if taking == "Stream" else result


def _taken(call: Call, row: Value, given: Sequence[Value] | None = None) -> Value:
    """What the arguments of a fetch make of a record: an object of a class, a field's value, or a function's result."""
    m, arguments = call.m, call.arguments if given is None else given
    if not arguments:
        return row
    first = one(m, arguments[0], Object) if not isinstance(arguments[0], Scalar) else arguments[0]
    if isinstance(first, ClassObject | Relation):
        return java.invoke(m, row, "into", first)
    if isinstance(first, Term | Scalar):
        return java.invoke(m, row, "get", *arguments)
    return java.apply(m, first, row) if isinstance(first, Closure) else java.invoke(m, first, "map", row)


def _mapped(call: Call, found: Collection, kind: str = "ArrayList") -> Collection:
    result = Collection(kind)
    java.iterate(call.m, found, lambda row: java.invoke(call.m, result, "add", _taken(call, row)))
    return result


@MODELS.method("JooqResult", "into map getValues intoSet intoMap isNotEmpty")
def _on_result(call: Call, found: Collection) -> Value:
    m = call.m
    if call.name == "isNotEmpty":
        return boolean(m.terms.apply(Op.GT, found.size(m), ZERO))
    if call.name != "intoMap":
        return _mapped(call, found, "LinkedHashSet" if call.name == "intoSet" else "ArrayList")
    result, key, value = Map("LinkedHashMap"), call.arguments[:1], call.arguments[1:]
    java.iterate(m, found, lambda row: result.put(m, _taken(call, row, key), _taken(call, row, value)))
    return result


@MODELS.static("Records", "mapping")
def _mapping(call: Call) -> Value:
    def construct(row: Record) -> Value:
        return java.apply(call.m, call[0], *map(call.m.read, row.values))

    return Closure(lambda given: call.m.each_of(given[0], Record, construct))
