"""Gathers the application's tables from its DDL files and its entity classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from invcheck.project.files import lies_under
from invcheck.runtime.cache import Cache, call
from invcheck_ir.schema import Dialect
from invcheck_sql import Catalog, ImpliedTable, read_schema


def holder_of(path: str, sources: Mapping[str, tuple[str, ...]]) -> str:
    """The service whose sources, and no other's, hold a file. It is empty if there is none."""
    holders = [service for service, folders in sources.items() if lies_under(path, folders)]
    return holders[0] if len(holders) == 1 else ""


def gather_tables(
    scripts: Mapping[str, str],
    entities: Sequence[ImpliedTable],
    sources: Mapping[str, tuple[str, ...]],
    guests: Collection[str],
    dialect: Dialect,
    lenient: bool,
    cache: Cache | None,
) -> Catalog:
    """A table has the service that defines it. `guests` own no table, so what they define is another's or nobody's."""
    owners = {path: holder for path in scripts if (holder := holder_of(path, sources)) and holder not in guests}
    implied = [each for each in entities if each.service not in guests]
    implied += [replace(each, service="") for each in entities if each.service in guests]
    catalog = call(cache, read_schema, scripts, dialect, owners, implied, lenient)
    # A service's table may be defined again outside every service, as in a script that sets up Docker.
    of_services = {table.sql_name for table in catalog.tables.values() if table.service}
    outside = [table for table in catalog.tables.values() if not table.service]
    copies = [table for table in outside if table.sql_name in of_services]
    needed = {table.span.path for table in outside if table not in copies}
    if redundant := {table.span.path for table in copies}.intersection(scripts) - needed:
        rest = {path: text for path, text in scripts.items() if path not in redundant}
        return gather_tables(rest, entities, sources, guests, dialect, lenient, cache)
    return _without(catalog, {table.name for table in copies}) if copies else catalog


def _without(catalog: Catalog, copies: Collection[str]) -> Catalog:
    tables = {
        name: replace(table, foreign_keys=tuple(key for key in table.foreign_keys if key.parent not in copies))
        for name, table in catalog.tables.items()
        if name not in copies
    }
    return replace(
        catalog, tables=tables, obstacles=tuple(each for each in catalog.obstacles if each.table not in copies)
    )
