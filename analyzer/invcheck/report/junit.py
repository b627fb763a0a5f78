"""JUnit XML, which CI servers show as test results: a test case for each invariant, and for each anomaly."""

from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from invcheck.explain import wording
from invcheck.explain.story import tell
from invcheck.explain.terminal import Line, paint, printable
from invcheck.project.baseline import Review
from invcheck.report.text import brief_lines, problem_lines, story_lines
from invcheck.results import Verdict


def render_junit(review: Review) -> str:
    report = review.report
    suite = Element("testsuite", name="invcheck")
    properties = SubElement(suite, "properties")
    for name, value in wording.header(report.system).items():
        SubElement(properties, "property", name=name.lower(), value=printable(value))
    suite.extend([_case(verdict, review) for verdict in report.verdicts])
    suite.extend([_case(Verdict(each.invariant, (each.violation,)), review) for each in report.anomalies])
    if not report.verdicts or report.out_of_budget or (report.inferred and report.unsettled):
        _add(
            SubElement(suite, "testcase", classname="invcheck", name="invariants"), "error", wording.summary(review), []
        )
    remarks = [*wording.unread(report), *report.warnings, *report.assumptions]
    stale = ([wording.stale_text(entry)] for entry in review.stale)
    rules = ([f"{wording.INITIAL_RULES}: {rule}"] for rule in wording.initial_rules(report))
    SubElement(suite, "system-out").text = paint([*brief_lines(remarks), *rules, *stale])
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(list(suite.iter(tag)))))
    root = Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _case(verdict: Verdict, review: Review) -> Element:
    """An unknown is an error and not a skip, which a build would let pass."""
    invariant, report = verdict.invariant, review.report
    case = Element("testcase", classname=f"invcheck.{invariant.kind.value}", name=printable(invariant.name))
    if stories := [tell(violation, invariant, report.system) for violation in review.new(verdict)]:
        lines = (line for story in stories for line in (*story_lines(story), []))
        _add(case, "failure", "; ".join(story.headline for story in stories), lines)
    elif questions := verdict.open_questions:
        _add(case, "error", f"unknown: {questions[0].message}", problem_lines(questions, "unknown", report.sources))
    elif verdict.violations:
        reasons = "; ".join(review.reason(violation) or "" for violation in verdict.violations)
        _add(case, "skipped", f"violated, and accepted: {reasons}", [])
    if provisos := wording.provisos(verdict, report):
        SubElement(case, "system-out").text = paint([each] for each in provisos)
    return case


def _add(case: Element, tag: str, message: str, lines: Iterable[Line]) -> None:
    SubElement(case, tag, message=printable(message)).text = paint(lines)
