"""What the report folder holds."""

from collections.abc import Mapping

from invcheck.explain.causes import stories_of
from invcheck.project.baseline import Review
from invcheck.report.data import render_json
from invcheck.report.drawing import draw_all
from invcheck.report.folder import COMMENT, DATA, LOG, PAGE, file_names
from invcheck.report.graph import render_dot
from invcheck.report.markdown import render_markdown
from invcheck.report.page import render_page
from invcheck.report.page.services import render_map
from invcheck.report.skeleton import render_skeleton
from invcheck.runtime.cache import Cache
from invcheck_ir.program import Isolation


def render_files(
    review: Review,
    isolation: Isolation | None = None,
    tests: Mapping[str, str] | None = None,
    jobs: int | None = None,
    cache: Cache | None = None,
) -> dict[str, str]:
    """Text by file name, with the executable `tests`. The files that refer to others come last."""
    stories = stories_of(review.report)
    dots = list(map(render_dot, stories))
    services, *graphs = draw_all([render_map(review.report), *dots], jobs, cache)
    files = dict(tests or {})
    if review.report.log:
        files[LOG] = review.report.log
    for story, dot, graph in zip(stories, dots, graphs, strict=True):
        names = file_names(story.violation)
        files |= {names.dot: dot, names.svg: graph, names.skeleton: render_skeleton(story)}
    return files | {
        COMMENT: render_markdown(review),
        PAGE: render_page(review, stories, files, services),
        DATA: render_json(review, isolation),
    }
