"""What a user sees. To accept a change, run with UPDATE_GOLDENS=1 and read the diff."""

import os
from pathlib import Path

import pytest

from invcheck.explain.terminal import paint
from invcheck.project.baseline import Review
from invcheck.report.data import render_json
from invcheck.report.skeleton import render_skeleton
from invcheck.report.text import report_lines
from support.reports import oversold, story_of

RENDERERS = {
    "terminal.txt": lambda report: paint(report_lines(Review(report))),
    "steps.txt": lambda report: paint(report_lines(Review(report), steps=True)),
    "skeleton.txt": lambda report: render_skeleton(story_of(report)),
    "report.json": lambda report: render_json(Review(report)),
}


@pytest.mark.parametrize("name", RENDERERS)
def test_golden(name):
    golden, text = Path(__file__).parent / "goldens" / name, RENDERERS[name](oversold())
    if os.environ.get("UPDATE_GOLDENS"):
        golden.write_text(text, "utf-8")
    assert text == golden.read_text("utf-8")
