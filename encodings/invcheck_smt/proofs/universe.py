"""The rows that a question mentions, and the statements about all rows that are asserted of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.schema import Schema, Table
from invcheck_ir.values import Type
from invcheck_smt.relational.cells import Cell, known, pick
from invcheck_smt.relational.tables import Database, Slot
from invcheck_smt.solver.solver import Solver
from invcheck_smt.solver.terms import Sort, Term, Terms, sort_of

Claim = Callable[[Sequence[Slot]], Term]  # About one row of each of some tables.
_MOST_ROWS = 1_000  # Rows lead to further rows, at times without end.
_MOST_INSTANCES = 5_000
_LAST_GENERATION = 2  # An instance may hold a universal of its own. Leaving one out loses nothing but proofs.


class UnsupportedError(Exception):
    """Keyed tables cannot express what a statement changes, so there is no proof."""


@dataclass(frozen=True, eq=False)
class _Universal:
    tables: Sequence[Table]
    claim: Claim
    depth: int  # It is asserted of the rows that this many instances, or fewer, led to.
    generation: int


class Universe:
    def __init__(self, terms: Terms, schema: Schema) -> None:
        self.terms = terms
        self.schema = schema
        self._interned: dict[Hashable, Slot] = {}
        self._functions: dict[Hashable, str] = {}
        self._generations: dict[Slot, int] = {}
        self._generation = 0
        self._universals: list[_Universal] = []
        self._asserted: set[Hashable] = set()
        self._facts: list[Term] = []

    def slot(self, table: Table, key: Sequence[Term]) -> Slot:
        if (slot := self._interned.get(place := (table.name, *key))) is None:
            slot = self._interned[place] = Slot(table, table.name, key=tuple(key))
        self._generations[slot] = min(self._generations.get(slot, self._generation), self._generation)
        if len(self._generations) > _MOST_ROWS:
            raise UnsupportedError
        return slot

    def any_slot(self, table: Table) -> Slot:
        """A table with no primary key has a hidden one."""
        kinds = [table.column(column).type for column in table.primary_key] or [Type.INT]
        return self.slot(table, [self.any_value(kind) for kind in kinds])

    def any_value(self, kind: Type) -> Term:
        return self.terms.fresh("any", sort_of(kind))

    def any_cell(self, kind: Type) -> Cell:
        return Cell(self.any_value(kind), self.any_value(Type.BOOL))

    def function(self, meaning: Hashable) -> str:
        return self._functions.setdefault(meaning, f"function {len(self._functions)}")

    def assume(self, fact: Term) -> None:
        self._facts.append(fact)

    def for_all(self, tables: Sequence[Table], claim: Claim, depth: int = 0) -> None:
        if self._generation <= _LAST_GENERATION:
            self._universals.append(_Universal(tables, claim, depth, self._generation))

    def exists(self, tables: Sequence[Table], claim: Claim) -> tuple[Term, Sequence[Slot]]:
        """Whether the claim is true of any rows, and if so rows of which it is."""
        witnesses = [self.any_slot(table) for table in tables]
        found = claim(witnesses)
        if found is self.terms.false:
            for slot in witnesses:
                del self._generations[slot]
        elif tables:
            self.for_all(tables, lambda slots: claim(slots).implies(found), depth=int(not self._generation))
        return found, witnesses

    def new_facts(self) -> list[Term]:
        """What has been assumed since the last call, with each universal asserted of the rows mentioned so far."""
        done = -1
        while done < len(self._asserted):
            done = len(self._asserted)
            known: dict[tuple[str, int], list[Slot]] = defaultdict(list)  # By table, and the depth that takes them.
            for slot, generation in self._generations.items():
                for depth in range(generation, 2):
                    known[slot.table.name, depth].append(slot)
            for universal in self._universals:
                rows = [known[table.name, universal.depth] for table in universal.tables]
                for slots in product(*rows):
                    if (universal, slots) not in self._asserted:
                        self._asserted.add((universal, slots))
                        if len(self._asserted) > _MOST_INSTANCES:
                            raise UnsupportedError
                        self._generation = 1 + max([universal.generation, *map(self._generations.__getitem__, slots)])
                        self._facts.append(universal.claim(slots))
        facts, self._facts, self._generation = self._facts, [], 0
        return facts

    def closure(self, solver: Solver, *goals: Term) -> Term:
        """The goals with their facts. Promises are kept only as the solver meets them, and may mention new rows."""
        found = list(goals)
        solver.define(*goals)
        while facts := self.new_facts():
            solver.define(*facts)
            found += facts
        return self.terms.all(found)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Rows mentioned within are forgotten afterwards, so that one question does not make the next larger."""
        saved = dict(self._generations), list(self._universals), set(self._asserted)
        try:
            yield
        finally:
            self._generations, self._universals, self._asserted = saved
            self._facts, self._generation = [], 0


class State(Database):
    """Any database."""

    def __init__(self, universe: Universe) -> None:
        super().__init__({})
        self._universe = universe

    def _build(self, slot: Slot, column: str) -> Cell:
        terms, table = self._universe.terms, slot.table
        name = self._universe.function((self, table.name, column))
        if column == EXISTENCE:
            return known(terms.app(name, Sort.BOOL, *slot.key))
        if column in table.primary_key:
            return known(slot.key[table.primary_key.index(column)])
        declared = table.column(column)
        value = terms.app(name, sort_of(declared.type), *slot.key)
        return Cell(value, terms.app(f"{name} is null", Sort.BOOL, *slot.key)) if declared.nullable else known(value)


class Choice(Database):
    def __init__(self, condition: Term, then: Database, otherwise: Database) -> None:
        super().__init__({})
        self.condition = condition
        self.then = then
        self.otherwise = otherwise

    def _build(self, slot: Slot, column: str) -> Cell:
        return pick(self.condition, self.then.read(slot, column), self.otherwise.read(slot, column))


def is_same(one: Slot, other: Slot) -> Term:
    return one.key[0].terms.all(mine.eq(theirs) for mine, theirs in zip(one.key, other.key, strict=True))
