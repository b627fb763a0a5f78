"""Columns that repeat a value of the row that they refer to."""

import re
from collections.abc import Iterator, Sequence

from invcheck.inference.flows import Access, Evidence, Verb
from invcheck.inference.proposal import Pattern, Proposal, is_record, spell, title
from invcheck.inference.references import Reference
from invcheck.inference.sums import overlap
from invcheck_ir.schema import Column
from invcheck_ir.system import Kind
from invcheck_ir.values import Type

# These keep a name or an address as it was at the time, on purpose.
_DOCUMENTS = re.compile(r"order|invoice|receipt|payment|shipment|purchase|sale|transaction|line")
_STAMPS = re.compile(r"(created|updated|modified|changed)(_|$)")


def propose_copies(evidence: Evidence, references: Sequence[Reference]) -> Iterator[Proposal]:
    for reference in references:
        child, parent = reference.child, reference.parent
        if child is parent or is_record(child) or all(key.columns != reference.targets for key in parent.keys):
            continue
        pairs = [
            (copy, source)
            for copy in evidence.accesses(child, Verb.UPDATE, Verb.INSERT)
            for source in copy.flow.accesses
            if source.table is parent and source.verb is not Verb.DELETE and reference.joins(copy, source)
        ]
        for column in child.columns:
            if column.name in reference.columns or _STAMPS.search(column.name):
                continue
            if found := _kept_in_step(pairs, column, reference) or _taken_once(pairs, column, reference):
                original, reason = found
                equals = "IS NOT DISTINCT FROM" if column.nullable or original.nullable else "="
                rule = (
                    f"FOR {spell(child.name)} c, {spell(parent.name)} p WHERE {reference.condition('c', 'p')} "
                    f"THEN {spell('c', column.name)} {equals} {spell('p', original.name)}"
                )
                yield Proposal(Pattern.COPY, title(child.name, column.name, "is-current"), Kind.EVENTUAL, rule, reason)


def _kept_in_step(
    pairs: Sequence[tuple[Access, Access]], column: Column, reference: Reference
) -> tuple[Column, str] | None:
    """Code that changes the original goes on to change the copy."""
    for copy, source in pairs:
        if copy.verb is Verb.UPDATE and copy.changes(column.name):
            for original in _originals(reference, column):
                passed_on = source.changes(original.name) or reference.columns != copy.table.primary_key
                if passed_on and overlap(copy.stores(column.name), source.holds(original.name)):
                    return original, (
                        f"{copy.flow.name} sets {copy.table.name}.{column.name} ({copy.span}) "
                        f"to the value of {source.table.name}.{original.name} ({source.span})"
                    )
    return None


def _taken_once(
    pairs: Sequence[tuple[Access, Access]], column: Column, reference: Reference
) -> tuple[Column, str] | None:
    """A label that another service owns. Prices, dates and states are left out, since they are meant to stay."""
    child, parent = reference.child, reference.parent
    if column.type is not Type.TEXT or child.service == parent.service or _DOCUMENTS.search(child.sql_name):
        return None
    role = reference.columns[0].removesuffix("id").rstrip("_")
    for original in _originals(reference, column):
        for copy, source in pairs:
            if column.name.endswith(original.name) and overlap(copy.stores(column.name), source.holds(original.name)):
                return original, (
                    f"{copy.flow.name} fills {child.name}.{column.name} ({copy.span}) "
                    f"from {parent.name}.{original.name} ({source.span})"
                )
        if column.name == f"{role}_{original.name}":
            return original, f"{child.name}.{column.name} is named after {parent.name}.{original.name} ({child.span})"
    return None


def _originals(reference: Reference, copy: Column) -> list[Column]:
    return [each for each in reference.parent.columns if each.type is copy.type and each.name not in reference.targets]
