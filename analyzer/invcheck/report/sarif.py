"""SARIF 2.1.0, for code scanning: a rule for each invariant, and a result with a code flow for each violation."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from invcheck.explain import wording
from invcheck.explain.causes import stories_of
from invcheck.explain.story import Story
from invcheck.explain.terminal import printable, source_line
from invcheck.project.baseline import Review
from invcheck.report.data import Json, dump
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant, System

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1024  # The characters that GitHub takes.
_FINGERPRINTS = ("primaryLocationLineHash", "invcheck/v1")  # GitHub reads only the first.


@dataclass(frozen=True)
class _Locator:
    app: Path
    sources: Mapping[str, str]

    def __call__(self, span: Span) -> Json:
        """A span that has no length reaches to the end of its line."""
        path = Path(os.path.relpath(self.app / span.path)).as_posix()
        place: Json = {"artifactLocation": {"uri": quote(os.fsencode(path))}}
        if span.line:
            end = (
                span.column + span.length if span.length else max(len(source_line(span, self.sources)), span.column + 1)
            )
            place["region"] = {
                "startLine": span.line,
                "startColumn": span.column + 1,
                "endLine": span.line,
                "endColumn": end + 1,
            }
        return {"physicalLocation": place}


def render_sarif(review: Review, app: Path, version: str) -> str:
    """Paths are relative to the working directory, since code scanning takes them from the repository's root."""
    report = review.report
    locate = _Locator(app, report.sources)
    results = [_violation(story, review, locate) for story in stories_of(report)]
    for verdict in report.verdicts:
        results += [_open_question(verdict.invariant, question, locate) for question in verdict.open_questions]
    notifications = [_notification(each, "warning", locate) for each in (*wording.unread(report), *report.warnings)]
    notifications += [_notification(each, "note", locate) for each in report.assumptions]
    notifications += [{"level": "warning", "message": _message(wording.stale_text(entry))} for entry in review.stale]
    remarks = [f"{wording.INITIAL_RULES}: {rule}" for rule in wording.initial_rules(report)]
    for verdict in report.verdicts:
        remarks += [f"{verdict.invariant.name}: {each}" for each in wording.provisos(verdict, report)]
    notifications += [{"level": "note", "message": _message(each)} for each in remarks]
    invariants = {each.invariant.name: each.invariant for each in report.verdicts}
    invariants |= {each.invariant.name: each.invariant for each in report.anomalies}
    rules = [_rule(invariant, report.system) for invariant in invariants.values()]
    run = {
        "tool": {"driver": {"name": "invcheck", "version": version, "rules": rules}},
        "invocations": [
            {"executionSuccessful": True, "exitCode": review.exit_status, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": {name.lower(): value for name, value in wording.header(report.system).items()},
    }
    return dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(invariant: Invariant, system: System) -> Json:
    description = wording.one_line(invariant.description) or invariant.name
    rule = wording.one_line(invariant.rule.text) if invariant in system.invariants else description
    return {
        "id": invariant.name,
        "shortDescription": {"text": wording.shortened(description, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": wording.shortened(rule, _LONGEST_DESCRIPTION)},
        "help": {"text": f"{rule} ({wording.nature(invariant, system)}). {wording.header_text(system)}"},
        "defaultConfiguration": {"level": "error"},
    }


def _violation(story: Story, review: Review, locate: _Locator) -> Json:
    values = f" ({', '.join(story.breach)})." if story.breach else ""
    text = f"{story.headline}. {story.outcome}: {story.rule}{values}"
    reason = review.reason(story.violation)
    result: Json = {
        "ruleId": story.invariant.name,
        "level": "error" if reason is None else "note",  # For readers that ignore suppressions.
        "message": _message(" ".join([text, f"It happens with: {'; '.join(story.conditions)}.", *story.remarks])),
        "locations": [locate(story.culprit)],
        "partialFingerprints": dict.fromkeys(_FINGERPRINTS, story.violation.id),
        "codeFlows": [_code_flow(story, locate)],
    }
    if review.baseline:
        result["baselineState"] = "new" if reason is None else "unchanged"
        result["suppressions"] = [] if reason is None else [{"kind": "external", "justification": reason}]
    return result


def _code_flow(story: Story, locate: _Locator) -> Json:
    """A thread for each request. `executionOrder` runs across the threads, and so gives the schedule."""
    threads = defaultdict(list)
    order = 0
    for scene in story.scenes:
        stops = [(each.span, [each.sql, *(note.text for note in each.notes)]) for each in scene.statements]
        stops = stops or [(scene.step.span, [])]
        stops[0][1][:0] = [note.text for note in scene.opening]
        stops[-1][1].extend(note.text for note in scene.ending)
        for span, texts in stops:
            order += 1
            message = _message(f"Step {scene.number}, {scene.title}: {'; '.join(texts)}")
            location = {**locate(span), "message": message}
            threads[scene.step.thread.request].append({"location": location, "executionOrder": order})
    flows = [
        {
            "id": f"request {index + 1}",
            "message": _message(f"{caller.title} ({caller.inputs})"),
            "locations": threads[index],
        }
        for index, caller in enumerate(story.callers)
        if index in threads
    ]
    initial = "; ".join(line for aggregate in story.aggregates for line in aggregate.lines)
    return {"message": _message(f"Initial rows: {initial}"), "threadFlows": flows}


def _open_question(invariant: Invariant, question: Diagnostic, locate: _Locator) -> Json:
    return {
        "ruleId": invariant.name,
        "level": "warning",
        "message": _message(f"{invariant.name} is not settled: {question.message}. Hint: {question.hint}"),
        "locations": [locate(question.span if question.span.path else invariant.rule.span)],
    }


def _notification(problem: Diagnostic, level: str, locate: _Locator) -> Json:
    locations = [locate(problem.span)] if problem.span.path else []
    return {"level": level, "message": _message(problem.message), "locations": locations}


def _message(text: str) -> Json:
    """SARIF reads `[text](target)` as a link, and `{0}` as a placeholder."""
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": printable(text).translate(str.maketrans(escapes))}
