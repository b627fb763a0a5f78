"""Mistakes to plant in the models, to show that the sweep would notice them.

Each is a patch, so the product has no switch for it. A fault counts as caught when a run on which the model agreed with
real Spring Boot ends otherwise with the patch. A crash does not count.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

from harness.outcomes import Request, Subject
from harness.real.runs import Log
from harness.sweep import Agreement, compare
from invcheck_java.libraries.jpa.context import flushing, persisting, removing, writing
from invcheck_java.libraries.mybatis.session import Session
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring.tx.transactions import Definition, Propagation, Transaction

Patch = AbstractContextManager[object]


def _skip(owner: object, name: str, result: object = None) -> Patch:
    return patch.object(owner, name, lambda *_, **__: result)


def _misread(change: Callable[[Definition], Definition]) -> Patch:
    """Have each @Transactional mean something else."""
    transactional = transactions.transactional

    def wrong(m: Any, definition: Definition, *rest: Any) -> object:
        return transactional(m, change(definition), *rest)

    return patch.object(transactions, "transactional", wrong)


def _join_instead(definition: Definition) -> Definition:
    is_new = definition.propagation is Propagation.REQUIRES_NEW
    return replace(definition, propagation=Propagation.REQUIRED) if is_new else definition


def _roll_back_always(definition: Definition) -> Definition:
    return replace(definition, rules=(*definition.rules, ("Exception", True)))


FAULTS: Mapping[str, Callable[[], Patch]] = {
    "REQUIRES_NEW joins the caller's transaction": partial(_misread, _join_instead),
    "a checked exception rolls back": partial(_misread, _roll_back_always),
    "a caught failure does not doom the transaction": partial(_skip, Transaction, "mark_rollback_only"),
    "a read-only transaction can write": partial(_skip, transactions, "refuse_if_read_only"),
    "transactional listeners never run": partial(_skip, Transaction, "on"),
    "the persistence context does not outlive a transaction": partial(_skip, transactions, "view"),
    "a query does not flush first": partial(_skip, flushing, "flush_for"),
    "persist does not cascade": partial(_skip, persisting, "cascade"),
    "orphans stay": partial(_skip, removing, "orphans", ()),
    "@PreUpdate is not called": partial(_skip, writing, "call_back"),
    "a write leaves MyBatis's cache as it is": partial(_skip, Session, "flush"),
}


def caught(subject: Subject, logs: Sequence[Log], faults: Collection[str]) -> Iterator[tuple[str, Request]]:
    """Those of the faults that this application shows, each with a request that does."""
    agreed = [each for each in compare(subject, logs) if each.agreement is Agreement.SAME]
    subject = replace(subject, requests=tuple(each.request for each in agreed))
    for fault in faults:
        with FAULTS[fault]():
            comparisons = compare(subject, [each.real_log for each in agreed])
            found = next((each for each in comparisons if each.model_log and each.model != each.real), None)
        if found:
            yield fault, found.request
