import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from invcheck import api
from invcheck.search.stages import Search

RACE = "iso-lost-update"
FORMATS = ["text", "json", "sarif", "junit", "markdown"]


def edit_manifest(app, **changes):
    manifest = app / "invcheck.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes, indent=2))


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_has_the_header_and_the_same_exit_status(invcheck, case, format):
    app = case(RACE)
    violated = invcheck("analyze", app, "--format", format)
    assert (violated.status, "read committed" in violated.out) == (1, True)
    assert invcheck("analyze", app, "--format", format, "--isolation", "Serializable").status == 0
    edit_manifest(app, invariants=[])
    assert invcheck("analyze", app, "--format", format).status == 3
    assert json.loads(Path("invcheck-report/report.json").read_text())["invariants"] == []
    missing = invcheck("analyze", "nowhere", "--format", format)
    assert (missing.status, missing.out) == (2, "")


def test_the_folder_has_the_json_and_the_files_that_it_names(invcheck, case):
    result = invcheck("analyze", case(RACE), "--format", "json", "--out", "a b/c")
    assert Path("a b/c/report.json").read_text() == result.out
    violations = [each for invariant in json.loads(result.out)["invariants"] for each in invariant["violations"]]
    named = {name for violation in violations for name in violation["files"].values()}
    assert named
    assert set(os.listdir("a b/c")) == named | {"index.html", "report.json", "report.md", ".invcheck-files"}


def test_options_override_the_manifest(invcheck, case):
    app = case("fault-top-up-race")
    options = ["--faults", "none", "--requests", 1, "--rows", 1, "--loop", 3, "--format", "json"]
    report = json.loads(invcheck("analyze", app, *options).out)
    assert (report["faults"], report["bounds"]) == ([], {"requests": 1, "rows": 1, "loop": 3})
    report = json.loads(invcheck("analyze", app, "--faults", "duplicate, crash", "--format", "json").out)
    assert report["faults"] == ["crash", "duplicate"]


@pytest.mark.parametrize(
    "option",
    ["--faults=none,crash", "--isolation=snapshot", "--timeout=0", "--timeout=nan", "--requests=0", "--rows=x"],
)
def test_a_bad_option_is_named(invcheck, case, option):
    result = invcheck("analyze", case(RACE), option)
    assert (result.status, result.out) == (2, "")
    assert option[2:].partition("=")[0] in result.err
    assert not Path("invcheck-report").exists()


def test_bad_input_gets_a_place_an_excerpt_and_a_hint(invcheck, case):
    app = case("quizzes-race")
    edit_manifest(app, invariants=[{"name": "n", "kind": "absolute", "rule": "students.nmae <> ''"}])
    result = invcheck("analyze", app)
    heading, excerpt, carets, hint = result.err.splitlines()[-4:]
    assert (result.status, heading.startswith("invcheck.json:"), hint.startswith("  hint: ")) == (2, True, True)
    assert "nmae" in excerpt[carets.index("^") : len(carets)]


def test_an_internal_error_asks_for_a_report(invcheck, monkeypatch):
    def broken(*arguments, **options):
        raise RuntimeError("\x1b[2J")

    monkeypatch.setattr(api, "analyze", broken)
    result = invcheck("analyze", ".")
    assert (result.status, "Please report it" in result.err, "\x1b" in result.err) == (4, True, False)


def test_an_interrupted_search_claims_nothing_and_keeps_the_old_report(invcheck, case, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    app = case(RACE)
    invcheck("analyze", app)
    before = {file: file.read_bytes() for file in Path("invcheck-report").iterdir()}
    monkeypatch.setattr(Search, "run", interrupted)
    result = invcheck("analyze", app, "--format", "json")
    assert (result.status, {each["status"] for each in result.data["invariants"]}) == (130, {"unknown"})
    assert {file: file.read_bytes() for file in Path("invcheck-report").iterdir()} == before


def test_a_baseline_survives_moved_lines_and_is_reported_once_stale(invcheck, case):
    app = case(RACE)
    assert invcheck("baseline", "known.json", "--reason", "later").status == 2
    invcheck("analyze", app)
    assert invcheck("baseline", "known.json", "--reason", "later").status == 0
    assert invcheck("baseline", "known.json", "--reason", "again").status == 2
    for source in app.glob("*.java"):
        source.write_text("// moved\n\n" + source.read_text())
    accepted = invcheck("analyze", app, "--baseline", "known.json")
    assert (accepted.status, "later" in accepted.out) == (0, True)
    invcheck("baseline", "next.json", "--reason", "another")
    assert Path("next.json").read_text() == Path("known.json").read_text()
    fixed = invcheck("analyze", app, "--baseline", "known.json", "--isolation", "serializable")
    assert (fixed.status, "Remove the entry" in fixed.out) == (0, True)


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_asked_not_to(tmp_path, environment, coloured):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "invcheck", "analyze", ".", "--baseline", "missing.json"]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run(command, stderr=writer, cwd=tmp_path, env=environment, timeout=60)
    printed = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert (b"missing.json" in printed, b"\x1b[" in printed) == (True, coloured)


def test_a_closed_pipe_does_not_change_the_exit_status(case, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "invcheck", "analyze", case("iso-for-update")]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, timeout=60)
    os.close(writer)
    assert (result.returncode, b"Error" in result.stderr) == (0, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_behind_standard_output_is_named(case, tmp_path):
    command = [sys.executable, "-m", "invcheck", "analyze", case("iso-for-update")]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, cwd=tmp_path, timeout=60)
    assert (result.returncode, b"Traceback" in result.stderr) == (2, False)
    assert b"cannot write to standard output: No space left on device" in result.stderr


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        (RACE, ["misses the later update of wallet#1", "overwrites the update", "vanishes is repeatable read"]),
        ("check-abort", ["sees the update of travel_card#1", "FAILS: it violates a constraint", "ROLLS BACK"]),
        ("in-transit", ["by load alone", "after step 1, when request 1 has not reached its write to van"]),
        ("fault-signup-mail-race", ["when a request crashes", "free: email", "it crashes here"]),
    ],
)
def test_the_story_names_what_went_wrong(invcheck, case, name, phrases):
    story = invcheck("analyze", case(name), "--steps").out
    assert [phrase for phrase in phrases if phrase not in story] == []


def test_the_offered_exclusion_can_be_pasted_into_the_manifest(invcheck, case):
    app = case("voucher-limit-race")
    lines = invcheck("analyze", app, "--steps").out.splitlines()
    pasted = next(lines[index + 1] for index, line in enumerate(lines) if 'add this to "assume"' in line)
    before = invcheck("analyze", app, "--format", "json").data["invariants"][0]["violations"][0]["initial"]
    edit_manifest(app, assume=[json.loads(pasted)])
    after = invcheck("analyze", app, "--format", "json").data
    assert after["assume"] == [json.loads(pasted)]
    assert before not in [each["initial"] for each in after["invariants"][0]["violations"]]
