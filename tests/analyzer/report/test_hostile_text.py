"""Whatever a user calls things, it comes out as text."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from invcheck.explain.terminal import paint, printable
from invcheck.project.baseline import Accepted, Review
from invcheck.report.files import render_files
from invcheck.report.junit import render_junit
from invcheck.report.markdown import render_markdown
from invcheck.report.sarif import render_sarif
from invcheck.report.text import report_lines
from support.reports import HOSTILE, oversold

REVIEW = Review(oversold(HOSTILE), (Accepted(HOSTILE, HOSTILE, HOSTILE),))
SHOWN = printable(HOSTILE)
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def files():
    return render_files(REVIEW)


def test_no_control_character_reaches_any_output(files):
    printed = [paint(report_lines(REVIEW)), render_junit(REVIEW), render_markdown(REVIEW)]
    for text in [*printed, render_sarif(REVIEW, Path(), "1"), *files.values()]:
        assert not CONTROL.search(text)
    assert r"\x1b[31m" in printed[0]
    assert "名前" in printed[0]


def test_colour_adds_only_our_own_escapes():
    coloured = paint(report_lines(REVIEW), colour=True)
    assert "\x1b[1;31m" in coloured
    assert re.sub("\x1b\\[[0-9;]+m", "", coloured).split() == paint(report_lines(REVIEW)).split()


def test_the_graph_shows_it_letter_for_letter(files):
    svg = next(text for name, text in files.items() if name.endswith(".svg"))
    drawn = "".join(each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"))
    assert f"no-oversell{SHOWN}".replace(" ", "") in "".join(drawn.split())


def test_it_adds_no_element_or_attribute_to_the_page(files):
    page = Page(files["index.html"])
    harmless = Page(render_files(Review(oversold("x"), (Accepted("x", "x", "x"),)))["index.html"])
    assert page.elements == harmless.elements
    assert f"no-oversell{SHOWN}" in page.text


def test_file_names_are_plain(files):
    assert len(files) == 6
    assert all(re.fullmatch(r"\w[\w-]*(\.[a-z]+)+", name, re.ASCII) for name in files)


def test_json_keeps_it_exactly(files):
    assert json.loads(files["report.json"])["invariants"][0]["name"] == f"no-oversell{HOSTILE}"


def test_junit_is_well_formed():
    assert ElementTree.fromstring(render_junit(REVIEW)).find(".//testcase").get("name") == f"no-oversell{SHOWN}"


def test_markdown_keeps_its_table_and_fences():
    text = render_markdown(REVIEW)
    outside = re.sub(r"(?ms)^(`{3,})text\n.*?^\1`*$", "", text)
    assert {line.count("|") for line in outside.splitlines() if line.startswith("|")} == {5}
    assert not re.search(r"</script>|<b>|`|\[l\]", outside)
