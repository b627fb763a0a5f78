"""From an event of a trace back to the instruction that made it."""

import re

from invcheck_ir.program import Execute, executions
from invcheck_ir.trace import Event, Step, Trace

_ARGUMENT = r"('(?:[^']|'')*+'|-?[\w.]+)"


def came_from(event: Event, execute: Execute) -> bool:
    """The rounds of a loop cannot be told apart. The text counts too, since JPA loads and flushes at one place."""
    return (event.span, event.callers) == (execute.span, execute.callers) and arguments_in(event, execute) is not None


def origin_of(trace: Trace, step: Step, event: Event) -> Execute:
    body = trace.requests[step.thread.request].functionality.body
    return next(each for each in executions(body) if came_from(event, each))


def arguments_in(event: Event, execute: Execute) -> list[str] | None:
    """The literals that fill the instruction's parameters; None if the event has another text."""
    fragments = (r"\s*".join(map(re.escape, each.split())) for each in execute.sql.fragments)
    found = re.fullmatch(rf"\s*{_ARGUMENT}\s*".join(fragments), event.sql)
    return list(found.groups()) if found else None
