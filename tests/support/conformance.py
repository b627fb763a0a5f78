"""Runs a schedule on a real server, and says where the model disagrees with what happened."""

import random
from dataclasses import dataclass
from itertools import combinations, pairwise

from invcheck.replay.engine import Call, Result
from invcheck.replay.servers.server import run
from invcheck_ir.program import End
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from invcheck_smt.solver.solver import Solver


@dataclass(frozen=True)
class Seen:
    """A statement finished, or with no result, started to wait."""

    place: tuple[int, int]  # The transaction, and the position in it.
    result: Result | None


def observe(scratch, sessions, scripts, bodies, rows, order):
    """Let the transactions take turns in this order. One that is blocked catches up later."""
    if (
        scripts.system.dialect is Dialect.MYSQL
    ):  # Rows that were only deleted would linger in the indexes, and be locked.
        truncations = [f"TRUNCATE {scratch.server.sql.table(table)}" for table in scripts.schema]
        for command in ["SET foreign_key_checks = 0", *truncations, "SET foreign_key_checks = 1"]:
            run(scratch.connection, command)
    scratch.load(scripts.records(rows))
    isolation = scripts.system.services["db"].isolation
    positions, turns, log = [0] * len(bodies), list(order), []

    def collect(who):
        log.append(Seen((who, positions[who]), sessions[who].result()))
        positions[who] += 1

    while turns:
        who = next(each for each in turns if not sessions[each].busy)
        turns.remove(who)
        step = bodies[who][positions[who]]
        if isinstance(step, End):
            log.append(Seen((who, positions[who]), Result(sessions[who].end(step.commit))))
            positions[who] += 1
        else:
            sessions[who].start(Call(step.sql, isolation=isolation))
            if any(each.busy for each in sessions if each is not sessions[who]):
                _await_deadlock_detection(sessions)
            if sessions[who].blocked():
                log.append(Seen((who, positions[who]), None))
            else:
                collect(who)
        for other in [other for other, session in enumerate(sessions) if session.busy and not session.blocked()]:
            collect(other)
    return _victims_first(log), {table: scratch.rows(table) for table in scripts.schema}


def _await_deadlock_detection(sessions):
    while all(session.busy and session.blocked() for session in sessions):
        pass


def _victims_first(log):
    """When a deadlock's first waiter loses, the other statement waits for an instant and then finishes."""
    log = list(log)
    for at, (one, other) in reversed(list(enumerate(pairwise(log)))):
        waited = Seen(other.place, None) in log
        if waited and one.result and other.result and other.result.failure is Failure.DEADLOCK:
            log[at : at + 2] = [Seen(one.place, None), other, one]
    return log


def differences(scripts, bodies, rows, log, final):
    """The model must allow the schedule, leave it no other outcome, and make each statement that waited wait.

    Which locks a waiting statement has already taken is the model's to choose, so it gets to choose once.
    """
    encoded = scripts.encode(bodies, rows)
    terms, events = encoded.terms, encoded.events
    log = [seen for seen in log if seen.place in events]
    outcome = {f"the rows of {table}": encoded.leaves(table, records) for table, records in final.items()}
    for seen in log:
        if (result := seen.result) and hasattr(events[seen.place], "execute"):
            outcome[f"the result of {seen.place}"] = encoded.returns(
                seen.place, result.failure, result.count, result.rows
            )
    with Solver(30) as solver:
        solver.add(*encoded.facts)
        # InnoDB reads a row only after waiting for it, so there a wait may be the same as a later start.
        waits = [seen for seen in log if seen.result is None and scripts.system.dialect is Dialect.MYSQL]
        spared = (left_out for size in range(len(waits) + 1) for left_out in combinations(waits, size))
        for entries in ([seen for seen in log if seen not in left_out] for left_out in spared):
            schedule, _ = _happens(encoded, entries)
            if model := solver.solve(schedule, *outcome.values()):
                break
        else:
            return ["the model does not allow this outcome"]
        early = [each for each in solver.variables if " first " in each.value]
        chosen = terms.all(each.eq(terms.const(model[each])) for each in early)
        wrong = [
            f"the model lets {what} differ"
            for what, same in outcome.items()
            if solver.possible(schedule, chosen, ~same)
        ]
        for at, seen in ((at, seen) for at, seen in enumerate(log) if seen.result is None):
            event = events[seen.place]
            finished = {each.place for each in log[:at] if each.result}
            before = [each for each in log[:at] if each in entries or each.place not in finished]
            prefix, chain = _happens(encoded, [*before, Seen(seen.place, Result())])
            rest = (
                point.follows(event.point) for lane in encoded.run.lanes for point in lane.points if point not in chain
            )
            if solver.possible(prefix, chosen, terms.all(rest), ~event.attempt.aborted):
                wrong.append(f"in the model {seen.place} need not wait")
    return wrong


def _happens(encoded, entries):
    """The condition that the run goes as these entries say, and the points that it passes."""
    terms = encoded.terms
    chain, parts = [], []
    for seen in entries:
        event = encoded.events[seen.place]
        attempt = getattr(event, "attempt", None)
        chain += ([attempt.start] if attempt else []) + ([event.point] if seen.result else [])
        if attempt:
            parts.append(attempt.waits.eq(terms.const(Seen(seen.place, None) in entries)))
        if attempt and seen.result:
            parts.append(attempt.deadlocked.eq(terms.const(seen.result.failure is Failure.DEADLOCK)))
    chain = list(dict.fromkeys(chain))
    parts += [later.follows(earlier) for earlier, later in pairwise(chain)]
    parts += [rule for point, rule in encoded.run.lock_rules if point in chain]
    return terms.all(parts), chain


DDL = """
CREATE TABLE account (id INT PRIMARY KEY, code INT NOT NULL UNIQUE, balance INT NOT NULL CHECK (balance >= 0));
CREATE TABLE entry (id INT PRIMARY KEY, account_id INT NOT NULL, amount INT NOT NULL,
                    FOREIGN KEY (account_id) REFERENCES account (id));
"""
ROWS = {"account": [(2, 20, 5), (4, 40, 7)], "entry": [(2, 2, 1)]}

_COMMON = [
    "SELECT id, balance FROM account",
    "SELECT balance FROM account WHERE id = {id}",
    "SELECT COUNT(*), SUM(amount) FROM entry WHERE account_id = {id}",
    "SELECT balance FROM account WHERE id = {id} FOR UPDATE",
    "SELECT balance FROM account WHERE id = {id} FOR SHARE",
    "SELECT id, balance FROM account WHERE balance > {n} FOR UPDATE",
    "SELECT balance FROM account WHERE id = {id} FOR UPDATE NOWAIT",
    "SELECT id, balance FROM account ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED",
    "UPDATE account SET balance = {n} WHERE id = {id}",
    "UPDATE account SET balance = balance - {n} WHERE id = {id}",
    "UPDATE account SET balance = balance - {n} WHERE id = {id} AND balance >= {n}",
    "UPDATE account SET balance = balance + 1 WHERE balance < {n}",
    "UPDATE entry SET amount = amount + 1 WHERE account_id = {id}",
    "INSERT INTO account VALUES ({new}, {new}0, {n})",
    "INSERT INTO entry VALUES ({new}, {id}, {n})",
    "DELETE FROM entry WHERE id = {id}",
    "DELETE FROM account WHERE id = {id}",
    "SELECT a.id, e.amount FROM account a JOIN entry e ON e.account_id = a.id WHERE e.id = {id} FOR UPDATE OF a",
    "SELECT id FROM account ORDER BY balance DESC, id LIMIT 1 FOR UPDATE",
    "UPDATE account SET balance = 0 WHERE id = {id} AND NOT EXISTS (SELECT 1 FROM entry WHERE id = {id})",
]
_OWN = {
    Dialect.POSTGRES: [
        "INSERT INTO account VALUES ({new}, {new}0, {n}) ON CONFLICT DO NOTHING",
        "INSERT INTO account VALUES ({id}, {id}0, 1) ON CONFLICT (id) DO UPDATE SET balance = account.balance + 1",
        "UPDATE account SET balance = balance + 1 WHERE id = {id} RETURNING balance",
        "UPDATE account SET code = {new}0 WHERE id = {id}",
        "UPDATE account SET balance = (SELECT COUNT(*) FROM entry) WHERE id = {id}",
        "SELECT balance FROM account WHERE id = {id} FOR KEY SHARE",
        "SELECT balance FROM account WHERE id = {id} FOR NO KEY UPDATE",
        "DELETE FROM account WHERE balance = {n}",
        "UPDATE account SET balance = balance + e.amount FROM entry e WHERE e.id = {id} AND e.account_id = account.id",
        "SELECT COUNT(*) FROM (SELECT id FROM entry WHERE account_id = {id} FOR UPDATE) e",
    ],
    Dialect.MYSQL: [
        "INSERT INTO account VALUES ({id}, {id}0, 1) ON DUPLICATE KEY UPDATE balance = balance + 1",
        "SELECT amount FROM entry WHERE account_id = {id} FOR UPDATE",
        "UPDATE account SET balance = balance + 1 WHERE id > {id}",
        "INSERT INTO entry SELECT {new}, id, balance FROM account WHERE id = {id}",
        "SELECT COUNT(*) FROM entry WHERE account_id = {id} FOR UPDATE",
        "SELECT SUM(balance) FROM account WHERE balance > {n} FOR UPDATE",
        "SELECT DISTINCT balance FROM account FOR SHARE",
        "SELECT (SELECT COUNT(*) FROM entry e WHERE e.account_id = a.id) FROM account a WHERE a.id = 2 FOR UPDATE",
    ],
}


def generate(seed, dialect):
    """Two transactions, and the order of their turns."""
    chance = random.Random(seed)

    def statement():
        values = {
            "id": chance.choice([2, 2, 4, 4, 3]),
            "new": chance.choice([1, 3, 3, 4, 5]),
            "n": chance.randint(3, 7),
        }
        return chance.choice(_COMMON + _OWN[dialect]).format(**values)

    ends = ["commit", "commit", "commit", "rollback"]
    scripts = [[*(statement() for _ in range(chance.randint(2, 3))), chance.choice(ends)] for _ in range(2)]
    order = [who for who, script in enumerate(scripts) for _ in script[2:]]
    chance.shuffle(order)
    return scripts, [0, 1, *order, *chance.sample([0, 1], 2)]
