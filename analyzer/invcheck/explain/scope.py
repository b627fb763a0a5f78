"""Which tables, aggregates and services an invariant relates."""

from dataclasses import dataclass

from invcheck_ir.system import Invariant, System
from invcheck_ir.walk import tables_in


@dataclass(frozen=True)
class Scope:
    tables: tuple[str, ...]
    aggregates: tuple[str, ...]
    services: tuple[str, ...]

    @property
    def reach(self) -> str:
        return "inter-aggregate" if len(self.aggregates) > 1 else "intra-aggregate"


def scope_of(invariant: Invariant, system: System) -> Scope:
    tables = tables_in(invariant.rule)
    # Two services may each have an aggregate of one name.
    homes = dict.fromkeys((system.schema[table].service, system.aggregate_of(table)) for table in tables)
    services = dict.fromkeys(service for service, _ in homes)
    return Scope(tables, tuple(aggregate for _, aggregate in homes), tuple(services))
