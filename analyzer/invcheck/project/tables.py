"""Gathers the application's tables from wherever they are defined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from invcheck.project.document import Document
from invcheck.project.files import has_suffix, lies_under
from invcheck.project.manifest import Manifest
from invcheck.runtime.cache import Cache, call
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_java import Settings, entity_tables
from invcheck_sql import Catalog, ImpliedTable, read_schema, suggest

_VENDORS = ("postgres", "postgresql", "mysql", "mariadb", "h2", "hsqldb", "oracle", "sqlserver", "mssql", "sqlite")


def schema_paths(
    app: Path, found: Sequence[str], manifest: Manifest, document: Document, problems: list[Diagnostic]
) -> list[str]:
    """The DDL files: those that `schema` selects, or else every SQL file."""
    scripts = [path for path in found if has_suffix(path, ".sql")]
    if manifest.schema_files is None:
        return _for_database(scripts, manifest.database)
    selected: list[str] = []
    for index, pattern in enumerate(manifest.schema_files):
        matches = _matching(app, pattern, scripts)
        if not matches:
            message, span = f"no file in the app folder matches '{pattern}'", document.value("schema", index)
            problems.append(Diagnostic("no-such-file", message, span, suggest(pattern, scripts)))
        selected += matches
    return list(dict.fromkeys(selected))


def gather_tables(
    scripts: Mapping[str, str],
    code: Mapping[str, str],
    sources: Mapping[str, tuple[str, ...]],
    dialect: Dialect,
    span: Span,
    cache: Cache | None = None,
) -> Catalog:
    """A table has a service only if that service's sources, and no other's, hold its definition."""
    owners = {}
    for path in scripts:
        holders = [service for service, folders in sources.items() if lies_under(path, folders)]
        if len(holders) == 1:
            owners[path] = holders[0]
    entities, warnings = entity_tables(code, Settings(dialect=dialect, sources=sources))
    catalog = call(cache, read_schema, scripts, dialect, owners, [ImpliedTable(**vars(each)) for each in entities])
    catalog = replace(catalog, warnings=(*catalog.warnings, *warnings))
    if not catalog.tables:
        hint = "put the CREATE TABLE statements in a .sql file in the app folder, or include the @Entity classes"
        raise InputError(Diagnostic("no-tables", "no table is defined", span, hint), *catalog.warnings)
    return catalog


def _matching(app: Path, pattern: str, scripts: Sequence[str]) -> list[str]:
    """A file that is named outright is read even from a folder that is otherwise left out."""
    plain = PurePosixPath(pattern.replace("\\", "/"))
    if plain.is_absolute():
        return []
    try:
        if (app / plain).is_file():
            return [str(plain)]
        globbed = [path.relative_to(app).as_posix() for path in app.glob(str(plain))] if plain.parts else ["."]
    except (OSError, ValueError):
        return []
    ordinary = [path for path in scripts if lies_under(path, globbed)]
    return ordinary or sorted(path for path in globbed if (app / path).is_file())


def _for_database(scripts: Sequence[str], database: str | None) -> list[str]:
    """An application may ship its schema once for each vendor, as in db/h2/schema.sql or schema-mysql.sql."""

    def vendors(path: str) -> set[str]:
        file = PurePosixPath(path.lower())
        return {file.parent.name, file.stem.rpartition("-")[2]}.intersection(_VENDORS)

    def is_ours(path: str) -> bool:
        return database is not None and any(vendor.startswith(database) for vendor in vendors(path))

    return (
        [path for path in scripts if is_ours(path) or not vendors(path)] if any(map(is_ours, scripts)) else [*scripts]
    )
