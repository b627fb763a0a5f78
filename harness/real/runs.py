"""Sends requests to a running application, decides which thread takes each step, and logs what happens.

A step is a statement, a commit or a rollback. Each thread pauses before it takes one. When no thread can move without
being released, one of the paused is picked. A thread that waits for a lock, or has yet to receive a message, says
nothing, so silence stands for it. A wrong guess there changes which run is seen, but every run is a real one.
"""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection

from harness.real.databases import Database, Rows
from harness.real.jvm import PATIENCE, Jvm, Message
from harness.real.stacks import HarnessError

_BLOCKED = 0.25  # Seconds of silence after which a request is taken to wait for a lock.


@dataclass(frozen=True)
class Statement:
    connection: str
    sql: str
    count: int  # The rows affected, or -1 if it returned rows.
    error: str  # The SQLSTATE and the vendor's code, as in "23505:0"; empty if it worked.


@dataclass(frozen=True)
class End:
    connection: str
    committed: bool
    rows: Rows  # All that is committed just after it.


@dataclass(frozen=True)
class Sent:
    topic: str
    value: str


@dataclass(frozen=True)
class Response:
    request: str
    status: int
    exception: str  # The class of the exception that the handler threw, if it did.


Log = list[Statement | End | Sent | Response]


@dataclass
class Schedule:
    """Which of the paused threads goes on at each point where there are several. Past its end, the first does."""

    picks: list[int] = field(default_factory=list)
    options: list[int] = field(default_factory=list)  # How many there were at each such point so far.

    def pick(self, options: int) -> int:
        if options == 1:
            return 0
        self.options.append(options)
        if len(self.picks) < len(self.options):
            self.picks.append(0)
        return self.picks[len(self.options) - 1] % options


def all_schedules() -> Iterator[Schedule]:
    """Every schedule, depth first. Each must be run before the next is asked for."""
    schedule = Schedule()
    while True:
        yield schedule
        unfinished = [at for at, options in enumerate(schedule.options) if schedule.picks[at] + 1 < options]
        if not unfinished:
            return
        last = unfinished[-1]
        schedule = Schedule([*schedule.picks[:last], schedule.picks[last] + 1])


@dataclass(frozen=True)
class Running:
    jvm: Jvm
    database: Database
    port: int

    def run(self, requests: Sequence[str], schedule: Schedule | None = None, linger: float = 0) -> Log:
        """Run requests side by side, each written as "METHOD /path?query" and perhaps a JSON body.

        With no schedule no thread is held. `linger` is how many seconds background work may take to show itself.
        """
        run = _Run(self, schedule, linger)
        for request in requests:
            run.begin(request)
        run.finish()
        return run.log


class _Run:
    def __init__(self, application: Running, schedule: Schedule | None, linger: float) -> None:
        self.log: Log = []
        self._application = application
        self._jvm = application.jvm
        self._schedule = schedule
        self._linger = linger
        self._unanswered = 0
        self._paused: set[str] = set()
        self._seen: list[str] = []  # Threads in order of their first step, which names them alike in every run.

    def begin(self, request: str) -> None:
        self._unanswered += 1
        threading.Thread(target=self._request, args=(request,), daemon=True).start()
        if self._schedule:
            self._settle(1)

    def finish(self) -> None:
        self._settle(_BLOCKED)
        while self._schedule and self._paused:
            paused = sorted(self._paused, key=self._seen.index)
            thread = paused[self._schedule.pick(len(paused))]
            self._paused.remove(thread)
            self._jvm.release(thread)
            self._settle(_BLOCKED)

    def _settle(self, blocked: float) -> None:
        """Take messages until every thread is paused, finished or silent."""
        while True:
            hung = self._unanswered > 0 and not self._paused
            busy = self._unanswered > len(self._paused)
            message = self._jvm.receive(PATIENCE if hung else max(self._linger, blocked if busy else 0))
            if message:
                self._take(message)
            elif hung:
                raise HarnessError(f"a request hangs after {self.log[-1:]}")
            else:
                return

    def _take(self, message: Message) -> None:
        match message.kind, message.fields:
            case "next", () if self._schedule:
                self._paused.add(message.thread)
                self._seen.append(message.thread)
            case "next", ():
                self._jvm.release(message.thread)
            case "commit" | "rollback", (connection,):
                self.log.append(End(connection, message.kind == "commit", self._application.database.rows()))
                self._jvm.release(message.thread)
            case "statement", (connection, sql, count, error):
                self.log.append(Statement(connection, " ".join(sql.split()), int(count), error))
            case "send", (topic, value):
                self.log.append(Sent(topic, value))
            case "response", (request, status, exception):
                self._unanswered -= 1
                self.log.append(Response(request, int(status), exception))
            case _:
                raise HarnessError(f"unexpected {message}")

    def _request(self, request: str) -> None:
        method, path, *body = request.split(" ", 2)
        with closing(HTTPConnection("127.0.0.1", self._application.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, "".join(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read()
        exception = json.loads(text).get("exception", "") if response.status == 500 else ""
        self._jvm.messages.put(Message("response", fields=(request, str(response.status), exception)))
