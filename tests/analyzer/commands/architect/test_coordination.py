"""Remedies for locks, brokers and retries. Where the source can show one, it is then made there and analyzed."""

import json

import pytest

from invcheck import analyze

IMPORTS = """
import java.util.concurrent.locks.Lock;
import org.redisson.api.RedissonClient;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.web.bind.annotation.*;
"""
FIELDS = """
    @Autowired JdbcTemplate jdbc;
    @Autowired RedissonClient redisson;
    @Autowired TransactionTemplate transaction;
    @Autowired KafkaTemplate<String, Integer> kafka;
"""
READ = 'int v = jdbc.queryForObject("SELECT v FROM a WHERE id = ?", Integer.class, id);'
STORE = 'jdbc.update("UPDATE a SET v = ? WHERE id = ?", v + 1, id);'
ADD = {name: f'jdbc.update("UPDATE {name} SET v = v + 1 WHERE id = ?", id);' for name in "ab"}
LISTENER = f'@KafkaListener(topics = "bumps") public void heard(Integer id) {{ {ADD["b"]} }}'
SEND = 'kafka.send("bumps", id);'


def locked(body):
    return f'Lock lock = redisson.getLock("a:" + id); lock.lock(); try {{ {body} }} finally {{ lock.unlock(); }}'


def in_transaction(body):
    return f"transaction.executeWithoutResult(status -> {{ {body} }});"


@pytest.fixture
def shop(tmp_path):
    """Writes a service whose `bump` has this body, and another that owns the table b if it is given code."""

    def write(body, members="", other=None, **settings):
        bump = f'@PostMapping("/bump") public void bump(@RequestParam int id) {{ {body} }}'
        parts = {"one": ("a" if other else "ab", bump + members)} | ({"two": ("b", other)} if other else {})
        for service, (tables, code) in parts.items():
            folder = tmp_path / "shop" / service
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "Shop.java").write_text(f"{IMPORTS}@RestController class Shop {{{FIELDS}{code}\n}}")
            (folder / "application.properties").write_text(f"spring.application.name={service}\n")
            ddl = (f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT NOT NULL);" for name in tables)
            (folder / "schema.sql").write_text("".join(ddl))
        manifest = {
            "database": "postgres",
            "services": {name: {"sources": [name]} for name in parts},
            "invariants": [{"name": "same", "kind": "eventual", "rule": "WHERE a.id = b.id THEN a.v = b.v"}],
        }
        (tmp_path / "shop" / "invcheck.json").write_text(json.dumps(manifest | settings))
        return tmp_path / "shop"

    return write


@pytest.fixture
def remedies(invcheck):
    def kinds(folder):
        (violation,) = invcheck("suggest", folder, "--format", "json").data["violations"]
        return [sorted(each["parts"]) or each["kind"] for each in violation["remedies"]]

    return kinds


def test_a_lock_is_taken_outside_the_transaction(shop, remedies):
    work = READ + STORE + ADD["b"]
    assert remedies(shop(in_transaction(locked(work))))[0] == "release-after-commit"
    assert analyze(shop(locked(in_transaction(work)))).exit_status == 0


def test_a_row_is_read_after_locking(shop, remedies):
    found = remedies(shop(READ + locked(in_transaction(STORE + ADD["b"]))))
    assert found[0] == "read-after-locking" and "release-after-commit" not in found


def test_two_are_made_together_where_neither_is_enough(shop, remedies):
    found = remedies(shop(in_transaction(READ + locked(STORE + ADD["b"]))))
    assert "read-after-locking" not in found and "release-after-commit" not in found
    assert ["read-after-locking", "release-after-commit"] in found


def test_an_outbox_mends_a_crash_before_the_send(shop, remedies):
    assert "outbox" in remedies(shop(ADD["a"] + SEND, LISTENER, faults=["crash"]))


def test_an_outbox_mends_a_send_before_a_rollback(shop, remedies):
    check = "if (id == 7) throw new IllegalStateException();"
    assert "outbox" in remedies(shop(in_transaction(ADD["a"] + SEND + check), LISTENER))
    assert analyze(shop(in_transaction(ADD["a"] + check) + SEND, LISTENER)).exit_status == 0


def test_an_idempotency_key_mends_a_retry(shop, remedies):
    client = '@FeignClient("two") interface Two { @PostMapping("/add") void add(@RequestParam("id") int id); }'
    callee = f'@PostMapping("/add") public void add(@RequestParam int id) {{ {ADD["b"]} }}'
    body = ADD["a"] + "try { two.add(id); } catch (RuntimeException e) { two.add(id); }"
    settings = {"faults": ["timeout"], "functionalities": {"Shop.bump": {}}}
    assert "idempotency-key" in remedies(shop(body, f"@Autowired Two two; {client}", callee, **settings))


def test_a_version_column_guards_every_write(shop, remedies):
    branches = f"if (id > 0) {{ {STORE} }} else {{ {STORE.replace('id = ?', 'id  = ?')} }}"
    found = remedies(shop(in_transaction(READ + branches + ADD["b"])))
    assert "version-column" in found and "guard-write" not in found
