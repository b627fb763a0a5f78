"""Gathers what happens into the steps of a trace."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from invcheck.replay.engine import Call, Result
from invcheck_ir.expr import Select
from invcheck_ir.program import Execute, Isolation
from invcheck_ir.source import Span
from invcheck_ir.statements import outputs_of
from invcheck_ir.trace import Action, Choice, Event, Outcome, Shown, Step
from invcheck_ir.values import show_value
from invcheck_ir.walk import tables_in
from invcheck_ir.witness import Thread


@dataclass(eq=False)
class Transaction:
    number: int
    thread: Thread
    handler: str
    service: str = ""  # Empty until a statement touches a table.
    isolation: Isolation = Isolation.SERIALIZABLE
    lost: bool = False  # PostgreSQL has rolled it back, and the application has yet to end it.
    paused: bool = False  # Since its latest statement, its thread has passed a `Cut` or used another connection.
    interrupted: bool = False  # Another thread has used its service since then.


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._choices: dict[Thread, list[Choice]] = defaultdict(list)  # Those that no step shows yet.

    def chose(self, thread: Thread, choice: Choice) -> None:
        self._choices[thread].append(choice)

    def event(self, transaction: Transaction, event: Event) -> tuple[int, int]:
        """Returns the event's place: its step, and its index there."""
        step = self._take_step(transaction, event.span)
        outcome = Outcome.ROLLED_BACK if transaction.lost else Outcome.WAITING if event.waits_for else Outcome.OPEN
        self.steps.append(replace(step, events=(*step.events, event), outcome=outcome))
        return len(self.steps) - 1, len(step.events)

    def end(self, transaction: Transaction, span: Span, outcome: Outcome, reason: str = "") -> None:
        step = self._take_step(transaction, span)
        self.steps.append(replace(step, outcome=outcome, reason=reason))

    def action(self, thread: Thread, handler: str, store: str, number: int, action: Action) -> None:
        """`number` is one that no transaction has."""
        place = thread, store, Outcome.DONE
        if self.steps and (self.steps[-1].thread, self.steps[-1].service, self.steps[-1].outcome) == place:
            step = self.steps.pop()
        else:
            step = Step(thread, handler, store, Isolation.SERIALIZABLE, number, action.span, (), Outcome.DONE)
        self.steps.append(self._with_choices(replace(step, actions=(*step.actions, action))))

    def crash(self, thread: Thread) -> None:
        own = [index for index, step in enumerate(self.steps) if step.thread == thread]
        if own:
            self.steps[own[-1]] = replace(self.steps[own[-1]], crashed=True)

    def _take_step(self, transaction: Transaction, span: Span) -> Step:
        """Remove and return the step that the transaction is in, or make its next one."""
        service, isolation = transaction.service, transaction.isolation
        if self.steps and self.steps[-1].transaction == transaction.number:
            step = replace(self.steps.pop(), service=service, isolation=isolation)
        else:
            step = Step(
                transaction.thread, transaction.handler, service, isolation, transaction.number, span, (), Outcome.OPEN
            )
        return self._with_choices(step)

    def _with_choices(self, step: Step) -> Step:
        thread = step.thread
        senders = (Thread(thread.request, thread.path[:length]) for length in range(len(thread.path) + 1))
        choices = (choice for each in senders for choice in self._choices.pop(each, []))
        return replace(step, choices=(*step.choices, *choices))


def describe(execute: Execute, call: Call, result: Result, waits_for: Thread | None = None) -> Event:
    statement = execute.sql.statement
    outputs = outputs_of(statement)
    arguments = [show_value(value, each.type) for value, each in zip(call.arguments, execute.arguments, strict=True)]
    fragments = [re.sub(r"\s+", " ", fragment) for fragment in execute.sql.fragments]
    changes = [change for _, change in result.changes]
    tables = tables_in(statement)
    return Event(
        execute.span,
        "".join(fragment + argument for fragment, argument in zip(fragments, [*arguments, ""], strict=False)).strip(),
        tables,
        writes=not isinstance(statement, Select),
        count=result.count,
        rows=tuple(
            tuple(Shown(output.name, value, output.value.type) for output, value in zip(outputs, row, strict=True))
            for row in result.rows
        ),
        changes=tuple(sorted(changes, key=lambda change: change.table != tables[0])),  # Cascades last.
        failure=result.failure,
        waits_for=waits_for,
        callers=execute.callers,
        method=execute.method,
        as_of=execute.as_of,
    )
