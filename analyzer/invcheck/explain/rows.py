"""Follows each row through a trace, under the label that the conditions use: `students#1`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from invcheck_ir.schema import Schema
from invcheck_ir.trace import Change, Conditions, Edge, Outcome, Trace
from invcheck_ir.values import Row


@dataclass(frozen=True)
class Version:
    """A row at some point of a run."""

    table: str
    row: Row
    deleted: bool = False
    pending: bool = False  # Its transaction has not committed yet.


State = Mapping[str, Version]  # By label.


@dataclass(frozen=True)
class History:
    states: tuple[State, ...]  # Before the first step, and then after each.
    labels: Mapping[tuple[int, int, int], str]  # Of the row behind each change, by step, event and change.

    def initial(self, table: str) -> dict[str, Row]:
        return {label: version.row for label, version in self.states[0].items() if version.table == table}

    def row_of(self, edge: Edge, trace: Trace) -> str:
        changes = trace.steps[edge.write[0]].events[edge.write[1]].changes
        return self.labels[(*edge.write, changes.index(edge.change))]

    def own_writes_between(self, edge: Edge, trace: Trace) -> list[tuple[int, int]]:
        """Where the thread that missed a write has itself written that row, after its read and before that write."""
        row, reader = self.row_of(edge, trace), trace.steps[edge.read[0]].thread
        return [
            (step, event)
            for (step, event, _), label in self.labels.items()
            if label == row and edge.read < (step, event) < edge.write and trace.steps[step].thread == reader
        ]

    def label_of(self, table: str, row: Row) -> str:
        """The label of a row that is committed at the end."""
        for state in reversed(self.states):
            for label, version in state.items():
                if version == Version(table, row):
                    return label
        return table


def row_label(table: str, index: int) -> str:
    return f"{table}#{index + 1}"


def free_columns(conditions: Conditions) -> dict[str, set[str]]:
    """By the label of an initial row, the columns whose values do not matter."""
    free: dict[str, set[str]] = {}
    for table, index, column in conditions.free_cells:
        free.setdefault(row_label(table, index), set()).add(column)
    return free


def follow_rows(trace: Trace, schema: Schema) -> History:
    """Inserted rows are numbered on from the initial ones."""
    committed = {
        row_label(table, index): Version(table, row)
        for table in schema
        for index, row in enumerate(trace.initial.get(table, ()))
    }
    counts = Counter(version.table for version in committed.values())
    pending: dict[int, dict[str, Version]] = {}  # By transaction.
    states, labels = [dict(committed)], {}
    for index, step in enumerate(trace.steps):
        own = pending.setdefault(step.transaction, {})
        for position, event in enumerate(step.events):
            unchanged = committed | own  # One statement changes a row once, though it may give it another's key.
            for number, change in enumerate(event.changes):
                label = next(_candidates(change, unchanged, schema), None)
                if label is None:
                    label = row_label(change.table, counts[change.table])
                    counts[change.table] += 1
                unchanged.pop(label, None)
                labels[index, position, number] = label
                own[label] = Version(change.table, change.after or change.before or {}, change.after is None, True)
        if step.outcome is Outcome.COMMITTED:
            committed |= {label: Version(each.table, each.row, each.deleted) for label, each in own.items()}
        if step.outcome in (Outcome.COMMITTED, Outcome.ROLLED_BACK):
            del pending[step.transaction]
        if step.crashed:
            for earlier in trace.steps[: index + 1]:
                if earlier.thread == step.thread:
                    pending.pop(earlier.transaction, None)
        states.append(committed | {label: each for writes in pending.values() for label, each in writes.items()})
    return History(tuple(states), labels)


def _candidates(change: Change, rows: State, schema: Schema) -> Iterator[str]:
    if change.before is not None:
        key = schema[change.table].primary_key or tuple(change.before)
        for label, each in rows.items():
            if each.table == change.table and not each.deleted and all(each.row[c] == change.before[c] for c in key):
                yield label
