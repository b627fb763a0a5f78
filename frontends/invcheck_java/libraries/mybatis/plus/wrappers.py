"""Wrappers, which collect the conditions and assignments of a statement.

All kinds are one object here: with names or method references for columns, for a query or an update, alone or chained
to a mapper. What a call adds is kept with the condition under which it was added.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    ClassObject,
    Closure,
    Instance,
    Object,
    Scalar,
    Single,
    Slot,
    Unknown,
    Value,
    boolean,
    string,
)
from invcheck_java.libraries.jdk.strings import concat
from invcheck_java.libraries.mybatis import handlers
from invcheck_java.libraries.mybatis.definitions import definitions_of
from invcheck_java.libraries.mybatis.plus.entities import entity_of
from invcheck_java.libraries.spring_jdbc.scripts import (
    Bound,
    Fragment,
    Part,
    Script,
    Trim,
    When,
    several,
    spliced,
    value_list,
)
from invcheck_java.syntax import tree

MODELS = Models(packages="com.baomidou.mybatisplus")
PLAIN = "QueryWrapper LambdaQueryWrapper UpdateWrapper LambdaUpdateWrapper"
CHAINED = "QueryChainWrapper LambdaQueryChainWrapper UpdateChainWrapper LambdaUpdateChainWrapper"
MODELS.extends("Object", "Wrapper")
MODELS.extends("Wrapper", f"AbstractWrapper {PLAIN} {CHAINED}")

_OPERATORS = {"eq": "=", "ne": "<>", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_PATTERNS = {"like": ("%", "%"), "likeleft": ("%", ""), "likeright": ("", "%")}
_SUBQUERIES = {"inSql": "IN", "notInSql": "NOT IN"} | {f"{name}Sql": sign for name, sign in _OPERATORS.items()}
_NUMBERED = re.compile(r"\{(\d+)[^}]*\}")
_CLAUSES = ("where", "select", "set", "group", "having", "order", "first", "last")


class Wrapper(Object):
    kind = "Wrapper"
    mutable = True

    def __init__(self, example: Value = NULL, mapper: Value = NULL) -> None:
        self.clauses = {name: Slot[tuple[When, ...]](()) for name in _CLAUSES}
        self.example = Cell(example)  # An entity whose values the rows must have.
        self.or_follows = Cell(boolean(FALSE))
        self.mapper, self.reaches_database = mapper, mapper is not NULL

    def add(self, m: Machine, clause: str, script: Script) -> None:
        m.store(self.clauses[clause], (*self.clauses[clause].content, When(m.guard, script)))

    def clear(self, m: Machine, clause: str) -> None:
        kept = (
            replace(each, condition=m.terms.and_(each.condition, m.terms.not_(m.guard)))
            for each in self.clauses[clause].content
        )
        m.store(self.clauses[clause], tuple(each for each in kept if each.condition != FALSE))

    def require(self, m: Machine, test: Script) -> None:
        either = java.as_condition(m, m.read(self.or_follows))
        m.when(either, partial(self.add, m, "where", [" OR ", *test]), partial(self.add, m, "where", [" AND ", *test]))
        m.write(self.or_follows, boolean(FALSE))

    def has(self, m: Machine, clause: str) -> Expr:
        return m.terms.or_(*(each.condition for each in self.clauses[clause].content))

    def tests(self, prefix: str = "(", suffix: str = ")") -> Trim:
        return Trim(self.clauses["where"].content, prefix, suffix, ("AND", "OR"))

    def listing(self, clause: str, prefix: str = "") -> Trim:
        return Trim(self.clauses[clause].content, prefix, leading=(",", "AND"))

    def tail(self) -> Script:
        """What follows the conditions."""
        ends = (("group", "GROUP BY"), ("having", "HAVING"), ("order", "ORDER BY"), ("last", ""))
        return [self.listing(clause, prefix) for clause, prefix in ends]


def each_wrapper(m: Machine, value: Value, action: Callable[[Wrapper], Value]) -> Value:
    """Null is a wrapper with nothing in it."""

    def run(one: Single) -> Value:
        one = (one.base or one) if isinstance(one, Instance) else one
        if one is not NULL and not isinstance(one, Wrapper):
            m.unreadable("it is not known what this wrapper holds", "docs/sql.md lists what is modelled")
        return action(one if isinstance(one, Wrapper) else Wrapper())

    return m.each(value, run)


def is_wrapper(m: Machine, value: Value) -> bool:
    return any(isinstance(one, Object) and "Wrapper" in m.lineage(one.kind) for _, one in m.options(value))


def bound(m: Machine, value: Value, handler: str = "") -> Bound:
    return Bound(handlers.to_column(m, definitions_of(m.environment.classes, m.service), value, handler))


def _column(m: Machine, value: Value) -> Script:
    """A name, or a reference to a getter."""
    if not any(isinstance(one, Closure) for _, one in m.options(value)):
        return spliced(m, value)
    return [When(when, [_column_of(m, one)]) for when, one in m.options(value) if isinstance(one, Closure)]


def _column_of(m: Machine, getter: Closure) -> str:
    node = getter.node
    if isinstance(node, tree.MethodReference):
        owner = node.target.type.name if isinstance(node.target, tree.TypeExpression) else tree.dotted(node.target)
        name = node.name.removeprefix("get") if node.name.startswith("get") else node.name.removeprefix("is")
        named = (each.resolve(owner or "") for each in m.environment.classes.all_in(node.span.path))
        for cls in (each for each in named if isinstance(each, JavaClass)):
            for attribute in entity_of(cls).attributes:
                if attribute.name.lower() in (name.lower(), node.name.lower()):
                    return attribute.column
    return m.unreadable("it is not known which column this function stands for", "docs/sql.md lists what is modelled")


def _with_values(m: Machine, text: Value, arguments: Sequence[Value]) -> Script:
    """SQL in which `{0}` stands for the first argument."""
    values = [
        each
        for _, each in (
            several(m, arguments) if any(isinstance(e, Array) for e in arguments) else [(TRUE, e) for e in arguments]
        )
    ]

    def filled(part: Part) -> Script:
        if isinstance(part, When):
            return [When(part.condition, [each for inner in part.parts for each in filled(inner)])]
        pieces = _NUMBERED.split(part) if isinstance(part, str) and values else None
        return [bound(m, values[int(e)]) if at % 2 else e for at, e in enumerate(pieces)] if pieces else [part]

    return [each for part in spliced(m, text) for each in filled(part)]


def _conditional(names: str, least: int) -> Callable[[Callable[[Call, Wrapper], None]], None]:
    """Register methods of at least so many arguments, each with an overload that first takes whether it applies."""

    def register(model: Callable[[Call, Wrapper], None]) -> None:
        @MODELS.method("Wrapper", names)
        def run(call: Call, wrapper: Wrapper) -> Value:
            m, first = call.m, call.arguments[0] if len(call.arguments) > least else NULL
            options = [one for _, one in m.options(first)]
            if any(
                isinstance(one, Unknown) or (isinstance(one, Scalar) and one.term.type is Type.BOOL) for one in options
            ):
                m.when(
                    java.as_condition(m, first), partial(model, replace(call, arguments=call.arguments[1:]), wrapper)
                )
            else:
                model(call, wrapper)
            return wrapper

    return register


@MODELS.static(PLAIN, "new")
@MODELS.static("Wrappers", "query lambdaQuery update lambdaUpdate emptyWrapper")
def _new(call: Call) -> Value:
    given = call.arguments[0] if call.arguments else NULL
    return Wrapper(NULL if isinstance(given, ClassObject) else given)


@MODELS.static(CHAINED, "new")
@MODELS.static("ChainWrappers", "queryChain lambdaQueryChain updateChain lambdaUpdateChain")
def _new_chain(call: Call) -> Value:
    if isinstance(call[0], ClassObject):
        raise UnmodelledError
    example = call[1] if call.arguments[1:] and not isinstance(call[1], ClassObject) else NULL
    return Wrapper(example, call[0])


# Conditions.


@_conditional(" ".join(_OPERATORS), 2)
def _compare(call: Call, wrapper: Wrapper) -> None:
    wrapper.require(call.m, [*_column(call.m, call[0]), f" {_OPERATORS[call.name]} ", bound(call.m, call[1])])


@_conditional("like likeLeft likeRight notLike notLikeLeft notLikeRight", 2)
def _like(call: Call, wrapper: Wrapper) -> None:
    m, (before, after) = call.m, _PATTERNS[call.name.lower().removeprefix("not")]
    pattern = concat(m, string(before).term, java.text_of(m, call[1]), string(after).term)
    wrapper.require(m, [*_column(m, call[0]), " NOT" * call.name.startswith("not"), " LIKE ", Bound(string(pattern))])


@_conditional("between notBetween", 3)
def _between(call: Call, wrapper: Wrapper) -> None:
    m, test = call.m, " NOT" * call.name.startswith("not") + " BETWEEN "
    wrapper.require(m, [*_column(m, call[0]), test, bound(m, call[1]), " AND ", bound(m, call[2])])


@_conditional("isNull isNotNull", 1)
def _is_null(call: Call, wrapper: Wrapper) -> None:
    wrapper.require(call.m, [*_column(call.m, call[0]), " IS NULL" if call.name == "isNull" else " IS NOT NULL"])


@_conditional("in notIn", 2)
def _in(call: Call, wrapper: Wrapper) -> None:
    m, test = call.m, " IN " if call.name == "in" else " NOT IN "
    given = java.entries_of(m, call[1]) if isinstance(call[1], Unknown) else several(m, call.arguments[1:])
    values = [(when, bound(m, each).value) for when, each in given]
    wrapper.require(m, [*_column(m, call[0]), test, *value_list(m, values)])


@_conditional(" ".join(_SUBQUERIES), 2)
def _in_subquery(call: Call, wrapper: Wrapper) -> None:
    m = call.m
    wrapper.require(m, [*_column(m, call[0]), f" {_SUBQUERIES[call.name]} (", *spliced(m, call[1]), ")"])


@_conditional("apply exists notExists", 1)
def _apply(call: Call, wrapper: Wrapper) -> None:
    if not call.arguments:
        raise UnmodelledError  # A chain's `exists()`, which runs the query.
    text = _with_values(call.m, call[0], call.arguments[1:])
    opening = {"exists": "EXISTS (", "notExists": "NOT EXISTS ("}.get(call.name)
    wrapper.require(call.m, [opening, *text, ")"] if opening else text)


@_conditional("and or nested not", 0)
def _nest(call: Call, wrapper: Wrapper) -> None:
    m, inner = call.m, Wrapper()
    if call.name in ("and", "or"):  # Of two in a row, the later one counts.
        m.write(wrapper.or_follows, boolean(TRUE if call.name == "or" else FALSE))
    for function in call.arguments:
        java.apply(m, function, inner)
        tests = inner.tests("NOT (" if call.name == "not" else "(")
        m.when(inner.has(m, "where"), partial(wrapper.require, m, [tests]))


@_conditional("func", 1)
def _func(call: Call, wrapper: Wrapper) -> None:
    java.apply(call.m, call[0], wrapper)


@_conditional("allEq", 1)
def _all_equal(call: Call, wrapper: Wrapper) -> None:
    if isinstance(call[0], Closure):
        raise UnmodelledError
    require_all(call.m, wrapper, call[0], java.as_condition(call.m, call[1]) if call.arguments[1:] else TRUE)


def require_all(m: Machine, wrapper: Wrapper, values: Value, with_nulls: Expr = TRUE) -> Wrapper:
    """Each column of a map must have its value."""

    def require(entry: Value) -> None:
        column, value = _column(m, java.invoke(m, entry, "getKey")), java.invoke(m, entry, "getValue")
        absent = partial(m.when, with_nulls, partial(wrapper.require, m, [*column, " IS NULL"]))
        m.when(m.is_null(value), absent, lambda: wrapper.require(m, [*column, " = ", bound(m, value)]))

    java.iterate(m, java.invoke(m, values, "entrySet"), require)
    return wrapper


# The other clauses.


@_conditional("select groupBy orderByAsc orderByDesc", 1)
def _list_columns(call: Call, wrapper: Wrapper) -> None:
    m, clause = call.m, {"select": "select", "groupBy": "group"}.get(call.name, "order")
    if clause == "select":
        wrapper.clear(m, clause)
    is_filter = any(
        isinstance(e, ClassObject) or isinstance(getattr(e, "node", None), tree.Lambda) for e in call.arguments
    )
    for present, column in () if is_filter else several(m, call.arguments):
        m.when(
            present, partial(wrapper.add, m, clause, [", ", *_column(m, column), " DESC" * call.name.endswith("Desc")])
        )


@_conditional("orderBy", 2)
def _order_by(call: Call, wrapper: Wrapper) -> None:
    m = call.m
    direction = When(m.terms.not_(java.as_condition(m, call[0])), [" DESC"])
    for present, column in several(m, call.arguments[1:]):
        m.when(present, partial(wrapper.add, m, "order", [", ", *_column(m, column), direction]))


@_conditional("having last first comment", 1)
def _add_text(call: Call, wrapper: Wrapper) -> None:
    m = call.m
    if call.name == "having":
        wrapper.add(m, "having", [" AND ", *_with_values(m, call[0], call.arguments[1:])])
    elif call.name != "comment":
        wrapper.clear(m, call.name)
        wrapper.add(m, call.name, [" ", *spliced(m, call[0]), " "])


@_conditional("set setIncrBy setDecrBy", 2)
def _set(call: Call, wrapper: Wrapper) -> None:
    m, column = call.m, _column(call.m, call[0])
    mapping = str(call.constant(2)) if call.arguments[2:] and call[2] is not NULL else ""
    start = {"setIncrBy": [*column, " + "], "setDecrBy": [*column, " - "]}.get(call.name, [])
    value = bound(m, call[1], mapping.partition("typeHandler=")[2].partition(",")[0])
    wrapper.add(m, "set", [", ", *column, " = ", *start, value])


@_conditional("setSql", 1)
def _set_sql(call: Call, wrapper: Wrapper) -> None:
    wrapper.add(call.m, "set", [", ", *_with_values(call.m, call[0], call.arguments[1:])])


@MODELS.method("Wrapper", "lambda setEntityClass checkSqlInjection getWrapper setEntity clear clone")
def _manage(call: Call, wrapper: Wrapper) -> Value:
    m = call.m
    if call.name == "setEntity":
        m.write(wrapper.example, call[0])
    for clause in _CLAUSES if call.name == "clear" else ():
        wrapper.clear(m, clause)
    if call.name != "clone":
        return wrapper
    copy = Wrapper(m.read(wrapper.example), wrapper.mapper)
    copy.clauses = {name: Slot(each.content) for name, each in wrapper.clauses.items()}
    return copy


# What a mapper's own XML takes from a wrapper.


@MODELS.method("Wrapper", "getCustomSqlSegment getSqlSegment getSqlSet getSqlSelect getEntity")
def _segment(call: Call, wrapper: Wrapper) -> Value:
    m = call.m
    if call.name == "getEntity":
        return m.read(wrapper.example)
    if call.name.endswith("Segment"):
        return Fragment([wrapper.tests("WHERE (" if "Custom" in call.name else "("), *wrapper.tail()])
    clause = call.name.removeprefix("getSql").lower()
    return m.select(wrapper.has(m, clause), Fragment([wrapper.listing(clause)]), NULL)


@MODELS.method(
    "Wrapper", "isEmptyOfWhere isEmptyOfNormal nonEmptyOfWhere nonEmptyOfNormal isNonEmptyOfWhere isNonEmptyOfNormal"
)
def _is_empty(call: Call, wrapper: Wrapper) -> Value:
    some = wrapper.has(call.m, "where")
    return boolean(call.terms.not_(some) if call.name.startswith("isEmpty") else some)
