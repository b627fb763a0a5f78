"""Columns that refer to another table's rows, with no foreign key to say so."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from invcheck.inference.flows import Access, Evidence, Verb
from invcheck.inference.proposal import Pattern, Proposal, is_record, spell, title
from invcheck.inference.sums import overlap
from invcheck_ir.schema import Column, Schema, Table
from invcheck_ir.system import Kind
from invcheck_ir.values import Type

_KEY_NAME = re.compile(r"(.+?)_?(?:id|uuid|code|number|no|key)")


@dataclass(frozen=True)
class Reference:
    child: Table
    columns: tuple[str, ...]
    parent: Table
    targets: tuple[str, ...]
    evidence: str = ""  # Empty for a foreign key.

    def joins(self, child: Access, parent: Access) -> bool:
        """Whether the one row refers to the other."""
        pairs = zip(self.columns, self.targets, strict=True)
        return all(overlap(child.holds(column), parent.holds(target)) for column, target in pairs)

    def condition(self, child: str, parent: str) -> str:
        """The join, between two aliases."""
        pairs = zip(self.columns, self.targets, strict=True)
        return " AND ".join(f"{spell(child, column)} = {spell(parent, target)}" for column, target in pairs)


def find_references(evidence: Evidence, declared: Schema) -> list[Reference]:
    """`declared` has the tables with all their foreign keys, those between services too."""
    tables = evidence.schema
    by_noun: dict[str, list[Table]] = defaultdict(list)
    for table in tables.values():
        by_noun[_noun(table.sql_name.rpartition("_")[2])].append(table)
        if "_" in table.sql_name:
            by_noun[_noun(table.sql_name)].append(table)
    found: list[Reference] = []
    for child in tables.values():
        keys = [key for key in declared[child.name].foreign_keys if key.parent in tables]
        found += (Reference(child, key.columns, tables[key.parent], key.parent_columns) for key in keys)
        for column in child.columns:
            keyed = any(column.name in key.columns for key in keys)
            if column.type in (Type.INT, Type.TEXT) and not column.generated and not keyed:
                stem = _KEY_NAME.fullmatch(column.name)
                named = [each for each in by_noun[_noun(stem[1])] if each is not child] if stem else []
                reference = _from_code(evidence, child, column, named) or _from_name(child, column, named)
                found += [reference] if reference else []
    return found


def propose_references(references: Sequence[Reference]) -> Iterator[Proposal]:
    for each in references:
        if each.evidence and not is_record(each.child):
            (column,) = each.columns
            where = f" WHERE {spell('c', column)} IS NOT NULL THEN" * each.child.column(column).nullable
            exists = f"EXISTS (SELECT 1 FROM {spell(each.parent.name)} p WHERE {each.condition('c', 'p')})"
            name, rule = title(each.child.name, column, "exists"), f"FOR {spell(each.child.name)} c{where} {exists}"
            yield Proposal(Pattern.REFERENCE, name, Kind.EVENTUAL, rule, f"{each.evidence}, and no foreign key says so")


def _noun(name: str) -> str:
    """Equal for a word's singular and plural."""
    return re.sub(r"(ies|y|e?s|e)$", "", name.replace("_", "")).rstrip("s")


def _from_name(child: Table, column: Column, named: Sequence[Table]) -> Reference | None:
    """`order_id` names the key of `orders`. A bare `order_number` may be anything, unless it is the key's own name."""
    parents = [
        each
        for each in named
        if len(each.primary_key) == 1
        and each.column(each.primary_key[0]).type is column.type
        and column.name.endswith(each.primary_key[0])
    ]
    parents = [each for each in parents if column.name.startswith(_noun(each.sql_name))] or parents
    if len(parents) != 1 or _noun(child.sql_name) == _noun(parents[0].sql_name):
        return None
    evidence = f"{child.name}.{column.name} is named after {parents[0].name} ({child.span})"
    return Reference(child, (column.name,), parents[0], parents[0].primary_key, evidence)


def _from_code(evidence: Evidence, child: Table, column: Column, named: Sequence[Table]) -> Reference | None:
    """Unless the names agree too, every insert must bear it out."""
    inserts = [each for each in evidence.accesses(child, Verb.INSERT) if each.stores(column.name)]
    uses = inserts or [
        each for each in evidence.accesses(child, Verb.UPDATE, Verb.DELETE) if column.name in each.picked
    ]
    sources = [(use, _sources(use, column)) for use in uses]
    for use, candidates in sources:
        for (name, target), parent in candidates.items():
            unanimous = child.primary_key != (column.name,) and all((name, target) in each for _, each in sources)
            if unanimous or parent.table in named:
                verb = "stores in" if use.verb is Verb.INSERT else "picks by"
                text = (
                    f"{use.flow.name} {verb} {child.name}.{column.name} ({use.span}) "
                    f"the {target} of a row of {name} ({parent.span})"
                )
                return Reference(child, (column.name,), parent.table, (target,), text)
    return None


def _sources(use: Access, column: Column) -> dict[tuple[str, str], Access]:
    """The rows that came earlier, and whose key the column's value is. By table and key."""
    found: dict[tuple[str, str], Access] = {}
    for parent in use.flow.before(use):
        keys = [key.columns[0] for key in parent.table.keys if len(key.columns) == 1]
        for target in dict.fromkeys((*keys, *parent.picked)) if parent.table is not use.table else ():
            same = parent.table.column(target).type is column.type
            if not same or not overlap(use.holds(column.name), parent.holds(target)):
                continue
            # Without a key, the code must find the row by this column alone, and give up where there is none.
            if target in keys or (
                parent.verb is Verb.SELECT
                and len(parent.picked) == 1
                and parent.table.service != use.table.service
                and use.flow.runs_only_if(use, parent, found=True)
            ):
                found.setdefault((parent.table.name, target), parent)
    return found
