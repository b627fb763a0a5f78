"""Searches for the finest decompositions that break nothing that the monolith keeps.

It starts with every table in a service of its own. While something breaks, it merges services, in each of the least
ways that removes that violation. At the end it undoes any merge that later ones have made needless.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, islice

from invcheck.commands.compare.manifests import Groups
from invcheck.commands.suggest.questions import Breakage, Trial
from invcheck.commands.suggest.remedy import tables_used
from invcheck.commands.suggest.variants import Variant, regroup
from invcheck.project import Project
from invcheck.search import sizing
from invcheck.search.cast import is_passable
from invcheck_ir import deadline
from invcheck_ir.program import executions
from invcheck_ir.source import Span
from invcheck_ir.walk import tables_in

Partition = tuple[tuple[str, ...], ...]  # In the order of the schema.
_ATTEMPTS = 4  # Splits that are worked out for each that is wanted; some turn out to be equal, or not the finest.


@dataclass(frozen=True)
class Bond:
    """Tables that stay in one service, and why."""

    tables: tuple[str, ...]
    reason: str = ""  # For a bond that no violation forces.
    span: Span | None = None
    breakage: Breakage | None = None
    without: Partition = ()  # A split that lacks only this bond, and has the breakage.


@dataclass(frozen=True)
class Split:
    partition: Partition
    bonds: tuple[Bond, ...]


def groups_of(partition: Partition) -> Groups:
    """Each service is named after its first table."""
    return {tables[0]: tables for tables in partition}


def given_bonds(monolith: Project) -> Iterator[Bond]:
    """Those of aggregates, and of statements that use several tables."""
    for service in monolith.system.services.values():
        for name, tables in service.aggregates.items():
            yield Bond(tables, f"they form the aggregate {name}")
    for functionality in sizing.for_any_requests(monolith):
        for each in executions(functionality.body):
            yield Bond(tables_in(each.sql.statement), "one statement uses them", each.span)


class Splitter:
    def __init__(
        self,
        monolith: Project,
        excused: Iterable[str],
        apart: Sequence[Sequence[str]],
        timeout: float,
        progress: Callable[[str], None],
    ) -> None:
        """The `excused` invariants may break. No two tables of one list in `apart` may share a service."""
        self._monolith = monolith
        self._excused = frozenset(excused)
        self._apart = apart
        self._timeout = timeout
        self._progress = progress
        self._used = {e.name: tables_used(e, monolith) for e in sizing.for_any_requests(monolith) if is_passable(e)}
        self._answers: dict[tuple[Breakage, Partition], bool] = {}
        self.variant = cache(self._variant)
        self._trial = cache(lambda partition: Trial(self.variant(partition), timeout))
        self.dead_ends: list[Bond] = []  # Those that could be made only against a pin.
        self.cut_short = False

    def finest(self, given: Sequence[Bond], most: int) -> list[Split]:
        """With the most services first."""
        bonds: list[Bond] = []
        for bond in given:
            if self._partition([*bonds, bond]) != self._partition(bonds):
                bonds.append(bond)
                if not self._is_allowed(self._partition(bonds)):
                    self.dead_ends.append(bond)
                    return []
        splits: dict[Partition, Split] = {}
        try:
            for split in islice(self._explore(bonds, set()), most * _ATTEMPTS):
                splits[split.partition] = split
        except deadline.OutOfTime:
            self.cut_short = True
        finest = [each for each in splits if not any(_refines(other, each) for other in splits if other != each)]
        return [splits[each] for each in sorted(finest, key=len, reverse=True)[:most]]

    def _explore(self, bonds: Sequence[Bond], seen: set[Partition]) -> Iterator[Split]:
        partition = self._partition(bonds)
        if partition in seen:
            return
        seen.add(partition)
        breakage = self._first_breakage(partition)
        if breakage is None:
            yield self._pruned(bonds)
            return
        for tables in self._repairs(bonds, breakage):
            yield from self._explore([*bonds, Bond(tables, breakage=breakage)], seen)

    def _repairs(self, bonds: Sequence[Bond], breakage: Breakage) -> Iterator[tuple[str, ...]]:
        """Each pair of services whose merger removes it, or failing that a larger set with none to spare."""
        partition = self._partition(bonds)
        ruled, involved = self._ruled(breakage, partition), self._involved(breakage, partition)
        picks = ([t for t in (*ruled, *group) if t in group and t in involved] for group in partition)
        tables = tuple(sorted((pick[0] for pick in picks if pick), key=lambda table: table not in ruled))

        def works(chosen: Sequence[str]) -> bool:
            return not self._breaks(self._partition([*bonds, Bond(tuple(chosen))]), breakage)

        def is_allowed(chosen: Sequence[str]) -> bool:
            return self._is_allowed(self._partition([*bonds, Bond(tuple(chosen))]))

        def least(chosen: tuple[str, ...]) -> tuple[str, ...]:
            for table in reversed(chosen):
                fewer = tuple(each for each in chosen if each != table)
                chosen = fewer if works(fewer) else chosen
            return chosen

        found: list[tuple[str, ...]] = [pair for pair in combinations(tables, 2) if is_allowed(pair) and works(pair)]
        if not found:
            found = list(dict.fromkeys(least(each) for each in _largest(tables, is_allowed) if works(each)))
        if not found:
            self.dead_ends.append(Bond(least(tables), breakage=breakage, without=partition))
        yield from found

    def _pruned(self, bonds: Sequence[Bond]) -> Split:
        kept = list(bonds)
        for bond in (each for each in bonds if each.breakage):
            others = [each for each in kept if each is not bond]
            kept = others if self._first_breakage(self._partition(others)) is None else kept
        explained = []
        for bond in kept:
            without = self._partition([each for each in kept if each is not bond])
            if bond.breakage:
                breakage = bond.breakage if self._breaks(without, bond.breakage) else self._first_breakage(without)
                bond = replace(bond, breakage=breakage or bond.breakage, without=without)
            explained.append(bond)
        return Split(self._partition(kept), tuple(explained))

    def _first_breakage(self, partition: Partition) -> Breakage | None:
        self._progress(f"Checking a split into {len(partition)} services")
        invariants = [each for each in self.variant(partition).system.invariants if each.name not in self._excused]
        return next(self._trial(partition).breakages(invariants, lambda each: self._breaks(partition, each)), None)

    def _breaks(self, partition: Partition, suspect: Breakage) -> bool:
        """The answer depends only on how the tables that are involved are grouped."""
        involved = self._involved(suspect, partition)
        key = suspect, tuple(kept for group in partition if (kept := tuple(t for t in group if t in involved)))
        if key not in self._answers:
            self._answers[key] = any(self._trial(partition).breaks([suspect]))
        return self._answers[key]

    def _ruled(self, breakage: Breakage, partition: Partition) -> tuple[str, ...]:
        rules = (each.rule for each in self.variant(partition).system.invariants if each.name == breakage.invariant)
        return tables_in(tuple(rules))

    def _involved(self, breakage: Breakage, partition: Partition) -> set[str]:
        return set(self._ruled(breakage, partition)).union(*(self._used[name] for name in breakage.requests))

    def _variant(self, partition: Partition) -> Variant:
        return regroup(self._monolith, groups_of(partition), self._monolith.system)

    def _partition(self, bonds: Iterable[Bond]) -> Partition:
        schema = self._monolith.system.schema
        homes: Mapping[str, frozenset[str]] = {table: frozenset([table]) for table in schema}
        for bond in bonds:
            merged = frozenset[str]().union(*(homes[table] for table in bond.tables))
            homes = {**homes, **dict.fromkeys(merged, merged)}
        return tuple(tuple(table for table in schema if table in home) for home in dict.fromkeys(homes.values()))

    def _is_allowed(self, partition: Partition) -> bool:
        return all(len(set(group) & set(tables)) < 2 for group in partition for tables in self._apart)


def _largest(tables: tuple[str, ...], is_allowed: Callable[[Sequence[str]], bool]) -> list[tuple[str, ...]]:
    """The sets that are allowed, and that are in no larger one."""
    sets: list[tuple[str, ...]] = [()]
    for table in tables:
        grown = [(*(each for each in chosen if is_allowed((each, table))), table) for chosen in sets]
        both = list(dict.fromkeys([*grown, *sets]))
        sets = [each for each in both if not any(set(each) < set(other) for other in both)]
    return sets


def _refines(finer: Partition, coarser: Partition) -> bool:
    return all(any(set(group) <= set(other) for other in coarser) for group in finer)
