"""Queries over keyed tables. A result has at most one row: any that the query could return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from invcheck_ir import build
from invcheck_ir.expr import (
    Aggregate,
    ColumnRef,
    Const,
    Exists,
    Expr,
    Fold,
    In,
    Moment,
    Op,
    Output,
    Parameter,
    Scalar,
    Select,
    Source,
)
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.memo import remembered
from invcheck_ir.schema import Table
from invcheck_ir.system import Rule
from invcheck_ir.values import Type
from invcheck_ir.walk import find, outer_aliases, rewrite
from invcheck_ir.width import width
from invcheck_smt.proofs.joins import Join, plan_join
from invcheck_smt.proofs.totals import Total
from invcheck_smt.proofs.universe import Universe, UnsupportedError
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.cells import Cell, known
from invcheck_smt.relational.queries import Evaluator, Scope
from invcheck_smt.relational.results import Found, Result
from invcheck_smt.relational.tables import Database, Row, Slot
from invcheck_smt.solver.terms import Term, sort_of

_FOLDS = "#folds"  # An alias for the values of a query's aggregates.


@dataclass(frozen=True)
class Search:
    """A join. Given a row for each of the `free` tables, the keys of the others follow from its conditions."""

    free: Sequence[Table]
    match: Callable[[Sequence[Slot]], tuple[Term, Scope]]


class KeyedEvaluator(Evaluator):
    """Its `errors` mean nothing, since it evaluates conditions on rows that may not be there."""

    def __init__(
        self,
        universe: Universe,
        database: Database,
        *,
        arguments: Callable[[int], Cell] | None = None,
        now: Cell | None = None,
        past: Mapping[Moment, Database] | None = None,
    ) -> None:
        super().__init__(universe.terms, universe.schema, Access(database), arguments=arguments, now=now, past=past)
        self.universe = universe
        self.database = database

    def is_single(self, query: Select) -> bool:
        return width(query, self.schema, lambda _: 2) < 2

    def _scalar(self, expr: Scalar, scope: Scope) -> Cell:
        return super()._scalar(expr, scope) if self.is_single(expr.query) else self.universe.any_cell(expr.type)

    def _among(self, expr: In, scope: Scope) -> Cell:
        query = expr.query
        if query.group_by is not None or query.limit or query.offset:
            return self.universe.any_cell(Type.BOOL)
        same = build.apply(Op.EQ, query.outputs[0].value, expr.operand)
        found, vague = (
            self.holds(Exists(replace(query, where=build.and_(query.where, test))), scope)
            for test in (same, build.apply(Op.IS_NULL, same))
        )
        return Cell(found, vague & ~found)

    def select(self, query: Select, scope: Scope) -> Result:
        limit = query.limit
        whole = query.offset is None and (
            limit is None or (isinstance(limit, Const) and isinstance(limit.value, int) and limit.value > 0)
        )
        search = self.search(query.sources, query.where, scope) if whole and not query.group_by else None
        if search is None:
            cells = [self.universe.any_cell(output.value.type) for output in query.outputs]
            row = Found(self.universe.any_value(Type.BOOL), cells.__getitem__, {})
        elif query.group_by is None:
            present, inner = self.first(search)
            row = Found(present, cache(lambda at: self.value(query.outputs[at].value, inner)), inner.rows)
        else:
            row = self._summary(query, search, scope)
        return Result(self.terms, [row], single=True)

    def first(self, search: Search) -> tuple[Term, Scope]:
        found, slots = self.universe.exists(search.free, lambda slots: search.match(slots)[0])
        return found, search.match(slots)[1]

    def search(self, sources: Sequence[Source], where: Expr, scope: Scope) -> Search | None:
        """None for a derived table, or an outer join that is not by key."""
        if (join := plan_join(sources, where, self.schema)) is None:
            return None
        matches: dict[tuple[Slot, ...], tuple[Term, Scope]] = {}

        def match(slots: Sequence[Slot]) -> tuple[Term, Scope]:
            if (key := tuple(slots)) not in matches:
                matches[key] = self._match(join, slots, scope)
            return matches[key]

        return Search(join.free, match)

    def _match(self, join: Join, slots: Sequence[Slot], scope: Scope) -> tuple[Term, Scope]:
        chosen, present = iter(slots), []
        for source, table, key in join.steps:
            slot = next(chosen) if key is None else self.universe.slot(table, [self.value(k, scope).value for k in key])
            row = Row(self.database, slot)
            scope = scope.with_rows({source.alias: row})
            if source.outer:
                matched = row.present & self.holds(source.on, scope)
                scope = scope.with_rows({source.alias: partial(_padded, row, matched)})
            else:
                present.append(row.present)
        return self.terms.all(present + [self.holds(condition, scope) for condition in join.conditions]), scope

    def breach(self, rule: Rule) -> Search:
        """Its matches are the combinations that break the rule."""
        search = self.search(rule.ranges, rule.where, Scope(self.terms.false))
        assert search, "a rule ranges over plain tables"

        def match(slots: Sequence[Slot]) -> tuple[Term, Scope]:
            ranged, scope = search.match(slots)
            return ranged & self.value(rule.condition, scope).is_false, scope

        return Search(search.free, match)

    def is_broken(self, rule: Rule) -> Term:
        breach = self.breach(rule)
        return breach.match([self.universe.any_slot(table) for table in breach.free])[0]

    def assume(self, rule: Rule, when: Term) -> None:
        breach = self.breach(rule)
        self.universe.for_all(breach.free, lambda slots: ~(when & breach.match(slots)[0]))

    def _summary(self, query: Select, search: Search, scope: Scope) -> Found:
        aggregates, outputs, having = _over_folds(query)
        folds = {str(at): self._fold(each, query, search, scope) for at, each in enumerate(aggregates)}
        inner = scope.with_rows({_FOLDS: folds.__getitem__})
        return Found(self.holds(having, inner), self.outputs(outputs, inner), {})

    def _fold(self, node: Aggregate, query: Select, search: Search, scope: Scope) -> Cell:
        universe, zero = self.universe, self.terms.const(0)

        def counted(slots: Sequence[Slot]) -> tuple[Term, Term]:
            present, inner = search.match(slots)
            cell = self.value(node.operand, inner)
            return present & ~cell.null, cell.value

        found, witnesses = universe.exists(search.free, lambda slots: counted(slots)[0])
        value = counted(witnesses)[1]
        if node.fold in (Fold.MIN, Fold.MAX):
            is_beaten = value.lt if node.fold is Fold.MAX else lambda other: other.lt(value)
            universe.for_all(search.free, lambda slots: ~(counted(slots)[0] & is_beaten(counted(slots)[1])))
            return Cell(value, ~found)
        if not search.free:
            total = found.pick(value if node.fold is Fold.SUM else self.terms.const(1), zero)
        elif len(query.sources) > 1 or node.distinct or any(find((query.where, node.operand), Select)):
            total = universe.any_value(node.type)
        else:
            total = self._total(node, query, scope)
        if node.fold is Fold.SUM:
            universe.assume(found | total.eq(zero))
            return Cell(total, ~found)
        universe.assume(found.pick(zero.lt(total), total.eq(zero)))
        return known(total)

    def _total(self, node: Aggregate, query: Select, scope: Scope) -> Term:
        """Sums that differ only in their alias and in what they take from outside share one unknown function."""
        source, outside = query.sources[0], list[Term]()

        def abstract(part: object) -> Expr | None:
            if isinstance(part, ColumnRef) and part.alias == source.alias:
                return replace(part, alias="")
            if isinstance(part, ColumnRef | Parameter) or (
                isinstance(part, Expr) and not isinstance(part, Const) and source.alias not in outer_aliases(part)
            ):
                cell = self.value(part, scope)
                outside.extend((cell.null.pick(self.terms.zero(cell.value.sort), cell.value), cell.null))
                return Parameter(len(outside), part.type)
            return None

        def share(row: Row) -> Term:
            inner = scope.with_rows({source.alias: row})
            cell = self.value(node.operand, inner)
            counts = row.present & self.holds(build.and_(source.on, query.where), inner) & ~cell.null
            return counts.pick(cell.value if node.fold is Fold.SUM else self.terms.const(1), self.terms.const(0))

        shape = (source.relation, node.fold, rewrite((source.on, query.where, node.operand), abstract))
        sort = sort_of(node.type)
        columns = {EXISTENCE, *(each.column for each in find(shape, ColumnRef))}

        def unknown(database: Database) -> Term:
            return self.terms.app(self.universe.function((database, shape)), sort, *outside)

        return Total(self.terms, self.schema[str(source.relation)], columns, sort, share, unknown).of(self.database)

    def _former(self, row: Row, database: Database) -> list[tuple[Term, Row]]:
        return [((old := Row(database, row.slot)).present, old)]

    def _over(self, database: Database) -> Evaluator:
        return KeyedEvaluator(self.universe, database)


@remembered
def _over_folds(query: Select) -> tuple[Sequence[Aggregate], tuple[Output, ...], Expr]:
    """Its aggregates, and its outputs and HAVING with a numbered column of `_FOLDS` in place of each."""
    aggregates: list[Aggregate] = []

    def swap(node: object) -> object:
        if isinstance(node, Aggregate):
            aggregates.append(node)
            return ColumnRef(_FOLDS, str(len(aggregates) - 1), node.type)
        return node if isinstance(node, Select) else None

    outputs, having = rewrite((query.outputs, query.having), swap)
    if not {source.alias for source in query.sources}.isdisjoint(outer_aliases((outputs, having))):
        raise UnsupportedError
    return aggregates, outputs, having


def _padded(row: Row, matched: Term, column: str) -> Cell:
    return Cell(row(column).value, row(column).null | ~matched)
