"""Sorts findings into groups that one fix would mend, so that a reader meets each bug once."""

from collections import Counter
from collections.abc import Sequence

from invcheck.explain.story import Story, tell
from invcheck.results import Report


def stories_of(report: Report) -> list[Story]:
    """Every finding, by rank."""
    return [tell(each.violation, each.invariant, report.system) for each in report.findings]


def by_root_cause(stories: Sequence[Story]) -> list[list[Story]]:
    """The groups in the order of their first findings.

    A finding joins the one that the search says it repeats. One that `--all` added joins a minimal one that it
    contains. Findings with the same requests and the same kind of cause then go together.
    """
    by_id = {story.violation.id: story for story in stories}
    minimal = [story for story in stories if story.violation.minimal]

    def root(story: Story) -> Story:
        requests = Counter(story.violation.functionalities)
        kin = (each for each in minimal if each.invariant is story.invariant)
        smallest = next((each for each in kin if Counter(each.violation.functionalities) <= requests), story)
        return by_id.get(smallest.violation.repeats or "", smallest)

    groups: dict[str, list[Story]] = {}
    for story in sorted(stories, key=lambda story: not story.violation.minimal):
        groups.setdefault(root(story).circumstances, []).append(story)
    return list(groups.values())
