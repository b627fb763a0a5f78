"""From the work of requests to a network of timed automata.

Every question is put as a deadline on some work. A client chooses one question, starts its process and waits. Each
callee and each task under a time limit is a process of its own, and a caller that gives up drops all the processes
below it. So one process runs at a time, and those at one depth share a clock.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import assert_never

from invcheck.commands.deadlines.durations import Timings
from invcheck_java.timing import work as w
from invcheck_timed import Location, Model, Template, Text, Transition

CLIENT = "Client"
_MOST_PROCESSES = 300  # For one question.


class TooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Question:
    name: str  # An identifier that no other question has. It names the location in which the client waits.
    title: str  # Of the process that does the work.
    work: w.Work
    deadline: int
    strict: bool = False  # The work must be done before the deadline, and not at it.
    bounded: bool = False  # Every wait and loop in the work has a limit.

    @property
    def in_time(self) -> str:
        return f"A[] {CLIENT}.{self.name} imply elapsed {'<' if self.strict else '<='} {self.deadline}"

    @property
    def formulas(self) -> list[str]:
        return [self.in_time, *[f"{CLIENT}.{self.name} --> {CLIENT}.Done"] * self.bounded]


class Names:
    """Makes distinct identifiers of any texts."""

    def __init__(self, *taken: str) -> None:
        self._seen = Counter(taken)

    def new(self, text: str) -> str:
        stem = re.sub(r"^(?=\d|$)", "n", re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_"))
        self._seen[stem] += 1
        return stem if self._seen[stem] == 1 else self.new(f"{stem}_{self._seen[stem]}")


def build_model(questions: Sequence[Question], timings: Timings) -> Model:
    network = _Network(timings)
    waiting, transitions = [], []
    for question in questions:
        network.room = _MOST_PROCESSES
        name = network.add(question.title, question.work, depth=0, droppable=False)
        waiting.append(Location(question.name))
        transitions += [
            Transition("Start", question.name, synchronisation=Text(f"{name}_request!")),
            Transition(question.name, "Done", synchronisation=Text(f"{name}_reply?")),
        ]
    client = Template(
        CLIENT, (Location("Start", committed=True), *waiting, Location("Done")), "Start", tuple(transitions)
    )
    templates = [client, *(process.template() for process in network.processes)]
    depths = 1 + max((process.depth for process in network.processes), default=0)
    declarations = [
        "// Times are in milliseconds.",
        f"clock elapsed, step[{depths}];",
        f"broadcast chan give_up[{depths}];",
        *(f"chan {process.name}_request, {process.name}_reply;" for process in network.processes),
        *(f"const int {name} = {value};" for name, value in network.constants.values()),
    ]
    system = f"system {', '.join(template.name for template in templates)};"
    formulas = [Text(formula) for question in questions for formula in question.formulas]
    return Model(Text("\n".join(declarations)), tuple(templates), Text(system), tuple(formulas))


@dataclass
class _Network:
    timings: Timings
    processes: list["_Process"] = field(default_factory=list)
    constants: dict[object, tuple[str, int]] = field(default_factory=dict)
    names: Names = field(default_factory=lambda: Names(CLIENT))
    room: int = 0

    def add(self, title: str, work: w.Work, depth: int, droppable: bool) -> str:
        self.room -= 1
        if self.room < 0:
            raise TooLargeError
        process = _Process(self, self.names.new(f"{title[:1].upper()}{title[1:]}"), depth, droppable)
        self.processes.append(process)
        process.serve(work)
        return process.name

    def constant(self, key: object, title: str, value: int) -> str:
        """Name a timing. One setting is one constant however often it is used, so that `--mutants` varies it as one."""
        if key not in self.constants:
            self.constants[key] = self.names.new(title), value
        return self.constants[key][0]

    def setting(self, setting: w.Setting, what: str) -> str:
        file = setting.span.path.rpartition("/")[2].partition(".")[0]
        return self.constant((setting, what), f"{what}_{file}_{setting.span.line}", setting.value)


class _Process:
    """One automaton, built from its end: `_before` makes the locations for some work, given the one that follows it."""

    def __init__(self, network: _Network, name: str, depth: int, droppable: bool) -> None:
        self.network, self.name, self.depth, self.droppable = network, name, depth, droppable
        self.clock = f"step[{depth}]"
        self.locations = {"Idle": Location("Idle")}
        self.transitions: list[Transition] = []
        self.declarations: list[str] = []
        self.names = Names("Idle")

    def template(self) -> Template:
        declarations = Text("\n".join(self.declarations))
        locations, transitions = tuple(self.locations.values()), tuple(reversed(self.transitions))
        return Template(self.name, locations, "Idle", transitions, declarations=declarations)

    def serve(self, work: w.Work) -> None:
        end = self._instant()
        self._edge(end, "Idle", channel=f"{self.name}_reply!")
        self._edge("Idle", self._before(work, end), channel=f"{self.name}_request?")

    def _before(self, work: w.Work, then: str) -> str:
        network, timings = self.network, self.network.timings
        match work:
            case w.Steps(parts):
                for part in reversed(parts):
                    then = self._before(part, then)
                return then
            case w.Either(options):
                choice = self._instant()
                for start in dict.fromkeys(self._before(option, then) for option in options):
                    self._edge(choice, start)
                return choice
            case w.Breaker(body):
                return self._before(w.Either((body, w.NOTHING)), then)
            case w.Pause(time, what):
                return self._wait(f"Waiting {what}", network.setting(time, "wait"), then)
            case w.Remote(label, _, connect, read):
                limit = network.setting(read, "read") if read else None
                if callee := timings.follows(work):
                    then = self._call(f"Calling {label}", callee.name, callee, limit, then)
                else:
                    then = self._wait(f"Reading {label}", limit, then)
                if timings.states(work.callee):
                    return then
                limit = network.setting(connect, "connect") if connect else None
                return self._wait(f"Connecting {label}", limit, then)
            case w.Limited(body, time):
                return self._call("Waiting for task", f"{self.name} task", body, network.setting(time, "limit"), then)
            case w.Repeated(body, rounds):
                return self._loop(body, rounds or timings.loop, (), then)
            case w.Retried(body, attempts, waits):
                return self._loop(body, attempts.value, waits, then)
            case w.Transaction(body) | w.Leased(body):
                return self._before(body, then)
            case w.Operation(service=service, body=body):
                then = self._before(body, then)
                if service not in timings.services:
                    return then
                least, greatest = timings.services[service]
                return self._wait("Working", network.constant(service, f"greatest_{service}", greatest), then, least)
            case w.Statement() | w.Lock() | w.Unread() | w.Detached():
                return then
            case _:
                assert_never(work)

    def _loop(self, body: w.Work, most: int | None, waits: Sequence[int], then: str) -> str:
        """Run the body once, and then perhaps again, up to a number of times."""
        start, end = self._instant(), self._instant()
        first = again = self._before(body, end)
        self._edge(end, then)
        if most is None:
            self._edge(end, first)
            return self._edge(start, first)
        counter = self.names.new("attempt" if waits else "round")
        self.declarations.append(f"int[0,{most}] {counter};")
        if any(waits):
            self.declarations.append(f"const int {counter}_wait[{len(waits)}] = {{{', '.join(map(str, waits))}}};")
            again = self._wait("Backing off", f"{counter}_wait[{counter} - 2]", first)
        self._edge(end, again, guard=f"{counter} < {most}", update=f"{counter}++")
        return self._edge(start, first, update=f"{counter} = 1")

    def _call(self, title: str, callee: str, work: w.Work, limit: str | None, then: str) -> str:
        name = self.network.add(callee, work, self.depth + 1, self.droppable or limit is not None)
        waiting = self._timed(title, limit)
        self._edge(waiting, then, channel=f"{name}_reply?")
        if limit:
            self._edge(waiting, then, guard=f"{self.clock} >= {limit}", channel=f"give_up[{self.depth}]!")
        return self._edge(self._instant(), waiting, channel=f"{name}_request!")

    def _wait(self, title: str, limit: str | None, then: str, least: int = 0) -> str:
        return self._edge(self._timed(title, limit), then, guard=f"{self.clock} >= {least}" if least else "")

    def _timed(self, title: str, limit: str | None) -> str:
        name = self.names.new(title)
        self.locations[name] = Location(name, Text(f"{self.clock} <= {limit}" if limit else ""))
        if self.droppable:
            callers = Text(f"caller : int[0,{self.depth - 1}]")
            self.transitions.append(Transition(name, "Idle", synchronisation=Text("give_up[caller]?"), select=callers))
        return name

    def _instant(self) -> str:
        """Make a location that is left at once. Timelines leave out those whose names start with an underscore."""
        name = f"_{len(self.locations)}"
        self.locations[name] = Location(name, committed=True)
        return name

    def _edge(self, source: str, target: str, guard: str = "", channel: str = "", update: str = "") -> str:
        updates = [update, f"{self.clock} = 0" if self.locations[target].invariant.text else ""]
        assignment = Text(", ".join(filter(None, updates)))
        self.transitions.append(Transition(source, target, Text(guard), Text(channel), assignment))
        return source
