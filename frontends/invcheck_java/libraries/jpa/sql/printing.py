"""Spells a statement, with brackets only where precedence asks for them, and lists the values that it binds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import assert_never

from invcheck_ir.expr import Expr
from invcheck_ir.schema import Dialect
from invcheck_java.libraries.jpa.sql.nodes import (
    Assignments,
    Bound,
    Call,
    Delete,
    Insert,
    Listed,
    Literal,
    Name,
    Node,
    Operation,
    Phrase,
    Select,
    Statement,
    Table,
    Update,
    With,
)

_RESERVED = re.compile(
    "all|and|any|as|asc|between|by|case|check|column|create|cross|default|delete|desc|distinct|else|end|except|exists"
    "|fetch|for|from|full|grant|group|having|in|index|inner|insert|interval|into|is|join|key|left|like|limit|lock|not"
    r"|null|offset|on|or|order|outer|range|references|right|rows?|select|set|table|then|to|union|unique|update|user"
    r"|using|values|when|where|window|with|current_\w+|.*\W.*"
)
# From the loosest to the tightest.
_LEVELS = (
    ("as", "asc", "desc", "nulls first", "nulls last"),
    ("or",),
    ("and",),
    ("not",),
    ("=", "<>", "<", "<=", ">", ">=", "in", "like", "ilike", "between", "is null", "is not null", "is distinct from"),
    ("||",),
    ("+", "-"),
    ("*", "/", "%"),
    ("negative", "exists", "any", "all"),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_PREFIXES = {"not": "not ", "negative": "-", "exists": "exists ", "any": "any ", "all": "all "}
_BEFORE_THIRD = {"between": "and", "like": "escape", "ilike": "escape"}


def spell(statement: Statement, dialect: Dialect) -> tuple[str, list[Expr]]:
    printer = _Printer(dialect)
    return printer.statement(statement), printer.arguments


def is_reserved(name: str) -> bool:
    return bool(_RESERVED.fullmatch(name))


@dataclass
class _Printer:
    """Each part is spelled in the order of the text, so that the arguments come in the order of their marks."""

    dialect: Dialect
    arguments: list[Expr] = field(default_factory=list)

    def statement(self, statement: Statement) -> str:
        match statement:
            case Select():
                return self._select(statement)
            case Insert(table, values):
                if not values and self.dialect is not Dialect.MYSQL:
                    return f"insert into {self._quoted(table)} default values"
                columns = ", ".join(self._quoted(name) for name, _ in values)
                return (
                    f"insert into {self._quoted(table)} ({columns}) values ({self._list(each for _, each in values)})"
                )
            case Update(table, assignments, where):
                return f"update {self._table(table)} set {self._assignments(assignments)}{self._clause('where', where)}"
            case Delete(table, where):
                return f"delete from {self._table(table)}{self._clause('where', where)}"
            case With(definitions, inner):
                named = (f"{self._quoted(name)} as ({self._union(parts)})" for name, parts in definitions)
                return f"with {', '.join(named)} {self.statement(inner)}"
            case Phrase():
                return self._node(statement)
            case _:
                assert_never(statement)

    def _select(self, select: Select) -> str:
        text = f"select {'distinct ' * select.distinct}{self._list(select.outputs)}"
        for position, table in enumerate(select.tables):
            joiner = "cross join" if table.on is None else "left join" if table.outer else "join"
            text += f" {joiner if position else 'from'} {self._table(table)}{self._clause('on', table.on)}"
        text += self._clause("where", select.where) + self._clause("group by", *select.group_by)
        text += self._clause("having", select.having) + self._clause("order by", *select.order_by)
        text += self._clause("limit", select.limit) + self._clause("offset", select.offset)
        return f"{text} for {select.lock}" if select.lock else text

    def _union(self, parts: Iterable[Select]) -> str:
        return " union all ".join(map(self._select, parts))

    def _clause(self, keyword: str, *items: Node | None) -> str:
        given = [each for each in items if each]
        return f" {keyword} {self._list(given)}" if given else ""

    def _table(self, table: Table) -> str:
        return f"{self._quoted(table.name)} {table.alias}".rstrip()

    def _assignments(self, assignments: Assignments) -> str:
        return ", ".join(f"{self._quoted(name)} = {self._node(value)}" for name, value in assignments)

    def _list(self, items: Iterable[Node]) -> str:
        return ", ".join(map(self._node, items))

    def _node(self, node: Node, tightness: int = 0) -> str:
        match node:
            case Name(alias, column):
                return f"{alias}.{self._quoted(column)}" if alias else self._quoted(column)
            case Bound(term):
                self.arguments.append(term)
                return "?"
            case Literal(text):
                return text
            case Call(function, arguments, distinct):
                return f"{function}({'distinct ' * distinct}{self._list(arguments)})"
            case Operation(operator):
                text = self._operation(node)
                return f"({text})" if _PRECEDENCE[operator] < tightness else text
            case Listed(items):
                return f"({self._list(items)})"
            case Phrase(parts):
                return "".join(each if isinstance(each, str) else self._node(each) for each in parts)
            case Select():
                return f"({self._select(node)})"
            case _:
                assert_never(node)

    def _operation(self, node: Operation) -> str:
        operator, level = node.operator, _PRECEDENCE[node.operator]
        if operator in _PREFIXES:  # MySQL's NOT may bind tightly, and two minus signs would start a comment.
            return _PREFIXES[operator] + self._node(node.operands[0], len(_LEVELS) - (operator == "not"))
        chains = level != _PRECEDENCE["="]
        first = self._node(node.operands[0], level if chains else level + 1)
        rest = [self._node(each, level if operator in ("and", "or") else level + 1) for each in node.operands[1:]]
        if len(rest) == 2 and operator in _BEFORE_THIRD:
            return f"{first} {operator} {rest[0]} {_BEFORE_THIRD[operator]} {rest[1]}"
        return f" {operator} ".join((first, *rest)) if rest else f"{first} {operator}"

    def _quoted(self, name: str) -> str:
        quote = "`" if self.dialect is Dialect.MYSQL else '"'
        return f"{quote}{name}{quote}" if is_reserved(name) else name
