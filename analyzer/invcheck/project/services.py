"""Shares the tables out among the services."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from invcheck.project.document import Document
from invcheck.project.manifest import Manifest, ServiceSpec
from invcheck.project.shapes import Pointer
from invcheck_ir.schema import Schema
from invcheck_ir.source import Diagnostic
from invcheck_sql import Catalog, SqlError, suggest

Aggregates = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Sharing:
    tables: Schema  # Each with its service; one that nobody owns has none.
    aggregates: Mapping[str, Aggregates]  # By service.


def share_tables(catalog: Catalog, manifest: Manifest, document: Document, problems: list[Diagnostic]) -> Sharing:
    owners: dict[str, str] = {}
    spelled = {table.sql_name for table in catalog.tables.values()}

    def resolve(name: str, service: str, pointer: Pointer) -> str | None:
        qualifier, _, table = ("", "", name.lower()) if name.lower() in spelled else name.lower().rpartition(".")
        try:
            return catalog.table(table.strip('"`'), qualifier or service).name
        except SqlError as error:
            problems.append(error.at(document.value(*pointer)))
            return None

    for service, spec in manifest.services.items():
        for index, name in enumerate(spec.tables or ()):
            pointer = ("services", service, "tables", index)
            if (table := resolve(name, service, pointer)) and owners.setdefault(table, service) != service:
                message = f"the table '{name}' already belongs to the service '{owners[table]}'"
                problems.append(Diagnostic("shared-table", message, document.value(*pointer), "give it to only one"))
    for service, spec in manifest.services.items():
        if spec.tables is None:
            alone = len(manifest.services) == 1
            if not spec.sources and not alone:
                message, span = f"the service '{service}' has no tables", document.key("services", service)
                problems.append(Diagnostic("missing-key", message, span, 'give it "tables" or "sources"'))
            defined = [name for name, table in catalog.tables.items() if table.service == service]
            for table in defined or (catalog.tables if alone else ()):
                owners.setdefault(table, service)
    tables = {name: replace(table, service=owners.get(name, "")) for name, table in catalog.tables.items()}
    owned: dict[str, dict[str, str]] = defaultdict(dict)
    for name, each in tables.items():
        owned[each.service][each.sql_name] = name
    aggregates = {
        service: _aggregates(service, spec, owned[service], document, problems)
        for service, spec in manifest.services.items()
    }
    return Sharing(tables, aggregates)


def _aggregates(
    service: str, spec: ServiceSpec, own: Mapping[str, str], document: Document, problems: list[Diagnostic]
) -> Aggregates:
    """Those that the manifest declares, and one for each table that is left. `own` has the tables by SQL name."""
    left = dict(own)
    aggregates: dict[str, tuple[str, ...]] = {}
    for aggregate, members in spec.aggregates.items():
        for index, member in enumerate(members):
            span = document.value("services", service, "aggregates", aggregate, index)
            if table := left.pop(member.lower(), None):
                aggregates[aggregate] = (*aggregates.get(aggregate, ()), table)
            elif member.lower() in own:
                message = f"the table '{member}' is already in an aggregate"
                problems.append(Diagnostic("shared-table", message, span, "put it in only one"))
            else:
                message = f"the service '{service}' has no table '{member}'"
                problems.append(Diagnostic("unknown-table", message, span, suggest(member, own)))
    for name, table in left.items():
        aggregates[f"{name} (table)" if name in aggregates else name] = (table,)
    return aggregates
