"""Guesses from its name whether a type with no source might run SQL."""

import re

from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter.state.values import scalar_type

_DATABASE_NAME = re.compile(
    r"Dao|DAO|Repo|(?<!Object)(?<!Model)(?<!Json)Mapper|EntityManager|(?<!Http)Session|Jdbc|JDBC|Sql|SQL|DSL|Jdbi"
    r"|Query|Transaction|DataSource|Database|D[bB](?![a-z])|Store$|Statement$|ResultSet$|RowSet|Saga|Persist"
)
_DATABASE_PACKAGE = re.compile(r"sql|jdbc|jdbi|jooq|persistence|hibernate|batis|dbutils|ebean|\.transaction|\.jpa")
# These have sessions, stores and queries too.
_OTHER_PACKAGE = re.compile(r"\.(websocket|socket|mail|jsch|stripe|lucene)\.|^java\.security\.|\.security\.core\.")


def looks_like_database(kind: Kind, context: JavaClass) -> bool:
    """Whether a type with no code to read might run SQL."""
    name = name_of(kind)
    if name.endswith("Exception") or scalar_type(kind):
        return False
    if isinstance(kind, JavaClass):
        throws = (each.simple for method in kind.methods for each in method.declaration.throws)
        inherited = any(looks_like_database(parent, kind) for parent in kind.supertypes if parent is not kind)
        marked = kind.written.modifiers.annotation("Mapper", "Repository", "Dao")
        libraries = (each for each in kind.file.imports if not each.startswith("java."))
        annotated = marked or (kind.kind == "interface" and any(map(_DATABASE_PACKAGE.search, libraries)))
        return bool(_DATABASE_NAME.search(name) or annotated) or inherited or "SQLException" in throws
    imported = next((each for each in context.file.imports if each.endswith(f".{name}")), "")
    if _DATABASE_PACKAGE.search(imported):
        return True
    return bool(_DATABASE_NAME.search(name)) and not _OTHER_PACKAGE.search(imported)
