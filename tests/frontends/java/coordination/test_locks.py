"""Each spelling of a lock, around a check and an insert that need it."""

import pytest

from invcheck import Status
from invcheck_ir.system import Fault
from support.twins import breaking, report_on

SCHEMA = "CREATE TABLE booking (id SERIAL PRIMARY KEY, seat BIGINT NOT NULL);"
RULE = "FOR booking a, booking b WHERE a.id <> b.id THEN a.seat <> b.seat"
APP = """
@RestController class Seats {
    @Autowired JdbcTemplate jdbc; @Autowired TransactionTemplate tx;
    %s
    @PostMapping("/book") public void book(long seat, long user) throws Exception { %s }
    private void work(long seat) {
        if (jdbc.queryForObject("SELECT COUNT(*) FROM booking WHERE seat = ?", Integer.class, seat) == 0)
            jdbc.update("INSERT INTO booking (seat) VALUES (?)", seat);
    }
}
"""
REDISSON, TEMPLATE = "@Autowired RedissonClient redis;", "@Autowired StringRedisTemplate redis;"
GUARDED = "try { work(seat); } finally { lock.unlock(); }"
RELEASE = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) else return 0 end"
SOUND = {
    "lock": (REDISSON, 'RLock lock = redis.getLock("seat:" + KEY); lock.lock();' + GUARDED),
    "lease": (
        REDISSON,
        'RLock lock = redis.getFairLock(String.format("seat:%d", KEY));'
        "if (!lock.tryLock(1, 9, TimeUnit.SECONDS)) return;"
        "try { work(seat); } finally { if (lock.isHeldByCurrentThread()) lock.unlock(); }",
    ),
    "reentrant": (
        REDISSON,
        'RLock lock = redis.getLock("s" + KEY); lock.lock(); lock.lock(); lock.unlock();' + GUARDED,
    ),
    "multi": (
        REDISSON,
        'RLock lock = redis.getMultiLock(redis.getLock("u" + user), redis.getLock("s" + KEY));'
        "if (lock.tryLock()) " + GUARDED,
    ),
    "write lock": (REDISSON, 'Lock lock = redis.getReadWriteLock("s" + KEY).writeLock(); lock.lock();' + GUARDED),
    "semaphore": (
        REDISSON,
        'var permits = redis.getSemaphore("s" + KEY); permits.trySetPermits(1);'
        "if (permits.tryAcquire()) try { work(seat); } finally { permits.release(); }",
    ),
    "setIfAbsent": (
        TEMPLATE,
        'if (!Boolean.TRUE.equals(redis.opsForValue().setIfAbsent("s" + KEY, "1", Duration.ofSeconds(9)))) return;'
        'try { work(seat); } finally { redis.delete("s" + KEY); }',
    ),
    "script": (
        TEMPLATE,
        'String token = UUID.randomUUID().toString(), key = "s" + KEY;'
        "if (!redis.opsForValue().setIfAbsent(key, token)) return; redis.expire(key, 9, TimeUnit.SECONDS);"
        f'var release = new DefaultRedisScript<>("{RELEASE}", Long.class);'
        "try { work(seat); } finally { redis.execute(release, List.of(key), token); }",
    ),
    "jedis": (
        "@Autowired Jedis redis;",
        'if ("OK".equals(redis.set("s" + KEY, "1", SetParams.setParams().nx().ex(9))))'
        '{ work(seat); redis.del("s" + KEY); }',
    ),
    "registry": ("@Autowired LockRegistry locks;", 'Lock lock = locks.obtain("" + KEY); lock.lock();' + GUARDED),
    "executeLocked": ("@Autowired LockRegistry locks;", 'locks.executeLocked("s" + KEY, () -> work(seat));'),
    "shedlock": (
        "@Autowired LockingTaskExecutor jobs;",
        "jobs.executeWithLock((Runnable) () -> work(seat),"
        'new LockConfiguration(Instant.now(), "s" + KEY, Duration.ofMinutes(1), Duration.ZERO));',
    ),
}
LEASED = ("lease", "setIfAbsent", "script", "jedis", "registry", "shedlock")
UNSOUND = {
    "unchecked": (REDISSON, 'RLock lock = redis.getLock("s" + seat); lock.tryLock(); work(seat);'),
    "read lock": (REDISSON, 'Lock lock = redis.getReadWriteLock("s" + seat).readLock(); lock.lock();' + GUARDED),
    "inside the transaction": (
        REDISSON,
        'tx.executeWithoutResult(s -> { RLock lock = redis.getLock("s" + seat); lock.lock();' + GUARDED + "});",
    ),
    "check, then set": (
        TEMPLATE,
        'if (redis.hasKey("s" + seat)) return; redis.opsForValue().set("s" + seat, "1"); work(seat);',
    ),
    "local registry": (
        "LockRegistry locks = new DefaultLockRegistry();",
        'Lock lock = locks.obtain("s" + seat); lock.lock();' + GUARDED,
    ),
}


def app(spelling, key="seat"):
    return (APP % spelling).replace("KEY)", f"{key})").replace("KEY,", f"{key},").replace("KEY;", f"{key};")


@pytest.mark.parametrize("name", SOUND)
def test_a_lock_excludes_only_those_with_its_key(name, tmp_path):
    assert breaking(tmp_path, app(SOUND[name]), SCHEMA, RULE) == []
    assert breaking(tmp_path, app(SOUND[name], key="user"), SCHEMA, RULE) == ["book+book"]


@pytest.mark.parametrize("name", UNSOUND)
def test_a_lock_that_is_misused_excludes_nobody(name, tmp_path):
    assert breaking(tmp_path, app(UNSOUND[name]), SCHEMA, RULE) == ["book+book"]


@pytest.mark.parametrize("name", LEASED)
def test_a_lease_can_run_out(name, tmp_path):
    (verdict,) = report_on(tmp_path, app(SOUND[name]), SCHEMA, RULE, faults=["expiry"]).verdicts
    (violation,) = verdict.violations
    assert (violation.cause.value, violation.trace.fault) == ("fault", Fault.EXPIRY)


def test_a_lock_that_is_renewed_does_not_run_out(tmp_path):
    assert breaking(tmp_path, app(SOUND["lock"]), SCHEMA, RULE, faults=["expiry"]) == []


def test_a_lock_that_is_refused_can_be_deleted_by_the_one_that_was_refused(tmp_path):
    body = 'try { if (redis.opsForValue().setIfAbsent("s", "1")) work(seat); } finally { redis.delete("s"); }'
    assert breaking(tmp_path, app((TEMPLATE, body)), SCHEMA, RULE, requests=3) == ["book+book+book"]


def test_another_script_is_named(tmp_path):
    body = 'if (redis.execute(new DefaultRedisScript<>("return 1", Boolean.class), List.of("s" + seat))) work(seat);'
    report = report_on(tmp_path, app((TEMPLATE, body)), SCHEMA, RULE)
    assert report.verdicts[0].status in (Status.VIOLATED, Status.UNKNOWN)
    assert "Lua script" in report.functionalities[0].gaps[0].problem.message
