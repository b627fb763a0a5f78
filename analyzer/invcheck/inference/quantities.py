"""Numbers that the code compares with a limit before it moves them towards that limit."""

from collections.abc import Iterator
from itertools import product

from invcheck.inference.flows import Access, Evidence, Verb
from invcheck.inference.proposal import Pattern, Proposal, spell, title
from invcheck.inference.sums import Stored, Sum
from invcheck_ir.expr import Apply, Op
from invcheck_ir.schema import Column, Table
from invcheck_ir.system import Kind
from invcheck_ir.values import Type, show_value

_ORDERS = (Op.LT, Op.LE, Op.GT, Op.GE)


def propose_quantities(evidence: Evidence) -> Iterator[Proposal]:
    for table in evidence.schema.values():
        updates = evidence.accesses(table, Verb.UPDATE)
        for column in table.columns:
            if column.type in (Type.INT, Type.DECIMAL):
                yield from _propose(column, [each for each in updates if each.steps(column.name)])


def _propose(column: Column, updates: list[Access]) -> Iterator[Proposal]:
    seen = set()
    for update in updates:
        table = update.table
        for test, span in update.flow.tests(update, column.name):
            for falling, limit in _limits(update, column, test) if test.op in _ORDERS else ():
                if falling in seen or not (bound := _spell_limit(limit, table, column)):
                    continue
                seen.add(falling)
                subject = f"{table.name}.{column.name}"
                ending = "within-limit" if not falling else "not-negative" if limit == Sum() else "above-limit"
                yield Proposal(
                    Pattern.QUANTITY,
                    title(subject, ending),
                    Kind.ABSOLUTE,
                    f"{spell(table.name, column.name)} {'>=' if falling else '<='} {bound}",
                    f"{update.flow.name} checks {subject} ({span}) before it {'lowers' if falling else 'raises'} it",
                    _amounts_not_negative(column, updates),
                )


def _limits(update: Access, column: Column, test: Apply) -> Iterator[tuple[bool, Sum]]:
    """Whether the column falls, and the last value that the comparison lets it reach."""
    flow, own = update.flow, Stored(update.table.name, column.name)
    sides = (map(flow.by_column, flow.choices(side, update)) for side in test.operands)
    for (left, right), step in product(product(*sides), update.steps(column.name)):
        sign = (left - right).factor(own)
        directions = {factor < 0 for _, factor in step.terms} or {step.constant < 0}
        if abs(sign) != 1 or len(directions) != 1:
            continue
        falling, difference = directions.pop(), (left - right) * sign
        # The test now compares the new value with `limit`. Which side has the limit itself depends on the operator.
        limit = Sum.of(own) + step - difference
        with_those_above = (test.op in (Op.LT, Op.GE)) == (sign == 1)
        if falling != with_those_above and not step.terms:
            limit += Sum(constant=1 if falling else -1)
        if falling and difference in (Sum.of(own), Sum.of(own) - Sum(constant=1)):
            yield True, Sum()  # It asks whether any is left.
        elif limit.terms or (limit.constant <= 0 if falling else limit.constant > 0):
            yield falling, limit


def _spell_limit(limit: Sum, table: Table, column: Column) -> str | None:
    """None unless it is a number, or another column of the row."""
    match list(limit.terms):
        case []:
            return show_value(limit.constant, column.type)
        case [(Stored(table.name, other), 1 | -1 as sign)] if not limit.constant:
            return "-" * (sign < 0) + spell(table.name, other)
    return None


def _amounts_not_negative(column: Column, updates: list[Access]) -> tuple[str, ...]:
    """An initial order for -1 items would break the rule as soon as it was cancelled."""
    amounts = {unknown for each in updates for step in each.steps(column.name) for unknown, _ in step.terms}
    return tuple(sorted(f"{spell(each.table, each.column)} >= 0" for each in amounts if isinstance(each, Stored)))
