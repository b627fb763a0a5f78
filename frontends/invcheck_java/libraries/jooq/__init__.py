"""jOOQ, as Spring Boot sets it up: in Spring's transactions, and with Spring's exceptions for a failed statement.

`terms` has the tables and fields, `operators` combines them, `queries` builds statements, and `records` has the rows.
"""

import re
from contextlib import suppress

from invcheck_java.accounting.effects import NOTHING, UNREAD, Effects, Site
from invcheck_java.accounting.texts import sql_effects
from invcheck_java.index.classes import JavaClass, name_of
from invcheck_java.interpreter.state.models import Call, Extension, Models, UnmodelledError
from invcheck_java.interpreter.state.values import Unknown, Value
from invcheck_java.libraries.jooq import operators, queries, records, terms
from invcheck_java.syntax import tree

_NAMES_TARGET = ("insertInto", "update", "deleteFrom", "delete", "mergeInto", "truncate")
_STORES = ("store", "insert", "update", "delete", "merge")
_READS = Effects(throws=True)
_ONLY_DESCRIBE = ("comment", "table", "view", "createIndex", "createUniqueKey", "createForeignKey")


class _Jooq(Extension):
    models = Models(operators.MODELS, queries.MODELS, records.MODELS, terms.MODELS)
    models.accounts_for(callbacks="TableImpl UpdatableRecordImpl TableRecordImpl SchemaImpl CatalogImpl")

    def dispatch(self, call: Call) -> Value | None:
        """Calls on the generated classes, where they have no source."""
        m, receiver = call.m, call.receiver
        if not m.shared("uses jOOQ", lambda: bool(m.environment.classes.naming("jooq"))):
            return None
        if terms.is_data_type(receiver):
            return receiver
        if call.kind in ("DSL", "TableOptions", "Internal") and call.name in _ONLY_DESCRIBE:
            return (
                Unknown(call.name, m.span, nullable=False, excused=True)
                if call.name != "table" or not call.arguments
                else None
            )
        with suppress(UnmodelledError):
            found = terms.resolved(m, receiver) if isinstance(receiver, Unknown) else None
            if isinstance(found, terms.Term):
                return operators.on_term(call, found)
            if isinstance(found, terms.Relation):
                return terms.on_table(call, found)
            is_generated = isinstance(call.kind, str) and _is_generated(call.kind, m.context)
            if call.name == "new" and is_generated and (relation := records.relation_of_class(m, call.kind)):
                return records.new_record(m, relation, call.arguments)
        return None

    def effects(self, site: Site) -> Effects | None:
        if "jooq" not in site.caller.index.files[site.caller.file.path] and not _is_record(site):
            return None
        if _is_record(site):
            stored = frozenset({_table_of(name_of(site.receiver))})
            return (
                Effects(stored, throws=True) if site.name in _STORES else Effects(mutates=site.name.startswith("set"))
            )
        if site.receiver not in (*queries.CONTEXTS.split(), "DSL"):
            return UNREAD if not site.receiver and site.name in _STORES and not site.arguments else None
        return _of_context(site)


def _of_context(site: Site) -> Effects:
    """A statement is taken to write from the call that names its table."""
    first = site.arguments[0] if site.arguments else None
    if site.name in _NAMES_TARGET:
        texts = [each.value for each in tree.find(first, tree.Literal) if isinstance(each.value, str)]
        constant = (tree.dotted(first) or "").rpartition(".")[2]
        name = texts[-1] if texts and isinstance(first, tree.Invoke) and first.name == "table" else constant
        return (
            Effects(frozenset({name.lower().rstrip("_")}), throws=True)
            if constant.isupper() or name != constant
            else UNREAD
        )
    if first and site.name in ("execute", "query", "resultQuery", "fetch", "fetchOne") and not _is_built(first):
        return sql_effects(first, site.caller, site.within)
    if site.name.startswith(("execute", "batch", "load", "create", "drop", "alter", "connection", "with")):
        return NOTHING if first and _is_built(first) and site.name in ("execute", "batch") else UNREAD
    return _READS


def _is_built(node: tree.Expression) -> bool:
    """Whether an argument is a generated table, or a query that is built in place."""
    calls = (each.name for each in tree.find(node, tree.Invoke))
    is_table = (tree.dotted(node) or "").isupper() and "SQL" not in (tree.dotted(node) or "")
    return is_table or any(name.startswith(("select", *_NAMES_TARGET)) for name in calls)


def _is_generated(name: str, context: JavaClass) -> bool:
    """Whether a class with no source is in one of the packages that the generator makes."""
    imports = (each for each in context.file.imports if each.endswith((f".{name}", ".*")))
    return any(".tables.records." in each or ".tables.pojos." in each for each in imports)


def _is_record(site: Site) -> bool:
    kind = site.receiver
    if isinstance(kind, JavaClass):
        return not set(kind.library_supertypes).isdisjoint(records.BASES)
    return kind.endswith("Record") and _is_generated(kind, site.caller)


def _table_of(record: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", record.removesuffix("Record")).lower()


EXTENSION = _Jooq()
