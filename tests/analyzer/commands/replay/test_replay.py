"""`invcheck replay`: a report of one case, against that case and against what became of its code."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from invcheck.cli import run
from support.paths import CASES


@pytest.fixture(scope="module")
def report_of(tmp_path_factory):
    reports = {}

    def report(app, *options):
        if (app, options) not in reports:
            reports[app, options] = tmp_path_factory.mktemp("report")
            with suppress(SystemExit):
                run(["analyze", str(CASES / app), "--jobs", "1", "--out", str(reports[app, options]), *options])
        return reports[app, options]

    return report


@pytest.fixture
def replay(capsys):
    def command(app, report, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            run(["replay", str(CASES / app), "--report", str(report), *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return command


@pytest.fixture
def results(replay):
    def command(app, report):
        status, text = replay(app, report, "--format", "json")
        document, _ = json.JSONDecoder().raw_decode(text)
        assert document["exit_status"] == status
        return status, document["violations"]

    return command


def edited(case, folder, file, old, new):
    path = Path(shutil.copytree(CASES / case, folder / case)) / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path.parent


@pytest.mark.parametrize("name", ["basket-total", "fault-signup-mail", "fault-top-up", "iso-refund-cap"])
def test_a_violation_still_happens_until_it_is_fixed(name, report_of, results):
    status, before = results(f"{name}-race", report_of(f"{name}-race"))
    assert (status, {(each["status"], each["same_values"]) for each in before}) == (1, {("violated", True)})
    status, after = results(f"{name}-fixed", report_of(f"{name}-race"))
    assert (status, [each["status"] for each in after]) == (0, ["fixed"] * len(before))


def test_half_a_fix_leaves_what_a_new_analysis_finds(report_of, results):
    today = json.loads((report_of("basket-total-halffix") / "report.json").read_text())
    found = {violation["id"] for each in today["invariants"] for violation in each["violations"]}
    status, saved = results("basket-total-halffix", report_of("basket-total-race"))
    assert status == 1
    assert {each["id"] for each in saved if each["status"] == "violated"} == found
    assert [each["status"] for each in saved].count("fixed") == 1


def test_the_saved_rows_and_inputs_are_the_ones_that_run(report_of, replay, tmp_path):
    document = json.loads((report_of("order-lines") / "report.json").read_text())
    (violation,) = document["invariants"][0]["violations"]
    violation["initial"]["book"] = [{"id": 77, "copies": 1, "reserved": 0}]
    for books, expected in (([77, 77], "    the saved rows and inputs"), ([77], "the same requests do with others")):
        violation["requests"][0]["inputs"]["bookIds"] = books
        (tmp_path / "saved.json").write_text("\ufeff" + json.dumps(document), "utf-8")
        status, text = replay("order-lines", tmp_path / "saved.json", violation["id"])
        assert (status, expected in text, "1 saved violation: 1 violated." in text) == (1, True, True)
        assert ("id=77" in text) == (len(books) == 2)


def test_options_of_the_analysis_are_kept_and_the_manifest_is_todays(report_of, results):
    assert results("iso-write-skew-serializable", report_of("iso-write-skew"))[0] == 0
    weakened = report_of("iso-write-skew-serializable", "--isolation", "read-committed")
    assert results("iso-write-skew-serializable", weakened)[0] == 1


def test_dropping_a_fault_from_the_manifest_fixes_nothing(report_of, results, tmp_path):
    app = edited("fault-top-up-race", tmp_path, "invcheck.json", '["duplicate"]', "[]")
    assert results(app, report_of("fault-top-up-race"))[0] == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("AutoTopUp.java", "bill.executeUpdate();", "bill.executeUpdate(", "AutoTopUp.java:"),
        ("AutoTopUp.java", "recharge_", "recharged_", "did you mean 'recharged'"),
        ("invcheck.json", "one-charge-per-credit", "one-charge", "no invariant 'one-charge-per-credit'"),
    ],
)
def test_code_that_cannot_be_followed_is_unknown(file, old, new, reason, report_of, replay, tmp_path):
    status, text = replay(edited("fault-top-up-race", tmp_path, file, old, new), report_of("fault-top-up-race"))
    assert status == 3
    assert reason in text
    assert "1 saved violation: 1 unknown." in text


@pytest.mark.parametrize(("twin", "expected"), [("race", 1), ("fixed", 3)])
def test_unread_code_hides_no_violation_and_allows_no_fix(twin, expected, report_of, replay, tmp_path):
    call = 'bill.executeUpdate(); connect.prepareCall("{call audit()}").execute();'
    app = edited(f"fault-top-up-{twin}", tmp_path, "AutoTopUp.java", "bill.executeUpdate();", call)
    status, text = replay(app, report_of("fault-top-up-race"))
    assert status == expected
    assert ("rests on" if twin == "race" else "AutoTopUp.java:") in text


def test_a_changed_rule_is_pointed_out(report_of, replay, tmp_path):
    app = edited("fault-top-up-race", tmp_path, "invcheck.json", "= CASE", ">= CASE")
    status, text = replay(app, report_of("fault-top-up-race"))
    assert "rule has changed" in text
    assert status == 0


def test_a_report_without_violations_says_so(report_of, replay):
    status, text = replay("fault-top-up-race", report_of("fault-top-up-fixed"))
    assert (status, "The report has no violation." in text) == (0, True)


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 2}', b"\xff\xfe"])
def test_a_bad_report_is_bad_input(content, replay, tmp_path):
    if content is not None:
        (tmp_path / "report.json").write_bytes(content)
    status, text = replay("fault-top-up-race", tmp_path)
    assert (status, "[bad-report]" in text) == (2, True)


def test_an_unknown_id_is_bad_input(report_of, replay):
    status, text = replay("fault-top-up-race", report_of("fault-top-up-race"), "one-charge-per-credit-0")
    assert (status, "did you mean 'one-charge-per-credit-" in text) == (2, True)
