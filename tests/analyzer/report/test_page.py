import re

from invcheck.project.baseline import Review
from invcheck.report.files import render_files
from support.reports import oversold


def test_the_page_loads_nothing():
    files = render_files(Review(oversold()))
    assert {address[:5] for address in re.findall(r'src="([^"]*)', files["index.html"])} == {"data:"}
    assert set(re.findall(r'href="([^#"]+)', files["index.html"])) == {"oversell-1.test.txt"} <= files.keys()


def test_the_step_through_marks_the_line_and_the_cell_that_change():
    frames = render_files(Review(oversold()))["index.html"].split('class="frame"')[1:]
    assert len(frames) == 5
    assert "<mark>   3      if (qty &gt; 0) take(item);</mark>" in frames[4]
    assert "<del>0</del> <ins>-1</ins>" in frames[4]
    assert ["uncommitted</small>" in frame for frame in frames] == [False, True, True, False, False]


def test_a_violation_shows_its_executable_test():
    files = render_files(Review(oversold()), tests={"Oversell_1Test.java": "List<Row> rows;"})
    assert files["Oversell_1Test.java"] == "List<Row> rows;"
    assert "<pre>List&lt;Row&gt; rows;</pre>" in files["index.html"]
    assert 'href="Oversell_1Test.java"' in files["index.html"]


def test_a_step_that_only_commits_shows_the_source_of_its_transaction():
    frames = render_files(Review(oversold()))["index.html"].split('class="frame"')[1:]
    assert "<mark>   3      if (qty &gt; 0) take(item);</mark>" in frames[3]
