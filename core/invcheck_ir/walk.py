"""Generic traversal of expressions, queries, statements and rules."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

from invcheck_ir.expr import Apply, ColumnRef, Const, Expr, Lock, Op, Parameter, Select, Source, Var
from invcheck_ir.memo import remembered
from invcheck_ir.schema import Table
from invcheck_ir.statements import Delete, Insert, Update

Node = TypeVar("Node")
_LEAVES = (Const, Var, Parameter, ColumnRef)


def walk(root: object) -> Iterator[object]:
    """Every node at or below `root` (a node or a tuple of them), parents first and left to right."""
    pending = [root]
    while pending:
        node = pending.pop()
        kind: type = type(node)
        if isinstance(node, tuple):
            pending.extend(reversed(node))
        elif (names := _children(kind)) is not None:
            yield node
            pending += [getattr(node, name) for name in names]


@cache
def _children(kind: type) -> tuple[str, ...] | None:
    """The fields that may hold nodes, last first; None for what is no node."""
    if not is_dataclass(kind):
        return None
    if kind in (*_LEAVES, Apply):
        return ("operands",) * (kind is Apply)
    return tuple(field.name for field in reversed(fields(kind)) if field.compare)


def find(root: object, kind: type[Node]) -> Iterator[Node]:
    return (node for node in walk(root) if isinstance(node, kind))


def rewrite(root: Node, swap: Callable[[object], object | None]) -> Node:
    """Replace each outermost node for which `swap` returns something."""

    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(visit(each) for each in node)
        if not is_dataclass(node) or isinstance(node, type):
            return node
        swapped = swap(node)
        if swapped is not None:
            return swapped
        if isinstance(node, _LEAVES):
            return node
        return replace(node, **{f.name: visit(getattr(node, f.name)) for f in fields(node) if f.compare})

    result: Node = visit(root)
    return result


def aliases_in(root: object) -> dict[str, str]:
    """The table behind each alias that `root` introduces. Derived tables are left out."""
    aliases = {}
    for node in walk(root):
        if isinstance(node, Insert | Update | Delete):
            aliases[node.alias] = node.table
        elif isinstance(node, Source) and isinstance(node.relation, str):
            aliases[node.alias] = node.relation
    return aliases


@remembered
def tables_in(root: object) -> tuple[str, ...]:
    """The tables that `root` names, in order of appearance."""
    return tuple(dict.fromkeys(aliases_in(root).values()))


@remembered
def outer_aliases(root: object) -> tuple[str, ...]:
    """The aliases that an expression or query uses and does not introduce."""
    own = {source.alias for source in find(root, Source)}
    return tuple(dict.fromkeys(column.alias for column in find(root, ColumnRef) if column.alias not in own))


def reads_unlocked(query: Select, outputs: bool = True) -> bool:
    """It reads a table that no locking clause covers. Without `outputs`, only the search for its rows counts."""
    root = query if outputs else replace(query, outputs=())
    return bool(aliases_in(root).keys() - {alias for lock in find(root, Lock) for alias in lock.aliases})


def always_locks_subqueries(statement: object) -> bool:
    """On MySQL. Other writes lock what their subqueries read only above read committed."""
    kind = isinstance(statement, Delete) or (isinstance(statement, Insert) and statement.source is None)
    return kind and any(find(statement, Select))


def as_collated(condition: Expr, alias: str, table: Table) -> Expr:
    """A comparison with a case-blind column as the code wrote it, without the LOWER that spells the collation out."""
    if not isinstance(condition, Apply) or condition.op is not Op.EQ:
        return condition
    plain = tuple(each.operands[0] for each in condition.operands if isinstance(each, Apply) and each.op is Op.LOWER)
    own = (each.column for each in plain if isinstance(each, ColumnRef) and each.alias == alias)
    folded = len(plain) == 2 and any(table.column(name).case_blind for name in own)
    return replace(condition, operands=plain) if folded else condition


def uses(root: object, op: Op) -> bool:
    return any(node.op is op for node in find(root, Apply))
