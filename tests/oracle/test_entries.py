"""Locks, entries, replicas and their faults: the solver and brute force must find the same final values.

Each generated program mixes steps outside SQL with statements on one number, each of which commits by itself. The
brute force here is a few lines over plain dictionaries, and shares nothing with the encoding or with replay's stores.
Set INVCHECK_ORACLE_SEEDS to a range such as 100-600 for a longer run.
"""

import os
from dataclasses import replace
from functools import cache
from itertools import product
from random import Random
from typing import NamedTuple

import pytest

from invcheck.replay import replay
from invcheck_ir.build import and_, apply, const, if_, not_
from invcheck_ir.entries import acquiring, releasing
from invcheck_ir.evaluate import evaluate
from invcheck_ir.expr import TRUE, Op, Var
from invcheck_ir.program import AsOf, Choose, Cut, End, Execute, Functionality, Input, Let, Origin, Touch
from invcheck_ir.system import Fault, Invariant, Kind
from invcheck_ir.values import Type
from invcheck_smt import Initial, Question, Run, Terms
from invcheck_sql import Catalog, Reader, read_rule
from support.model import HERE, Scripts

FIRST, _, LAST = os.environ.get("INVCHECK_ORACLE_SEEDS", "").partition("-")
SEEDS = range(int(FIRST), int(LAST) + 1) if FIRST else (2, 3, 4, 5, 23, 44, 79, 92, 102, 129)
KEY, VALUE = Var("k", Type.INT), ("value", Type.INT)
SCRIPTS = Scripts("CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL)", rows=1)
READER = Reader(Catalog(SCRIPTS.schema), SCRIPTS.system.dialect)
READ, WRITE = READER.prepare("SELECT v FROM t", [], HERE), READER.prepare("UPDATE t SET v = ?", [Type.INT], HERE)


class Program:
    """Reads a number, adds to it and writes it back, with random steps in between."""

    def __init__(self, random):
        self.random, self.guard, self.seen = random, TRUE, const(0)
        self.holder = Var("holder", Type.TEXT)
        self.body = [Choose(self.holder, TRUE, Origin.FRESH, "holder", HERE)]
        steps = [self.read, self.write]
        for _ in range(random.randint(1, 3)):
            extra = random.choice([self.get, self.get, self.put, self.put, self.unlock, self.cut, self.lose])
            steps.insert(random.randint(0, len(steps)), extra)
        for step in [self.lock] * (random.random() < 0.7) + steps:
            step()

    def touch(self, store, *reads):
        key = self.random.choice([(const("a"),), (const("a"), KEY), (const("a"), KEY), (const("a1"),)])
        return Touch(f"s{len(self.body)}", self.guard, store, key, "touch", HERE, reads)

    def lock(self):
        touch = acquiring(self.touch("locks"), self.holder, waits=self.random.random() < 0.5)
        self.body.append(replace(touch, leased=self.random.random() < 0.7, owned=self.random.random() < 0.7))
        self.guard = touch.writes

    def unlock(self):
        self.body.append(releasing(self.touch("locks"), self.holder))

    def get(self):
        self.body.append(touch := replace(self.touch("values", VALUE), member=self.random.choice([(), (KEY,)])))
        self.seen = apply(Op.COALESCE, touch.found(*VALUE), self.seen)

    def put(self):
        touch = replace(self.touch("values"), writes=TRUE, fields=(("value", apply(Op.ADD, self.seen, const(2))),))
        self.body.append(replace(touch, **self.random.choice([{}, {"member": (KEY,)}, {"sweeps": True}])))

    def read(self):
        as_of = self.random.choice([AsOf.NOW] * 4 + [AsOf.REPLICA, AsOf.START])
        self.body += [query := Execute(f"s{len(self.body)}", self.guard, READ, (), 1, HERE, as_of=as_of), self.end()]
        self.seen = query.cell(0, 0)

    def write(self):
        total = apply(Op.ADD, self.seen, const(1))
        self.body += [Execute(f"s{len(self.body)}", self.guard, WRITE, (total,), 0, HERE), self.end()]

    def end(self):
        return End(self.guard, True, HERE)

    def cut(self):
        self.body.append(Cut(self.guard, HERE))

    def lose(self):
        lost, going_on = Var(f"lost{len(self.body)}", Type.BOOL), Var(f"on{len(self.body)}", Type.BOOL)
        self.body += [Choose(lost, TRUE, Origin.TIMEOUT, "a reply", HERE), Let(going_on, not_(lost), HERE)]
        self.guard = and_(self.guard, if_(going_on, TRUE, const(False)))

    def functionality(self, name):
        one_or_two = and_(apply(Op.GE, KEY, const(1)), apply(Op.LE, KEY, const(2)))
        return Functionality(name, name, (Input(KEY, ("k",)),), tuple(self.body), HERE, one_or_two)


class State(NamedTuple):
    versions: tuple  # Of the number.
    writes: tuple  # To entries, oldest first: store, key, member, fields, thread and instruction.
    threads: tuple  # For each its position, its variables, and whether it has crashed.
    faults: frozenset


def lapse(writes, lapses):
    return tuple((*each[:3], (), None, None) if each[5] and lapses(*each[4:]) else each for each in writes)


def successors(state, number, body):
    position, variables, crashed = state.threads[number]
    known = dict(variables)

    def then(defined=(), position=position + 1, crashed=crashed, **changes):
        thread = position, tuple(known.items()) + tuple(defined), crashed
        return state._replace(threads=(*state.threads[:number], thread, *state.threads[number + 1 :]), **changes)

    step = body[position] if position < len(body) else None
    if position == len(body):
        yield then(writes=lapse(state.writes, lambda by, at: by == number and (at.owned or (crashed and at.leased))))
    elif isinstance(step, Let):
        yield then([(step.target.name, evaluate(step.value, known))])
    elif isinstance(step, Choose):
        yield then([(step.target.name, False if step.origin is Origin.TIMEOUT else f"thread {number}")])
        if step.origin is Origin.TIMEOUT and Fault.TIMEOUT in state.faults:
            yield then([(step.target.name, True)], faults=frozenset())
    elif isinstance(step, End) or (step and not evaluate(step.guard, known)):
        yield then()
    elif isinstance(step, Cut):
        yield then()
        if Fault.CRASH in state.faults:
            yield then(position=len(body), crashed=True, faults=frozenset())
    elif isinstance(step, Execute) and step.arguments:
        yield then(versions=(*state.versions, evaluate(step.arguments[0], known)))
    elif isinstance(step, Execute):
        visible = {AsOf.NOW: state.versions[-1:], AsOf.REPLICA: state.versions, AsOf.START: state.versions[:1]}
        yield from (then([(step.cell(0, 0).name, value)]) for value in visible[step.as_of])
    elif isinstance(step, Touch):
        key, member = ("".join(str(evaluate(part, known)) for part in parts) for parts in (step.key, step.member))
        found = [each[3] for each in state.writes if each[:2] == (step.store, key) and each[2] in (member, "*")]
        known |= {step.found(*each).name: dict(found[-1] if found else ()).get(each[0]) for each in step.reads}
        fields = tuple((name, evaluate(value, known)) for name, value in step.fields)
        write = step.store, key, "*" if step.sweeps else member, fields, number, step
        if evaluate(step.awaits, known):
            yield then(writes=state.writes + (write,) * bool(evaluate(step.writes, known)))


@cache
def case(seed):
    random = Random(seed)
    faults = frozenset(random.choice([[], [Fault.EXPIRY], [Fault.CRASH], [Fault.TIMEOUT, Fault.EXPIRY]]))
    first = Program(random).functionality("first")
    return faults, (first, random.choice([first, Program(random).functionality("second")]))


@cache
def final_values(seed, faults):
    bodies = [each.body for each in case(seed)[1]]
    starts = (tuple((0, (("k", key),), False) for key in keys) for keys in product((1, 2), repeat=2))
    pending, visited, values = [State((0,), (), threads, faults) for threads in starts], set(), set()
    while pending:
        if (state := pending.pop()) in visited:
            continue
        visited.add(state)
        if all(thread[0] > len(body) for thread, body in zip(state.threads, bodies, strict=True)):
            values.add(state.versions[-1])
        for number, body in enumerate(bodies):
            pending += successors(state, number, body)
        for *_, thread, step in state.writes if Fault.EXPIRY in state.faults else ():
            if step and step.leased:
                expired = lapse(state.writes, lambda *writer, thread=thread, step=step: writer == (thread, step))
                pending.append(state._replace(writes=expired, faults=frozenset()))
    return values


def rule(text):
    return read_rule(text, HERE, SCRIPTS.schema, SCRIPTS.system.dialect)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_solver_finds_what_brute_force_finds(seed):
    faults, requests = case(seed)
    start = rule("(SELECT COUNT(*) FROM t a WHERE a.v = 0) = 1")
    system = replace(SCRIPTS.system, faults=faults, assumptions=(start,))
    run, expected = Run(Initial(Terms(), system), requests), final_values(seed, faults)
    nothing_else = rule(f"t.v IN ({', '.join(map(str, sorted(expected | {-1})))})")
    assert not Question(run, Invariant("others", Kind.EVENTUAL, nothing_else), 60).is_breakable()
    for value in expected:
        never = Invariant("never", Kind.EVENTUAL, rule(f"t.v <> {value}"))
        finding = next(Question(run, never, 60).findings(every=False))
        assert finding.faulty == (value not in final_values(seed, frozenset()))
        assert replay(system, never, finding.witness).final["t"][0]["v"] == value


def test_the_seeds_have_faults_that_matter():
    assert any(final_values(seed, case(seed)[0]) != final_values(seed, frozenset()) for seed in SEEDS)
