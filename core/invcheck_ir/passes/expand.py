"""Spells out what the database does by itself, so that later stages meet only ordinary instructions."""

from collections.abc import Iterator
from dataclasses import replace

from invcheck_ir.expr import Select
from invcheck_ir.passes.named_locks import expand_locks, table_lock
from invcheck_ir.passes.triggers import expand_triggers
from invcheck_ir.program import Body, End, Execute, Functionality, Instruction, Isolation, Send
from invcheck_ir.schema import Schema
from invcheck_ir.walk import tables_in
from invcheck_ir.width import Capacity

_AT_ONCE = 6000  # The connection for statements that no transaction covers.


def expand(functionality: Functionality, schema: Schema, capacity: Capacity) -> Functionality:
    gaps = list(functionality.gaps)
    body = expand_locks(functionality.body, gaps)
    if any(table.triggers for table in schema.values()):
        body = expand_triggers(body, schema, capacity, gaps)
    if not all(table.transactional for table in schema.values()):
        body = tuple(_commit_at_once(body, schema))
    return replace(functionality, body=body, gaps=tuple(dict.fromkeys(gaps)))


def _commit_at_once(body: Body, schema: Schema) -> Iterator[Instruction]:
    """A statement on a table such as MyISAM's sees all earlier writes, keeps no lock, and is never rolled back."""
    for each in body:
        if isinstance(each, Send):
            yield replace(each, body=tuple(_commit_at_once(each.body, schema)))
        elif isinstance(each, Execute) and _is_outside_transactions(each, schema):
            yield replace(each, connection=_AT_ONCE, isolation=Isolation.READ_COMMITTED)
            yield End(each.guard, True, each.span, _AT_ONCE)
        else:
            yield each


def _is_outside_transactions(execute: Execute, schema: Schema) -> bool:
    statement = execute.sql.statement
    tables = tables_in(statement) if isinstance(statement, Select) else (statement.table,)
    return bool(tables) and not table_lock(statement) and not any(schema[table].transactional for table in tables)
