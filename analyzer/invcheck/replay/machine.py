"""The interpreter: runs the threads of some requests against an engine, one move at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from invcheck.replay.engine import Call, Engine, LeftOutError, ReplayError, Result
from invcheck.replay.fresh import Fresh, plain_value
from invcheck.replay.runner import Runner
from invcheck.replay.steps import Recorder, Transaction, describe
from invcheck.replay.stores import Stores
from invcheck_ir.entries import HOLDER
from invcheck_ir.evaluate import evaluate
from invcheck_ir.program import AsOf, Choose, Cut, End, Execute, Isolation, Origin, Send, Touch, executions, touches
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure, Insert
from invcheck_ir.system import Fault, System
from invcheck_ir.trace import Action, Choice, Outcome, Shown
from invcheck_ir.values import Value
from invcheck_ir.witness import Delivery, Move, Request, Thread, Witness

_FATAL = {Failure.DEADLOCK: "deadlock", Failure.SERIALIZATION: "serialization failure"}


@dataclass(eq=False)
class _Running:
    thread: Thread
    handler: str
    runner: Runner
    given: dict[str, Value]  # The variables that it started with, for a second delivery.
    transactions: dict[int, Transaction] = field(default_factory=dict)  # The open ones, by connection.
    waiting: Call | None = None
    crashed: bool = False


class Machine:
    def __init__(self, system: System, witness: Witness, engine: Engine, on_commit: Callable[[], None]) -> None:
        self.recorder = Recorder()
        self.places: list[tuple[int, int]] = []  # The step and event of each statement that the engine has finished.
        self.requests = tuple(_with_all_inputs(request) for request in witness.requests)
        self._system = system
        self._choices = witness.choices
        self._engine = engine
        self._on_commit = on_commit
        self._fresh = Fresh(system.schema, engine.committed)
        self._stores = Stores()
        self._mixed = _mixed_services(system, self.requests)
        self._clock = 0
        self._faulted = False
        self._numbers = count()  # Of transactions, and of the steps that belong to none.
        self._threads: dict[Thread, _Running] = {}
        for number, request in enumerate(self.requests):
            functionality = request.functionality
            if not evaluate(functionality.precondition, request.inputs):
                raise LeftOutError(f"the inputs of {functionality.name} break its precondition")
            self._add(Thread(number), functionality.handler, Runner(functionality.body, dict(request.inputs)))

    def follow(self, moves: Sequence[Move]) -> None:
        last = {(move.thread, move.position): move for move in moves if not move.expires}
        for move in moves:
            running = self._reach(move.thread)
            if running and move.expires:
                self._expire(running, move.position)
            elif running:
                # A statement that waits is already on its way, so it needs the values of the move that finishes it.
                self._run(running, replace(last[move.thread, move.position], waits_for=move.waits_for))

    def finish(self) -> None:
        """Run every thread to its end, and every message in the order of sending."""
        while unfinished := [each for each in self._threads.values() if each.runner.position < len(each.runner.body)]:
            self._run(unfinished[0], Move(unfinished[0].thread, len(unfinished[0].runner.body)))

    def _add(self, thread: Thread, handler: str, runner: Runner) -> None:
        self._threads[thread] = _Running(thread, handler, runner, dict(runner.variables))

    def _reach(self, thread: Thread) -> _Running | None:
        """Run the senders of a message until it is sent. None if it turns out not to be."""
        if thread not in self._threads and thread.path:
            delivery = thread.path[-1]
            sender = Thread(thread.request, thread.path[:-1])
            if delivery.duplicate:
                path = (*sender.path, Delivery(delivery.send)) if delivery.send else sender.path
                if first := self._reach(Thread(thread.request, path)):
                    self._fault(Fault.DUPLICATE)
                    self._add(thread, first.handler, Runner(first.runner.body, dict(first.given), duplicate=True))
            elif running := self._reach(sender):
                for position, instruction in enumerate(running.runner.body):
                    if isinstance(instruction, Send) and instruction.name == delivery.send:
                        self._run(running, Move(sender, position))
        return self._threads.get(thread)

    def _fault(self, fault: Fault) -> None:
        if self._faulted or fault not in self._system.faults:
            raise ReplayError(f"the run has a {fault.value} that is not allowed")
        self._faulted = True

    def _run(self, running: _Running, goal: Move) -> None:
        runner = running.runner
        while effect := runner.next_effect(goal.position, partial(self._choose, running)):
            move = goal if runner.position == goal.position else Move(running.thread, runner.position, now=self._clock)
            match effect:
                case Execute() if move.waits_for:
                    self._block(running, effect, move)
                    return
                case Execute():
                    runner.receive(effect, self._execute(running, effect, move))
                case End() if effect.connection in running.transactions:
                    self._end(running.transactions.pop(effect.connection), effect.commit, effect.span, effect.reason)
                case Cut() if move.crash:
                    self._crash(running, effect.span)
                    return
                case Cut():
                    for transaction in running.transactions.values():
                        transaction.paused = True
                case Touch():
                    self._record(running, effect.store, self._stores.touch(running.thread, effect, runner.variables))
                case Send(name, _, handler, body):
                    thread = Thread(running.thread.request, (*running.thread.path, Delivery(name)))
                    self._add(thread, handler, Runner(body, dict(runner.variables)))
            runner.position += 1
        if goal.position == len(runner.body):
            self._stores.abandon(running.thread, running.crashed)

    def _record(self, running: _Running, store: str, action: Action) -> None:
        if action.fault or not action.text.startswith("_"):  # That marks a model's own bookkeeping.
            self.recorder.action(running.thread, running.handler, store, next(self._numbers), action)

    def _expire(self, running: _Running, position: int) -> None:
        touch = running.runner.body[position]
        assert isinstance(touch, Touch)
        self._fault(Fault.EXPIRY)
        for subject in self._stores.expire(running.thread, touch):
            self._record(running, touch.store, Action(touch.span, f"the lease on {subject}", fault=Fault.EXPIRY))

    def _choose(self, running: _Running, choose: Choose) -> Value:
        kind, thread = choose.target.type, running.thread
        value = self._choices.get((thread, choose.target.name))
        if choose.origin is Origin.TIMEOUT:
            if value:
                self._fault(Fault.TIMEOUT)
                self._record(running, "the network", Action(choose.span, choose.label, fault=Fault.TIMEOUT))
            return bool(value)
        if choose.origin is Origin.CLOCK:
            value = self._clock if value is None else value
            self._clock = max(self._clock, int(value))
        elif value is None:
            value = self._fresh.value(kind) if choose.origin in (Origin.FRESH, Origin.SEQUENCE) else plain_value(kind)
        if choose.label != HOLDER[0]:  # A report names a lock's holder by its request.
            self.recorder.chose(thread, Choice(choose.origin, Shown(choose.label, value, kind), choose.span))
        return value

    def _block(self, running: _Running, execute: Execute, move: Move) -> None:
        transaction = self._transaction(running, execute)
        if not running.waiting:
            running.waiting = self._call(running, execute, move, transaction)
        self._engine.block(transaction.number, running.waiting)
        self.recorder.event(transaction, describe(execute, running.waiting, Result(), move.waits_for))

    def _execute(self, running: _Running, execute: Execute, move: Move) -> Result:
        transaction = self._transaction(running, execute)
        call = running.waiting or self._call(running, execute, move, transaction)
        running.waiting = None
        if transaction.lost:
            result = Result(Failure.ABORTED)
            self.recorder.event(transaction, describe(execute, call, result))
            return result
        result = self._engine.execute(transaction.number, call)
        if isinstance(execute.sql.statement, Insert):
            self._fresh.check(execute.sql.statement, call.generated, result)
        self._fresh.note(result)
        self.places.append(self.recorder.event(transaction, describe(execute, call, result)))
        if result.failure and self._system.dialect is Dialect.POSTGRES:
            self._end(transaction, False, execute.span, _FATAL.get(result.failure, "a statement failed"))
            transaction.lost = True
        elif result.failure in _FATAL:
            self._end(running.transactions.pop(execute.connection), False, execute.span, _FATAL[result.failure])
        return result

    def _call(self, running: _Running, execute: Execute, move: Move, transaction: Transaction) -> Call:
        self._clock = max(self._clock, move.now)
        statement = execute.sql.statement
        generated = move.generated
        if isinstance(statement, Insert):
            generated = self._fresh.keys(statement, max(execute.width, len(statement.rows)), generated)
        call = Call(execute.sql, running.runner.arguments(execute), transaction.isolation, move.now, generated)
        version = {AsOf.NOW: None, AsOf.REPLICA: move.version, AsOf.START: 0}[execute.as_of]
        return replace(call, order=move.order, skipped=move.skipped, abort=move.abort, version=version)

    def _transaction(self, running: _Running, execute: Execute) -> Transaction:
        """The transaction in which a statement is about to run."""
        if execute.connection not in running.transactions:
            running.transactions[execute.connection] = Transaction(next(self._numbers), running.thread, running.handler)
        transaction = running.transactions[execute.connection]
        if not transaction.service and (service := self._system.service_of(execute)):
            transaction.service, transaction.isolation = service.name, self._system.isolation_of(execute)
        for other in running.transactions.values():
            other.paused |= other is not transaction
        self._resume(transaction)
        return transaction

    def _resume(self, transaction: Transaction) -> None:
        atomic = transaction.isolation is Isolation.SERIALIZABLE and not (transaction.paused or transaction.lost)
        if atomic and transaction.interrupted and transaction.service not in self._mixed:
            raise ReplayError(f"a serializable transaction of {transaction.handler} is interleaved")
        transaction.interrupted = transaction.paused = False
        if transaction.service and not transaction.lost:
            for running in self._threads.values():
                for other in running.transactions.values():
                    other.interrupted |= other.thread != transaction.thread and other.service == transaction.service

    def _end(self, transaction: Transaction, commit: bool, span: Span, reason: str) -> None:
        if transaction.lost:
            return
        self._resume(transaction)
        self._engine.end(transaction.number, commit)
        if commit:
            self.recorder.end(transaction, span, Outcome.COMMITTED)
            self._on_commit()
        else:
            self.recorder.end(transaction, span, Outcome.ROLLED_BACK, reason)

    def _crash(self, running: _Running, span: Span) -> None:
        self._fault(Fault.CRASH)
        while running.transactions:
            _, transaction = running.transactions.popitem()
            transaction.paused = True
            self._end(transaction, False, span, "crash")
        running.crashed = True
        self.recorder.crash(running.thread)
        running.runner.position = len(running.runner.body)


def _mixed_services(system: System, requests: Sequence[Request]) -> set[str]:
    """Those whose serializable transactions need not be atomic: beside weaker ones, or beside steps outside SQL."""
    bodies = [request.functionality.body for request in requests]
    if any(any(touches(body)) for body in bodies):
        return set(system.services)
    weak = (
        each for body in bodies for each in executions(body) if system.isolation_of(each) is not Isolation.SERIALIZABLE
    )
    return {service.name for service in map(system.service_of, weak) if service}


def _with_all_inputs(request: Request) -> Request:
    variables = (each.variable for each in request.functionality.inputs)
    return replace(
        request, inputs={each.name: request.inputs.get(each.name, plain_value(each.type)) for each in variables}
    )
