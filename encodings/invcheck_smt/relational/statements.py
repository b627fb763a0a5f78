"""One SQL statement against one view, whatever the isolation level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from invcheck_ir.expr import Select
from invcheck_ir.program import Execute
from invcheck_ir.schema import Column, Schema
from invcheck_ir.statements import Failure
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.cells import Cell
from invcheck_smt.relational.queries import Evaluator, Scope
from invcheck_smt.relational.results import Result
from invcheck_smt.relational.tables import KeyedWrite, Slot, Write
from invcheck_smt.relational.writes import Writer
from invcheck_smt.solver.terms import Term, Terms


@dataclass(frozen=True)
class Call:
    """A statement, with all that it takes from its thread."""

    name: str
    execute: Execute
    access: Access
    arguments: Callable[[int], Cell]
    now: Cell | None


@dataclass(frozen=True)
class Effect:
    """What a statement returns and changes, provided that `failure` is NONE."""

    rows: Result
    count: Term
    failure: Term
    writes: Sequence[Write | KeyedWrite] = ()
    added: Mapping[Slot, Mapping[str, Cell]] = field(default_factory=dict)
    fits: Sequence[Term] = ()
    offered: Result | None = None
    ranks: Sequence[Term] = ()


def run_statement(
    terms: Terms, schema: Schema, call: Call, slots: Sequence[Slot], generate: Callable[[Slot, Column], Cell]
) -> Effect:
    """`slots` are for the rows that it inserts."""
    statement = call.execute.sql.statement
    evaluator = Evaluator(terms, schema, call.access, name=call.name, arguments=call.arguments, now=call.now)

    def unless_raised(failure: Term) -> Term:
        return terms.any(evaluator.errors).pick(terms.const(int(Failure.DATA)), failure)

    if isinstance(statement, Select):
        rows = evaluator.select(statement, Scope(terms.true))
        call.access.conclude()
        return Effect(rows, rows.count, unless_raised(terms.const(int(Failure.NONE))), ranks=evaluator.ranks)
    writer = Writer(evaluator, slots, generate)
    rows, count, failure = writer.run(statement)
    call.access.conclude()
    call.access.finish(failure)
    failure = unless_raised(failure)
    return Effect(rows, count, failure, writer.writes, writer.added, writer.fits, writer.offered, evaluator.ranks)
