"""Invariants and assumptions over a symbolic database."""

from collections.abc import Mapping

from invcheck_ir.expr import Moment, Output, Select
from invcheck_ir.schema import Schema
from invcheck_ir.system import Rule
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.queries import Evaluator, Scope
from invcheck_smt.relational.tables import Database
from invcheck_smt.solver.terms import Term, Terms


def is_broken(terms: Terms, schema: Schema, rule: Rule, database: Database, past: Mapping[Moment, Database]) -> Term:
    """A moment that `past` lacks has only NULLs."""
    evaluator = Evaluator(terms, schema, Access(database), past=past)
    query = Select((Output("", rule.condition),), rule.ranges, rule.where)
    return terms.any(row.present & row.output(0).is_false for row in evaluator.select(query, Scope(terms.false)).rows)
