"""The dependency cycles of a replayed run, and Adya's names for them. Nothing here needs a solver."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from itertools import combinations, pairwise, permutations, product

from invcheck.explain.origins import origin_of
from invcheck.explain.rows import follow_rows
from invcheck.replay import ReplayError, replay
from invcheck_ir.footprint import statement_footprint
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Statement, Update
from invcheck_ir.system import System
from invcheck_ir.trace import Change, Edge, Event, Outcome, Trace
from invcheck_ir.witness import Witness
from invcheck_smt.questions.cycles import FINISHED, Link, increments

Place = tuple[int, int]  # A step, and an event within it.


class Name(Enum):
    """Where a run has several cycles, the first of these that it has is the most telling."""

    LOST_UPDATE = "lost update"
    DIRTY_WRITE = "dirty write"
    DIRTY_READ = "dirty read"
    READ_SKEW = "read skew"
    WRITE_SKEW = "write skew"
    PHANTOM = "phantom"
    OTHER = "other"


@dataclass(frozen=True)
class Arc:
    """A dependency: in an equivalent serial order, the request of `earlier` would come before that of `later`."""

    link: Link
    earlier: Place
    later: Place
    row: str  # Its label: "stock#1".
    columns: tuple[str, ...]  # Those that the write changes; none for an insert or a delete.


@dataclass(frozen=True)
class Cycle:
    name: Name
    arcs: tuple[Arc, ...]  # Each leads to the request from which the next one starts.


@dataclass(frozen=True)
class _Write:
    place: Place
    row: str
    columns: tuple[str, ...]


def name_anomaly(system: System, witness: Witness, trace: Trace) -> str:
    """What makes an interleaved run unlike a serial one.

    A run that stops at the commit that breaks a rule may have no cycle yet, so its requests are then left to finish.
    """
    arcs = _arcs(trace, system.schema)
    cycles = _cycles(trace, arcs)
    if not cycles and any(arc.link is Link.SEEN for arc in arcs):
        return Name.DIRTY_READ.value  # Of the work of a request that had not finished.
    with suppress(ReplayError):
        cycles = cycles or cycles_of(replay(system, FINISHED, witness), system.schema)
    return (cycles[0].name if cycles else Name.OTHER).value


def cycles_of(trace: Trace, schema: Schema) -> list[Cycle]:
    """The most telling first."""
    return _cycles(trace, _arcs(trace, schema))


def _cycles(trace: Trace, arcs: Sequence[Arc]) -> list[Cycle]:
    between: dict[tuple[int, ...], list[Arc]] = defaultdict(list)
    for arc in arcs:
        between[_request(trace, arc.earlier), _request(trace, arc.later)].append(arc)
    for size in range(2, len(trace.requests) + 1):
        cycles = [
            Cycle(_name(trace, chosen), chosen)
            for ring in permutations(range(len(trace.requests)), size)
            if ring[0] == min(ring)
            for chosen in product(*(between[hop] for hop in pairwise((*ring, ring[0]))))
        ]
        if cycles:
            return sorted(cycles, key=lambda cycle: list(Name).index(cycle.name))
    return []


def _name(trace: Trace, arcs: Sequence[Arc]) -> Name:
    links = {arc.link for arc in arcs}
    if Link.MISSED not in links:
        return Name.DIRTY_READ if Link.SEEN in links else Name.DIRTY_WRITE
    one_row = len({arc.row for arc in arcs}) == 1
    one_value = {column for column in arcs[0].columns if one_row and all(column in arc.columns for arc in arcs)}
    if one_value and Link.SEEN not in links:
        # Where each only adds to the value, nothing is lost, though each acted on what the other then changed.
        adds = all(one_value <= increments(_statement(trace, arc.later)) for arc in arcs)
        return Name.WRITE_SKEW if adds else Name.LOST_UPDATE
    for missed, seen in permutations(arcs, 2):
        # It saw one write of a value, and missed the same request's next.
        if one_value and (missed.link, seen.link) == (Link.MISSED, Link.SEEN) and seen.earlier < missed.later:
            return Name.DIRTY_READ
    if any(arc.link is Link.MISSED and not (arc.columns and _event(trace, arc.earlier).count) for arc in arcs):
        return Name.PHANTOM
    if links == {Link.MISSED}:
        return Name.WRITE_SKEW
    return Name.OTHER if Link.OVERWRITTEN in links else Name.READ_SKEW


def _arcs(trace: Trace, schema: Schema) -> list[Arc]:
    """Reads are known from the trace's edges: replay ran each statement again with a write undone or applied."""
    history = follow_rows(trace, schema)
    arcs, rewritten = [], set()
    for first, second in combinations(_committed_writes(trace, history.labels), 2):
        shared = tuple(column for column in first.columns if column in second.columns)
        if first.row == second.row and (shared or not first.columns or not second.columns):
            rewritten.add((first.place, second.place, first.row))
            commuting = increments(_statement(trace, first.place)) & increments(_statement(trace, second.place))
            if not shared or not commuting.issuperset(shared):
                arcs.append(Arc(Link.OVERWRITTEN, first.place, second.place, first.row, shared))
    overwritten = {(arc.earlier, arc.later, arc.row) for arc in arcs}
    for edge in trace.edges:
        row = history.row_of(edge, trace)
        if not edge.seen:
            # Adya's dependencies are direct: the next version after the one that was read may be the reader's own.
            if not any((own, edge.write, row) in overwritten for own in history.own_writes_between(edge, trace)):
                arcs.append(Arc(Link.MISSED, edge.read, edge.write, row, _changed(edge.change)))
        elif (edge.write, edge.read, row) not in rewritten and (link := _link_of_seen(trace, edge, schema)):
            arcs.append(Arc(link, edge.write, edge.read, row, _changed(edge.change)))
    return [arc for arc in arcs if _request(trace, arc.earlier) != _request(trace, arc.later)]


def _committed_writes(trace: Trace, labels: Mapping[tuple[int, int, int], str]) -> Iterator[_Write]:
    committed = {step.transaction for step in trace.steps if step.outcome is Outcome.COMMITTED}
    for (step, event, number), row in labels.items():
        if trace.steps[step].transaction in committed:
            yield _Write((step, event), row, _changed(_event(trace, (step, event)).changes[number]))


def _changed(change: Change) -> tuple[str, ...]:
    before, after = change.before, change.after
    return tuple(column for column in before if before[column] != after[column]) if before and after else ()


def _link_of_seen(trace: Trace, edge: Edge, schema: Schema) -> Link | None:
    """An UPDATE that stores the very value that it finds reads nothing, and loses an update if it had missed it."""
    statement, written = _statement(trace, edge.read), {(edge.change.table, name) for name in _changed(edge.change)}
    if not isinstance(statement, Update) or not written:
        return Link.SEEN
    footprint, reader = statement_footprint(statement, schema), _request(trace, edge.read)
    missed = any(not e.seen and e.write == edge.write and _request(trace, e.read) == reader for e in trace.edges)
    if missed and _event(trace, edge.read).count and written & footprint.writes:
        return Link.OVERWRITTEN
    return Link.SEEN if written & footprint.reads else None


def _statement(trace: Trace, place: Place) -> Statement:
    return origin_of(trace, trace.steps[place[0]], _event(trace, place)).sql.statement


def _event(trace: Trace, place: Place) -> Event:
    return trace.steps[place[0]].events[place[1]]


def _request(trace: Trace, place: Place) -> int:
    return trace.steps[place[0]].thread.request
