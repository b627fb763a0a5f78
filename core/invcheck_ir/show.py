"""The IR as text, in SQL's notation."""

from collections.abc import Iterator
from typing import assert_never

from invcheck_ir.expr import (
    FALSE,
    TRUE,
    Aggregate,
    Apply,
    ColumnRef,
    Const,
    Contended,
    Exists,
    Expr,
    Fold,
    In,
    Op,
    Output,
    Parameter,
    Past,
    Scalar,
    Select,
    Source,
    UnionAll,
    Var,
)
from invcheck_ir.program import AsOf, Assume, Body, Choose, Cut, End, Execute, Instruction, Let, Send, Touch
from invcheck_ir.source import Span
from invcheck_ir.statements import Assignment, Delete, Insert, Statement, Update
from invcheck_ir.values import show_value

_LEVELS = (
    (Op.OR,),
    (Op.AND,),
    (Op.NOT,),
    (Op.IS_NULL, Op.SAME, Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE, Op.LIKE),
    (Op.CONCAT, Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR),
    (Op.ADD, Op.SUB),
    (Op.MUL, Op.DIVIDE, Op.QUOTIENT, Op.REMAINDER),
)
_BINDING = {op: level for level, ops in enumerate(_LEVELS, 1) for op in ops}


def show(expr: Expr, within: int = 0) -> str:
    """`within` is how tightly the surrounding operator binds."""
    match expr:
        case Const(value, kind):
            return show_value(value, kind)
        case Var(name):
            return name
        case Parameter(index):
            return f"?{index + 1}"
        case ColumnRef(alias, column):
            return f"{alias}.{column}"
        case Apply(op) if op in _BINDING:
            return f"({_infix(expr)})" if _BINDING[op] <= within else _infix(expr)
        case Apply(Op.IF, (condition, then, otherwise)):
            return f"CASE WHEN {show(condition)} THEN {show(then)} ELSE {show(otherwise)} END"
        case Apply(Op.CAST, (operand,), kind):
            return f"CAST({show(operand)} AS {kind.name})"
        case Apply(op, operands):
            return f"{op.value}({_listed(operands)})"
        case Aggregate(Fold.COUNT, Const(value), _, False) if value is not None:
            return "COUNT(*)"
        case Aggregate(fold, operand, _, distinct):
            return f"{fold.value}({'DISTINCT ' * distinct}{show(operand)})"
        case Scalar(query):
            return f"({show_statement(query)})"
        case Exists(query):
            return f"EXISTS ({show_statement(query)})"
        case In(operand, query):
            text = f"{show(operand, _BINDING[Op.EQ])} IN ({show_statement(query)})"
            return f"({text})" if _BINDING[Op.EQ] <= within else text
        case Past(moment, operand):
            return f"{moment.value}({show(operand)})"
        case _:
            assert_never(expr)


def show_statement(statement: Statement) -> str:
    match statement:
        case Select():
            return " ".join(_select_clauses(statement))
        case Insert(table, _, columns, rows, source, on_conflict):
            text = f"INSERT INTO {table} ({', '.join(columns)}) "
            if source:
                text += f"SELECT {_listed(rows[0])} FROM {_source(source)}"
            else:
                text += "VALUES " + ", ".join(f"({_listed(row)})" for row in rows)
            if on_conflict and on_conflict.assignments:
                text += f" ON CONFLICT DO UPDATE SET {_assigned(on_conflict.assignments)}{_where(on_conflict.where)}"
            elif on_conflict:
                text += " ON CONFLICT DO NOTHING"
        case Update(table, alias, assignments, where):
            text = f"UPDATE {_source(Source(alias, table))} SET {_assigned(assignments)}{_where(where)}"
        case Delete(table, alias, where):
            text = f"DELETE FROM {_source(Source(alias, table))}{_where(where)}"
    return f"{text} RETURNING {_outputs(statement.returning)}" if statement.returning else text


def show_body(body: Body, indent: str = "") -> Iterator[tuple[Span, str]]:
    """A line for each instruction, with the place that it came from."""
    for instruction in body:
        guard = TRUE if isinstance(instruction, Let | Assume) else instruction.guard
        yield instruction.span, indent + ("" if guard == TRUE else f"if {show(guard)}: ") + _instruction(instruction)
        if isinstance(instruction, Send):
            yield from show_body(instruction.body, indent + "  ")


def _instruction(instruction: Instruction) -> str:
    match instruction:
        case Let(target, value):
            return f"{target.name} = {show(value)}"
        case Choose(target, _, origin, label):
            return f"{target.name} = {origin.value} {target.type.value} from {label}"
        case Assume(condition):
            return f"assume {show(condition)}" + " (the loop bound)" * instruction.loop
        case Execute(name, _, sql, arguments):
            text = f"{name} = {show_statement(sql.statement)}" + (f" with {_listed(arguments)}" if arguments else "")
            return text if instruction.as_of is AsOf.NOW else f"{text} (as of the {instruction.as_of.value})"
        case End(_, commit):
            return "commit" if commit else "rollback"
        case Cut():
            return "call another service"
        case Send():
            return f"send {instruction.handler}"
        case Touch():
            return _touch(instruction)
        case _:
            assert_never(instruction)


def _touch(touch: Touch) -> str:
    address = " / ".join(" || ".join(map(show, key)) for key in (touch.key, touch.member) if key)
    text = f"{touch.name} = {touch.label} {address} in {touch.store}"
    if touch.awaits != TRUE:
        text += f", once {show(touch.awaits)}"
    if touch.writes != FALSE:
        fields = ", ".join(f"{name} = {show(value)}" for name, value in touch.fields)
        text += f", storing {fields or 'nothing'}" + ("" if touch.writes == TRUE else f" if {show(touch.writes)}")
    return text


def _infix(expr: Apply) -> str:
    level = _BINDING[expr.op]
    first, *rest = expr.operands
    if expr.op is Op.NOT:
        return f"NOT {show(first, _BINDING[Op.EQ])}"
    if expr.op is Op.IS_NULL:
        return f"{show(first, level)} IS NULL"
    chains = level >= _BINDING[Op.ADD] or level <= _BINDING[Op.AND]
    return f" {expr.op.value} ".join([show(first, level - chains), *(show(operand, level) for operand in rest)])


def _select_clauses(query: Select) -> Iterator[str]:
    yield f"SELECT {'DISTINCT ' * query.distinct}{_outputs(query.outputs)}"
    for index, source in enumerate(query.sources):
        keyword = "FROM" if index == 0 else "LEFT JOIN" if source.outer else "JOIN"
        yield f"{keyword} {_source(source)}" + (f" ON {show(source.on)}" if index else "")
    if query.where != TRUE:
        yield f"WHERE {show(query.where)}"
    if query.group_by:
        yield f"GROUP BY {_listed(query.group_by)}"
    if query.having != TRUE:
        yield f"HAVING {show(query.having)}"
    if query.order_by:
        yield "ORDER BY " + ", ".join(show(each.key) + " DESC" * each.descending for each in query.order_by)
    if query.limit:
        yield f"LIMIT {show(query.limit)}"
    if query.offset:
        yield f"OFFSET {show(query.offset)}"
    if query.lock:
        yield f"FOR {query.lock.mode.value}"
        if query.lock.contended is not Contended.WAIT:
            yield query.lock.contended.value


def _source(source: Source) -> str:
    if isinstance(source.relation, str):
        return source.relation if source.relation == source.alias else f"{source.relation} {source.alias}"
    parts = source.relation.parts if isinstance(source.relation, UnionAll) else (source.relation,)
    return f"({' UNION ALL '.join(show_statement(part) for part in parts)}) {source.alias}"


def _listed(values: tuple[Expr, ...]) -> str:
    return ", ".join(show(value) for value in values)


def _outputs(outputs: tuple[Output, ...]) -> str:
    return _listed(tuple(output.value for output in outputs))


def _assigned(assignments: tuple[Assignment, ...]) -> str:
    return ", ".join(f"{each.column} = {show(each.value)}" for each in assignments)


def _where(condition: Expr) -> str:
    return "" if condition == TRUE else f" WHERE {show(condition)}"
