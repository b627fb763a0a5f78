"""Numbers that move in step with the rows that refer to them: a count, a balance, the stock that is left."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from invcheck.inference.flows import Access, Evidence, Verb
from invcheck.inference.proposal import Pattern, Proposal, spell, title
from invcheck.inference.references import Reference
from invcheck.inference.sums import Number, Sum
from invcheck_ir.expr import Const
from invcheck_ir.schema import Column, Table
from invcheck_ir.show import show
from invcheck_ir.system import Kind
from invcheck_ir.values import Type, show_value

_NUMBERS = (Type.INT, Type.DECIMAL)
_SEQUENCES = re.compile(r"(^|_)(version|revision|rev|seq|sequence|next)(_|$)")
_TALLIES = re.compile(r"(^|_)(count|cnt|num|total|sum)(_|$)")


@dataclass(frozen=True)
class _Share:
    """Each row that refers to the counter's row adds `factor` to it, times its `amount` if it has one."""

    reference: Reference
    amount: str | None
    factor: Number
    seen_in: str = field(compare=False)
    unless: tuple[str, Const] | None = None  # The column and value that mark a row as taken back.

    def spell(self, counter: str) -> str:
        where = self.reference.condition("c", counter)
        if self.unless:
            where += f" AND {spell('c', self.unless[0])} IS DISTINCT FROM {show(self.unless[1])}"
        total = f"COALESCE(SUM({spell('c', self.amount)}), 0)" if self.amount else "COUNT(*)"
        times = f"{show_value(max(self.factor, -self.factor), Type.DECIMAL)} * " * (abs(self.factor) != 1)
        return f"{times}(SELECT {total} FROM {spell(self.reference.child.name)} c WHERE {where})"


def propose_counters(evidence: Evidence, references: Sequence[Reference]) -> Iterator[Proposal]:
    children = defaultdict(list)
    for reference in references:
        children[reference.parent.name].append(reference)
    for name, inward in children.items():
        table = evidence.schema[name]
        for column in table.columns if table.primary_key else ():
            if column.type in _NUMBERS and not _SEQUENCES.search(column.name):
                yield from _propose(evidence, table, column, inward)


def _propose(evidence: Evidence, table: Table, column: Column, inward: Sequence[Reference]) -> Iterator[Proposal]:
    """A rule is proposed only if rows account for every change of the counter. Restocking, for one, has no row."""
    updates = [each for each in evidence.accesses(table, Verb.UPDATE) if each.changes(column.name)]
    shares: list[_Share] = []
    unmatched = []
    for update in updates:
        found = list(_shares(update, column, inward))
        if not found:
            unmatched.append(update)
        elif not any(each in shares for each in found):
            shares.append(found[0])
    if not shares or len({each.reference for each in shares}) < len(shares):
        return
    matched = {(each.span, each.execute.sql.text) for each in updates if each not in unmatched}
    alone: dict[str, None] = {}
    for update in unmatched:
        if (update.span, update.execute.sql.text) in matched and update.steps(column.name):
            alone[update.flow.name] = None  # An endpoint that does one service's part of the whole.
        elif not _take_back(update, shares) and not _creates(update, column):
            return

    own = spell("p", column.name)
    if _is_whole(evidence, table, column, shares):
        rule = f"{own} = {_signed([(each.factor, each.spell('p')) for each in shares])}"
    elif all(_moves_counter(evidence, each, updates) for each in shares):
        level = _signed([(1, own), *((-each.factor, each.spell("p")) for each in shares)])
        rule = f"{level} = INITIAL({level})"
    else:
        return
    note = f"; {' and '.join(alone)} can also be called alone, and then adds no row" * bool(alone)
    amounts = [(table, column.name), *((each.reference.child, each.amount) for each in shares)]
    yield Proposal(
        Pattern.COUNTER,
        title(table.name, column.name, "adds-up"),
        Kind.EVENTUAL,
        f"FOR {spell(table.name)} p WHERE {own} IS NOT NULL THEN {rule}"
        if column.nullable
        else f"FOR {spell(table.name)} p {rule}",
        "; ".join(each.seen_in for each in shares) + note,
        tuple(
            f"{spell(owner.name, name)} IS NOT NULL" for owner, name in amounts if name and owner.column(name).nullable
        ),
    )


def _shares(update: Access, column: Column, inward: Sequence[Reference]) -> Iterator[_Share]:
    """The inserts that go with an update, and that store its step or stand for a fixed one."""
    flow, steps = update.flow, update.steps(column.name)
    for insert in flow.accesses if steps else ():
        for reference in inward if insert.verb is Verb.INSERT else ():
            if reference.child is not insert.table or not reference.joins(insert, update):
                continue
            seen_in = (
                f"{flow.name} changes {update.table.name}.{column.name} ({update.span}) "
                f"as it adds a row to {insert.table.name} ({insert.span})"
            )
            for amount in insert.table.columns:
                stored = [flow.by_column(each) for each in insert.stores(amount.name) if each.varies]
                for sign in (1, -1):
                    if amount.type in _NUMBERS and any(each * sign in steps for each in stored):
                        yield _Share(reference, amount.name, sign, seen_in)
            if not any(each.terms for each in steps):
                yield _Share(reference, None, min(steps, key=lambda each: each.constant**2).constant, seen_in)


def _take_back(update: Access, shares: list[_Share]) -> bool:
    """Whether the update goes with deleting a row, changing its amount, or marking it. A mark is added to its share."""
    for at, share in enumerate(shares):
        for other in update.flow.accesses:
            if other.table is not share.reference.child or other.verb not in (Verb.UPDATE, Verb.DELETE):
                continue
            if other.verb is Verb.DELETE or (share.amount and other.changes(share.amount)):
                return True
            for name in other.written:
                marks = [each.literal for each in other.changes(name)]
                if len(marks) == 1 and marks[0] and share.unless in (None, (name, marks[0])):
                    shares[at] = replace(share, unless=(name, marks[0]))
                    return True
    return False


def _creates(update: Access, column: Column) -> bool:
    """Whether it is the other half of saving a new row: the one that overwrites a row that has the key already."""
    inserts = (each for each in update.flow.accesses if each.verb is Verb.INSERT and each.table is update.table)
    return not update.steps(column.name) and any(each.span == update.span for each in inserts)


def _is_whole(evidence: Evidence, table: Table, column: Column, shares: Sequence[_Share]) -> bool:
    """Whether the rows make up all of the counter, which then starts at zero."""
    starts = {value for each in evidence.accesses(table, Verb.INSERT) for value in each.stores(column.name)}
    return any(each.factor > 0 for each in shares) and (
        starts == {Sum()} if starts else bool(_TALLIES.search(column.name))
    )


def _moves_counter(evidence: Evidence, share: _Share, updates: Sequence[Access]) -> bool:
    """Whether all code that adds or removes the rows changes the counter too. Purging old orders does not."""
    flows = {each.flow for each in updates}
    return all(each.flow in flows for each in evidence.accesses(share.reference.child, Verb.INSERT, Verb.DELETE))


def _signed(terms: Sequence[tuple[Number, str]]) -> str:
    ordered = sorted(terms, key=lambda term: term[0] < 0)
    return " ".join(f"{'-' if factor < 0 else '+'} {text}" for factor, text in ordered).removeprefix("+ ")
