"""What each source line becomes, in SMT-LIB."""

from collections.abc import Iterator

from invcheck_ir.expr import Expr
from invcheck_ir.program import Assume, Choose, Execute, Functionality, Instruction, Let
from invcheck_ir.source import Span
from invcheck_ir.system import System
from invcheck_smt.relational.initial import Initial
from invcheck_smt.runs.ledger import Execution
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.script import Script
from invcheck_smt.solver.terms import Terms
from invcheck_smt.solver.text import Strings


def listing(system: System, functionality: Functionality) -> Iterator[tuple[Span, str]]:
    """The definitions for one request on its own, each under the first line that needs it."""
    run = Run(Initial(Terms(), system), [functionality])
    script = Script(Strings(), readable=True)
    writes = {(e.thread, e.execute.name): e.writes for e in run.ledger.events if isinstance(e, Execution)}
    for strand in run.plan.strands:
        if strand.is_duplicate or strand.name not in run.variables:
            continue
        for instruction in strand.body:
            cells = [run.variables[strand.name].value(expr) for expr in _defined(instruction)]
            roots = [term for cell in cells for term in (cell.value, cell.null)]
            for write in writes.get((strand.thread, instruction.name), ()) if isinstance(instruction, Execute) else ():
                roots += [write.when, *(cell.value for cell in write.values.values())]
            yield from ((instruction.span, line) for line in script.define(roots))


def _defined(instruction: Instruction) -> list[Expr]:
    match instruction:
        case Let(target) | Choose(target):
            return [target]
        case Assume(condition):
            return [condition]
        case Execute():
            return [instruction.guard, *instruction.arguments, instruction.failure, instruction.count]
        case _:
            return [instruction.guard]
