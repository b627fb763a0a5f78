"""The statements that sqlglot does not parse: those about transactions, and table locks."""

from invcheck_ir.expr import Contended, Select, TableMode
from invcheck_ir.passes import named_locks
from invcheck_ir.statements import Control
from invcheck_sql.expressions.scope import Context
from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.errors import unsupported
from invcheck_sql.syntax.words import Words, split_at_commas

_LEVELS = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")
_HARMLESS_SETTINGS = ("NAMES", "TIME", "TIMEZONE", "TIME_ZONE", "APPLICATION_NAME")  # Every time zone is UTC.
_TABLE_MODES = {f"{mode.value} MODE": mode for mode in TableMode}


def control(words: Words) -> Control | None:
    """None unless the statement only begins or ends a transaction, or sets something of its connection."""
    cursor = Cursor([word for word in words if word.key != ";"])
    if verb := cursor.take("COMMIT", "ROLLBACK"):
        cursor.take("WORK")
        return Control(commits=verb == "COMMIT") if cursor.done else None
    begins = bool(cursor.take("BEGIN WORK", "BEGIN TRANSACTION", "BEGIN", "START TRANSACTION"))
    lasting = bool(cursor.take("SET SESSION CHARACTERISTICS AS TRANSACTION", "SET SESSION TRANSACTION"))
    if begins or lasting or cursor.take("SET TRANSACTION"):
        level = cursor.take(*_LEVELS) if cursor.take("ISOLATION LEVEL") else ""
        cursor.take(", READ WRITE", "READ WRITE")
        named = bool(level) or not any(word.key == "LEVEL" for word in words)
        return Control(None, begins, level.lower(), lasting) if cursor.done and named else None
    if cursor.take("SET LOCAL", "SET SESSION", "SET"):
        harmless = cursor.at(*_HARMLESS_SETTINGS) or cursor.peek().key.endswith("_TIMEOUT")  # None ever expires.
        if harmless and not any(word.key in (",", ";") for word in words[:-1]):
            return Control()
    return None


def table_lock(words: Words, context: Context) -> Select:
    cursor = Cursor([word for word in words if word.key != ";"])
    if cursor.take("UNLOCK"):
        return named_locks.unlock_tables()
    cursor.take("LOCK TABLES", "LOCK TABLE", "LOCK")
    tables, kinds = [], set()
    for item in map(Cursor, split_at_commas(cursor.until("IN", "NOWAIT"))):
        item.take("ONLY")
        tables.append(context.catalog.table(item.name(), context.service).name)
        kinds.add(next((word.key for word in item.rest() if word.key in ("READ", "WRITE")), ""))
    if kinds in ({"READ"}, {"WRITE"}):
        mode = TableMode.SHARE if kinds == {"READ"} else TableMode.ACCESS_EXCLUSIVE
        return named_locks.lock_table(tables, mode, Contended.WAIT, until_unlock=True)
    if kinds != {""}:
        raise unsupported("locking some tables to read and others to write")
    mode = _TABLE_MODES[cursor.expect(*_TABLE_MODES)] if cursor.take("IN") else TableMode.ACCESS_EXCLUSIVE
    return named_locks.lock_table(tables, mode, Contended.FAIL if cursor.take("NOWAIT") else Contended.WAIT)
