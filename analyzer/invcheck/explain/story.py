"""A violation in words. Every format lays out the same `Story`, so they cannot disagree."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from invcheck.explain.inputs import used_inputs
from invcheck.explain.origins import came_from
from invcheck.explain.places import Places
from invcheck.explain.rows import History, follow_rows, free_columns
from invcheck.explain.scenes import Scene, cell_text, scenes_of, shown_text
from invcheck.explain.scope import scope_of
from invcheck.explain.wording import ANOMALIES, counted, one_line
from invcheck.results import Cause, Violation
from invcheck_ir.expr import ColumnRef, Select
from invcheck_ir.footprint import Place, columns_read
from invcheck_ir.program import Origin, executions
from invcheck_ir.schema import Table
from invcheck_ir.show import show
from invcheck_ir.source import Span
from invcheck_ir.system import Invariant, Kind, System
from invcheck_ir.values import Row, show_value
from invcheck_ir.walk import find

_NAMED_FREE = 3  # With more free values than this, they are only counted.
_CAUSES = {
    Cause.SEQUENTIAL: "run one after the other",
    Cause.INTERLEAVING: "interleave",
}


@dataclass(frozen=True)
class Aggregate:
    """Those of its tables that have rows at first, or that the run or the rule uses."""

    title: str
    tables: tuple[str, ...]
    lines: tuple[str, ...]  # Their initial rows.


@dataclass(frozen=True)
class Caller:
    title: str  # "Request 1: enroll"
    inputs: str


@dataclass(frozen=True)
class Story:
    system: System
    invariant: Invariant
    violation: Violation
    history: History
    aggregates: tuple[Aggregate, ...]
    callers: tuple[Caller, ...]
    scenes: tuple[Scene, ...]

    @property
    def circumstances(self) -> str:
        """Completes "The invariant is broken ..."."""
        counts = Counter(self.violation.functionalities)
        *others, last = [name if count == 1 else f"{count} runs of {name}" for name, count in counts.items()]
        requests = f"{', '.join(others)} and {last}" if others else last
        steps = self.violation.trace.steps
        if self.violation.cause is Cause.FAULT:
            fault = "a message is delivered twice" if any(step.duplicate for step in steps) else "a request crashes"
            return f"by {requests} when {fault}"
        if len(self.callers) == 1:
            return f"by {requests} alone"
        return f"when {requests} {_CAUSES[self.violation.cause]}"

    @property
    def headline(self) -> str:
        return f"{self.invariant.name} is broken {self.circumstances}"

    @property
    def rule(self) -> str:
        return one_line(self.invariant.rule.text)

    @property
    def moment(self) -> str:
        """When the rule is false."""
        if self.invariant.kind is Kind.EVENTUAL:
            return "once every request has finished"
        ahead = ", and ".join(self._writes_ahead())
        return f"after step {len(self.scenes)}" + f", when {ahead}" * bool(ahead)

    @property
    def breach(self) -> list[str]:
        """The rows for which the rule is false, with the columns that only select them, and then its other values."""
        breach, rule = self.violation.trace.breach, self.invariant.rule
        in_where, in_condition = (
            {show(each) for each in find(part, ColumnRef)} for part in (rule.where, rule.condition)
        )
        selecting = [each for each in breach.values if each.label in in_where - in_condition]
        rows = [
            self.history.label_of(table, row) + f" as {alias}" * (alias != table) for alias, table, row in breach.rows
        ]
        subject = f"for {', '.join(rows)}" + f" ({', '.join(map(shown_text, selecting))})" * bool(selecting)
        return [subject] * bool(rows) + [shown_text(each, " is ") for each in breach.values if each not in selecting]

    def _writes_ahead(self) -> Iterator[str]:
        """The writes to the rule's tables that come later in a request's code than any statement that it has run."""
        trace, tables = self.violation.trace, scope_of(self.invariant, self.system).tables
        for index, request in enumerate(trace.requests):
            events = [event for step in trace.steps if step.thread.request == index for event in step.events]
            written: set[str] = set()
            for execute in executions(request.functionality.body):
                if any(came_from(event, execute) for event in events):
                    written.clear()
                elif not isinstance(execute.sql.statement, Select):
                    written.add(execute.sql.statement.table)
            if names := [table for table in tables if table in written]:
                yield f"request {index + 1} has not reached its write to {' and '.join(names)}"

    @property
    def conditions(self) -> tuple[str, ...]:
        return self.violation.conditions.relations or ("any values, on this schedule",)

    @property
    def exclusion(self) -> str:
        """Quoted for the manifest; empty if there is none."""
        rule = self.violation.conditions.exclusion
        return rule and json.dumps(rule, ensure_ascii=False)

    @property
    def remarks(self) -> list[str]:
        """What qualifies the violation."""
        remarks = [
            f"It rests on a value from code that is not modelled: {shown_text(choice.shown, ' = ')} "
            f"at {self.places.name(choice.span)}."
            for scene in self.scenes
            for choice in scene.step.choices
            if choice.origin is Origin.UNKNOWN
        ]
        if self.violation.anomaly:
            remarks.append(f"Anomaly: {self.violation.anomaly}. {ANOMALIES[self.violation.anomaly]}")
        if not self.violation.conditions.checked:
            remarks.append("The solver ran out of time showing that the conditions are enough.")
        if level := self.violation.vanishes_at:
            remarks.append(f"The weakest isolation level at which it vanishes is {level.value}.")
        if not self.violation.minimal:
            remarks.append("Fewer requests, or a schedule shown earlier, break the rule too.")
        return list(dict.fromkeys(remarks))

    @property
    def places(self) -> Places:
        return Places.of(self.violation.trace.steps)

    @property
    def culprit(self) -> Span:
        """The one line to point at: the last write to a table of the rule."""
        tables = scope_of(self.invariant, self.system).tables
        events = [event for scene in self.scenes for event in scene.step.events]
        writes = [event for event in events if any(change.table in tables for change in event.changes)]
        return writes[-1].span if writes else self.scenes[-1].step.span


def tell(violation: Violation, invariant: Invariant, system: System) -> Story:
    trace = violation.trace
    history = follow_rows(trace, system.schema)
    # What comes after a reader's own next write to the row is better told as having seen that write.
    edges = tuple(each for each in trace.edges if each.seen or not history.own_writes_between(each, trace))
    violation = replace(violation, trace=replace(trace, edges=edges))
    return Story(
        system,
        invariant,
        violation,
        history,
        tuple(_aggregates(violation, history, invariant, system)),
        tuple(_callers(violation)),
        scenes_of(violation, history, invariant, system),
    )


def _aggregates(violation: Violation, history: History, invariant: Invariant, system: System) -> Iterator[Aggregate]:
    trace = violation.trace
    involved = {table for table, rows in trace.initial.items() if rows} | set(scope_of(invariant, system).tables)
    for event in (event for step in trace.steps for event in step.events):
        involved.update(event.tables, (change.table for change in event.changes))
    free, watched = free_columns(violation.conditions), columns_read(invariant.rule, system.schema)
    for service in system.services.values():
        # A table that is an aggregate by itself needs no heading of its own.
        groups = {f"Aggregate {name}, in service": each for name, each in service.aggregates.items() if each != (name,)}
        groups["Service"] = tuple(name for name, each in service.aggregates.items() if each == (name,))
        for heading, members in groups.items():
            if tables := tuple(table for table in members if table in involved):
                lines = [
                    f"{label}: {_initial_row(row, system.schema[table], free.get(label, set()), watched)}"
                    for table in tables
                    for label, row in history.initial(table).items()
                ]
                lines += [f"{table}: no rows" for table in tables if not trace.initial.get(table)]
                yield Aggregate(f"{heading} {service.name}", tables, tuple(lines))


def _initial_row(row: Row, table: Table, free: set[str], watched: frozenset[Place]) -> str:
    """Where any value would do, the key and the rule's columns still show theirs, since the story uses them."""
    cells, unbound = [], []
    for column in table.columns:
        if column.name not in free or column.name in table.primary_key:
            cells.append(cell_text(row, column))
        elif (table.name, column.name) in watched:
            cells.append(f"{cell_text(row, column)} (free)")
        else:
            unbound.append(column.name)
    return _with_free(cells, unbound, "column")


def _callers(violation: Violation) -> Iterator[Caller]:
    for index, request in enumerate(violation.trace.requests):
        variables = [each.variable for each in used_inputs(request)]
        free = [each.name for each in variables if (index, each.name) in violation.conditions.free_inputs]
        bound = [f"{v.name}={show_value(request.inputs[v.name], v.type)}" for v in variables if v.name not in free]
        title = f"Request {index + 1}: {request.functionality.name}"
        yield Caller(title, _with_free(bound, free, "input") or "no inputs")


def _with_free(bound: list[str], free: list[str], noun: str) -> str:
    named = free if len(free) <= _NAMED_FREE else [counted(len(free), noun)]
    return "; ".join(part for part in (", ".join(bound), f"free: {', '.join(named)}" * bool(free)) if part)
