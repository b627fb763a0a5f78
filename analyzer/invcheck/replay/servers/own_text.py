"""Decides whether a statement may go to the server just as the application wrote it."""

import re

from invcheck.replay.engine import Call
from invcheck.replay.servers.server import Server
from invcheck_ir.expr import Apply, ColumnRef, Const, Op, Select
from invcheck_ir.schema import Dialect, Schema, Table
from invcheck_ir.statements import PROPOSED, Insert, Statement
from invcheck_ir.walk import aliases_in, find, tables_in, uses

_QUALIFIED = re.compile(r'["`]?(\w+)["`]?\.["`]?(\w+|\*)')
_OPAQUE = re.compile(r"--|/\*|[#\\$]|;\s*\S")  # Comments, escapes and further statements could hide a name.
_COMPARISONS = {Op.IS_NULL, Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE}
_PORTABLE = {*_COMPARISONS, Op.NOT, Op.AND, Op.OR, Op.IF, Op.COALESCE, Op.ADD, Op.SUB, Op.MUL}  # Alike everywhere.


def own_text(call: Call, server: Server, dialect: Dialect) -> str | None:
    """The application's text with its arguments filled in, or None if it must be printed from the IR instead."""
    statement, fragments = call.sql.statement, call.sql.fragments
    if (
        any(server.sql.table_names[table] != server.schema[table].sql_name for table in tables_in(statement))
        or not _stays_inside(call.sql.text, statement, server.schema)
        or (not isinstance(statement, Select) and _computes_columns(server.schema[statement.table]))
        or _leaves_a_choice(call, server.schema)
        or _computes_with_time(statement)
        or (dialect is Dialect.MYSQL and uses(statement, Op.LIKE))  # It ignores case, but not on the scratch tables.
        or (dialect is Dialect.GENERIC and not _is_portable(call.sql.text, statement))
    ):
        return None
    arguments = [server.sql.literal(argument) for argument in call.arguments]
    return " ".join(piece for pair in zip(fragments, [*arguments, ""], strict=True) for piece in pair)


def _stays_inside(text: str, statement: Statement, schema: Schema) -> bool:
    """Whether every dot is in a number or follows an alias, so that no name can reach another schema."""
    aliases = {PROPOSED, *aliases_in(statement)}
    columns = {"*", *(column.name for table in tables_in(statement) for column in schema[table].columns)}
    columns -= {table.sql_name for table in schema.values()}
    harmless = sum(
        (left.isdigit() and right.isdigit()) or (left in aliases and right in columns)
        for left, right in _QUALIFIED.findall(text.lower())
    )
    return harmless == text.count(".") and not _OPAQUE.search(text)


def _computes_columns(table: Table) -> bool:
    """The scratch tables have plain columns where the application's have computed ones."""
    return any(column.computed for column in table.columns)


def _leaves_a_choice(call: Call, schema: Schema) -> bool:
    """Whether the server would pick keys or rows that the run has already picked."""
    match call.sql.statement:
        case Insert(table, _, columns):
            return len(columns) < len(schema[table].columns)
        case Select(sources=sources, order_by=order_by, limit=limit) if limit and call.order:
            ordered = {(each.key.alias, each.key.column) for each in order_by if isinstance(each.key, ColumnRef)}
            keys = [
                (each.alias, schema[each.relation].primary_key if isinstance(each.relation, str) else ())
                for each in sources
            ]
            return not all(key and ordered >= {(alias, column) for column in key} for alias, key in keys)
    return False


def _computes_with_time(statement: Statement) -> bool:
    """The scratch tables hold dates and times as integers, which can only be stored and compared."""
    return any(constant.type.temporal for constant in find(statement, Const)) or any(
        node.type.temporal or (node.op not in _COMPARISONS and any(each.type.temporal for each in node.operands))
        for node in find(statement, Apply)
    )


def _is_portable(text: str, statement: Statement) -> bool:
    """With no database named, the text may have been written for the other one."""
    ordered = any(query.order_by for query in find(statement, Select))  # They put NULL at opposite ends.
    divergent = re.search(r'["/%|^]', text)  # On constants, such operators leave no trace in the IR.
    return not divergent and not ordered and all(node.op in _PORTABLE for node in find(statement, Apply))
