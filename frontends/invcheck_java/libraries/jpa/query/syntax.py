"""JPQL as a tree, as `parsing` reads it from text and `derived` builds it from the name of a method."""

from __future__ import annotations

from dataclasses import dataclass


class QueryError(Exception):
    """A query that is not modelled. The message goes on from "it has"."""


@dataclass(frozen=True)
class Path:
    """A variable and its attributes, or else a constant or the name of a class."""

    text: str
    treated: tuple[str, str] | None = None  # With TREAT, the part of the path that is cast, and the entity's name.


@dataclass(frozen=True)
class Parameter:
    name: str  # ":name", "?1" or a SpEL expression.


@dataclass(frozen=True)
class Literal:
    text: str  # As SQL spells it.


@dataclass(frozen=True)
class Call:
    function: str  # In lower case.
    arguments: tuple[Expression, ...]
    distinct: bool = False


@dataclass(frozen=True)
class Operation:
    operator: str  # One of SQL's, "is empty" or "member of".
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Listed:
    items: tuple[Expression, ...]


@dataclass(frozen=True)
class Case:
    subject: Expression | None
    branches: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression | None


@dataclass(frozen=True)
class Cast:
    operand: Expression
    type: str


@dataclass(frozen=True)
class Extract:
    part: str
    operand: Expression


@dataclass(frozen=True)
class New:
    cls: str
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Item:
    """An item of the select list."""

    value: Expression | New
    label: str = ""


@dataclass(frozen=True)
class Range:
    """An item of the FROM clause: an entity by its name, or an association by its path."""

    path: Path
    alias: str = ""
    outer: bool = False
    fetch: bool = False
    on: Expression | None = None


@dataclass(frozen=True)
class Select:
    ranges: tuple[Range, ...]
    items: tuple[Item, ...] = ()  # With none, the first entity is selected.
    distinct: bool = False
    where: Expression | None = None
    group_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    order_by: tuple[Expression, ...] = ()
    limit: Expression | None = None
    offset: Expression | None = None


@dataclass(frozen=True)
class Change:
    """An UPDATE, or with no assignments a DELETE."""

    target: Range
    where: Expression | None
    assignments: tuple[tuple[Path, Expression], ...] = ()
    versioned: bool = False


Expression = Path | Parameter | Literal | Call | Operation | Listed | Case | Cast | Extract | Select
Statement = Select | Change


def operation(operator: str, *operands: Expression) -> Expression:
    """AND or OR of one operand is that operand."""
    return operands[0] if operator in ("and", "or") and len(operands) == 1 else Operation(operator, operands)


def negated(condition: Expression, negate: object = True) -> Expression:
    return Operation("not", (condition,)) if negate else condition
