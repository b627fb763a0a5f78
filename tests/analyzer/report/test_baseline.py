import json
from dataclasses import replace

import pytest

from invcheck.project.baseline import Accepted, Review, read_baseline, write_baseline
from invcheck.results import Verdict
from invcheck_ir.source import Diagnostic, InputError, Span
from support.reports import oversold, repeated

FIRST, SECOND = (Accepted(f"rule-{n}-id", f"rule-{n}", "known") for n in range(2))
QUESTION = Diagnostic("timeout", "the solver ran out of time", Span("Shop.java", 1), "raise --timeout")


def test_only_new_violations_fail():
    report = repeated(oversold(), 2)
    assert [Review(report, baseline).exit_status for baseline in ((), (FIRST,), (FIRST, SECOND))] == [1, 1, 0]


def test_an_accepted_violation_does_not_hide_an_open_question():
    report = repeated(oversold(), 1)
    unsettled = replace(report, verdicts=(replace(report.verdicts[0], open_questions=(QUESTION,)),))
    assert Review(unsettled, (FIRST,)).exit_status == 3


def test_an_entry_is_stale_once_its_invariant_is_settled_without_it():
    report = repeated(oversold(), 1)
    invariant = report.verdicts[0].invariant
    assert Review(report, (FIRST, SECOND)).stale == [SECOND]
    assert Review(replace(report, verdicts=(Verdict(invariant),)), (FIRST,)).stale == [FIRST]
    assert Review(replace(report, verdicts=(Verdict(invariant, (), (QUESTION,)),)), (FIRST,)).stale == []


def test_it_is_written_once_and_read_back_as_windows_saves_it(tmp_path):
    path = tmp_path / "known.json"
    write_baseline(path, [FIRST])
    with pytest.raises(InputError, match="File exists"):
        write_baseline(path, [SECOND])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_baseline(path) == (FIRST,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{\n,", "known.json:2: not valid JSON"),
        (b"\xff\xfe{", "not UTF-8"),
        (b"[]", "not a baseline"),
        (b'{"format": 2, "accepted": []}', "format 2 is not supported"),
        (json.dumps({"format": 1, "accepted": [{"id": "a", "reason": " "}, 3]}).encode(), "no reason\n.*2 has no id"),
    ],
)
def test_a_bad_baseline_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "known.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_baseline(tmp_path / "known.json")
