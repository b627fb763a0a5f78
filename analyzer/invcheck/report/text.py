"""The terminal report. The verdicts come last, where a long report leaves the reader."""

from collections.abc import Iterable, Iterator, Mapping

from invcheck.explain import wording
from invcheck.explain.places import Places
from invcheck.explain.scenes import Note, Scene
from invcheck.explain.story import Story, tell
from invcheck.explain.terminal import Line, Styled, Tone, diagnostic_lines, indented
from invcheck.project.baseline import Review
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import System

_SQL_WIDTH = 120
_ASSUMPTIONS = 30  # A large application has hundreds, which would push the violations off the screen.


def report_lines(review: Review) -> Iterator[Line]:
    report = review.report
    yield from header_lines(report.system)
    for verdict, violation in review.findings:
        story = tell(violation, verdict.invariant, report.system)
        yield []
        if (reason := review.reason(violation)) is None:
            yield from story_lines(story)
        else:
            yield [Styled("Accepted", Tone.CAUTION), f": {story.headline} ", Styled(f"[{violation.id}]", Tone.FAINT)]
            yield [f"  {reason}"]
    yield from section("Not analyzed", brief_lines(wording.unread(report)))
    yield from section("Open questions", _open_questions(review))
    yield from section("Warnings", problem_lines(report.warnings, "warning", report.sources))
    yield from section("Assumed", brief_lines(report.assumptions[:_ASSUMPTIONS]))
    if unlisted := len(report.assumptions[_ASSUMPTIONS:]):
        yield [f"  and {unlisted} more, which the HTML and JSON reports list"]
    yield from section("Baseline", ([wording.stale_text(entry)] for entry in review.stale))
    yield from section("Verdicts", _verdicts(review))
    yield []
    yield [Styled(wording.summary(review), Tone.STRONG)]


def header_lines(system: System) -> Iterator[Line]:
    for name, value in wording.header(system).items():
        yield [Styled(f"{name}:".ljust(11), Tone.FAINT), value]


def section(title: str, lines: Iterable[Line]) -> Iterator[Line]:
    """Nothing, if there are no lines."""
    if body := list(indented(lines, 2)):
        yield from ([], [Styled(title, Tone.STRONG)], *body)


def problem_lines(problems: Iterable[Diagnostic], severity: str, sources: Mapping[str, str]) -> Iterator[Line]:
    for problem in problems:
        yield from diagnostic_lines(problem, Styled(severity, Tone.CAUTION), sources)


def brief_lines(problems: Iterable[Diagnostic]) -> Iterator[Line]:
    for each in problems:
        yield [Styled(f"{each.span}: " * bool(each.span.path), Tone.FAINT), each.message]


def story_lines(story: Story) -> Iterator[Line]:
    yield [Styled(story.headline, Tone.BAD)]
    if story.invariant.description:
        yield [f"  {wording.one_line(story.invariant.description)}"]
    facts = f"{wording.nature(story.invariant, story.system)}; replayed on {story.violation.trace.engine}"
    yield [Styled(f"  {facts}; id {story.violation.id}", Tone.FAINT)]
    yield from indented(_plot(story), 2)


def _plot(story: Story) -> Iterator[Line]:
    places = story.places
    yield []
    yield [Styled("Initial rows", Tone.STRONG)]
    for aggregate in story.aggregates:
        yield [Styled(f"  {aggregate.title}", Tone.FAINT)]
        yield from ([f"    {line}"] for line in aggregate.lines)
    for caller in story.callers:
        yield [Styled(caller.title, Tone.STRONG), f" ({caller.inputs})"]
    yield []
    for scene in story.scenes:
        yield [Styled(f"{scene.number}. ", Tone.STRONG), scene.title]
        yield from indented(_scene(scene, places), 5)
    yield []
    yield [Styled(f"False {story.moment}", Tone.BAD)]
    yield [f"  {story.rule}"]
    yield from ([f"    {line}"] for line in story.breach)
    yield [Styled("It happens with", Tone.STRONG)]
    yield from ([f"  {line}"] for line in story.conditions)
    yield from ([remark] for remark in story.remarks)
    if story.exclusion:
        yield [Styled(wording.EXCLUSION_ADVICE, Tone.FAINT)]
        yield [f"  {story.exclusion}"]
    if places.short:
        yield [Styled("Files", Tone.STRONG)]
        yield from ([Styled(f"  {path}", Tone.FAINT)] for path in sorted(places.short))


def _scene(scene: Scene, places: Places) -> Iterator[Line]:
    statements, ending = scene.abridged()
    yield from _notes(scene.opening)
    for statement in statements:
        yield [Styled(f"{places.name(statement.span)}  ", Tone.FAINT), wording.shortened_sql(statement.sql, _SQL_WIDTH)]
        yield from indented(_notes(statement.notes), 2)
    yield from _notes(ending)


def _notes(notes: Iterable[Note]) -> Iterator[Line]:
    return ([Styled(note.text, note.tone)] for note in notes)


def _open_questions(review: Review) -> Iterator[Line]:
    """One gap often leaves many invariants open, so each question is shown once."""
    left_open: dict[Diagnostic, list[str]] = {}
    for verdict in review.report.verdicts:
        for question in verdict.open_questions:
            left_open.setdefault(question, []).append(verdict.invariant.name)
    for question, names in left_open.items():
        yield from problem_lines([question], "unknown", review.report.sources)
        yield [f"  leaves open: {', '.join(names)}"]


def _verdicts(review: Review) -> Iterator[Line]:
    verdicts = review.report.verdicts
    width = min(48, max((len(verdict.invariant.name) for verdict in verdicts), default=0))
    for verdict in verdicts:
        status = Styled(verdict.status.value.ljust(10), wording.STATUS_TONES[verdict.status])
        yield [status, verdict.invariant.name.ljust(width), "  ", wording.verdict_text(verdict, review)]
