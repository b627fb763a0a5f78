"""The initial database: any rows that satisfy the schema, the invariants and the assumptions."""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, pairwise

from invcheck_ir.expr import Moment
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.system import Rule, System
from invcheck_ir.values import DAY, Type
from invcheck_ir.walk import tables_in
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.cells import Cell, known
from invcheck_smt.relational.constraints import clash, fits_scale, has_reference, is_refused, refers
from invcheck_smt.relational.queries import Evaluator
from invcheck_smt.relational.rules import is_broken
from invcheck_smt.relational.tables import Database, Slot
from invcheck_smt.relational.unknowns import Role, Unknown
from invcheck_smt.solver.terms import Sort, Term, Terms, sort_of


class Initial(Database):
    def __init__(self, terms: Terms, system: System) -> None:
        slots = {
            name: [Slot(table, f"{name}#{number + 1}") for number in range(system.rows_of(name))]
            for name, table in system.schema.items()
        }
        super().__init__(slots)
        self.terms = terms
        self.system = system
        self._evaluator = Evaluator(terms, system.schema, Access(self))
        self._satisfied: dict[int, Term] = {}
        self._constraints: dict[str, list[tuple[str, Term]]] = {}
        self.rules = {
            rule: set(tables_in(rule)) for rule in (*(each.rule for each in system.invariants), *system.assumptions)
        }

    def linked(self, tables: Iterable[str]) -> set[str]:
        """These tables, and all that a foreign key or a rule ties them to. No other table can restrict them."""
        schema = self.system.schema
        groups = [*self.rules.values(), *({name, key.parent} for name in schema for key in schema[name].foreign_keys)]
        return _closure(tables, [({member}, group) for group in groups for member in group])

    def needed(self, tables: Iterable[str]) -> set[str]:
        """These tables, and those that their rows may need rows in.

        A valid database stays valid when all other linked tables are emptied: each rule that names one of those also
        ranges over one.
        """
        schema, found = self.system.schema, set(tables)
        linked = self.linked(found)
        demands = [({name}, {key.parent}) for name in linked for key in schema[name].foreign_keys]
        demands += [(set(tables_in(rule.ranges)), used) for rule, used in self.rules.items() if used <= linked]
        return _closure(found, demands)

    def validity(self, tables: Collection[str]) -> list[Term]:
        """All that the schema and the rules say of these tables alone."""
        rules = (rule for rule, used in self.rules.items() if used.issubset(tables))
        return [*self.constraints(tables), *map(self.satisfies, rules)]

    def satisfies(self, rule: Rule) -> Term:
        if id(rule) not in self._satisfied:
            self._satisfied[id(rule)] = ~is_broken(self.terms, self.system.schema, rule, self, {Moment.INITIAL: self})
        return self._satisfied[id(rule)]

    def constraints(self, tables: Collection[str]) -> Iterator[Term]:
        for name in sorted(tables):
            if name not in self._constraints:
                self._constraints[name] = list(self._constraints_of(name))
            yield from (constraint for needed, constraint in self._constraints[name] if needed in tables)

    def storable(self, tables: Collection[str]) -> Iterator[Term]:
        """Values fit their columns. This slows the solver and seldom matters to a "no", so it is kept apart."""
        for name in sorted(tables):
            for row in self.rows(name):
                for column in self.system.schema[name].columns:
                    yield fits_scale(column, cell := row(column.name))
                    if column.type is Type.TIME:
                        yield self.terms.const(0).le(cell.value) & cell.value.lt(self.terms.const(DAY))

    def symmetry(self, tables: Collection[str]) -> Iterator[Term]:
        """Slots are alike, so only one way of filling them need be tried."""
        for name in sorted(tables):
            table = self.system.schema[name]
            for one, other in pairwise(self.rows(name)):
                yield other.present.implies(one.present)
                for column in table.primary_key[:1]:
                    if table.column(column).type is Type.INT:
                        mine, theirs = one(column).value, other(column).value
                        yield mine.le(theirs) if len(table.primary_key) > 1 else mine.lt(theirs)

    def unknowns(self, slot: Slot) -> Iterator[Unknown]:
        for column in slot.table.columns:
            yield Unknown(self.read(slot, column.name), column.type, Role.CELL, f"{slot.name}.{column.name}")

    def _constraints_of(self, name: str) -> Iterator[tuple[str, Term]]:
        """Each with the other table that it concerns, or else this one."""
        terms, table, rows = self.terms, self.system.schema[name], self.rows(name)
        for row in rows:
            yield name, ~is_refused(self._evaluator, table, row, [each.name for each in table.columns], row.present)
            for key in table.foreign_keys:
                parents = (each.present & refers(terms, key, row, each) for each in self.rows(key.parent))
                yield key.parent, (row.present & has_reference(terms, key, row)).implies(terms.any(parents))
        for one, other in combinations(rows, 2):
            for unique in table.keys:
                yield name, ~(one.present & other.present & clash(self._evaluator, table, unique, one, other))

    def _build(self, slot: Slot, column: str) -> Cell:
        if column == EXISTENCE:
            return known(self.terms.var(f"{slot.name} exists", Sort.BOOL))
        declared = slot.table.column(column)
        value = self.terms.var(f"{slot.name}.{column}", sort_of(declared.type))
        return (
            Cell(value, self.terms.var(f"{slot.name}.{column} is null", Sort.BOOL))
            if declared.nullable
            else known(value)
        )


def _closure(tables: Iterable[str], demands: Collection[tuple[set[str], set[str]]]) -> set[str]:
    """A demand adds its second set of tables once its first is all there."""
    found = set(tables)
    while growth := [more for given, more in demands if given <= found and not more <= found]:
        found = found.union(*growth)
    return found
