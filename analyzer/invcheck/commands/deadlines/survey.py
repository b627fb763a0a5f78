"""Runs the command on a model or on an application, and holds what it found."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from invcheck.commands.deadlines import findings
from invcheck.commands.deadlines.durations import Duration, Timings
from invcheck.commands.deadlines.findings import Kind, Obligation, RetryChain
from invcheck.commands.deadlines.networks import Names, Question, TooLargeError, build_model
from invcheck.project import Project
from invcheck_ir import system
from invcheck_ir.footprint import columns_read, functionality_footprint, tables_of
from invcheck_ir.program import Functionality, Send, instructions
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_java.timing import read_operations
from invcheck_java.timing import work as w
from invcheck_sql import suggest
from invcheck_timed import Answer, Model, Mutants, Trace, check, instantiate, mutate, read_model

_LARGEST_FILE = 20 * 2**20
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Finding:
    obligation: Obligation
    duration: Duration
    trace: Trace | None  # There is none if the network was too large.


@dataclass(frozen=True)
class Application:
    operations: tuple[tuple[w.Operation, Duration], ...]
    findings: tuple[Finding, ...]
    deadlines: dict[str, bool | None]  # Whether each of the manifest's is met.
    retries: tuple[RetryChain, ...]
    unread: tuple[Diagnostic, ...]
    unstated: tuple[str, ...]  # The services whose own time counts as none.
    loop: int | None


@dataclass(frozen=True)
class Survey:
    model: Model
    answers: tuple[Answer, ...]
    application: Application | None = None
    mutants: Mutants | None = None

    @property
    def exit_status(self) -> int:
        outcomes = {answer.holds for answer in self.answers}
        if app := self.application:
            unknown = app.unread or not app.operations or None in (*outcomes, *app.deadlines.values())
            return 1 if app.findings else 3 if unknown else 0
        return 1 if False in outcomes else 3 if None in outcomes or not outcomes else 0

    def with_mutants(self, most_states: int) -> "Survey":
        return replace(self, mutants=mutate(self.model, most_states)) if self.answers else self


def check_file(file: Path, most_states: int, progress: Progress) -> Survey:
    hint = "pass an application's folder, or a model in UPPAAL's XML"
    try:
        with file.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(Diagnostic("no-model", f"cannot be read: {error.strerror}", Span(str(file)), hint)) from None
    if len(content) > _LARGEST_FILE:
        raise InputError(Diagnostic("no-model", f"is larger than {_LARGEST_FILE >> 20} MB", Span(str(file)), hint))
    model = read_model(content, str(file))
    return Survey(model, tuple(_answers(model, most_states, progress)))


def _answers(model: Model, most_states: int, progress: Progress) -> Iterator[Answer]:
    network = instantiate(model)
    for query in network.queries:
        progress(f"Checking {query.formula}")
        yield check(network, query, most_states)


def check_application(project: Project, loop: int | None, most_states: int, progress: Progress) -> Survey:
    code = _Code(project)
    timings = Timings(_service_times(project), loop)
    reached = (
        part
        for each in (*code.listed, *code.routes)
        for part in w.walk(each, callees=True)
        if isinstance(part, w.Operation)
    )
    operations = list({(each.name, each.span): each for each in reached}.values())
    obligations = [*_deadlines(project, code)]
    for operation in operations:
        progress(f"Reading {operation.name}")
        obligations += [*findings.patience(operation, code.commits), *findings.leases(operation)]
    checker = _Checker(timings, most_states, progress)
    found, deadlines = [], {}
    for obligation in _hardest(obligations, timings):
        duration, limit = timings.duration(obligation.work), obligation.limit.value
        missed = duration.longest > limit or (obligation.strict and duration.longest == limit)
        trace = checker.ask(obligation.subject, obligation.worker, obligation.work, limit, obligation.strict)
        found += [Finding(obligation, duration, trace)] * missed
        if obligation.kind is Kind.DEADLINE:
            deadlines[obligation.subject] = False if missed else _is_known(obligation.work, timings) or None
    durations = [(each, timings.duration(each)) for each in operations if not each.forwards]
    for operation, duration in durations:
        if 0 < duration.longest < math.inf and operation.name not in deadlines:
            checker.ask(operation.name, operation.name, operation, int(duration.longest), strict=False)
    everything = w.Steps((*operations, *(each.work for each in obligations)))
    unread = [*project.codebase.warnings, *(each.problem for each in w.walk(everything) if isinstance(each, w.Unread))]
    application = Application(
        tuple(sorted(durations, key=lambda pair: (-pair[1].longest, pair[0].span))),
        tuple(found),
        deadlines,
        tuple(findings.retry_chains(operations)),
        tuple(dict.fromkeys(unread)),
        tuple(name for name in project.system.services if name not in timings.services),
        loop,
    )
    return Survey(build_model(checker.questions, timings), tuple(checker.answers), application)


def _hardest(obligations: Sequence[Obligation], timings: Timings) -> list[Obligation]:
    """Keep one obligation for each place that is reached in several ways: the one with the least slack."""
    places: dict[object, list[Obligation]] = {}
    for each in obligations:
        places.setdefault((each.kind, each.subject, each.worker, each.span), []).append(each)
    return [
        min(same, key=lambda each: each.limit.value - timings.duration(each.work).longest) for same in places.values()
    ]


def _is_known(work: w.Work, timings: Timings) -> bool:
    """Tell whether a bound on some work leaves nothing out: no unread code, and no service's own time."""
    own = (part for part in w.walk(work) if isinstance(part, w.Operation) and not part.forwards)
    unread = any(isinstance(part, w.Unread) for part in w.walk(work, callees=True))
    return not unread and all(map(timings.states, own))


class _Checker:
    """Checks each question on a network of its own, which is the part of the exported one that the question uses."""

    def __init__(self, timings: Timings, most_states: int, progress: Progress) -> None:
        self._timings = timings
        self._check = partial(_answers, most_states=most_states, progress=progress)
        self._names = Names()
        self.questions: list[Question] = []
        self.answers: list[Answer] = []

    def ask(self, subject: str, worker: str, work: w.Work, deadline: int, strict: bool) -> Trace | None:
        """Return a run in which the work passes the deadline, if there is one."""
        name = self._names.new(f"For {subject.partition(' (')[0]}")
        parts = w.walk(work, callees=True)
        endless = self._timings.loop is None and any(isinstance(p, w.Repeated) and not p.rounds for p in parts)
        bounded = not endless and self._timings.duration(work).longest < math.inf
        question = Question(name, worker.partition(" (")[0], work, deadline, strict, bounded)
        try:
            answers = list(self._check(build_model([question], self._timings)))
        except (TooLargeError, InputError):  # The latter is for a time beyond what a model's numbers hold.
            self.answers.append(Answer(question.in_time, None, None, 0))
            return None
        self.questions.append(question)
        self.answers += answers
        return answers[0].trace


class _Code:
    """The application's operations, and what the IR says that they write and send."""

    def __init__(self, project: Project) -> None:
        self._project = project
        entries = {**project.codebase.discover(), **project.entries}
        operations, self.routes = read_operations(
            project.codebase.classes, entries.values(), project.inputs.manifest.links
        )
        self.named = dict(zip(entries, operations, strict=True))
        self.listed = [self.named[name] for name in project.entries]
        self._lowered = cache(self._lower)

    def _lower(self, name: str) -> Functionality | None:
        project = self._project
        return project.lower(name, lambda _: project.system.bounds.rows) if name in project.entries else None

    def written(self, name: str) -> set[str]:
        schema, functionality = self._project.system.schema, self._lowered(name)
        return set(tables_of(functionality_footprint(functionality, schema).writes) if functionality else schema)

    def sends(self, name: str) -> list[Send]:
        functionality = self._lowered(name)
        return [each for each in instructions(functionality.body if functionality else ()) if isinstance(each, Send)]

    def commits(self, operation: w.Operation) -> bool:
        """Tell whether a request may leave something behind. One that was not read in full may."""
        functionality = self._lowered(operation.name)
        unread = functionality is None or any(gap.writes is None for gap in functionality.gaps)
        return unread or bool(self.written(operation.name) or self.sends(operation.name))

    def with_listeners(self, name: str) -> w.Work:
        """Return a request's work until the last of its messages is handled."""
        sends, functionality = self.sends(name), self._lowered(name)
        gaps = [w.Unread(gap.problem) for gap in functionality.gaps] if functionality else []
        return w.steps(findings.to_the_end(self.named[name]), *gaps, self._deliveries(sends))

    def _deliveries(self, sends: Sequence[Send]) -> w.Work:
        """Messages are handled side by side, so the longest chain of listeners decides."""
        chains = []
        for send in sends:
            onward = self._deliveries([each for each in send.body if isinstance(each, Send)])
            unknown = w.unread(send.span, f"the time of {send.handler} is not read", "check it yourself")
            listener = findings.to_the_end(self.named[send.handler]) if send.handler in self.named else unknown
            chains.append(w.steps(listener, onward))
        return w.either(chains)


def _service_times(project: Project) -> dict[str, tuple[int, int]]:
    services, stated = project.system.services, project.inputs.manifest.timing.services
    for name in stated.keys() - services.keys():
        span = project.inputs.document.key("timing", "services", name)
        raise InputError(Diagnostic("unknown-service", f"there is no service '{name}'", span, suggest(name, services)))
    times = {name: (each.least, each.greatest) for name, each in stated.items()}
    if len(times) == len(services):  # Code that is not split by folders belongs to no one service.
        times[""] = min((least for least, _ in times.values()), default=0), sum(most for _, most in times.values())
    return times


def _deadlines(project: Project, code: _Code) -> Iterator[Obligation]:
    eventual = {each.name: each for each in project.system.invariants if each.kind is system.Kind.EVENTUAL}
    for name, milliseconds in project.inputs.manifest.timing.deadlines.items():
        span = project.inputs.document.key("timing", "deadlines", name)
        work: w.Work
        if name in code.named:
            work = code.named[name]
        elif name in eventual:
            tables = set(tables_of(columns_read(eventual[name].rule, project.system.schema)))
            writers = [each for each in code.listed if code.written(each.name) & tables]
            requests = [code.with_listeners(each.name) for each in writers if not each.scheduled]
            work = findings.repair(
                requests, [(each, code.with_listeners(each.name)) for each in writers if each.scheduled]
            )
        else:
            message = f"'{name}' is neither a functionality nor an eventual invariant"
            raise InputError(Diagnostic("unknown-deadline", message, span, suggest(name, [*code.named, *eventual])))
        yield Obligation(Kind.DEADLINE, name, name, work, w.Setting(milliseconds, span), span)
