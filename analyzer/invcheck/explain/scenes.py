"""The steps of a trace in words: what each statement returned, changed, saw and missed."""

from collections.abc import Iterator
from dataclasses import dataclass

from invcheck.explain.origins import came_from
from invcheck.explain.rows import History
from invcheck.explain.terminal import Tone
from invcheck.explain.wording import counted
from invcheck.results import Violation
from invcheck_ir.entries import HOLDER
from invcheck_ir.footprint import columns_read
from invcheck_ir.program import AsOf, Isolation, executions
from invcheck_ir.schema import Column
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure, Update
from invcheck_ir.system import Fault, Invariant, System
from invcheck_ir.trace import Action, Change, Conditions, Edge, Event, Outcome, Shown, Step, Trace
from invcheck_ir.values import Row, show_value

_FEW = 3  # Of more statements, choices or returned columns than this, only those that matter are shown.
_FEW_COLUMNS = 6  # A wider row is cut short.
_FAILURES = {
    Failure.UNIQUE: "duplicate key",
    Failure.CONSTRAINT: "it violates a constraint",
    Failure.DATA: "data error",
    Failure.ABORTED: "its transaction is already aborted",
    Failure.SERIALIZATION: "serialization failure",
    Failure.DEADLOCK: "deadlock",
    Failure.LOCKED: "the row is locked",
}
_PAST = {
    AsOf.REPLICA: "reads a replica, which may be behind",
    AsOf.START: "ran before these requests, to fill the cache",
}
_FAULTS = {Fault.TIMEOUT: "is lost or late (FAULT)", Fault.EXPIRY: "runs out (FAULT)"}


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = Tone.PLAIN
    starts: tuple[int, ...] = ()  # Which of the trace's edges start here, at a write.
    ends: tuple[int, ...] = ()  # Which end here, at a read.


@dataclass(frozen=True)
class Statement:
    span: Span
    sql: str
    notes: tuple[Note, ...]
    notable: bool  # It uses a table of the rule, or does more than return rows.


@dataclass(frozen=True)
class Scene:
    number: int  # Counted from 1.
    step: Step
    opening: tuple[Note, ...]
    statements: tuple[Statement, ...]
    ending: tuple[Note, ...]
    continues: int | None  # The step that its transaction last ran in.
    method: str = ""  # The application's method that it runs in.

    @property
    def whole(self) -> bool:
        """Whether it is a whole local transaction."""
        return self.continues is None and self.step.outcome in (Outcome.COMMITTED, Outcome.ROLLED_BACK)

    @property
    def where(self) -> str:
        """Its service, and the level there if that lets statements interleave; or the store that its actions use."""
        if self.step.actions:
            return self.step.service
        weak = self.step.isolation is not Isolation.SERIALIZABLE
        return f"service {self.step.service or 'none'}" + f", {self.step.isolation.value}" * weak

    @property
    def title(self) -> str:
        return f"request {self.step.thread.request + 1}: {self.method or self.step.handler}, in {self.where}"

    def abridged(self) -> tuple[list[Statement], list[Note]]:
        """The statements to show where room is short, and the notes that follow them."""
        few = len(self.statements) <= _FEW
        shown = [each for each in self.statements if few or each.notable] or list(self.statements[:1])
        hidden = len(self.statements) - len(shown)
        omission = [Note(f"({counted(hidden, 'other statement')})", Tone.FAINT)] if hidden else []
        return shown, [*omission, *self.ending]


def scenes_of(violation: Violation, history: History, invariant: Invariant, system: System) -> tuple[Scene, ...]:
    watched = columns_read(invariant.rule, system.schema)
    narrator = _Narrator(violation.trace, violation.conditions, history, system, watched)
    return tuple(narrator.scene(index) for index in range(len(violation.trace.steps)))


def cell_text(row: Row, column: Column) -> str:
    return f"{column.name}={show_value(row[column.name], column.type)}"


def shown_text(shown: Shown, between: str = "=") -> str:
    return f"{shown.label}{between}{show_value(shown.value, shown.type)}"


@dataclass(frozen=True)
class _Narrator:
    trace: Trace
    conditions: Conditions
    history: History
    system: System
    watched: frozenset[tuple[str, str]]  # The columns that the rule reads.

    def scene(self, index: int) -> Scene:
        step = self.trace.steps[index]
        earlier = (n for n in range(index, 0, -1) if self.trace.steps[n - 1].transaction == step.transaction)
        continues = next(earlier, None)
        opening = [Note(f"continues the transaction of step {continues}", Tone.FAINT)] if continues else []
        if step.duplicate:
            opening.append(Note("FAULT: it runs for a message that is delivered twice", Tone.CAUTION))
        opening += self._choices(step)
        statements = tuple(self._statement((index, position)) for position in range(len(step.events)))
        notable = [event for event, statement in zip(step.events, statements, strict=True) if statement.notable]
        earlier_steps = (each for each in self.trace.steps[index::-1] if each.transaction == step.transaction)
        latest = (event for each in earlier_steps for event in reversed(each.events))
        method = next((event.method for event in (*notable, *latest) if event.method), step.handler)
        statements += tuple(Statement(each.span, each.text, tuple(_acted(each, step)), True) for each in step.actions)
        return Scene(index + 1, step, tuple(opening), statements, tuple(_ending(step)), continues, method)

    def _statement(self, at: tuple[int, int]) -> Statement:
        event = self.trace.steps[at[0]].events[at[1]]
        edges = list(enumerate(self.trace.edges))
        notes = [*self._result(event), *(self._reading(number, edge) for number, edge in edges if edge.read == at)]
        for position, change in enumerate(event.changes):
            starts = tuple(number for number, edge in edges if edge.write == at and self._position(edge) == position)
            notes.append(Note(self._change(change, self.history.labels[(*at, position)]), Tone.CHANGE, starts))
        watched = any(table in event.tables for table, _ in self.watched)
        notable = watched or any(note.tone is not Tone.PLAIN for note in notes)
        return Statement(event.span, event.sql, tuple(notes), notable)

    def _choices(self, step: Step) -> Iterator[Note]:
        """Of many, only those that the conditions name."""
        named = [c for c in step.choices if any(c.shown.label in each for each in self.conditions.relations)]
        shown = step.choices if len(step.choices) <= _FEW else named
        yield from (Note(f"{shown_text(each.shown, ' = ')} ({each.origin.value})") for each in shown)
        if free := len(step.choices) - len(shown):
            yield Note(f"({counted(free, 'random, clock or unknown value')}, free)", Tone.FAINT)

    def _result(self, event: Event) -> Iterator[Note]:
        if event.waits_for:
            yield Note(f"WAITS for a lock that request {event.waits_for.request + 1} holds", Tone.CAUTION)
        elif event.failure:
            yield Note(f"FAILS: {_FAILURES[event.failure]}", Tone.CAUTION)
        elif not event.writes:
            if event.as_of is not AsOf.NOW:
                yield Note(_PAST[event.as_of], Tone.CAUTION)
            yield from [Note(f"returns {self._returned(row, event)}") for row in event.rows] or [Note("returns no row")]
        elif not event.changes:
            same = f"matches {counted(event.count, 'row')}, and stores the values that are there already"
            yield Note(same if event.count else "changes no row")

    def _returned(self, row: tuple[Shown, ...], event: Event) -> str:
        """A wide row leaves out the columns whose values were free at first, unless the rule reads them."""
        free = {(table, column) for table, _, column in self.conditions.free_cells} - self.watched
        kept = [each for each in row if len(row) <= _FEW or all((t, each.label) not in free for t in event.tables)]
        # A computed column is labelled by its expression, which the statement has just shown.
        cells = [shown_text(each) if each.label.isidentifier() else show_value(each.value, each.type) for each in kept]
        return _row_text(cells[:_FEW_COLUMNS], len(row))

    def _position(self, edge: Edge) -> int:
        """Which of its statement's changes an edge is about."""
        return self.trace.steps[edge.write[0]].events[edge.write[1]].changes.index(edge.change)

    def _reading(self, number: int, edge: Edge) -> Note:
        label = self.history.row_of(edge, self.trace)
        kind = "insert" if edge.change.before is None else "delete" if edge.change.after is None else "update"
        write = f"{kind} of {label} in step {edge.write[0] + 1}"
        if edge.seen and self._is_blind(edge):
            return Note(f"overwrites the {write}", Tone.CAUTION, ends=(number,))
        if edge.seen:
            return Note(f"sees the {write}", Tone.GOOD, ends=(number,))
        transaction = self.trace.steps[edge.write[0]].transaction
        open_still = any(step.transaction == transaction for step in self.trace.steps[edge.read[0] :])
        timing = "later " if edge.write > edge.read else "uncommitted " if open_still else ""
        return Note(f"misses the {timing}{write}", Tone.BAD, ends=(number,))

    def _is_blind(self, edge: Edge) -> bool:
        """Whether a statement replaces the values of an update without reading any of them."""
        step, change = self.trace.steps[edge.read[0]], edge.change
        event = step.events[edge.read[1]]
        if not (change.before and change.after and event.writes and event.count):
            return False
        written = {(change.table, name) for name, old in change.before.items() if old != change.after[name]}
        body = self.trace.requests[step.thread.request].functionality.body
        statements = [each.sql.statement for each in executions(body) if came_from(event, each)]
        return bool(statements) and all(
            isinstance(each, Update) and written.isdisjoint(columns_read(each, self.system.schema))
            for each in statements
        )

    def _change(self, change: Change, label: str) -> str:
        table, before, after = self.system.schema[change.table], change.before, change.after
        if after is None:
            return f"deletes {label}"
        columns = [column for column in table.columns if not column.hidden]
        if before is None:
            wide = len(columns) > _FEW_COLUMNS
            kept = [
                cell_text(after, column)
                for column in columns
                if not wide or column.name in table.primary_key or (table.name, column.name) in self.watched
            ]
            return f"inserts {label}: {_row_text(kept, len(columns))}"
        differences = [
            f"{column.name} {' → '.join(show_value(row[column.name], column.type) for row in (before, after))}"
            for column in columns
            if before[column.name] != after[column.name]
        ]
        return f"updates {label}: {', '.join(differences) or 'no value differs'}"


def _row_text(cells: list[str], width: int) -> str:
    return ", ".join(
        [*cells, counted(width - len(cells), "more column" if cells else "column")] if len(cells) < width else cells
    )


def _acted(action: Action, step: Step) -> Iterator[Note]:
    """What an action outside SQL found and left."""
    found, stored = ({each.label: each for each in fields or ()} for fields in (action.found, action.stored))
    other = action.writer if action.writer != step.thread else None
    if action.fault:
        yield Note(_FAULTS[action.fault], Tone.CAUTION)
    elif HOLDER[0] in stored:
        yield Note("holds the lock", Tone.CHANGE)
    elif HOLDER[0] in found and action.stored is not None:
        yield Note("releases the lock", Tone.CHANGE)
    elif HOLDER[0] in found:
        yield Note(f"finds that request {(other or step.thread).request + 1} holds the lock", Tone.CAUTION)
    else:
        if action.found is not None:
            source = f", as request {other.request + 1} left it" if other else ""
            yield Note(f"finds {_entry_text(action.found)}{source}", Tone.GOOD if other else Tone.PLAIN)
        if action.stored is not None:
            yield Note(f"leaves {_entry_text(action.stored)}", Tone.CHANGE)


def _entry_text(fields: tuple[Shown, ...]) -> str:
    """A field whose name starts with an underscore is the model's own bookkeeping."""
    cells = [shown_text(each) for each in fields if not each.label.startswith("_")]
    return _row_text(cells[:_FEW_COLUMNS], len(cells)) or "no value"


def _ending(step: Step) -> Iterator[Note]:
    if step.outcome is Outcome.COMMITTED:
        yield Note("commits", Tone.FAINT)
    elif step.outcome is Outcome.ROLLED_BACK:
        yield Note("ROLLS BACK" + f": {step.reason}" * bool(step.reason), Tone.CAUTION)
    elif step.outcome is Outcome.OPEN:
        yield Note("its transaction stays open", Tone.FAINT)
    if step.crashed:
        yield Note("FAULT: it crashes here, and the rest never runs", Tone.CAUTION)
