"""Statements over keyed tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from invcheck_ir.expr import Const, Op, Output, Scalar, Select, Source
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.schema import Action, ForeignKey, Table, references_to
from invcheck_ir.statements import PROPOSED, Assignment, Delete, Failure, Insert, Update
from invcheck_ir.values import Type
from invcheck_ir.walk import find, uses
from invcheck_smt.proofs.queries import KeyedEvaluator
from invcheck_smt.proofs.universe import Universe, UnsupportedError, is_same
from invcheck_smt.relational.access import Record, has_key
from invcheck_smt.relational.cells import Cell, known, literal
from invcheck_smt.relational.constraints import clash, has_reference, is_refused, key_columns
from invcheck_smt.relational.queries import Scope
from invcheck_smt.relational.results import Found, Result
from invcheck_smt.relational.statements import Call, Effect
from invcheck_smt.relational.tables import Database, KeyedWrite, Row, Slot, Write, Written
from invcheck_smt.relational.writes import as_stored, assigned
from invcheck_smt.solver.terms import Sort, Term


def run_keyed(universe: Universe, call: Call) -> Effect:
    terms, statement = universe.terms, call.execute.sql.statement
    evaluator = KeyedEvaluator(universe, call.access.latest, arguments=call.arguments, now=call.now)
    if isinstance(statement, Select):
        if not call.execute.first_row_only and not evaluator.is_single(statement):
            raise UnsupportedError
        rows = evaluator.select(statement, Scope(terms.true))
        effect = Effect(rows, rows.count, terms.const(int(Failure.NONE)))
    else:
        effect = _Writer(evaluator).run(statement)
    may_raise = (
        uses(statement, Op.RAISE)
        or any(not evaluator.is_single(each.query) for each in find(statement, Scalar))
        or any(
            not isinstance(bound, Const | None)
            for each in find(statement, Select)
            for bound in (each.limit, each.offset)
        )
    )
    raises = universe.any_value(Type.BOOL) if may_raise else terms.false
    return replace(effect, failure=raises.pick(terms.const(int(Failure.DATA)), effect.failure))


class _Writer:
    def __init__(self, evaluator: KeyedEvaluator) -> None:
        self._evaluator = evaluator
        self._universe = evaluator.universe
        self._terms = evaluator.terms
        self._database: Database = evaluator.database
        self._writes: list[tuple[KeyedWrite, Database]] = []  # Each with the database before it.
        self._refusals: list[Term] = []

    def run(self, statement: Insert | Update | Delete) -> Effect:
        terms, table = self._terms, self._universe.schema[statement.table]
        if isinstance(statement, Insert):
            affected = [
                each for when, cells in self._offers(statement) for each in self._insert(statement, table, when, cells)
            ]
            count = terms.tally([when for when, _ in affected])
            if statement.on_conflict and statement.on_conflict.count > 1:
                count = self._some_count(terms.any(when for when, _ in affected))
        else:
            affected, count = self._alter(statement, table)
        rows = [
            Found(when, self._evaluator.outputs(statement.returning, Scope(when, {statement.alias: row})), {})
            for when, row in affected
        ]
        fails = terms.any([*self._refusals, *(self._fails(write, before) for write, before in self._writes)])
        kind = self._universe.any_value(Type.BOOL).pick(
            terms.const(int(Failure.UNIQUE)), terms.const(int(Failure.CONSTRAINT))
        )
        failure = fails.pick(kind, terms.const(int(Failure.NONE)))
        return Effect(Result(terms, rows), count, failure, [write for write, _ in self._writes])

    def _some_count(self, found: Term) -> Term:
        self._universe.assume(self._terms.const(0).lt(count := self._universe.any_value(Type.INT)))
        return found.pick(count, self._terms.const(0))

    def _offers(self, statement: Insert) -> Iterator[tuple[Term, list[Cell]]]:
        everywhere = Scope(self._terms.true)
        if statement.source is None:
            for values in statement.rows:
                yield self._terms.true, [self._evaluator.value(value, everywhere) for value in values]
            return
        query = statement.source.relation
        if not isinstance(query, Select) or not self._evaluator.is_single(query):
            raise UnsupportedError
        for row in self._evaluator.select(query, everywhere).rows:
            scope = everywhere.with_rows({statement.source.alias: row.by_name(query.outputs)})
            yield row.present, [self._evaluator.value(value, scope) for value in statement.rows[0]]

    def _insert(
        self, statement: Insert, table: Table, offered: Term, cells: Sequence[Cell]
    ) -> Iterator[tuple[Term, Row]]:
        universe, conflict = self._universe, statement.on_conflict
        values = {
            name: as_stored(table.column(name), cell) for name, cell in zip(statement.columns, cells, strict=True)
        }
        given = bool(table.primary_key) and values.keys() >= set(table.primary_key)
        values |= {each.name: known(universe.any_value(each.type)) for each in table.columns if each.name not in values}
        key = [values[column].value for column in table.primary_key]
        old = Row(self._database, universe.slot(table, key) if key else universe.any_slot(table))
        if not given:
            universe.assume(~old.present)
        self._refusals.append(is_refused(self._evaluator, table, values.__getitem__, values, offered))
        if given and any(table.column(name).case_blind for name in table.primary_key):
            if conflict:
                raise UnsupportedError
            self._refusals.append(offered & universe.any_value(Type.BOOL))  # Its key may be there in another case.
        if conflict:
            if [set(each) for each in conflict.keys] != [set(table.primary_key)]:
                raise UnsupportedError
            if conflict.assignments:
                scope = Scope(self._terms.true, {statement.alias: old, PROPOSED: values.__getitem__})
                hit = offered & old.present & self._evaluator.holds(conflict.where, scope)
                yield hit, self._put(self._assignment(old.slot, hit, statement.alias, conflict.assignments, scope))
            offered &= ~old.present
        self._refusals.append(offered & old.present)
        stored = {
            name: cell if table.column(name).nullable else known(cell.value)
            for name, cell in values.items()
            if name not in table.primary_key
        }
        yield offered, self._put(Write(old.slot, offered, {**stored, EXISTENCE: known(self._terms.true)}))

    def _alter(self, statement: Update | Delete, table: Table) -> tuple[list[tuple[Term, Row]], Term]:
        evaluator, source = self._evaluator, Source(statement.alias, table.name)
        search = evaluator.search([source], statement.where, Scope(self._terms.true))
        assert search, "the target is a plain table"

        def change(slot: Slot, when: Term) -> Write:
            if isinstance(statement, Delete):
                return Write(slot, when, {EXISTENCE: known(self._terms.false)})
            scope = Scope(when, {statement.alias: Row(evaluator.database, slot)})
            return self._assignment(slot, when, statement.alias, statement.assignments, scope)

        if evaluator.is_single(Select((Output("", Const(1, Type.INT)),), (source,), statement.where)):
            found, scope = evaluator.first(search)
            target = scope.rows[statement.alias]
            assert isinstance(target, Row)
            return [(found, self._put(change(target.slot, found)))], self._terms.tally([found])
        if statement.returning or not search.free:
            raise UnsupportedError
        at = cache(lambda slot: change(slot, search.match([slot])[0]))
        columns = [EXISTENCE] if isinstance(statement, Delete) else [each.column for each in statement.assignments]
        self._add(KeyedWrite(table, self._terms.true, columns, at, None, isinstance(statement, Delete)))
        # Few programs look at the count, and saying what it is brings a further row into every question.
        return [], self._terms.promise("count", Sort.INT, lambda: self._some_count(evaluator.first(search)[0]))

    def _assignment(self, slot: Slot, when: Term, alias: str, assignments: Sequence[Assignment], scope: Scope) -> Write:
        values, increments = assigned(self._evaluator, alias, assignments, scope)
        if not values.keys().isdisjoint(slot.table.primary_key):
            raise UnsupportedError
        return Write(
            slot, when, {name: as_stored(slot.table.column(name), cell) for name, cell in values.items()}, increments
        )

    def _put(self, write: Write) -> Row:
        """Change one row. Returns it as it is if the change happens."""
        row = Row(Written(self._database, [replace(write, when=self._terms.true)], {}), write.slot)
        at = cache(lambda slot: replace(write, slot=slot, when=is_same(slot, write.slot)))
        deletes = EXISTENCE in write.values and write.values[EXISTENCE].value is self._terms.false
        self._add(KeyedWrite(write.slot.table, write.when, write.values, at, write.slot, deletes))
        return row

    def _add(self, write: KeyedWrite, path: tuple[str, ...] = ()) -> None:
        before, table = self._database, write.table
        self._writes.append((write, before))
        after = self._database = Written(before, [write], {})
        for child, key in references_to(self._universe.schema, table.name):
            deletes = write.deletes
            action = key.on_delete if deletes else key.on_update
            if action is Action.RESTRICT or not (
                deletes or (EXISTENCE not in write.columns and set(key.parent_columns) & set(write.columns))
            ):
                continue
            if not deletes or key.parent_columns != table.primary_key or child.name in (*path, table.name):
                raise UnsupportedError
            values = (
                {EXISTENCE: known(self._terms.false)}
                if action is Action.CASCADE
                else {c: literal(self._terms, None, child.column(c).type) for c in key.columns}
            )
            at = partial(self._orphan, key.columns, table, before, after, self._database, values)
            self._add(
                KeyedWrite(child, write.when, values, cache(at), None, action is Action.CASCADE), (*path, table.name)
            )

    def _orphan(
        self,
        columns: Sequence[str],
        parent: Table,
        before: Database,
        after: Database,
        current: Database,
        values: Mapping[str, Cell],
        slot: Slot,
    ) -> Write:
        child = Row(current, slot)
        sought = dict(zip(parent.primary_key, map(child, columns), strict=True))
        return Write(
            slot, child.present & self._has(before, parent, sought) & ~self._has(after, parent, sought), values
        )

    def _fails(self, write: KeyedWrite, before: Database) -> Term:
        def breaks_constraint(slots: Sequence[Slot]) -> Term:
            slot = write.only or slots[0]
            problems = self._problems(write, Row(self._database, slot))
            return write.when & write.at(slot).when & self._terms.any(problems)

        def is_orphaned(key: ForeignKey, child: Row) -> Term:
            sought = dict(zip(key.parent_columns, map(child, key.columns), strict=True))
            return self._has(before, table, sought) & ~self._has(self._database, table, sought)

        table = write.table
        changed = {each.name for each in table.columns} if write.deletes else set(write.columns)
        orphans = [
            self._any(self._database, child, partial(is_orphaned, key))
            for child, key in references_to(self._universe.schema, table.name)
            if (write.deletes or EXISTENCE not in changed) and changed.intersection(key.parent_columns)
            if not write.deletes or key.on_delete is Action.RESTRICT  # `_add` has dealt with the other children.
        ]
        if write.deletes:
            return self._terms.any(orphans)
        return self._terms.any([*orphans, self._universe.exists([] if write.only else [table], breaks_constraint)[0]])

    def _problems(self, write: KeyedWrite, new: Row) -> Iterator[Term]:
        table, schema, final = write.table, self._universe.schema, self._database
        columns = {each.name for each in table.columns} if EXISTENCE in write.columns else set(write.columns)
        yield is_refused(self._evaluator, table, new, columns, new.present)
        for unique in (each for each in table.uniques if key_columns(each) & columns):
            clashes = partial(clash, self._evaluator, table, unique, new)
            yield new.present & self._any(final, table, partial(self._is_rival, new, clashes))
        for key in (each for each in table.foreign_keys if columns.intersection(each.columns)):
            sought = dict(zip(key.parent_columns, map(new, key.columns), strict=True))
            yield new.present & has_reference(self._terms, key, new) & ~self._has(final, schema[key.parent], sought)

    def _is_rival(self, row: Row, clashes: Callable[[Record], Term], other: Row) -> Term:
        return ~is_same(row.slot, other.slot) & clashes(other)

    def _has(self, database: Database, table: Table, key: Mapping[str, Cell]) -> Term:
        if not table.primary_key or not key.keys() >= set(table.primary_key):
            return self._any(database, table, partial(has_key, key))
        row = Row(
            database, self._universe.slot(table, [as_stored(table.column(c), key[c]).value for c in table.primary_key])
        )
        return row.present & has_key(key, row)

    def _any(self, database: Database, table: Table, test: Callable[[Row], Term]) -> Term:
        return self._universe.exists([table], lambda slots: (row := Row(database, slots[0])).present & test(row))[0]
