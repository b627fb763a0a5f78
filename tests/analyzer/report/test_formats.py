import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import pytest

from invcheck.explain.terminal import Styled, diagnostic_lines, paint
from invcheck.explain.wording import isolation_text
from invcheck.project.baseline import Accepted, Review
from invcheck.report.data import render_json
from invcheck.report.files import render_files
from invcheck.report.junit import render_junit
from invcheck.report.markdown import render_markdown
from invcheck.report.sarif import render_sarif
from invcheck.report.text import report_lines
from invcheck.results import Finding, Verdict
from invcheck_ir.expr import FALSE, TRUE, Var
from invcheck_ir.program import Input, Isolation
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant, Kind, Service
from invcheck_ir.values import Type
from invcheck_ir.witness import Request
from support.reports import oversold, repeated, with_trace

QUESTION = Diagnostic("timeout", "the solver ran out of time", Span("Shop.java", 1), "raise --timeout")


def mixed():
    """One invariant each: violated, violated but accepted, unknown, and holding."""
    report = repeated(oversold(), 4)
    new, accepted, unknown, holds = report.verdicts
    verdicts = new, accepted, replace(unknown, violations=(), open_questions=(QUESTION,)), replace(holds, violations=())
    return Review(replace(report, verdicts=verdicts), (Accepted("rule-1-id", "rule-1", "known"),))


def inputs_in_json(*inputs):
    """Each is a path, a type and a value. A path that ends in "length" is that of a list."""
    report = oversold()
    declared = tuple(
        Input(Var(str(path), kind), path[:-1] if path[-1] == "length" else path, path[-1] == "length")
        for path, kind, _ in inputs
    )
    request = Request(replace(report.functionalities[0], inputs=declared), {str(p): value for p, _, value in inputs})
    text = render_json(Review(with_trace(report, requests=(request, request))))
    return json.loads(text, parse_float=Fraction)["invariants"][0]["violations"][0]["requests"][0]["inputs"]


def test_inputs_are_nested_and_lists_end_at_their_length():
    assert inputs_in_json(
        (("order", "lines", "length"), Type.INT, 1),
        (("order", "lines", 0, "price"), Type.INT, 5),
        (("order", "lines", 1, "price"), Type.INT, 6),
        (("order", "day"), Type.DATE, 1),
        (("ids", "length"), Type.INT, 0),
        (("ids", 0), Type.INT, 9),
    ) == {"order": {"lines": [{"price": 5}], "day": "1970-01-02"}, "ids": []}


@pytest.mark.parametrize("text", ["0.1", "-12.35", "3", "1/3", "1234567890123456789.01", "1e-30", "1e400"])
def test_decimals_are_exact(text):
    assert Fraction(inputs_in_json((("amount",), Type.DECIMAL, Fraction(text)))["amount"]) == Fraction(text)


def test_sarif_has_a_thread_for_each_request_in_the_order_of_the_schedule():
    run = json.loads(render_sarif(mixed(), Path("my app"), "1.0"))["runs"][0]
    new, accepted, unknown = run["results"]
    assert [each["level"] for each in run["results"]] == ["error", "note", "warning"]
    assert (new["suppressions"], accepted["suppressions"][0]["justification"]) == ([], "known")
    assert unknown["ruleId"] == run["tool"]["driver"]["rules"][2]["id"]
    place = new["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("my%20app/Shop.java", 3)
    threads = new["codeFlows"][0]["threadFlows"]
    assert [[stop["executionOrder"] for stop in thread["locations"]] for thread in threads] == [[1, 2, 5], [3, 4, 6]]


def test_junit_has_a_case_for_each_invariant():
    suite = ElementTree.fromstring(render_junit(mixed())).find("testsuite")
    assert [[each.tag for each in case] for case in suite.iter("testcase")] == [["failure"], ["skipped"], ["error"], []]
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert "stock.qty is -1" in suite.find(".//failure").text


def test_junit_does_not_pass_with_no_invariant():
    assert ElementTree.fromstring(render_junit(Review(replace(oversold(), verdicts=())))).find(".//error") is not None


def test_markdown_tells_new_violations_in_full_and_accepted_ones_in_a_line():
    text = render_markdown(mixed())
    assert "1 new violation, 1 accepted" in text
    assert "Isolation: read committed on PostgreSQL" in text
    assert text.count("Initial rows") == 1
    assert "interleave: known" in text


def test_markdown_fits_in_a_comment():
    text = render_markdown(Review(repeated(oversold(), 200)))
    assert len(text) < 65_536
    assert "| rule-199 |" in text
    assert text.endswith("</details>\n\nThe rest does not fit in a comment. See the full report.\n")


def test_the_header_names_the_services_at_an_unusual_level():
    system = oversold().system
    others = {name: Service(name, Isolation.SERIALIZABLE, {}) for name in "ab"}
    text = isolation_text(replace(system, services=others | system.services))
    assert text == "read committed (store), otherwise serializable on PostgreSQL"


@pytest.mark.parametrize(
    ("line", "excerpt", "carets"),
    [
        ("\t\tx = bad;\r", "x = bad;", "    ^^^"),
        ("名前 = bad;", "名前 = bad;", "       ^^^"),
        ("\x1b = bad;", "\\x1b = bad;", "       ^^^"),
        ("x" * 999 + "bad", "x" * 80 + "bad", " " * 80 + "^^^"),
    ],
)
def test_carets_sit_under_the_cause(line, excerpt, carets):
    problem = Diagnostic("code", "wrong", Span("A.java", 2, line.index("bad"), 3), "mend it")
    assert paint(diagnostic_lines(problem, Styled("error"), {"A.java": f"first\n{line}\n"})).splitlines() == [
        f"A.java:2:{line.index('bad') + 1}: error: wrong [code]",
        f"     2 | {excerpt}",
        f"       | {carets}",
        "  hint: mend it",
    ]


def test_sarif_keeps_to_what_github_takes():
    report = oversold()
    verdict = report.verdicts[0]
    wordy = replace(verdict, invariant=replace(verdict.invariant, description="long " * 300))
    run = json.loads(render_sarif(Review(replace(report, verdicts=(wordy,))), Path(), "1.0"))["runs"][0]
    rule, result = run["tool"]["driver"]["rules"][0], run["results"][0]
    assert max(len(rule[key]["text"]) for key in ("shortDescription", "fullDescription")) == 1024
    assert result["partialFingerprints"]["primaryLocationLineHash"] == "oversell-1"
    region = result["locations"][0]["physicalLocation"]["region"]
    assert region == {"startLine": 3, "startColumn": 5, "endLine": 3, "endColumn": 29}


RENDERERS = {
    "text": lambda review: paint(report_lines(review)),
    "json": render_json,
    "markdown": render_markdown,
    "junit": render_junit,
    "sarif": lambda review: render_sarif(review, Path(), "1.0"),
    "html": lambda review: render_files(review)["index.html"],
}


@pytest.mark.parametrize("format", RENDERERS)
def test_a_clean_verdict_comes_with_what_it_rests_on(format):
    report = oversold()
    invariant = replace(report.system.invariants[0], name="fk:stock.id")
    stated, inferred = (
        replace(invariant.rule, text=text, where=where) for text, where in (("a = 1", TRUE), ("b = 2", FALSE))
    )
    system = replace(report.system, assumptions=(stated,))
    report = replace(report, system=system, verdicts=(Verdict(invariant, left_out=("restock",)),), facts=(inferred,))
    text = RENDERERS[format](Review(report))
    assert [each for each in ("a = 1", "b = 2", "restock") if each not in text] == []
    assert format == "json" or "No database enforces" in text


@pytest.mark.parametrize("format", RENDERERS)
def test_an_anomaly_is_in_every_format(format):
    report = oversold()
    rule = replace(report.system.invariants[0].rule, ranges=(), condition=FALSE, text="FALSE")
    stand_in = Invariant("lost-update:stock.qty", Kind.EVENTUAL, rule, "An update of stock.qty is lost.")
    anomaly = Finding(stand_in, replace(report.verdicts[0].violations[0], anomaly="lost update", rank=1))
    review = Review(replace(report, verdicts=(), inferred=True, anomalies=(anomaly,)))
    text = RENDERERS[format](review)
    assert (review.exit_status, "An update of stock.qty is lost." in text, "FALSE" in text) == (1, True, False)


def test_the_terminal_shows_each_cause_once():
    text = paint(report_lines(Review(repeated(oversold(), 6))))
    assert text.count(" is broken when ") == 1
    assert "Same cause: rule-1 (order + order), rule-2 (order + order), rule-3 (order + order) and 2 more" in text
