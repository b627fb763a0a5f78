"""One pass over a body: its variables become terms, and its statements become points, reads and writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.expr import Contended, Lock, Op, Select
from invcheck_ir.passes.named_locks import table_lock
from invcheck_ir.program import AsOf, Assume, Choose, Cut, End, Execute, Isolation, Let, Origin, Send, Touch
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure, Insert, outputs_of
from invcheck_ir.system import Fault
from invcheck_ir.values import Type
from invcheck_ir.walk import find, uses
from invcheck_ir.witness import Delivery
from invcheck_smt.isolation.history import Stretch
from invcheck_smt.isolation.locking import LockingAccess
from invcheck_smt.isolation.locks import Attempt
from invcheck_smt.isolation.order import Instant, Lane, Point
from invcheck_smt.isolation.plan import Strand
from invcheck_smt.relational.access import Access
from invcheck_smt.relational.cells import Cell, known
from invcheck_smt.relational.statements import Call, Effect
from invcheck_smt.relational.tables import VERSION, Database, Write, Written
from invcheck_smt.relational.unknowns import Role
from invcheck_smt.relational.variables import Variables
from invcheck_smt.runs.ledger import Allocation, Crash, Ending, Execution, Expiry, Touching
from invcheck_smt.runs.stage import Stage
from invcheck_smt.runs.stores import Visit
from invcheck_smt.runs.transactions import Connection
from invcheck_smt.solver.terms import Sort, Term


@dataclass(frozen=True)
class Start:
    """A thread that is ready to be encoded."""

    strand: Strand
    variables: Variables
    when: Term
    fork: Point | None


@dataclass(eq=False)
class _Sitting:
    """Statements of an atomic transaction that share a point, and see each other's writes directly."""

    stretch: Stretch
    database: Database


@dataclass(frozen=True)
class _Place:
    """Where in the schedule a statement runs, and what it sees there."""

    start: Point
    waits: Term
    stretch: Stretch  # Its point is where the statement finishes.
    access: Access
    past: Instant | None = None


class ThreadEncoder:
    def __init__(self, stage: Stage, lane: Lane, start: Start) -> None:
        self.stage = stage
        self.terms = stage.terms
        self.variables = start.variables
        self._lane = lane
        self._strand = start.strand
        self._owner = f"request {start.strand.thread.request + 1}"
        self._started = self._alive = start.when
        self._visits: list[Visit] = []
        self._connections: dict[int, Connection] = defaultdict(partial(Connection, stage))
        self._sitting: _Sitting | None = None
        self._vacant: Point | None = None  # A point that a clock made, which the next atomic statement shares.
        self._unplaced: list[tuple[Term, bool]] = []  # Assumptions that bind the next point.
        self._starts: list[Start] = []

    def encode(self) -> Iterator[Start]:
        """Yields the threads that its messages start."""
        for position, instruction in enumerate(self._strand.body):
            match instruction:
                case Let(target, value):
                    self.variables.cells[target.name] = self.variables.value(value)
                case Choose():
                    self._choose(instruction)
                case Assume(condition):
                    self._assume(self._alive.implies(self.variables.value(condition).is_true), instruction.loop)
                case _ if (guard := self._alive & self.variables.value(instruction.guard).is_true) is self.terms.false:
                    if isinstance(instruction, Execute):
                        self.variables.skip(instruction)
                case Execute():
                    self._execute(position, instruction, guard)
                case End():
                    self._end(position, self._connections[instruction.connection], guard, instruction.commit)
                case Cut():
                    self._cut(position, guard, instruction.crashes)
                case Send():
                    self._send(instruction, guard)
                case Touch():
                    self._touch(position, instruction, guard)
        self._abandon_entries()
        if self._unplaced or not self._lane.points:
            self._point()
        yield from self._starts

    def _point(self, glued: Term | None = None) -> Point:
        atomic = self.terms.any(connection.atomic for connection in self._connections.values())
        point = self.stage.order.extend(self._lane, atomic if glued is None else glued)
        for condition, loop in self._unplaced:
            (self.stage.ledger.loops if loop else self.stage.ledger.assumed).append((point, condition))
        self._unplaced, self._sitting, self._vacant = [], None, None
        return point

    def _here(self) -> Point:
        return self._lane.points[-1] if self._lane.points else self._point()

    def _moment(self) -> Point:
        """A point for reading a clock or a sequence, which the next atomic statement shares."""
        if not self._sitting and not self._vacant:
            self._vacant = self._point()
        return self._here()

    def _assume(self, condition: Term, loop: bool) -> None:
        """It binds an open atomic transaction. What was committed before stands, whatever the request does next."""
        ledger = self.stage.ledger
        if self._sitting or self._vacant:
            (ledger.loops if loop else ledger.assumed).append((self._here(), condition))
            return
        atomic = self.terms.any(connection.atomic for connection in self._connections.values())
        if atomic is not self.terms.false:
            (ledger.loops if loop else ledger.assumed).append((self._here(), atomic.implies(condition)))
        self._unplaced.append((condition, loop))

    def _choose(self, choose: Choose) -> None:
        name, label = f"{self._strand.name}.{choose.target.name}", f"{choose.label} of {self._owner}"
        if choose.origin is Origin.FRESH and choose.target.type is Type.TEXT:
            cell = self.stage.uuid()
        elif choose.origin in (Origin.FRESH, Origin.SEQUENCE):
            cell = self.stage.unknown(name, choose.target.type, Role.KEY, label)
            self.stage.ledger.serials.append(cell.value)
            if choose.origin is Origin.SEQUENCE:
                self.stage.ledger.allocations.append(Allocation(choose.label, self._moment(), cell.value))
        elif choose.origin is Origin.TIMEOUT:
            allowed = Fault.TIMEOUT in self.stage.system.faults
            cell = known(self.stage.new_fault() if allowed else self.terms.false)
        elif choose.origin is Origin.CLOCK:
            cell = self.stage.clock(name, label, self._moment())
        else:
            cell = self.stage.unknown(name, choose.target.type, Role.CHOICE, label)
        self.variables.cells[choose.target.name] = self.stage.ledger.choices[
            self._strand.thread, choose.target.name
        ] = cell

    def _end(self, position: int, connection: Connection, guard: Term, commit: bool) -> None:
        active = guard & (connection.open | connection.lost)
        if active is not self.terms.false:
            point = self._here() if all(stretch.atomic for stretch in connection.stretches) else self._point()
            commits = guard & connection.open if commit else self.terms.false
            self.stage.ledger.events.append(
                Ending(self._strand.thread, position, point, active, commits, connection.wrote)
            )
            connection.end(point, guard, commit)
        connection.lost &= ~guard
        self._sitting = self._vacant = None

    def _cut(self, position: int, guard: Term, crashes: bool) -> None:
        for connection in self._connections.values():
            if not all(stretch.atomic for stretch in connection.stretches):
                connection.yield_to_others(guard)
        if crashes and Fault.CRASH in self.stage.system.faults and not self._strand.is_duplicate:
            crash = guard & self.stage.new_fault()
            holds_locks = not all(
                each.atomic for connection in self._connections.values() for each in connection.stretches
            )
            point = self._point() if holds_locks else self._here()
            self.stage.ledger.events.append(Crash(self._strand.thread, position, point, crash))
            for connection in self._connections.values():
                connection.end(point, crash, commit=False)
            self._alive &= ~crash
        self._sitting = self._vacant = None

    def _touch(self, position: int, touch: Touch, guard: Term) -> None:
        stage, thread = self.stage, self._strand.thread
        point = self._point(glued=self.terms.false)
        visit = stage.stores.visit(f"{self._strand.name}.{touch.name}", touch, point, guard, self.variables)
        self._visits.append(visit)
        stage.ledger.events.append(Touching(thread, position, point, guard))
        stage.ledger.waits.append((point, guard.implies(self.variables.value(touch.awaits).is_true)))
        if touch.leased and Fault.EXPIRY in stage.system.faults:
            moment = stage.order.observer("of the expiry")
            expires = visit.writes & stage.new_fault() & moment.follows(point)
            visit.lapses.append((moment, expires))
            stage.ledger.events.append(Expiry(thread, position, moment, expires))

    def _abandon_entries(self) -> None:
        """What the thread owns is removed some time after its end, and so are its leases if it has crashed."""
        crashed = self.terms.false if self._alive is self._started else ~self._alive
        leased = self._visits if crashed is not self.terms.false else ()
        abandoned = {each: crashed for each in leased if each.touch.leased}
        abandoned |= {each: self.terms.true for each in self._visits if each.touch.owned}
        if abandoned:
            point = self._point()
            self.stage.ledger.events.append(Touching(self._strand.thread, len(self._strand.body), point, self._started))
            for visit, when in abandoned.items():
                visit.lapses.append((point, when))

    def _send(self, send: Send, guard: Term) -> None:
        first = self._strand.deliveries.get(Delivery(send.name))
        if first is None:
            return
        point = self._point() if send.key else self._here()
        self._starts.append(Start(first, Variables(self.terms, self.variables), guard, point))
        if send.key:
            self.stage.ledger.messages.append((send.channel, self.variables.value(send.key), guard, point, first.lane))
        if second := self._strand.deliveries.get(Delivery(send.name, duplicate=True)):
            self._starts.append(
                Start(second, Variables(self.terms, self.variables), guard & self.stage.new_fault(), point)
            )

    def _execute(self, position: int, execute: Execute, guard: Term) -> None:
        stage, terms, statement = self.stage, self.terms, execute.sql.statement
        name = f"{self._strand.name}.{execute.name}"
        connection = self._connections[execute.connection]
        runs = guard & ~connection.lost
        for other in self._connections.values():
            if other is not connection and not all(stretch.atomic for stretch in other.stretches):
                other.yield_to_others(guard)
        place = self._place(name, execute, connection, runs)
        stretch, access = place.stretch, place.access

        now = stage.clock(f"{name}.now", f"the time of {self._owner}", place.start) if uses(statement, Op.NOW) else None
        call = Call(name, execute, access, self.variables.arguments(execute), now)
        effect = stage.perform(call, self._strand.slots.get(execute.name, ()), stretch.point, self._owner)

        none = terms.const(int(Failure.NONE))
        deadlocked, abort = self._aborts(name, execute, place)
        failure = abort.eq(none).pick(effect.failure, abort)
        succeeds = runs & failure.eq(none)
        failure = guard.pick(connection.lost.pick(terms.const(int(Failure.ABORTED)), failure), none)
        self.variables.define(execute, failure, succeeds.pick(effect.count, terms.const(0)), effect.rows)
        self._keep(effect, stretch, succeeds, connection)

        attempt = None
        if isinstance(access, LockingAccess):
            outcome = runs, place.waits, deadlocked, ~abort.eq(none), succeeds
            attempt = Attempt(name, self._strand.thread, place.start, stretch, access.claims, *outcome)
            stage.locks.attempts.append(attempt)
        sized = effect.offered or (effect.rows if outputs_of(statement) else None)
        if sized:
            stage.ledger.room.append((stretch.point, runs.implies(sized.count.le(terms.const(execute.width)))))
        inserted = statement.rows[0] if effect.offered and isinstance(statement, Insert) else None
        stage.ledger.ranks.append(effect.ranks)
        stage.ledger.events.append(
            Execution(
                self._strand.thread,
                position,
                stretch.point,
                guard,
                execute,
                begins=runs & ~connection.open,
                abort=runs.pick(abort, none),
                writes=[write for write in effect.writes if isinstance(write, Write)],
                ordered=sized,
                columns=len(inserted or outputs_of(statement)),
                generated=self._generated(execute, effect, place.start),
                now=now,
                attempt=attempt,
                passed_over=access.passed_over if isinstance(access, LockingAccess) else (),
                past=place.past,
            )
        )
        self._go_on(execute, place, effect, runs, succeeds, abort)

    def _place(self, name: str, execute: Execute, connection: Connection, runs: Term) -> _Place:
        stage, never = self.stage, self.terms.false
        service = stage.system.service_of(execute)
        interleaves = service is not None and service.name in stage.plan.locking
        if execute.as_of is not AsOf.NOW or (interleaves and table_lock(execute.sql.statement)):
            point = self._point()
            past = None if execute.as_of is AsOf.NOW else connection.past(name, execute, runs, point)
            view = stage.history.view(name, past or point.follows, self._lane)
            return _Place(point, never, connection.begin(point, atomic=not interleaves), Access(view), past)
        if interleaves:
            start, waits, stretch = self._interleaved(name, execute, connection)
            return _Place(start, waits, stretch, connection.access(name, execute, runs, start, waits, stretch))
        sitting = self._sit(name, connection)
        if not service and stage.system.dialect is Dialect.POSTGRES:  # Even a query of no table takes the snapshot.
            connection.snapshot(runs, sitting.stretch.point)
        return _Place(sitting.stretch.point, never, sitting.stretch, Access(sitting.database))

    def _generated(self, execute: Execute, effect: Effect, start: Point) -> list[dict[str, Cell]]:
        """For each row that a statement may insert, the values that the database picks."""
        statement = execute.sql.statement
        given = statement.columns if isinstance(statement, Insert) else ()
        rows = {slot: {c: cell for c, cell in row.items() if c not in given} for slot, row in effect.added.items()}
        self.stage.ledger.allocations += (
            Allocation((slot.table.name, column), start, cell.value)
            for slot, row in rows.items()
            for column, cell in row.items()
            if slot.table.column(column).type is Type.INT
        )
        return list(rows.values())

    def _go_on(self, execute: Execute, place: _Place, effect: Effect, runs: Term, succeeds: Term, abort: Term) -> None:
        """Note what a statement has made of its transaction."""
        stage, terms, stretch = self.stage, self.terms, place.stretch
        connection, service = self._connections[execute.connection], stage.system.service_of(execute)
        connection.open |= runs
        if not stretch.atomic and not place.past:
            stage.exclusion.use_tables(execute.sql.statement, stretch, succeeds)
        if stage.system.isolation_of(execute) is Isolation.SERIALIZABLE:
            if not service or service.name not in stage.plan.porous:
                connection.atomic |= runs if service or not stage.plan.locking else terms.false
            elif effect.writes and stage.system.dialect is not Dialect.MYSQL:  # There, locks do it all.
                changes = terms.any(write.when for write in effect.writes)
                connection.note_serial_write(service.name, stretch, succeeds & changes)
        if stage.system.dialect is Dialect.POSTGRES:
            connection.end(stretch.point, runs & ~succeeds, commit=False)
            connection.lost |= runs & ~succeeds
        else:
            fatal = terms.any(abort.eq(terms.const(int(each))) for each in (Failure.DEADLOCK, Failure.SERIALIZATION))
            connection.end(stretch.point, runs & fatal, commit=False)

    def _sit(self, name: str, connection: Connection) -> _Sitting:
        if self._sitting is None or self._sitting.stretch.connection is not connection:
            point = self._vacant or self._point()
            database = self.stage.history.view(name, point.follows, self._lane, connection)
            self._sitting, self._vacant = _Sitting(connection.begin(point, atomic=True), database), None
        return self._sitting

    def _interleaved(self, name: str, execute: Execute, connection: Connection) -> tuple[Point, Term, Stretch]:
        """Where the statement starts, whether it waits, and where it finishes."""
        system, statement = self.stage.system, execute.sql.statement
        serializable = system.isolation_of(execute) is Isolation.SERIALIZABLE
        locks = (
            not isinstance(statement, Select)
            or any(find(statement, Lock))
            or (serializable and system.dialect is Dialect.MYSQL)
        )
        # A serializable transaction that is atomic and has not yielded is simply run later, as a retry would be.
        service = system.service_of(execute)
        atomic = serializable and not (service and service.name in self.stage.plan.porous)
        may_wait = self.terms.const(locks and len(self.stage.plan.changes) > 1) & (
            connection.yielded if atomic else self.terms.true
        )
        start = self._point()
        if may_wait is self.terms.false:
            return start, may_wait, connection.begin(start, atomic=False)
        waits = may_wait & self.terms.var(f"{name} waits", Sort.BOOL)
        return start, waits, connection.begin(self._point(glued=~waits), atomic=False)

    def _aborts(self, name: str, execute: Execute, place: _Place) -> tuple[Term, Term]:
        """Whether the statement is the victim of a deadlock, and the `Failure` that other transactions cause it."""
        terms, statement, access, stretch, waits = (
            self.terms,
            execute.sql.statement,
            place.access,
            place.stretch,
            place.waits,
        )
        abort = terms.const(int(Failure.NONE))
        if (lock := table_lock(statement)) and lock.contended is Contended.FAIL:
            is_refused = partial(self.stage.exclusion.is_refused, statement, stretch.point)
            abort = terms.promise(f"{name} is refused", Sort.BOOL, is_refused).pick(
                terms.const(int(Failure.LOCKED)), abort
            )
        if not isinstance(access, LockingAccess):
            return terms.false, abort
        holds_locks = len(self._lane.points) > 2 or len(access.claims.rows) + len(access.claims.changes) > 1
        deadlocked = (
            terms.var(f"{name} loses a deadlock", Sort.BOOL)
            if waits is not terms.false and holds_locks
            else terms.false
        )
        aborts = [(deadlocked, Failure.DEADLOCK), *access.aborts]
        if len(self._connections) > 1 or access.claims.is_impatient:
            refused = terms.promise(
                f"{name} is refused a lock", Sort.BOOL, partial(self.stage.locks.is_refused, stretch)
            )
            aborts.append((refused, Failure.LOCKED))
        for when, failure in reversed(aborts):
            abort = when.pick(terms.const(int(failure)), abort)
        return deadlocked, abort

    def _keep(self, effect: Effect, stretch: Stretch, succeeds: Term, connection: Connection) -> None:
        """Add the statement's writes to the history."""
        terms, one = self.terms, self.terms.const(1)
        writes = [replace(write, when=succeeds & write.when) for write in effect.writes]
        for write in writes:
            stretch.writes.append(write)
            connection.wrote |= write.when
            if isinstance(write, Write) and write.slot in effect.added:
                self.stage.history.births.setdefault(write.slot, (write.when, effect.added[write.slot]))
            if isinstance(write, Write) and not stretch.atomic:
                stretch.writes.append(Write(write.slot, write.when, {VERSION: known(one)}, {VERSION: one}))
        self.stage.ledger.storable.append((stretch.point, succeeds.implies(terms.all(effect.fits))))
        if self._sitting and writes:
            self._sitting.database = Written(self._sitting.database, writes, effect.added)
