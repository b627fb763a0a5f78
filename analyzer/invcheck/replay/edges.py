"""Finds the writes that make a difference to other threads' statements.

Each statement is run again with one write undone, if it saw it, or applied, if it missed it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from invcheck.replay.engine import Call, Database, ReplayError, Result, changed
from invcheck.replay.statements import View
from invcheck.replay.versions import Observation
from invcheck_ir.footprint import statement_footprint, tables_of
from invcheck_ir.schema import Schema
from invcheck_ir.trace import Change, Edge, Step
from invcheck_ir.witness import Thread

Place = tuple[int, int]
Rerun = Callable[[Call, View], Result]


@dataclass(frozen=True)
class _Write:
    place: Place
    version: int  # The first committed version that has it.
    identity: int
    change: Change


def find_edges(
    schema: Schema,
    steps: Sequence[Step],
    statements: Mapping[Place, Observation],
    commits: Mapping[int, int],
    rerun: Rerun,
) -> tuple[Edge, ...]:
    """For each statement and row, the latest write that it saw and the first that it missed."""
    writes: dict[int, list[_Write]] = defaultdict(list)
    for place, statement in statements.items():
        if statement.transaction in commits:
            for identity, change in statement.result.changes:
                writes[identity].append(_Write(place, commits[statement.transaction], identity, change))
    edges = []
    for place, statement in statements.items():
        tables = tables_of(statement_footprint(statement.call.sql.statement, schema).reads)
        for of_row in writes.values():
            others = [
                write
                for write in of_row
                if write.change.table in tables and _concurrent(steps[write.place[0]].thread, steps[place[0]].thread)
            ]
            overlapping = [write for write in others if _overlap(steps, write.place, place)]
            for seen, found in (
                (True, _seen(statement, others, rerun)),
                (False, _missed(statement, overlapping, rerun)),
            ):
                if write := next(found, None):
                    edges.append(Edge(write.place, place, seen, write.change))
    return tuple(edges)


def _concurrent(one: Thread, other: Thread) -> bool:
    """False for a thread and itself, and for a thread and a message that comes from it."""
    shorter, longer = sorted((one.path, other.path), key=len)
    if one.request != other.request or longer[: len(shorter)] != shorter:
        return True
    return shorter != longer and not longer[len(shorter)].send


def _overlap(steps: Sequence[Step], write: Place, read: Place) -> bool:
    """Of two requests, one that was over before the other began has not missed anything of it."""
    writer, reader = (steps[place[0]].thread.request for place in (write, read))
    requests = [step.thread.request for step in steps]
    return len(set(requests)) > 2 or reader in requests[requests.index(writer) :]


def _seen(statement: Observation, writes: list[_Write], rerun: Rerun) -> Iterator[_Write]:
    view = statement.view
    for write in reversed(writes):
        if write.version <= statement.latest_version:
            undo = Change(write.change.table, write.change.after, write.change.before)
            snapshot = view.snapshot
            if write.version <= statement.snapshot_version:
                snapshot = _with(snapshot, write.identity, undo, only_in_place=True)
            latest = _with(view.latest, write.identity, undo, only_in_place=True)
            if _differs(statement, replace(view, snapshot=snapshot, latest=latest), rerun, _effect):
                yield write


def _missed(statement: Observation, writes: list[_Write], rerun: Rerun) -> Iterator[_Write]:
    view = statement.view
    for write in writes:
        if write.version > statement.snapshot_version:
            snapshot, latest = (_with(each, write.identity, write.change) for each in (view.snapshot, view.latest))
            # A row that is inserted later may have the identity that this statement's own insert would take.
            view = View(snapshot, latest, max(view.next_identity, write.identity + 1))
            if _differs(statement, view, rerun, _answer):
                yield write


def _with(database: Database, identity: int, change: Change, only_in_place: bool = False) -> Database:
    """Make a change, leaving the row's other columns alone, and if `only_in_place` those that were written since."""
    row = database.get(change.table, {}).get(identity)
    if change.before is None or change.after is None:
        return changed(database, {identity: change})
    if row is None:
        return database
    moved = {
        column: change.after[column]
        for column, old in change.before.items()
        if old != change.after[column] and (row[column] == old or not only_in_place)
    }
    return changed(database, {identity: replace(change, after={**row, **moved})})


def _differs(statement: Observation, view: View, rerun: Rerun, aspect: Callable[[Result], object]) -> bool:
    if statement.call.abort:
        return False
    try:
        return aspect(rerun(statement.call, view)) != aspect(statement.result)
    except ReplayError:  # No database could be in that state.
        return False


def _answer(result: Result) -> object:
    """What the application gets back."""
    return result.failure, result.count, result.rows


def _effect(result: Result) -> object:
    """The answer, and the values written and overwritten."""
    written = [
        {column: (old, change.after[column]) for column, old in change.before.items() if old != change.after[column]}
        if change.before and change.after
        else change.after
        for _, change in result.changes
    ]
    return _answer(result), written
