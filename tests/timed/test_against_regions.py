"""The checker against brute force, on seeded random networks.

The brute force shares no code with the checker. It runs the generator's own description of a network on one concrete
clock valuation for each region, which is exact in dense time, and builds the whole graph before it answers.
"""

import itertools
import operator
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from invcheck_timed import Location, Model, Template, Text, Transition, check, instantiate

CLOCKS = "xy"
UNIT = 6  # Ticks in one unit of time: enough for two distinct fractions, and a point on each side of each.
LARGEST = 3  # No clock is compared with more.
CAP = (LARGEST + 2) * UNIT  # Beyond all tests, even those of a difference after a clock is set to 1.
COMPARE = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">=": operator.ge, ">": operator.gt}
CHANNELS = "plain", "hurried", "everyone"


@dataclass(frozen=True)
class Atom:
    """`subject` is a clock, "x-y", the variable "n" or a process; `limit` is a number or "n"."""

    subject: str
    symbol: str
    limit: int | str

    def __str__(self):
        if self.subject[0] == "P":
            return f"{self.subject}.L{self.limit}"
        return f"{self.subject} {self.symbol} {self.limit}"

    def true_in(self, state):
        places, n, clocks, difference = state
        limit = n if self.limit == "n" else self.limit
        if self.subject[0] == "P":
            return places[int(self.subject[1])] == limit
        value = {"n": n * UNIT, "x": clocks[0], "y": clocks[1], "x-y": difference}[self.subject]
        return COMPARE[self.symbol](value, limit * UNIT)


@dataclass(frozen=True)
class Arrow:
    process: int
    source: int
    target: int
    guard: tuple
    channel: str
    sends: bool
    resets: tuple
    counts: bool


class RandomNetwork:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.subjects = ["x", "y", "x-y"] if seed % 4 == 0 else ["x", "y"]
        processes = range(self.random.choice([1, 2, 2, 3]))
        self.kinds = [self.random.choices(["", "urgent", "committed"], [10, 1, 1], k=3) for _ in processes]
        self.invariants = [[self.invariant(place) for place in range(3)] for _ in processes]
        self.arrows = [self.arrow(p, n % 3) for p in processes for n in range(self.random.randint(2, 6))]

    def clock_atom(self):
        subject = self.random.choice(self.subjects)
        limit = self.random.randint(-2, 2) if subject == "x-y" else self.random.choice([0, 1, 1, 2, LARGEST, "n"])
        return Atom(subject, self.random.choice(list(COMPARE)), limit)

    def invariant(self, place):
        limits = [1, 2, LARGEST, *(["n", 0] if place else [])]
        atom = Atom(self.random.choice(CLOCKS), self.random.choice(["<", "<=", "<="]), self.random.choice(limits))
        return (atom,) if self.random.random() < 0.65 else ()

    def arrow(self, process, source):
        chance = self.random.random
        channel = self.random.choice(CHANNELS) if len(self.kinds) > 1 and chance() < 0.4 else ""
        sends = chance() < 0.5
        timed = channel != "hurried" and (channel != "everyone" or sends)
        guard = [self.clock_atom() for _ in range(self.random.choice([0, 1, 1, 2]) * timed)]
        guard += [Atom("n", self.random.choice(list(COMPARE)), 1)] * (chance() < 0.2)
        resets = tuple((clock, int(chance() < 0.15)) for clock in range(2) if chance() < 0.35)
        return Arrow(process, source, self.random.randrange(3), tuple(guard), channel, sends, resets, chance() < 0.3)

    def formula(self, depth, deadlock):
        """Return a formula's text, and a function of a state and of whether it is deadlocked."""
        if depth:
            (left, first), (right, second) = self.formula(depth - 1, deadlock), self.formula(0, deadlock)
            return self.random.choice([
                (f"({left} and {right})", lambda *state: first(*state) and second(*state)),
                (f"({left} || {right})", lambda *state: first(*state) or second(*state)),
                (f"({left} imply {right})", lambda *state: not first(*state) or second(*state)),
                (f"(not {left})", lambda *state: not first(*state)),
            ])  # fmt: skip
        if deadlock and self.random.random() < 0.3:
            return "deadlock", lambda _, dead: dead
        place = Atom(f"P{self.random.randrange(len(self.kinds))}", "==", self.random.randrange(3))
        atom = self.random.choice([place, place, self.clock_atom(), Atom("n", "==", self.random.randrange(3))])
        return str(atom), lambda state, _: atom.true_in(state)

    def model(self, queries):
        def label(atoms):
            return Text(" && ".join(map(str, atoms)))

        def transition(arrow):
            updates = [f"{CLOCKS[clock]} = {value}" for clock, value in arrow.resets]
            updates += ["n = (n + 1) % 3"] * arrow.counts
            channel = Text(arrow.channel and arrow.channel + "?!"[arrow.sends])
            ends = f"L{arrow.source}", f"L{arrow.target}"
            return Transition(*ends, label(arrow.guard), channel, Text(", ".join(updates)))

        templates = [
            Template(
                f"P{p}",
                tuple(
                    Location(f"L{n}", label(self.invariants[p][n]), kind == "urgent", kind == "committed")
                    for n, kind in enumerate(kinds)
                ),
                "L0",
                tuple(transition(arrow) for arrow in self.arrows if arrow.process == p),
            )
            for p, kinds in enumerate(self.kinds)
        ]
        declarations = "clock x, y; int[0,2] n; chan plain; urgent chan hurried; broadcast chan everyone;"
        system = f"system {', '.join(template.name for template in templates)};"
        return Model(Text(declarations), tuple(templates), Text(system), tuple(map(Text, queries)))


class Regions:
    def __init__(self, network):
        self.network = network
        self.start = (0,) * len(network.kinds), 0, (0, 0), 0
        self.actions, self.delay = {}, {}
        waiting = [self.start]
        while waiting:
            state = waiting.pop()
            if state not in self.actions:
                self.actions[state], self.delay[state] = self.expand(state)
                waiting += self.successors(state)

    def successors(self, state):
        return [*self.actions[state], *filter(None, [self.delay[state]])]

    def allowed(self, state):
        invariants = (self.network.invariants[p][place] for p, place in enumerate(state[0]))
        return all(atom.true_in(state) for invariant in invariants for atom in invariant)

    def expand(self, state):
        places, n, clocks, difference = state
        kinds = [self.network.kinds[p][place] for p, place in enumerate(places)]
        ready = [a for a in self.network.arrows if a.source == places[a.process]]
        ready = [a for a in ready if all(atom.true_in(state) for atom in a.guard)]
        groups = [(a,) for a in ready if not a.channel]
        for sender in (a for a in ready if a.channel and a.sends):
            others = [a for a in ready if a.channel == sender.channel and not a.sends and a.process != sender.process]
            if sender.channel == "everyone":
                each = [list(same) for _, same in itertools.groupby(others, lambda a: a.process)]
                groups += [(sender, *chosen) for chosen in itertools.product(*each)]
            else:
                groups += [(sender, other) for other in others]
        frozen = any(kinds) or any(group[0].channel == "hurried" for group in groups)
        if "committed" in kinds:
            groups = [group for group in groups if any(kinds[a.process] == "committed" for a in group)]
        tick = 1 if any(value % UNIT == 0 for value in clocks if value < CAP) else None
        tick = tick or min((UNIT - value % UNIT for value in clocks if value < CAP), default=0)
        later = places, n, self.canonical([value + tick for value in clocks]), difference
        fired = [self.fire(state, group) for group in groups]
        return list(filter(self.allowed, fired)), later if not frozen and self.allowed(later) else None

    def fire(self, state, group):
        places, n, clocks, difference = list(state[0]), state[1], list(state[2]), state[3]
        for arrow in group:
            places[arrow.process] = arrow.target
            n = (n + arrow.counts) % 3
            for clock, value in arrow.resets:
                clocks[clock] = value * UNIT
                whole, fraction = divmod(clocks[0] - clocks[1], UNIT)
                difference = whole * UNIT + bool(fraction) if "x-y" in self.network.subjects else 0
        return tuple(places), n, self.canonical(clocks), difference

    @staticmethod
    def canonical(clocks):
        fractions = sorted({0} | {value % UNIT for value in clocks if value < CAP})
        return tuple(min(CAP, v) if v >= CAP else v - v % UNIT + 2 * fractions.index(v % UNIT) for v in clocks)

    def deadlocked(self, state):
        while not self.actions[state]:
            if self.delay[state] in (None, state):
                return True
            state = self.delay[state]
        return False

    def staying(self, formula):
        """Return the states from which some whole run keeps the formula true."""
        kept = {state for state in self.actions if formula(state, False)}
        while lost := {s for s in kept if self.successors(s) and kept.isdisjoint(self.successors(s))}:
            kept -= lost
        return kept

    def answer(self, kind, first, second):
        match kind:
            case "E<>":
                return any(first(state, self.deadlocked(state)) for state in self.actions)
            case "A[]":
                return all(first(state, self.deadlocked(state)) for state in self.actions)
            case "E[]":
                return self.start in self.staying(first)
            case "A<>":
                return self.start not in self.staying(lambda *state: not first(*state))
        return not any(first(state, False) for state in self.staying(lambda *state: not second(*state)))


def compare(seed):
    """Check ten queries on one network, and return each one's operator and answer."""
    network = RandomNetwork(seed)
    regions = Regions(network)
    for kind in ["E<>", "A[]", "E[]", "A<>", "-->"] * 2:
        left, first = network.formula(network.random.randrange(3), kind in ("E<>", "A[]"))
        right, second = network.formula(network.random.randrange(2), False)
        formula = f"{left} --> {right}" if kind == "-->" else f"{kind} {left}"
        compiled = instantiate(network.model([formula]))
        answer = check(compiled, compiled.queries[0])
        assert answer.holds == regions.answer(kind, first, second), f"seed {seed}: {formula}"
        assert (answer.trace is not None) == (answer.holds == kind.startswith("E"))
        if answer.trace:
            times = [event.time for event in answer.trace.events] + [answer.trace.end]
            assert times == sorted(times)
        yield kind, answer.holds


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_every_answer_agrees(first_seed):
    seen = Counter(answer for seed in range(first_seed, first_seed + 100) for answer in compare(seed))
    assert len(seen) == 10, "each kind of query should come out both ways"
    assert min(seen.values()) >= 10
