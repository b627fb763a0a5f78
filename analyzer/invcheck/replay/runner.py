"""Runs the part of a body that needs no database."""

from collections.abc import Callable
from dataclasses import dataclass

from invcheck.replay.engine import LeftOutError, Result
from invcheck_ir.evaluate import evaluate
from invcheck_ir.program import Assume, Body, Choose, Cut, End, Execute, Let, Send, Touch
from invcheck_ir.values import Value

Effect = Execute | End | Cut | Send | Touch


@dataclass(eq=False)
class Runner:
    body: Body
    variables: dict[str, Value]
    duplicate: bool = False  # This is the second delivery of the body.
    position: int = 0

    def next_effect(self, through: int, choose: Callable[[Choose], Value]) -> Effect | None:
        """Run up to the next instruction that reaches outside the thread, but not past position `through`."""
        while self.position <= min(through, len(self.body) - 1):
            match instruction := self.body[self.position]:
                case Let(target, value):
                    self.variables[target.name] = evaluate(value, self.variables)
                case Assume(condition):
                    if not evaluate(condition, self.variables):
                        raise LeftOutError(f"the run breaks what is assumed at {instruction.span}")
                case Choose(target, guard):
                    if evaluate(guard, self.variables):
                        self.variables[target.name] = choose(instruction)
                case Send(next_part=True) if self.duplicate:
                    pass
                case _ if evaluate(instruction.guard, self.variables):
                    return instruction
                case Execute():
                    self.receive(instruction, Result())
            self.position += 1
        return None

    def arguments(self, execute: Execute) -> tuple[Value, ...]:
        return tuple(evaluate(argument, self.variables) for argument in execute.arguments)

    def receive(self, execute: Execute, result: Result) -> None:
        self.variables[execute.failure.name] = int(result.failure)
        self.variables[execute.count.name] = result.count
        for index, row in enumerate(result.rows):
            self.variables.update((execute.cell(index, column).name, value) for column, value in enumerate(row))
