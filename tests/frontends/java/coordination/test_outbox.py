"""A relay that hands each row of an outbox on once, and the locks that the database takes by name."""

import pytest

from support.twins import breaking

SCHEMA = """
CREATE TABLE outbox (id BIGINT PRIMARY KEY, sent BOOLEAN NOT NULL);
CREATE TABLE delivery (id SERIAL PRIMARY KEY, event BIGINT NOT NULL);
"""
ONCE = "FOR delivery a, delivery b WHERE a.id <> b.id THEN a.event <> b.event"
ASSUME = ["WHERE delivery.event = outbox.id THEN outbox.sent"]
RELAY = """
@RestController class Relay {
    @Autowired JdbcTemplate jdbc;
    %s @PostMapping("/relay") public void relay() {
        %s
        for (Long id : jdbc.queryForList("SELECT id FROM outbox WHERE NOT sent ORDER BY id LIMIT 1 %s", Long.class)) {
            jdbc.update("INSERT INTO delivery (event) VALUES (?)", id);
            jdbc.update("UPDATE outbox SET sent = TRUE WHERE id = ?", id);
        }
    }
}
"""
TX, REPEATABLE = "@Transactional", "@Transactional(isolation = Isolation.REPEATABLE_READ)"
WAIT = 'jdbc.queryForList("SELECT pg_advisory_xact_lock(?)", "relay".hashCode());'
TRY = 'if (!jdbc.queryForObject("SELECT pg_try_advisory_xact_lock(1, 2)", Boolean.class)) return;'
GET_LOCK = "if (jdbc.queryForObject(\"SELECT GET_LOCK('relay', 5)\", Integer.class) != 1) return;"
RELEASED = GET_LOCK + "jdbc.queryForObject(\"SELECT RELEASE_LOCK('relay')\", Integer.class);"
TABLE = 'jdbc.execute("LOCK TABLE outbox IN %s MODE");'
CASES = {
    "skip locked": ("postgres", (TX, "", "FOR UPDATE SKIP LOCKED"), ("", "", "FOR UPDATE SKIP LOCKED")),
    "advisory": ("postgres", (TX, WAIT, ""), ("", WAIT, "")),
    "try": ("postgres", (TX, TRY, ""), (TX, TRY.replace("return", ""), "")),
    "table": ("postgres", (REPEATABLE, TABLE % "EXCLUSIVE", ""), (TX, TABLE % "ROW EXCLUSIVE", "")),
    "get_lock": ("mysql", (TX, GET_LOCK, ""), (TX, RELEASED, "")),
}


@pytest.mark.parametrize("name", CASES)
def test_two_relays_hand_on_a_row_once_only_under_a_lock(name, tmp_path):
    database, fixed, broken = CASES[name]
    options = {"database": database, "assume": ASSUME}
    assert breaking(tmp_path, RELAY % fixed, SCHEMA, ONCE, **options) == []
    assert breaking(tmp_path, RELAY % broken, SCHEMA, ONCE, **options) == ["relay+relay"]


@pytest.mark.parametrize(
    ("level", "expected"), [("READ_COMMITTED", []), ("REPEATABLE_READ", ["add+add"]), ("SERIALIZABLE", [])]
)
def test_a_snapshot_is_taken_before_the_wait_for_an_advisory_lock(level, expected, tmp_path):
    java = f"""
    @RestController class Events {{
        @Autowired JdbcTemplate jdbc;
        @Transactional(isolation = Isolation.{level}) @PostMapping("/add") public void add(long event) {{
            jdbc.queryForList("SELECT pg_advisory_xact_lock(?)", event);
            if (jdbc.queryForObject("SELECT COUNT(*) FROM delivery WHERE event = ?", Long.class, event) == 0)
                jdbc.update("INSERT INTO delivery (event) VALUES (?)", event);
        }}
    }}"""
    assert breaking(tmp_path, java, SCHEMA, ONCE) == expected


def test_serializable_transactions_need_no_lock_that_outlasts_them(tmp_path):
    java = """
    @RestController class Events {
        @Autowired JdbcTemplate jdbc; @Autowired RedissonClient redis;
        @Transactional(isolation = Isolation.SERIALIZABLE) @PostMapping("/add") public void add(long event) {
            redis.getLock("e").lock();
            if (jdbc.queryForObject("SELECT COUNT(*) FROM delivery WHERE event = ?", Long.class, event) == 0)
                jdbc.update("INSERT INTO delivery (event) VALUES (?)", event);
            redis.getLock("e").unlock();
        }
    }"""
    assert breaking(tmp_path, java, SCHEMA, ONCE) == []
    assert breaking(tmp_path, java.replace("SERIALIZABLE", "REPEATABLE_READ"), SCHEMA, ONCE) == ["add+add"]
