"""The HTML report of an analysis."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from invcheck.explain import wording
from invcheck.explain.story import Story
from invcheck.project.baseline import Review
from invcheck.report.folder import file_names
from invcheck.report.page.document import problem_list, render_document
from invcheck.report.page.markup import listed, picture, table, tag, verbatim
from invcheck.report.page.stepper import stepper
from invcheck.results import Status, Verdict


def render_page(review: Review, stories: Sequence[Story], files: Mapping[str, str], services: str) -> str:
    """`files` has each violation's graph and tests, by file name. `services` is the map, drawn."""
    facts = wording.header(review.report.system)
    return render_document(wording.summary(review), facts, _sections(review, stories, files, services))


def _sections(
    review: Review, stories: Sequence[Story], files: Mapping[str, str], services: str
) -> dict[str, list[Element]]:
    report = review.report
    verdicts = sorted(
        report.verdicts, key=lambda verdict: (verdict.status in (Status.HOLDS, Status.PROVED), not verdict.violations)
    )
    rows = [_verdict(verdict, review) for verdict in verdicts]
    stale = [wording.stale_text(entry) for entry in review.stale]
    return {
        "Services": [picture(services, "The services, their tables and the invariants across them")],
        "Verdicts": [table(["Verdict", "Invariant", "Kind", "Details"], rows)] if rows else [],
        "Violations": list(_violations(review, stories, files)) if stories else [],
        "Not analyzed": problem_list(wording.unread(report)),
        "Warnings": problem_list(report.warnings),
        "Assumptions": problem_list(report.assumptions),
        "Baseline": [listed(stale)] if stale else [],
    }


def _verdict(verdict: Verdict, review: Review) -> Element:
    invariant, text = verdict.invariant, wording.verdict_text(verdict, review)
    links = (tag("a", " + ".join(each.functionalities), href=f"#{each.id}") for each in verdict.violations)
    return tag(
        "tr",
        tag("td", tag(f"span.status.{verdict.status.value}", verdict.status.value)),
        tag(
            "td",
            tag("b", invariant.name),
            tag("div", wording.one_line(invariant.description)),
            tag("code.faint", wording.one_line(invariant.rule.text)),
        ),
        tag("td", wording.nature(invariant, review.report.system)),
        tag("td", text, tag("div.links", links), problem_list(verdict.open_questions)),
    )


def _violations(review: Review, stories: Sequence[Story], files: Mapping[str, str]) -> Iterator[Element]:
    search = tag("input", type="search", id="filter", placeholder="Invariant, functionality, service or file")
    yield tag(
        "p.filter",
        tag("label", "Filter ", tag("span.faint", "(press /)"), search),
        " ",
        tag("output.faint", id="matches"),
    )
    for group in by_root_cause(stories):
        invariants = wording.counted(len({story.invariant.name for story in group}), "invariant")
        entries = (_violation(story, review, files) for story in group)
        yield tag("div.group", tag("h3", f"{invariants} broken {group[0].circumstances}"), entries)


def by_root_cause(stories: Sequence[Story]) -> list[list[Story]]:
    """Violations with the same requests and cause. One that `--all` added joins a minimal one that it contains."""
    minimal = [story for story in stories if story.violation.minimal]

    def root(story: Story) -> Story:
        requests = Counter(story.violation.functionalities)
        kin = (each for each in minimal if each.invariant is story.invariant)
        return next((each for each in kin if Counter(each.violation.functionalities) <= requests), story)

    groups: dict[str, list[Story]] = {}
    for story in sorted(stories, key=lambda story: not story.violation.minimal):
        groups.setdefault(root(story).circumstances, []).append(story)
    return sorted(groups.values(), key=len, reverse=True)


def _violation(story: Story, review: Review, files: Mapping[str, str]) -> Element:
    violation, reason = story.violation, review.reason(story.violation)
    names = file_names(violation)
    tests = {names.junit: "JUnit test", names.script: "SQL script", names.skeleton: "Test skeleton"}
    marks = [violation.cause.value, *filter(None, [violation.anomaly])]
    marks += [*["not minimal"] * (not violation.minimal), *["accepted"] * (reason is not None)]
    places = {text for scene in story.scenes for text in (scene.step.service, scene.step.span.path, scene.step.handler)}
    return tag(
        "details.violation",
        tag(
            "summary",
            tag("b", story.invariant.name),
            (tag("span.status", mark) for mark in marks),
            tag("span.faint", f"{wording.counted(len(story.scenes), 'step')}, {story.culprit}"),
        ),
        [tag("p", tag("b", "Accepted: "), reason)] if reason else [],
        tag("p.faint", f"Replayed on {violation.trace.engine}. Its id is ", tag("code", violation.id), "."),
        picture(files[names.svg], f"{story.headline}. The same steps follow as text."),
        tag("h4", "Step by step"),
        stepper(story, review.report.sources, [_breach(story)]),
        tag("h4", "It happens with"),
        listed(tag("code", line) for line in story.conditions),
        (tag("p", remark) for remark in story.remarks),
        [tag("p", wording.EXCLUSION_ADVICE), tag("pre.copy", story.exclusion)] if story.exclusion else [],
        (
            tag("details", tag("summary", f"{title}: ", tag("code", name)), verbatim("pre", files[name]))
            for name, title in tests.items()
            if name in files
        ),
        id=violation.id,
        data_words=" ".join([story.headline, violation.id, *marks, *sorted(places)]).lower(),
    )


def _breach(story: Story) -> Element:
    values = (tag("div", tag("code", line)) for line in story.breach)
    return tag("div.breach", tag("p", tag("b", f"False {story.moment}: "), tag("code", story.rule)), values)
