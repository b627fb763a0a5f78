"""One request, with anything that other requests can do happening before each of its local transactions."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from invcheck_ir.expr import Moment, Op, Select, Source
from invcheck_ir.footprint import Place, statement_footprint
from invcheck_ir.program import AsOf, Assume, Body, Choose, Cut, End, Execute, Functionality, Let, Origin, Send, Touch
from invcheck_ir.schema import Dialect, Table
from invcheck_ir.statements import Failure
from invcheck_ir.system import Fault, Rule, System
from invcheck_ir.values import Type
from invcheck_ir.walk import find, tables_in, uses
from invcheck_smt.proofs.constraints import check_rules, constraint_rules
from invcheck_smt.proofs.queries import KeyedEvaluator
from invcheck_smt.proofs.statements import run_keyed
from invcheck_smt.proofs.universe import Choice, State, Universe, UnsupportedError
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.cells import Cell, known
from invcheck_smt.relational.statements import Call
from invcheck_smt.relational.tables import Database, Row, Slot, Written
from invcheck_smt.relational.variables import Variables
from invcheck_smt.solver.terms import Term


@dataclass(frozen=True)
class Others:
    """The most that all functionalities together can do."""

    inserts: frozenset[str]
    deletes: frozenset[str]
    updates: frozenset[Place]

    def within(self, tables: Collection[str]) -> "Others":
        updates = frozenset(place for place in self.updates if place[0] in tables)
        return Others(self.inserts.intersection(tables), self.deletes.intersection(tables), updates)


@dataclass(frozen=True)
class Commit:
    when: Term
    premises: Term  # What may be assumed of the run before it, and of nothing after.
    before: Database
    after: Database
    writes: frozenset[Place]


@dataclass(eq=False)
class Delivery:
    """What one body does."""

    send: Send | None
    commits: list[Commit] = field(default_factory=list)
    cuts: list[tuple[Term, int]] = field(default_factory=list)  # When it may crash, and after how many commits.
    sent: list["Delivery"] = field(default_factory=list)

    def everything(self) -> list["Delivery"]:
        return [self, *(each for child in self.sent for each in child.everything())]


@dataclass(eq=False)
class _Thread:
    variables: Variables
    alive: Term
    premises: Term
    earlier: list[tuple[Term, Database]]  # Committed states that the next one follows, each if its condition holds.
    before: Database
    working: Database
    open: dict[int, Term]
    lost: dict[int, Term]
    stale: bool = True  # A transaction may have ended since the last statement.
    writes: frozenset[Place] = frozenset()


class Interference:
    """Where statements interleave (`weak`), each is taken for a transaction of its own that may fail for any reason.

    That is sound for rules about single rows: a statement changes only the latest version of a row, under its lock.
    """

    def __init__(
        self,
        universe: Universe,
        system: System,
        others: Others,
        tables: Collection[str],
        lemmas: Mapping[Rule, Term],
        weak: bool,
    ) -> None:
        """Each lemma is assumed of every committed state where its switch is on."""
        self._universe = universe
        self._terms = universe.terms
        self._system = system
        self._others = others
        self._tables = [system.schema[name] for name in sorted(tables)]
        self._weak = weak
        given = (
            (r for table in self._tables for r in check_rules(table))
            if weak
            else constraint_rules(system.schema, tables)
        )
        self._rules = {**lemmas, **dict.fromkeys(given, self._terms.true)}
        self.initial = State(universe)
        self.premises: list[Term] = []  # All that may be assumed of a request that has finished.

    def request(self, functionality: Functionality) -> Delivery:
        variables = Variables(self._terms)
        for each in functionality.inputs:
            null = self._universe.any_value(Type.BOOL) if each.nullable else self._terms.false
            variables.cells[each.variable.name] = Cell(self._universe.any_value(each.variable.type), null)
        self.premises.append(variables.value(functionality.precondition).is_true)
        return self._body(
            None, functionality.body, variables, self._terms.true, self.premises[-1], [(self._terms.true, self.initial)]
        )

    def later_state(self, earlier: Sequence[tuple[Term, Database]]) -> tuple[Database, Term]:
        """Any committed state after those, and the premise that it is one."""
        state, real = State(self._universe), self._universe.any_value(Type.BOOL)
        evaluator = KeyedEvaluator(self._universe, state, past={Moment.INITIAL: self.initial})
        for rule, switch in self._rules.items():
            evaluator.assume(rule, real & switch)
        for when, database in () if self._weak else earlier:
            for table in self._tables:
                self._follows(table, database, state, real & when)
        self.premises.append(real)
        return state, real

    def _follows(self, table: Table, earlier: Database, later: Database, when: Term) -> None:
        inserts, deletes = table.name in self._others.inserts, table.name in self._others.deletes
        steady = [each.name for each in table.columns if (table.name, each.name) not in self._others.updates]

        def claim(slots: Sequence[Slot]) -> Term:
            old, new = Row(earlier, slots[0]), Row(later, slots[0])
            parts = [(old.present & new.present).implies(self._terms.all(old(c).same(new(c)) for c in steady))]
            parts += [] if deletes else [old.present.implies(new.present)]
            parts += [] if inserts else [new.present.implies(old.present)]
            return when.implies(self._terms.all(parts))

        rekeyed = any((table.name, column) in self._others.updates for column in table.primary_key)
        if not rekeyed and not (inserts and deletes):  # Else any row can be replaced by any other.
            self._universe.for_all([table], claim, depth=1)

    def _body(
        self,
        send: Send | None,
        body: Body,
        variables: Variables,
        alive: Term,
        premises: Term,
        earlier: list[tuple[Term, Database]],
    ) -> Delivery:
        terms, result = self._terms, Delivery(send)
        thread = _Thread(
            variables,
            alive,
            premises,
            earlier,
            self.initial,
            self.initial,
            defaultdict(lambda: terms.false),
            defaultdict(lambda: terms.false),
        )
        for instruction in body:
            match instruction:
                case Let(target, value):
                    variables.cells[target.name] = variables.value(value)
                case Choose(target, origin=Origin.TIMEOUT) if Fault.TIMEOUT not in self._system.faults:
                    variables.cells[target.name] = known(terms.false)
                case Touch():  # Others may have left anything there.
                    for name, kind in instruction.reads:
                        anything = Cell(self._universe.any_value(kind), self._universe.any_value(Type.BOOL))
                        variables.cells[instruction.found(name, kind).name] = anything
                case Choose(target):
                    variables.cells[target.name] = known(self._universe.any_value(target.type))
                case Assume(condition):
                    self.premises.append(alive.implies(variables.value(condition).is_true))
                    thread.premises &= self.premises[-1]
                case _:
                    self._act(instruction, alive & variables.value(instruction.guard).is_true, thread, result)
        return result

    def _act(self, instruction: Execute | End | Cut | Send, guard: Term, thread: _Thread, result: Delivery) -> None:
        match instruction:
            case Execute():
                self._execute(instruction, guard, thread, result)
            case End(_, commit, _, connection):
                ends = guard & thread.open[connection]
                if commit and ends is not self._terms.false:
                    result.commits.append(Commit(ends, thread.premises, thread.before, thread.working, thread.writes))
                    thread.earlier.append((ends, thread.working))
                thread.open[connection] &= ~guard
                thread.lost[connection] &= ~guard
                thread.stale = True
            case Cut(crashes=True):
                result.cuts.append((guard, len(result.commits)))
            case Send(_, _, _, body):
                inherited = Variables(self._terms, thread.variables)
                result.sent.append(
                    self._body(instruction, body, inherited, guard, thread.premises, list(thread.earlier))
                )

    def _execute(self, execute: Execute, guard: Term, thread: _Thread, result: Delivery) -> None:
        terms, universe, statement = self._terms, self._universe, execute.sql.statement
        if thread.stale or self._weak:
            state, real = self.later_state(thread.earlier)
            goes_on = terms.any(thread.open.values())
            thread.before, thread.working = (
                state if goes_on is terms.false else Choice(goes_on, each, state)
                for each in (thread.before, thread.working)
            )
            thread.earlier, thread.stale = [(terms.true, state)], False
            thread.premises &= real
        now = known(universe.any_value(Type.TIMESTAMP)) if uses(statement, Op.NOW) else None
        seen = thread.working if execute.as_of is AsOf.NOW else State(universe)  # Nothing is assumed of the past.
        effect = run_keyed(universe, Call("", execute, Access(seen), thread.variables.arguments(execute), now))
        none, lost = terms.const(int(Failure.NONE)), thread.lost[execute.connection]
        failure = lost.pick(terms.const(int(Failure.ABORTED)), effect.failure)
        if self._weak:
            sources = [source for source in find(statement, Source) if isinstance(source.relation, str)]
            if len(sources) + (not isinstance(statement, Select)) > len(tables_in(statement)):
                raise UnsupportedError  # It may see two versions of one row.
            failure = universe.any_value(Type.INT)
        succeeds = guard & failure.eq(none)
        thread.variables.define(
            execute, guard.pick(failure, none), succeeds.pick(effect.count, terms.const(0)), effect.rows
        )
        writes = [replace(write, when=succeeds & write.when) for write in effect.writes]
        thread.working = Written(thread.working, writes, {}) if writes else thread.working
        thread.writes |= statement_footprint(statement, self._system.schema).writes
        if self._weak:
            valid = succeeds & effect.failure.eq(none)
            result.commits.append(Commit(valid, thread.premises, thread.before, thread.working, thread.writes))
            return
        thread.open[execute.connection] |= guard & ~lost
        if self._system.dialect is Dialect.POSTGRES:
            thread.open[execute.connection] &= ~guard | succeeds
            thread.lost[execute.connection] |= guard & ~succeeds
