"""Markdown for a pull-request comment, in GitHub's dialect."""

import re
from collections.abc import Iterable, Iterator

from invcheck.explain import wording
from invcheck.explain.causes import stories_of
from invcheck.explain.terminal import Line, paint, printable
from invcheck.project.baseline import Review
from invcheck.report.text import brief_lines, story_lines
from invcheck.results import Status

_LIMIT = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_MARKS = {
    Status.VIOLATED: ":x:",
    Status.HOLDS: ":white_check_mark:",
    Status.PROVED: ":white_check_mark:",
    Status.UNKNOWN: ":grey_question:",
}


def render_markdown(review: Review) -> str:
    text = ""
    for block in _blocks(review):
        if len(text) + len(block) > _LIMIT:
            return f"{text}\nThe rest does not fit in a comment. See the full report.\n"
        text += f"{block}\n"
    return text


def _blocks(review: Review) -> Iterator[str]:
    """Most important first, since the end may be cut off."""
    report = review.report
    yield f"## invcheck\n\n**{wording.summary(review)}**\n\n{_text(wording.header_text(report.system))}\n"
    if report.verdicts:
        yield "| Verdict | Invariant | Kind | |\n| --- | --- | --- | --- |"
    for verdict in sorted(report.verdicts, key=lambda verdict: verdict.status in (Status.HOLDS, Status.PROVED)):
        cells = (
            verdict.invariant.name,
            wording.nature(verdict.invariant, report.system),
            ". ".join([wording.verdict_text(verdict, review), *wording.provisos(verdict, report)]),
        )
        yield f"| {_MARKS[verdict.status]} {verdict.status.value} | {' | '.join(map(_text, cells))} |"
    accepted: list[Line] = []
    yield from _details(wording.INITIAL_RULES, ([rule] for rule in wording.initial_rules(report)))
    for story in stories_of(report):
        if (reason := review.reason(story.violation)) is None:
            yield from _details(story.headline, story_lines(story))
        else:
            accepted.append([f"{story.headline}: {reason}"])
    questions = dict.fromkeys(question for verdict in report.verdicts for question in verdict.open_questions)
    yield from _details("Open questions", brief_lines(questions))
    yield from _details("Stale baseline entries", ([wording.stale_text(entry)] for entry in review.stale))
    yield from _details("Accepted violations", accepted)
    yield from _details("Not read whole", brief_lines(wording.unread(report)))
    yield from _details("Warnings", brief_lines(report.warnings))
    yield from _details("Assumed", brief_lines(report.assumptions))


def _details(title: str, lines: Iterable[Line]) -> Iterator[str]:
    if body := paint(lines):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
        yield f"\n<details><summary>{_text(title)}</summary>\n\n{fence}text\n{body}{fence}\n\n</details>"


def _text(text: str) -> str:
    """Character references are plain text both in Markdown and in its HTML. An underscore within a word is safe."""
    return re.sub(r"[&<>|*`\[\]\\~$]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", printable(text))
