"""Parses JPQL by the grammar in `jpql.lark`. The parser is built when the first query is met."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from itertools import count
from typing import Any

from lark import Lark, Tree, UnexpectedInput

from invcheck_java.libraries.jpa.query.syntax import (
    Call,
    Case,
    Cast,
    Change,
    Expression,
    Extract,
    Item,
    Listed,
    Literal,
    New,
    Operation,
    Parameter,
    Path,
    QueryError,
    Range,
    Select,
    Statement,
    negated,
    operation,
)

_LOCAL = {"date": "current_date", "time": "current_time", "datetime": "current_timestamp"}


@cache
def _parser() -> Lark:
    return Lark(files(__package__).joinpath("jpql.lark").read_text(encoding="utf-8"), parser="lalr")


@lru_cache(maxsize=512)
def parse(text: str) -> Statement:
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        rest = text[max(error.pos_in_stream or 0, 0) :].split()[:3]
        raise QueryError(f"syntax that is not understood, at '{' '.join(rest)}'") from None
    statement: Statement = _build(tree, count(1))
    return statement


def _build(node: Any, marks: Iterator[int]) -> Any:
    """`marks` numbers the parameters that are a bare `?`."""
    if not isinstance(node, Tree):
        return node and str(node)
    rule, parts = str(node.data), [_build(each, marks) for each in node.children]
    if rule == "parameter":
        return Parameter(f"?{next(marks)}" if parts[0] == "?" else parts[0])
    return _clause(rule, parts) or _condition(rule, parts) or _operand(rule, parts) or tuple(parts)


def _clause(rule: str, parts: list[Any]) -> Any:
    match rule, parts:
        case "query", [selected, ranges, where, group_by, having, order_by, limit, offset]:
            distinct, items = selected or (None, ())
            return Select(ranges, items, bool(distinct), where, group_by or (), having, order_by or (), limit, offset)
        case "update", [versioned, target, assignments, where]:
            return Change(target, where, tuple((Path(name), value) for name, value in assignments), bool(versioned))
        case "delete", [target, where]:
            return Change(target, where)
        case "item", [value, *label]:
            return Item(value, next(iter(label), None) or "")
        case "new", [cls, items]:
            return New(cls, items)
        case "range" | "collection_range", [name, *alias]:
            return Range(Path(name), next(iter(alias), None) or "")
        case "join", [kind, fetch, path, *rest]:
            if str(kind).lower() in ("right", "full"):
                raise QueryError(f"a {kind.upper()} JOIN")
            name = next((each for each in rest if isinstance(each, str)), "")
            on = next((each for each in rest if each and not isinstance(each, str)), None)
            return Range(
                Path(path) if isinstance(path, str) else path, name, str(kind).lower() == "left", bool(fetch), on
            )
        case "sort_key", [key, direction, place]:
            key = operation("desc", key) if str(direction).lower() == "desc" else key
            return operation(f"nulls {place.lower()}", key) if place else key
    return None


def _condition(rule: str, parts: list[Any]) -> Expression | None:
    match rule, parts:
        case "expression" | "conjunction", _:
            return operation("or" if rule == "expression" else "and", *parts)
        case "negated", [operand]:
            return negated(operand)
        case "exists", [query]:
            return operation("exists", query)
        case "equality", [left, right]:
            return operation("=", left, right)
        case "comparison" | "arithmetic", [left, operator, right]:
            return operation(operator.replace("!=", "<>"), left, right)
        case "quantified", [quantifier, query]:
            return operation("all" if quantifier.lower() == "all" else "any", query)
        case "state", [operand, negate, state] if state.lower() in ("true", "false"):
            is_so = Call("coalesce", (operation("=", operand, Literal(state.lower())), Literal("false")))
            return negated(is_so, negate)
        case "state", [operand, negate, state] if state.lower() == "null":
            return operation("is not null" if negate else "is null", operand)
        case "state", [operand, negate, _]:
            return negated(operation("is empty", operand), negate)
        case "between", [operand, negate, low, high]:
            return negated(operation("between", operand, low, high), negate)
        case "like", [operand, negate, operator, pattern, escape]:
            return negated(operation(operator.lower(), operand, pattern, *filter(None, [escape])), negate)
        case "among", [operand, negate, elements]:
            listed = elements if isinstance(elements, Listed | Select | Parameter) else Listed((elements,))
            return negated(operation("in", operand, listed), negate)
        case "member", [operand, negate, collection]:
            return negated(operation("member of", operand, Path(collection)), negate)
    return None


def _operand(rule: str, parts: list[Any]) -> Expression | None:
    match rule, parts:
        case "path", [text]:
            return Path(text)
        case "number", [text]:
            return Literal(re.sub(r"(?i)(bd|bi|[ldf])$", "", text))
        case "text", [text]:
            return Literal(text if text[0] == "'" else "'" + text[1:-1].replace("'", "''") + "'")
        case "typed_text", [kind, text]:
            return Cast(Literal(text), kind)
        case "local", [kind] if kind.lower() in _LOCAL:
            return Literal(_LOCAL[kind.lower()])
        case "local", [kind]:
            raise QueryError(f"LOCAL {kind}")
        case "negative", [_, operand]:
            return Operation("negative", (operand,))
        case "pattern", [text]:  # Spring Data's `LIKE %:name%`.
            pieces = re.split(r"(^%|%$)", text)
            return Call("concat", tuple(Literal("'%'") if each == "%" else Parameter(each) for each in pieces if each))
        case "call", [function, _, (Literal(name), *arguments)] if function.lower() == "function":
            return Call(name.strip("'").lower(), tuple(arguments))
        case "call", [function, distinct, arguments]:
            return Call(function.lower(), arguments or (), bool(distinct))
        case "count_all", [function, _]:
            return Call(function.lower(), (Literal("*"),))
        case "cast", [operand, kind, *_]:
            return Cast(operand, kind)
        case "extract", [part, operand]:
            return Extract(part, operand)
        case "case", [subject, branches, otherwise]:
            return Case(subject, tuple(zip(branches[::2], branches[1::2], strict=True)), otherwise)
        case "treat", [path, entity]:
            return Path(path, (path, entity))
        case "treated", [Path() as path, further]:
            return replace(path, text=path.text + (further or ""))
        case "bracketed", [inner]:
            return (inner[0] if len(inner) == 1 else Listed(inner)) if isinstance(inner, tuple) else inner
    return None
