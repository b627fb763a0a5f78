"""Finds lost updates and duplicate inserts, which are bugs with no rule to say so.

`suspects` names the pairs of requests and the columns that are worth a question. A run that the solver finds is
replayed, and so are the same two requests one after the other, in both orders. It is kept only if it ends in rows that
neither order gives, so a race that does no harm is not reported.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

from invcheck.replay import ReplayError, replay
from invcheck.results import Cause, Finding, Violation
from invcheck.runtime import Pace, Workspace
from invcheck.runtime.work import Failure
from invcheck.search.cast import Cast
from invcheck.search.confirm import last_write
from invcheck.search.jobs import Answer, narrow_run
from invcheck.search.rounds import Rounds
from invcheck.search.slicing import sliced, with_short_lists
from invcheck.search.suspects import CheckedInsert, Store, Style, habits_of
from invcheck_ir import deadline
from invcheck_ir.footprint import EXISTENCE, Place
from invcheck_ir.program import Functionality
from invcheck_ir.schema import Schema
from invcheck_ir.system import System
from invcheck_ir.trace import Trace
from invcheck_ir.witness import Move, Thread, Witness
from invcheck_smt import NoRoomError, Run, UndecidedError
from invcheck_smt.questions.cycles import FINISHED, RaceQuestion, inserts_twice, loses_update

LOST_UPDATE = "lost update"
DUPLICATE_INSERT = "duplicate insert"
# How likely a developer is to mind, by how the request that overwrites and the one that loses come by their values.
_WEIGHTS = {
    (Style.COMPUTED, Style.COMPUTED): 0.9,
    (Style.COMPUTED, Style.ADDED): 0.9,
    (Style.CHECKED, Style.CHECKED): 0.6,
    (Style.CHECKED, Style.CONSTANT): 0.4,
    (Style.WRITTEN_BACK, Style.COMPUTED): 0.45,
    (Style.WRITTEN_BACK, Style.ADDED): 0.45,
    (Style.WRITTEN_BACK, Style.CHECKED): 0.3,
    (Style.WRITTEN_BACK, Style.CONSTANT): 0.25,
}
_DUPLICATE_WEIGHT = 0.55


@dataclass(frozen=True)
class Suspicion:
    kind: str
    requests: tuple[str, str]  # For a lost update, the one that overwrites comes first.
    table: str
    columns: tuple[str, ...]
    to_another_value: bool = False  # Two requests that store the same value do not count.

    @property
    def places(self) -> frozenset[Place]:
        return frozenset((self.table, column) for column in (self.columns if self.kind == LOST_UPDATE else [EXISTENCE]))

    @property
    def name(self) -> str:
        return f"{self.kind.replace(' ', '-')}:{self.table}.{'+'.join(self.columns)}"

    @property
    def description(self) -> str:
        if self.kind == LOST_UPDATE:
            return f"One request overwrites {self.table}.{self.columns[0]} without having seen another's change to it."
        return (
            f"Two requests each find no row of {self.table} with their {', '.join(self.columns)}, and both insert one."
        )


@dataclass(frozen=True)
class _Hunt:
    functionalities: tuple[Functionality, ...]
    suspicions: tuple[Suspicion, ...]
    narrow: bool
    gap_marks: frozenset[str]

    @property
    def label(self) -> str:
        return "Looking for races between " + " and ".join(each.name for each in self.functionalities)

    def run(self, workspace: Workspace) -> list[Answer]:
        """An answer for each suspicion. Once one has a finding, the others of its kind and table are passed over."""
        system = workspace.system
        if self.narrow:  # The request that loses its update runs whole, between the other's read and write.
            run = narrow_run(system, self.functionalities, whole=1)
        else:
            run = Run(workspace.initial(), self.functionalities)
        answers, shown = [], set()
        for each in self.suspicions:
            answers.append(Answer() if (each.kind, each.table) in shown else self._answer(run, each, workspace.timeout))
            if answers[-1].findings:
                shown.add((each.kind, each.table))
        workspace.hurried = any(each.undecided for each in answers)
        return answers

    def undecided(self, failure: Failure | UndecidedError) -> list[Answer]:
        return [Answer.failed(failure)] * len(self.suspicions)

    def _answer(self, run: Run, suspicion: Suspicion, timeout: float) -> Answer:
        try:
            deadline.check()
            if suspicion.kind == LOST_UPDATE:
                race = loses_update(run, (suspicion.table, suspicion.columns[0]), suspicion.to_another_value)
            else:
                race = inserts_twice(run, suspicion.table, suspicion.columns)
            if race is run.terms.false:
                return Answer()
            question = RaceQuestion(run, race, timeout, self.gap_marks)
            return Answer(tuple(question.findings(every=False)))
        except NoRoomError:
            return Answer()
        except UndecidedError as error:
            return Answer(undecided=str(error))
        except deadline.OutOfTime:
            return Answer(undecided="it ran past its time limit", late=True)


class Races:
    def __init__(self, found: Callable[[Finding], None]) -> None:
        self.findings: dict[Suspicion, Finding] = {}
        self.weights: dict[Suspicion, float] = {}
        self._done: set[tuple[Suspicion, bool]] = set()  # Each with whether it was a narrow look.
        self._undecided: set[Suspicion] = set()
        self._found = found

    def update(self, rounds: Rounds) -> None:
        """Take in what has been read since, and drop the findings that new facts rule out."""
        self.weights = _suspicions(rounds.cast)
        for suspicion, finding in list(self.findings.items()):
            if suspicion not in self.weights or not rounds.confirmer.still_stands(finding.violation):
                del self.findings[suspicion]

    @property
    def unsettled(self) -> set[str]:
        """The functionalities that are under a suspicion which has not been looked into."""
        left = (each for each in self.weights if each in self._undecided or self._is_open(each, narrow=False))
        return {name for each in left for name in each.requests}

    def hunt(self, rounds: Rounds, pace: Pace, narrow: bool, least_weight: float = 0) -> None:
        cast = rounds.cast
        asked = defaultdict(list)
        for each, weight in sorted(self.weights.items(), key=lambda item: -item[1]):
            if weight >= least_weight and self._is_open(each, narrow):
                asked[each.requests].append(each)

        def promise(pair: tuple[str, str]) -> float:
            return self.weights[asked[pair][0]] * (2 if pair[0] == pair[1] else 1) / (5 + cast.cost(pair))

        pairs = sorted(asked, key=promise, reverse=True)
        hunts = [_hunt_for(cast, pair, asked[pair], narrow) for pair in pairs]
        for at, answers in rounds.dispatcher(frozenset()).as_done(hunts, pace):
            for suspicion, answer in zip(asked[pairs[at]], answers, strict=True):
                rounds.unfinished |= answer.late and not narrow
                self._record(rounds, suspicion, answer, narrow)

    def _is_open(self, suspicion: Suspicion, narrow: bool) -> bool:
        subject = suspicion.kind, suspicion.table, sorted(suspicion.requests)
        shown = any((each.kind, each.table, sorted(each.requests)) == subject for each in self.findings)
        return not shown and self._done.isdisjoint([(suspicion, narrow), (suspicion, False)])

    def _record(self, rounds: Rounds, suspicion: Suspicion, answer: Answer, narrow: bool) -> None:
        if answer.late or not self._is_open(suspicion, narrow):
            return
        with deadline.afresh(math.inf):
            finding = _confirm(rounds, suspicion, answer) if answer.findings else None
        if finding:
            self.findings[suspicion] = finding
            self._found(finding)
            return
        self._done.add((suspicion, narrow))
        if answer.undecided and not narrow:
            self._undecided.add(suspicion)


def _hunt_for(cast: Cast, pair: tuple[str, str], suspicions: Sequence[Suspicion], narrow: bool) -> _Hunt:
    bodies = tuple(sliced(each, cast.system) for each in cast.of(pair))
    marks = frozenset(gap.label for each in cast.of(pair) for gap in each.gaps)
    return _Hunt(tuple(map(with_short_lists, bodies)) if narrow else bodies, tuple(suspicions), narrow, marks)


def _suspicions(cast: Cast) -> dict[Suspicion, float]:
    """Each with its weight."""
    stores: dict[Place, list[tuple[str, Store]]] = defaultdict(list)
    inserts: dict[CheckedInsert, list[str]] = defaultdict(list)
    for name in (name for name in cast.members if cast.can_run((name,))):
        habits = habits_of(cast.members[name], cast.system.schema)
        for store in habits.stores:
            stores[store.place].append((name, store))
        for insert in habits.inserts:
            inserts[insert].append(name)

    found: dict[Suspicion, float] = {}
    for (table, column), users in stores.items():
        for (stale, mine), (loser, theirs) in product(users, repeat=2):
            if weight := _WEIGHTS.get((mine.style, theirs.style)):
                may_agree = mine.style is Style.COMPUTED or (stale == loser and mine.style is Style.CHECKED)
                suspicion = Suspicion(LOST_UPDATE, (stale, loser), table, (column,), to_another_value=not may_agree)
                found[suspicion] = max(weight, found.get(suspicion, 0))
    for insert, names in inserts.items():
        for name in names:
            found[Suspicion(DUPLICATE_INSERT, (name, name), insert.table, insert.columns)] = _DUPLICATE_WEIGHT
    return found


def _confirm(rounds: Rounds, suspicion: Suspicion, answer: Answer) -> Finding | None:
    system = rounds.cast.system
    found = answer.findings[0].about(rounds.cast.of(suspicion.requests))
    invariant = replace(FINISHED, name=suspicion.name, description=suspicion.description)
    violation = rounds.confirmer.confirm(invariant, found, 0, True, None)
    if not isinstance(violation, Violation) or _is_harmless(system, found.witness, violation.trace):
        return None
    place = last_write(violation.trace, suspicion.places)
    return Finding(invariant, replace(violation, cause=Cause.INTERLEAVING, anomaly=suspicion.kind, place=place))


def _is_harmless(system: System, witness: Witness, trace: Trace) -> bool:
    """Whether the same requests, one after the other, end in the same rows."""
    for first, second in permutations(range(2)):
        moves = tuple(Move(Thread(each), len(witness.requests[each].functionality.body)) for each in (first, second))
        try:
            serial = replay(system, FINISHED, replace(witness, initial=trace.initial, moves=moves))
        except ReplayError:
            continue
        if _outcome(serial, system.schema) == _outcome(trace, system.schema):
            return True
    return False


def _outcome(trace: Trace, schema: Schema) -> Mapping[str, list[str]]:
    """The final rows, without the times and keys that two runs would make differently."""
    outcome = {}
    for name, rows in trace.final.items():
        table = schema[name]
        made = {*table.primary_key, *(column for key in table.foreign_keys for column in key.columns)}
        columns = [each.name for each in table.columns if not (each.type.temporal or each.name in made)]
        outcome[name] = sorted(repr([row[column] for column in columns]) for row in rows)
    return {name: rows for name, rows in outcome.items() if rows}
