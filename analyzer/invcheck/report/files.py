"""What the report folder holds."""

from collections.abc import Mapping

from invcheck.forks import map_on_cores
from invcheck.report.baseline import Review
from invcheck.report.data import render_json
from invcheck.report.drawing import draw_svg
from invcheck.report.folder import COMMENT, DATA, PAGE, file_names
from invcheck.report.graph import render_dot
from invcheck.report.markdown import render_markdown
from invcheck.report.page import render_page
from invcheck.report.skeleton import render_skeleton
from invcheck.report.story import Story, tell
from invcheck_ir.program import Isolation


def render_files(
    review: Review, isolation: Isolation | None = None, tests: Mapping[str, str] | None = None, jobs: int | None = None
) -> dict[str, str]:
    """Text by file name, with the executable `tests`. The files that refer to others come last."""
    stories = [tell(violation, verdict.invariant, review.report.system) for verdict, violation in review.findings]
    files = dict(tests or {})
    for each in map_on_cores(_files_of, stories, jobs):
        files |= each
    return files | {
        COMMENT: render_markdown(review),
        PAGE: render_page(review, stories, files),
        DATA: render_json(review, isolation),
    }


def _files_of(story: Story) -> dict[str, str]:
    names, dot = file_names(story.violation), render_dot(story)
    return {names.dot: dot, names.svg: draw_svg(dot), names.skeleton: render_skeleton(story)}
