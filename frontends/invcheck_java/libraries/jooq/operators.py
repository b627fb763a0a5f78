"""The methods of jOOQ's fields and conditions, and the functions of `DSL`."""

import re
from collections.abc import Sequence

from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    ClassObject,
    Value,
    string,
)
from invcheck_java.libraries.jooq.terms import (
    Name,
    Relation,
    Term,
    combined,
    conjunction,
    is_data_type,
    is_text,
    name_in,
    one,
    plain_sql,
    resolved,
    script_of,
)
from invcheck_java.libraries.spring_jdbc.scripts import (
    Fragment,
    Part,
    Script,
    When,
    joined,
    quoted,
    several,
    value_list,
)

MODELS = Models(packages="org.jooq")


def _each(table: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in table.items() for name in names.split()}


# In a template, `{0}` is the receiver or the first argument, and `{*}` is all the arguments.
_METHODS = _each(
    {
        "eq equal": "{0} = {1}",
        "ne notEqual": "{0} <> {1}",
        "lt lessThan": "{0} < {1}",
        "le lessOrEqual": "{0} <= {1}",
        "gt greaterThan": "{0} > {1}",
        "ge greaterOrEqual": "{0} >= {1}",
        "isNull": "{0} IS NULL",
        "isNotNull": "{0} IS NOT NULL",
        "isTrue": "{0} = TRUE",
        "isFalse": "{0} = FALSE",
        "isDistinctFrom": "{0} IS DISTINCT FROM {1}",
        "isNotDistinctFrom": "{0} IS NOT DISTINCT FROM {1}",
        "equalIgnoreCase": "LOWER({0}) = LOWER({1})",
        "like": "{0} LIKE {1}",
        "notLike": "{0} NOT LIKE {1}",
        "likeIgnoreCase": "LOWER({0}) LIKE LOWER({1})",
        "contains": "STRPOS({0}, {1}) > 0",
        "containsIgnoreCase": "STRPOS(LOWER({0}), LOWER({1})) > 0",
        "startsWith": "STARTS_WITH({0}, {1})",
        "between": "{0} BETWEEN {1} AND {2}",
        "notBetween": "{0} NOT BETWEEN {1} AND {2}",
        "plus add": "({0} + {1})",
        "minus sub subtract": "({0} - {1})",
        "mul times multiply": "({0} * {1})",
        "div divide": "({0} / {1})",
        "mod modulo rem": "({0} % {1})",
        "neg unaryMinus": "(- {0})",
        "not": "NOT ({0})",
        "asc": "{0}",
        "desc": "{0} DESC",
        "nullsFirst": "{0} NULLS FIRST",
        "nullsLast": "{0} NULLS LAST",
        "filterWhere": "{0} FILTER (WHERE {1})",
        "cast coerce": "{0}",
    }
)
_FUNCTIONS = _each(
    {
        "val value inline": "{0}",
        "not": "NOT ({0})",
        "exists": "EXISTS {0}",
        "notExists": "NOT EXISTS {0}",
        "countDistinct": "COUNT(DISTINCT {0})",
        "currentTimestamp currentLocalDateTime currentOffsetDateTime currentInstant now": "CURRENT_TIMESTAMP",
        "currentDate currentLocalDate": "CURRENT_DATE",
        "trueCondition": "TRUE",
        "falseCondition": "FALSE",
        "noCondition": "",
        "one": "1",
        "zero": "0",
        "asterisk": "*",
        "defaultValue default_": "DEFAULT",
        "iif": "CASE WHEN {0} THEN {1} ELSE {2} END",
        "row": "({*})",
    }
)
_PLAIN_FUNCTIONS = (
    "sum min max avg coalesce nvl ifnull nullif greatest least abs round floor ceil lower upper trim concat"
)
_FUNCTIONS |= {name: f"{name.upper()}({{*}})" for name in (*_PLAIN_FUNCTIONS.split(), "length", "count")}


def _from_template(m: Machine, template: str, arguments: Sequence[Value]) -> Term:
    pieces = re.split(r"\{(\d|\*)\}", template)
    script: list[Part] = [pieces[0]]
    for mark, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if mark != "*" and int(mark) >= len(arguments):
            raise UnmodelledError
        chosen = [each for _, each in several(m, arguments)] if mark == "*" else [arguments[int(mark)]]
        script += [*(joined([script_of(m, each) for each in chosen]) or ["*"]), text]
    return Term(script)


CONNECTIVES = {"and": "AND", "or": "OR", "andNot": "AND NOT", "orNot": "OR NOT"}
CONNECTIVES |= {"andExists": "AND EXISTS", "andNotExists": "AND NOT EXISTS", "orExists": "OR EXISTS"}


@MODELS.method("JooqTerm", "*")
def on_term(call: Call, term: Term) -> Value:
    m, name = call.m, call.name
    if term.awaits and name in term.awaits[0].split():
        return _completed(call, term.awaits[1])
    if name in CONNECTIVES:
        return Term(combined(term.script, CONNECTIVES[name], conjunction(m, call.arguments)))
    if name in ("in", "notIn"):
        return _membership(call, term)
    if name == "between" and len(call.arguments) == 1:
        half = Term([])
        half.awaits = "and", [*term.script, " BETWEEN ", *script_of(m, call[0])]
        return half
    if name == "as":
        label = name_in(call, 0)
        aliased = Term([quoted(m, label)], label, None, term.holds)
        aliased.definition = [*term.script, f" AS {quoted(m, label)}"]
        return aliased
    if name == "getName":
        return string(term.name)
    if name not in _METHODS:
        raise UnmodelledError
    return _from_template(m, _METHODS[name], [term, *call.arguments])


def _completed(call: Call, start: Script) -> Term:
    """The next step of a BETWEEN or a CASE."""
    m = call.m
    if call.name != "when":
        word, end = (" AND ", "") if call.name == "and" else (" ELSE ", " END")
        return Term([*start, word, *script_of(m, call[0]), end])
    script = [*start, " WHEN ", *script_of(m, call[0]), " THEN ", *script_of(m, call[1])]
    result = Term([*script, " END"])
    result.awaits = "when otherwise else_", script
    return result


def _membership(call: Call, term: Term) -> Term:
    m, test = call.m, " IN " if call.name == "in" else " NOT IN "
    if len(call.arguments) == 1 and isinstance(call[0], Fragment) and not isinstance(call[0], Term):
        return Term([*term.script, test, *call[0].script])
    values = several(m, call.arguments)
    if any(isinstance(resolved(m, each), Fragment) for _, value in values for _, each in m.options(value)):
        return Term([*term.script, test, "(", *joined([script_of(m, each) for _, each in values]), ")"])
    some = m.terms.or_(*(when for when, _ in values))
    empty = "FALSE" if call.name == "in" else "TRUE"
    return Term([When(some, [*term.script, test, *value_list(m, values)]), When(m.terms.not_(some), [empty])])


@MODELS.static("DSL", " ".join(_FUNCTIONS))
def _function(call: Call) -> Value:
    result = _from_template(call.m, _FUNCTIONS[call.name], call.arguments)
    result.name = call.name.lower()
    return result


@MODELS.static("DSL", "and or condition when case_ choose excluded")
def _condition(call: Call) -> Value:
    m = call.m
    if call.name == "excluded":
        return Term([f"excluded.{quoted(m, one(m, call[0], Term).name)}"])
    if call.name == "when":
        return _completed(call, ["CASE"])
    if call.name in ("case_", "choose"):
        start = Term([])
        start.awaits = "when", ["CASE ", *(script_of(m, call[0]) if call.arguments else ())]
        return start
    return Term(conjunction(m, call.arguments, "OR" if call.name == "or" else "AND"))


@MODELS.static("DSL", "name unquotedName quotedName")
def _name(call: Call) -> Value:
    return Name([str(call.constant(at)).lower() for at in range(len(call.arguments))])


@MODELS.static("DSL", "table")
def _table(call: Call) -> Value:
    return Relation(name_in(call, 0).rpartition(".")[2])


@MODELS.static("DSL", "field")
def _field(call: Call) -> Value:
    m = call.m
    holds = next((each.named for each in call.arguments if isinstance(each, ClassObject)), None)
    rest = [each for each in call.arguments[1:] if not isinstance(each, ClassObject) and not is_data_type(each)]
    script = plain_sql(m, [call[0], *rest]) if is_text(m, call[0]) else script_of(m, call[0])
    is_named = isinstance(call[0], Name) or (is_text(m, call[0]) and not rest)
    return Term(script, name_in(call, 0).rpartition(".")[2] if is_named else "", None, holds)
