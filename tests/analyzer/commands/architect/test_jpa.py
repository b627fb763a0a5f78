"""JPA loads a row and writes it back at one place in the source, and neither statement is spelled there."""

import json

import pytest

from invcheck import analyze
from invcheck.project import load
from invcheck.search.anomalies import find_anomalies

SOURCE = """
import jakarta.persistence.*;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

@Entity class Counter { @Id Long id; long hits; long version; }
@Entity class Hit { @Id @GeneratedValue(strategy = GenerationType.IDENTITY) Long id; long counter; }

@RestController class Hits {
    @PersistenceContext EntityManager entities;

    @PostMapping("/hit") @Transactional
    public void hit(@RequestParam long id) {
        entities.find(Counter.class, id).hits += 1;
        Hit hit = new Hit();
        hit.counter = id;
        entities.persist(hit);
    }
}
"""
RULE = "counter.hits = (SELECT COUNT(*) FROM hit h WHERE h.counter = counter.id)"


@pytest.fixture
def counter(tmp_path):
    def write(source=SOURCE):
        (tmp_path / "Hits.java").write_text(source)
        invariants = [{"name": "counted", "kind": "absolute", "rule": RULE}]
        manifest = {"database": "postgres", "services": {"all": {}}, "invariants": invariants}
        (tmp_path / "invcheck.json").write_text(json.dumps(manifest))
        return tmp_path

    return write


def test_writing_back_the_value_that_another_stored_is_a_lost_update(counter, invcheck):
    result = invcheck("analyze", counter(), "--steps")
    assert "Anomaly: lost update." in result.out and "overwrites the update of counter#1" in result.out
    survey = find_anomalies(load(counter()), 60)
    assert [each.cycle.name.value for each in survey.anomalies] == ["lost update"]


@pytest.mark.parametrize(
    ("kind", "advice", "old", "new"),
    [
        ("guard-write", "@Version", "long version", "@Version long version"),
        ("lock-row", "PESSIMISTIC_WRITE", "Counter.class, id", "Counter.class, id, LockModeType.PESSIMISTIC_WRITE"),
    ],
)
def test_a_remedy_is_put_in_its_terms_and_works(kind, advice, old, new, counter, invcheck):
    (violation,) = invcheck("suggest", counter(), "--format", "json").data["violations"]
    (remedy,) = (each for each in violation["remedies"] if each["kind"] == kind)
    assert advice in remedy["edits"][0]["change"]
    assert analyze(counter(SOURCE.replace(old, new))).exit_status == 0
