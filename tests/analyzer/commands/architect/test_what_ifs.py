"""The verdicts that `cuts` predicts for a monolith, against those of the same application split by hand."""

import json
from pathlib import Path

import pytest

from invcheck import analyze
from invcheck_ir.source import InputError
from support.paths import ROOT

OFFICE = ROOT / "examples" / "course_office"
CODE = OFFICE / "src" / "main" / "java" / "office"
ENROL, KEY = "EnrolmentController.enrol", "fk:enrolment.course_id"
RULES = json.loads((OFFICE / "invcheck.json").read_text())["invariants"]
SERVICES = json.loads((OFFICE / "by_call.json").read_text())["services"]
IMPORTS = """package office;
import jakarta.persistence.*;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.web.bind.annotation.*;
"""
CATALOG = """
@RestController class SeatController {
    @Autowired Seats seats;
    @PostMapping("/take/{id}") public void take(@PathVariable long id) { seats.take(id); }
    @PostMapping("/back/{id}") public void back(@PathVariable long id) { seats.giveBack(id); }
    @KafkaListener(topics = "seats") public void asked(Long id) { seats.take(id); }
}
"""
REGISTRY = """
@Entity @Table(uniqueConstraints = @UniqueConstraint(columnNames = {"course_id", "student"}))
class Enrolment {
    @Id @GeneratedValue(strategy = GenerationType.IDENTITY) Long id;
    long courseId;
    long student;
    Enrolment() {}
    Enrolment(long courseId, long student) { this.courseId = courseId; this.student = student; }
}
@FeignClient("catalog") interface Catalog {
    @PostMapping("/take/{id}") void take(@PathVariable("id") long id);
    @PostMapping("/back/{id}") void back(@PathVariable("id") long id);
}
@RestController class EnrolmentController {
    @Autowired Catalog catalog;
    @Autowired Enrolments enrolments;
    @Autowired KafkaTemplate<String, Long> kafka;
    @PostMapping("/courses/{courseId}/students/{student}")
    public void enrol(@PathVariable long courseId, @PathVariable long student) { BODY }
}
"""
SAVE = "enrolments.save(new Enrolment(courseId, student));"
BY_HAND = {
    "call": f"catalog.take(courseId); {SAVE}",
    "message": f'{SAVE} kafka.send("seats", courseId);',
    "saga": f"catalog.take(courseId); try {{ {SAVE} }} catch (Exception e) {{ catalog.back(courseId); throw e; }}",
}
BROKEN = {"call": {"seats-add-up"}, "message": {"seats-add-up", KEY}, "saga": set()}


def verdicts(report):
    assert all(not each.open_questions for each in report.verdicts)
    return {each.invariant.name: [one.functionalities for one in each.violations] for each in report.verdicts}


def predicted(folder, by, **settings):
    cut = {"functionality": ENROL, "service": "catalog", "by": by}
    cut |= {"compensation": "Seats.giveBack"} if by == "saga" else {}
    (folder / "cut.json").write_text(json.dumps({"services": SERVICES, "invariants": RULES, "cuts": [cut], **settings}))
    return verdicts(analyze(OFFICE, config=folder / "cut.json"))


def split_by_hand(folder, by):
    parts = {"catalog": (CATALOG, "Course", "Courses", "Seats"), "registry": (REGISTRY, "Enrolments")}
    for service, (code, *classes) in parts.items():
        (folder / service).mkdir(parents=True)
        (folder / service / "Main.java").write_text(IMPORTS + code.replace("BODY", BY_HAND[by]))
        (folder / service / "application.properties").write_text(f"spring.application.name={service}\n")
        for name in classes:
            (folder / service / f"{name}.java").write_text((CODE / f"{name}.java").read_text())
    key = {"name": KEY, "kind": "eventual", "rule": "FOR enrolment e e.course_id IN (SELECT c.id FROM course c)"}
    manifest = {
        "database": "postgres",
        "services": {name: {"sources": [name]} for name in parts},
        "functionalities": {ENROL: {}},
        "invariants": [*RULES, key],
    }
    (folder / "invcheck.json").write_text(json.dumps(manifest))
    return verdicts(analyze(folder))


@pytest.mark.parametrize("by", BY_HAND)
def test_a_what_if_predicts_the_verdicts_of_the_split_by_hand(by, tmp_path):
    expected = split_by_hand(tmp_path / "app", by)
    assert {name for name, sets in expected.items() if sets} == BROKEN[by]
    assert predicted(tmp_path, by) == expected


def test_compare_sets_the_what_ifs_side_by_side(invcheck):
    result = invcheck("compare", OFFICE, "by_call.json", "by_outbox.json", "by_saga.json", "--format", "json")
    call, outbox, saga = result.data["decompositions"]
    assert [set(each["breaks"]) for each in (call, outbox, saga)] == list(BROKEN.values())
    assert [(each["calls"][ENROL], each["messages"][ENROL]) for each in (call, outbox, saga)] == [
        (1, 0),
        (0, 1),
        (1, 1),
    ]
    assert call["breaking_cuts"] == [{"services": ["catalog", "registry"], "breaks": ["seats-add-up"]}]
    assert (saga["breaking_cuts"], saga["new_violations"]) == ([], [])
    # Two requests of two local transactions each can run in six orders, and those of the monolith in two.
    assert [each["schedules"]["total"] for each in (result.data["monolith"], call)] == [2, 6]
    assert "undone by Seats.giveBack" in Path("invcheck-report/compare/index.html").read_text()


def test_suggest_finds_the_saga(invcheck):
    Path("split.json").write_text(json.dumps({"services": SERVICES, "invariants": RULES}))
    (violation,) = invcheck("suggest", OFFICE, "--config", "split.json", "--format", "json").data["violations"]
    (remedy,) = (each for each in violation["remedies"] if each["kind"] == "what-if")
    assert "a saga that compensates in catalog" in remedy["title"]
    assert "takes back this change to course.taken" in remedy["edits"][0]["change"]


SCHEMA = "".join(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT NOT NULL);" for name in "ab")
BUMP = {name: f'write("UPDATE {name} SET v = v + 1 WHERE id = ?", id);' for name in "ab"}
COPY = {
    "schema": SCHEMA,
    "methods": [f"bump(int id) {{ {BUMP['a']} {BUMP['b']} }}"],
    "services": {"A": ["a"], "B": ["b"]},
    "rules": [("same", "eventual", "WHERE a.id = b.id THEN a.v = b.v")],
    "faults": ["crash"],
}


def cut(by, **more):
    return [{"functionality": "bump", "service": "B", "by": by, **more}]


@pytest.mark.parametrize(("by", "status"), [("call", 1), ("message", 1), ("outbox", 0)])
def test_only_an_outbox_survives_a_crash(by, status, app):
    assert analyze(app(**COPY, cuts=cut(by))).exit_status == status


def test_an_outbox_may_deliver_twice(app):
    assert analyze(app(**COPY | {"faults": ["duplicate"]}, cuts=cut("outbox"))).exit_status == 1


def test_each_commit_sends_its_own_writes_at_once(app):
    """The handler can run between the caller's two transactions, and makes each write once."""
    both = f"{BUMP['a']} {BUMP['b']}"
    settings = COPY | {"methods": [f"bump(int id) {{ {both} connection.commit(); {both} }}"]}
    behind = ("waits", "absolute", "FOR a, b WHERE a.v = INITIAL(a.v) + 1 AND a.id = b.id THEN b.v = INITIAL(b.v)")
    report = analyze(app(**settings | {"rules": [*COPY["rules"], behind]}, cuts=cut("outbox")), requests=1)
    assert verdicts(report) == {"same": [], "waits": [("bump",)]}


def test_suggest_takes_the_cheapest_what_if_that_works(app, invcheck):
    (violation,) = invcheck("suggest", app(**COPY), "--format", "json").data["violations"]
    (remedy,) = (each for each in violation["remedies"] if each["kind"] == "what-if")
    proposed = json.loads(remedy["edits"][0]["change"].partition(": ")[2])
    assert proposed["by"] == "outbox"
    assert analyze(app(**COPY, cuts=[proposed])).exit_status == 0


@pytest.mark.parametrize(
    ("cuts", "words"),
    [
        (cut("outbox", service="C"), "no service 'C'"),
        (cut("outbox", functionality="bum"), "no functionality 'bum'"),
        (cut("outbox") + cut("call"), "listed twice"),
        (cut("saga", compensation="App.undo"), "undo"),
    ],
)
def test_a_bad_cut_is_bad_input(cuts, words, app):
    with pytest.raises(InputError) as error:
        analyze(app(**COPY, cuts=cuts))
    assert words in error.value.problems[0].message
