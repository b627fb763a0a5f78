"""Inserts that happen only where a lookup found no such row, and that no key backs up."""

from collections.abc import Iterator

from invcheck.inference.flows import Access, Evidence, Verb, equated
from invcheck.inference.proposal import Pattern, Proposal, spell, title
from invcheck.inference.sums import overlap
from invcheck_ir.build import conjuncts
from invcheck_ir.expr import ColumnRef, Expr, Select, Var
from invcheck_ir.schema import Table
from invcheck_ir.show import show
from invcheck_ir.system import Kind
from invcheck_ir.walk import find, rewrite


def propose_uniqueness(evidence: Evidence) -> Iterator[Proposal]:
    for table in evidence.schema.values():
        for insert in evidence.accesses(table, Verb.INSERT):
            for lookup in insert.flow.before(insert):
                if lookup.table is table and lookup.verb is Verb.SELECT:
                    yield from _propose(insert, lookup)


def _propose(insert: Access, lookup: Access) -> Iterator[Proposal]:
    table, columns, filters = insert.table, [], []
    for test in conjuncts(lookup.where):
        pair = equated(test, lookup.alias)
        if pair and overlap(lookup.picked[pair[0]], insert.stores(pair[0])):
            columns.append(pair[0])
        elif (
            any(find(test, Var))
            or any(find(test, Select))
            or {c.alias for c in find(test, ColumnRef)} != {lookup.alias}
        ):
            return  # It asks something more than whether there is such a row.
        else:
            filters.append(test)
    enforced = any(set(key.columns) <= set(columns) for key in table.keys)
    if columns and not enforced and insert.flow.runs_only_if(insert, lookup, found=False):
        evidence = (
            f"{insert.flow.name} looks for a row of {table.name} with the same {' and '.join(columns)} ({lookup.span}) "
            f"before it adds one ({insert.span}), and no key enforces that"
        )
        name = title(table.name, *columns, "unique")
        yield Proposal(Pattern.UNIQUENESS, name, Kind.ABSOLUTE, _rule(table, columns, filters), evidence)


def _rule(table: Table, columns: list[str], filters: list[Expr]) -> str:
    def among(alias: str) -> list[str]:
        def named(node: object) -> Expr | None:
            return Var(spell(alias, node.column), node.type) if isinstance(node, ColumnRef) else None

        return [show(rewrite(each, named), within=2) for each in filters]

    name, same = spell(table.name), [f"{spell('a', column)} = {spell('b', column)}" for column in columns]
    if len(table.primary_key) != 1:
        return f"FOR {name} a (SELECT COUNT(*) FROM {name} b WHERE {' AND '.join((*same, *among('b')))}) <= 1"
    (key,) = table.primary_key
    where = " AND ".join((*same, *among("a"), *among("b")))
    return f"FOR {name} a, {name} b WHERE {where} THEN {spell('a', key)} = {spell('b', key)}"
