"""Shares the tables out among the services.

The more exact claim wins: a service's `tables`, then its `entities`, then its `packages`, then what its `sources`
define. Where a monolith is divided by its classes, what is left goes to one further service.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from invcheck.project.document import Document, Pointer
from invcheck.project.entities import mapped_tables, table_named_like
from invcheck.project.manifest import Manifest, ServiceSpec
from invcheck_ir.schema import Schema
from invcheck_ir.source import Diagnostic
from invcheck_java.libraries.jpa import EntityTable
from invcheck_sql import Catalog, SqlError, suggest

UNLISTED = "unlisted"
Aggregates = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Sharing:
    tables: Schema  # Each with its service; one that nobody owns has none.
    aggregates: Mapping[str, Aggregates]  # For every service.
    warnings: tuple[Diagnostic, ...]


def share_tables(
    catalog: Catalog,
    entities: Sequence[EntityTable],
    manifest: Manifest,
    document: Document,
    problems: list[Diagnostic],
) -> Sharing:
    claims, specs = _Claims(catalog, entities, document, problems), dict(manifest.services)
    for service, spec in specs.items():
        claims.by_table(service, spec.tables or ())
    claims.by_entity({service: spec.entities or [] for service, spec in specs.items()})
    claims.by_package({service: spec.packages or [] for service, spec in specs.items()})
    if by_classes := any(spec.names_classes for spec in specs.values()):
        claims.by_association()
    for service, spec in specs.items():
        if spec.tables is None and not spec.names_classes:
            claims.by_default(service, spec, alone=len(specs) == 1)
    is_split = len({frozenset(spec.sources) for spec in specs.values() if spec.sources}) > 1
    if by_classes and not is_split and claims.the_rest(UNLISTED):
        specs.setdefault(UNLISTED, ServiceSpec())

    tables = {name: replace(table, service=claims.owners.get(name, "")) for name, table in catalog.tables.items()}
    aggregates = {}
    for service, spec in specs.items():
        own = {table.sql_name: name for name, table in tables.items() if table.service == service}
        aggregates[service] = _aggregates(service, spec, own, document, problems)
    return Sharing(tables, aggregates, tuple(claims.warnings))


class _Claims:
    def __init__(
        self, catalog: Catalog, entities: Sequence[EntityTable], document: Document, problems: list[Diagnostic]
    ) -> None:
        self.owners: dict[str, str] = {}  # By table.
        self.warnings: list[Diagnostic] = []
        self._catalog, self._document, self._problems = catalog, document, problems
        self._mapped = mapped_tables(catalog.tables, entities)

    def by_table(self, service: str, names: Sequence[str]) -> None:
        spelled = {table.sql_name for table in self._catalog.tables.values()}
        for index, name in enumerate(names):
            span = self._document.value("services", service, "tables", index)
            qualifier, _, bare = ("", "", name.lower()) if name.lower() in spelled else name.lower().rpartition(".")
            try:
                table = self._catalog.table(bare.strip('"`'), qualifier or service).name
            except SqlError as error:
                self._problems.append(error.at(span))
                continue
            if self.owners.setdefault(table, service) != service:
                message = f"the table '{name}' already belongs to the service '{self.owners[table]}'"
                self._problems.append(Diagnostic("shared-table", message, span, "give it to only one"))

    def by_entity(self, entities: Mapping[str, Sequence[str]]) -> None:
        """A decomposition may be of another commit, or part the classes of one table, so nothing here is an error."""
        claims: list[tuple[bool, str, str, str, Pointer]] = []
        known = [name.rpartition(".")[2] for each in self._mapped for name in each.classes]
        for service, names in entities.items():
            for index, name in enumerate(names):
                pointer: Pointer = ("services", service, "entities", index)
                holders = [each for each in self._mapped if each.stores(name)]
                holders = [each for each in holders if each.table.service == service] or holders
                for each in holders:
                    is_subclass = not f".{each.classes[0]}".endswith(f".{name}")
                    claims.append((is_subclass, each.table.name, service, name, pointer))
                if not holders and (table := table_named_like(name, self._catalog.tables)):
                    claims.append((True, table.name, service, name, pointer))
                elif not holders:
                    message = f"the code has no entity '{name}', so it is passed over"
                    self._warn("unknown-entity", message, pointer, suggest(name, known))
        for _, stored_in, service, name, pointer in sorted(claims, key=lambda claim: claim[0]):
            if (owner := self.owners.setdefault(stored_in, service)) != service:
                message = f"'{name}' is stored in the table '{stored_in}', and so stays with the service '{owner}'"
                self._warn("shared-table", message, pointer, "put the classes of one table in one service")

    def by_package(self, packages: Mapping[str, Sequence[str]]) -> None:
        """The nearest package wins."""
        claims = [
            (name.removesuffix(".*"), service, index)
            for service in packages
            for index, name in enumerate(packages[service])
        ]
        for package, service, index in sorted(claims, key=lambda claim: -len(claim[0])):
            inside = [each for each in self._mapped if each.classes and f".{package}." in f".{each.classes[0]}"]
            for each in inside:
                self.owners.setdefault(each.table.name, service)
            if not inside:
                known = sorted({name.rpartition(".")[0] for each in self._mapped for name in each.classes})
                message, pointer = f"the package '{package}' has no entity", ("services", service, "packages", index)
                self._warn("unknown-package", message, pointer, suggest(package, known))

    def by_association(self) -> None:
        """A join or collection table goes with the entity that owns the association."""
        for each in self._mapped:
            homes = (self.owners.get(other.table.name) for other in self._mapped if each.entity.owner in other.classes)
            if home := next(filter(None, homes), None):
                self.owners.setdefault(each.table.name, home)

    def by_default(self, service: str, spec: ServiceSpec, *, alone: bool) -> None:
        if not spec.sources and not alone:
            message, span = f"the service '{service}' has no tables", self._document.key("services", service)
            hint = 'give it "tables", "entities", "packages" or "sources"'
            self._problems.append(Diagnostic("missing-key", message, span, hint))
        defined = [name for name, table in self._catalog.tables.items() if table.service == service]
        for table in defined or (self._catalog.tables if alone else ()):
            self.owners.setdefault(table, service)

    def the_rest(self, service: str) -> bool:
        """Give a service the tables that nobody claimed, and say whether there were any."""
        rest = [name for name in self._catalog.tables if name not in self.owners]
        if rest:
            self.owners |= dict.fromkeys(rest, service)
            message = f"no service lists these tables, so they form the service '{service}': {', '.join(rest)}"
            self._warn("unlisted-entities", message, (), "add their entities to the services that they belong to")
        return bool(rest)

    def _warn(self, code: str, message: str, pointer: Pointer, hint: str) -> None:
        self.warnings.append(Diagnostic(code, message, self._document.value(*pointer), hint))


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
