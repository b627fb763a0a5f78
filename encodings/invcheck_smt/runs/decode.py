"""A model, read back as a witness."""

from collections.abc import Collection, Iterator

from invcheck_ir.statements import Failure
from invcheck_ir.values import Row, Type
from invcheck_ir.witness import Move, Request, Witness
from invcheck_smt.isolation.order import Instant, Point
from invcheck_smt.relational import tables
from invcheck_smt.relational.cells import literal
from invcheck_smt.relational.initial import Initial
from invcheck_smt.runs.ledger import Crash, Ending, Execution, Expiry
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.model import Model


def decode(run: Run, model: Model, horizon: Instant, filled: Collection[str]) -> Witness:
    """The run up to the horizon, with the initial rows of the `filled` tables."""
    requests = tuple(
        Request(each, {i.variable.name: inputs.value(i.variable).in_model(model) for i in each.inputs})
        for each, inputs in zip(run.functionalities, run.inputs, strict=True)
    )
    timed = [(point, move) for point, move in _moves(run, model) if model.holds(horizon(point))]
    timed.sort(key=lambda pair: place(pair[0], model))
    choices = {key: cell.in_model(model) for key, cell in run.ledger.choices.items()}
    return Witness(initial_rows(run.initial, model, filled), requests, tuple(move for _, move in timed), choices)


def initial_rows(initial: Initial, model: Model, filled: Collection[str]) -> dict[str, tuple[Row, ...]]:
    rows = {
        name: [row for row in initial.rows(name) if model.holds(row.present)]
        for name in initial.slots
        if name in filled
    }
    return {name: tuple(_row(row, model) for row in present) for name, present in rows.items() if present}


def place(point: Point, model: Model) -> tuple[int, int, int]:
    """Sorts points into the order in which they run."""
    return model.number(point.time), point.lane.rank, point.index


def _row(row: tables.Row, model: Model) -> Row:
    return {column.name: row(column.name).in_model(model) for column in row.slot.table.columns}


def _moves(run: Run, model: Model) -> Iterator[tuple[Point, Move]]:
    for event in run.ledger.events:
        if not model.holds(event.active):
            continue
        if not isinstance(event, Execution):
            crash, expires = isinstance(event, Crash), isinstance(event, Expiry)
            yield event.point, Move(event.thread, event.position, crash=crash, expires=expires)
            continue
        now = model.number(event.now.value) if event.now else 0
        if (attempt := event.attempt) and model.holds(attempt.waits):
            holders = (other.thread for other, when in run.locks.blockers(attempt, attempt.start) if model.holds(when))
            yield attempt.start, Move(event.thread, event.position, waits_for=next(holders, event.thread), now=now)
        blank = literal(run.terms, None, Type.INT)
        order = (
            tuple(
                tuple(event.ordered.cell(row, column, blank).in_model(model) for column in range(event.columns))
                for row in range(model.number(event.ordered.count))
            )
            if event.ordered
            else ()
        )
        yield (
            event.point,
            Move(
                event.thread,
                event.position,
                abort=Failure(model.number(event.abort)),
                skipped=tuple(
                    (row.slot.table.name, _row(row, model)) for when, row in event.passed_over if model.holds(when)
                ),
                generated=tuple({name: cell.in_model(model) for name, cell in row.items()} for row in event.generated),
                now=now,
                order=order,
                version=_commits_before(event.past, run, model) if event.past else None,
            ),
        )


def _commits_before(instant: Instant, run: Run, model: Model) -> int:
    endings = (event for event in run.ledger.events if isinstance(event, Ending))
    return sum(model.holds(instant(each.point) & each.commits) for each in endings)
