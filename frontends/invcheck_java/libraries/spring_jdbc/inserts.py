"""`SimpleJdbcInsert`."""

import re
from collections.abc import Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.statements import outputs_of
from invcheck_java.accounting.effects import NOTHING, UNREAD, Effects, Site
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Object, Single, Slot, Value
from invcheck_java.libraries.jdbc.statements import key_columns
from invcheck_java.libraries.jdk.collections import Collection, listed, to_array
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.spring_jdbc import operations
from invcheck_java.libraries.spring_jdbc.parameters import lookup
from invcheck_java.libraries.spring_jdbc.rows import KeyHolder
from invcheck_java.libraries.spring_jdbc.running import prepared
from invcheck_java.syntax import tree
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_SETTINGS = {
    "withTableName": "table",
    "setTableName": "table",
    "usingColumns": "columns",
    "usingGeneratedKeyColumns": "keys",
    "setGeneratedKeyName": "keys",
    "setGeneratedKeyNames": "keys",
}


class _Insert(Object):
    kind = "SimpleJdbcInsert"
    reaches_database = True

    def __init__(self) -> None:
        self.settings = Slot[dict[str, Sequence[str]]]({"table": [""], "columns": (), "keys": ()})

    def run(self, m: Machine, holder: Value, source: Single) -> Value:
        """Unless the columns are named it lists them all, so one without a value gets NULL and not its default."""
        (table,), named, keys = (self.settings.content[each] for each in ("table", "columns", "keys"))
        everything = m.environment.reader.prepare(f"SELECT * FROM {table}", (), m.span, service=m.service)
        columns = named or [each.name for each in outputs_of(everything.statement) if each.name not in keys]
        text = const(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})")
        values = [_value(m, source, each) for each in columns]
        return operations.update(m, lambda wanted, use: use(prepared(m, text, values, wanted)), holder, keys)


def _value(m: Machine, source: Single, column: str) -> Value:
    names = [column, column.upper(), re.sub("_(.)", lambda match: match[1].upper(), column)]
    if isinstance(source, Map):
        keys = (java.as_scalar(m, source.key(m, entry)).constant for _, entry in source.held.content)
        # A plain map's keys match in any letter case, but only a parameter source's match as property names.
        alike = [key for key in keys if isinstance(key, str) and key.lower() == column]
        names = alike + names[2:] * (source.kind == "MapSqlParameterSource")
    return m.merge([*(lookup(m, source, name) for name in dict.fromkeys(names)), (const(True), NULL)])


@MODELS.static("SimpleJdbcInsert", "new")
def _new(call: Call) -> Value:
    return _Insert()


@MODELS.method("SimpleJdbcInsert", " ".join((*_SETTINGS, "withSchemaName", "compile")))
def _configure(call: Call, insert: _Insert) -> Value:
    if call.name in _SETTINGS:
        call.m.store(
            insert.settings, insert.settings.content | {_SETTINGS[call.name]: key_columns(call, *call.arguments)}
        )
    return insert


@MODELS.method("SimpleJdbcInsert", "execute executeAndReturnKey executeAndReturnKeyHolder")
def _execute(call: Call, insert: _Insert) -> Value:
    m, holder = call.m, NULL if call.name == "execute" else KeyHolder()
    count = m.each(java.require(m, call[0]), partial(insert.run, m, holder))
    return java.invoke(m, holder, "getKey") if call.name.endswith("Key") else count if holder is NULL else holder


@MODELS.method("SimpleJdbcInsert", "executeBatch")
def _execute_batch(call: Call, insert: _Insert) -> Value:
    m, counts = call.m, Collection("ArrayList")
    sources = Collection("ArrayList", listed(m, call.arguments))
    java.iterate(m, sources, lambda each: java.invoke(m, counts, "add", m.each(each, partial(insert.run, m, NULL))))
    return to_array(m, java.entries_of(m, counts), TypeName("int"))


def effects(site: Site) -> Effects | None:
    """An insert goes to one of the tables that its class names."""
    if site.receiver != "SimpleJdbcInsert":
        return None
    if not site.name.startswith("execute"):
        return NOTHING
    calls = [each for cls in site.caller.lineage for each in tree.find(cls.written, tree.Invoke)]
    named = [each.arguments[0] for each in calls if _SETTINGS.get(each.name) == "table" and each.arguments]
    if not named or not all(isinstance(each, tree.Literal) for each in named):
        return UNREAD
    return Effects(frozenset(str(each.value).lower() for each in named if isinstance(each, tree.Literal)), throws=True)
