"""`invcheck deadlines MODEL.xml`."""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from invcheck_timed import read_model, write_model
from support.commands import invcheck  # noqa: F401

GATEWAY = Path(__file__).with_name("gateway")
FISCHER = Path(__file__).parents[2] / "examples/deadlines/fischer.xml"
LAMP = """<nta><declaration>{declarations}</declaration>
<template><name>T</name><declaration>clock x;</declaration>
<location id="a"><name>On</name><label kind="invariant">{invariant}</label></location>
<location id="b"><name>Off</name></location><init ref="a"/>
<transition><source ref="a"/><target ref="{target}"/><label kind="guard">{guard}</label>
<label kind="assignment">{assignment}</label></transition></template>
<system>{system}</system>
<queries><query><formula>{query}</formula></query></queries></nta>"""


def lamp(**changes):
    parts = {"declarations": "int[0,3] n;", "invariant": "x <= 5", "guard": "x >= 2", "assignment": "n++"}
    parts |= {"target": "b", "system": "system T;", "query": "A<> T.Off", **changes}
    return LAMP.format(**{name: escape(text) for name, text in parts.items()})


@pytest.fixture
def deadlines(invcheck):  # noqa: F811
    def run(model, *options):
        Path("model.xml").write_bytes(model if isinstance(model, bytes) else model.encode())
        return invcheck("deadlines", "model.xml", *options)

    return run


def test_the_gateway_gives_its_published_answers(deadlines):
    outcome = deadlines((GATEWAY / "model.xml").read_text(), "--mutants", "--format", "json")
    expected = json.loads((GATEWAY / "expected.json").read_text())
    assert {key: outcome.data[key] for key in expected} == expected
    assert outcome.data["never_taken"] == expected["survivors"]
    assert outcome.status == 0


def test_a_missed_deadline_has_a_run_and_the_timings_that_would_meet_it(deadlines):
    model = (GATEWAY / "model.xml").read_text().replace("2500", "1200")
    outcome = deadlines(model, "--mutants", "--format", "json")
    assert (outcome.status, list(outcome.data["queries"].values())) == (1, [True, False])
    assert outcome.data["traces"]["A<> (BP.END and clk <= 1200)"]["end"] > 1200
    # The delays add up to 1500, so one must lose 300. Only the gateway's has that much above its least.
    assert outcome.data["largest"] == {"GW.delay": 200, **dict.fromkeys(outcome.data["no_largest"])}
    assert set(outcome.data["no_largest"].values()) == {"none"}
    assert "<svg" in Path("invcheck-report/deadlines/index.html").read_text()


def test_fischer_is_safe_for_four_processes_until_the_wait_is_no_longer_than_a_write(deadlines):
    outcome = deadlines(FISCHER.read_text(), "--format", "json")
    assert (outcome.status, list(outcome.data["queries"].values())) == (0, [True] * 3)
    broken = deadlines(FISCHER.read_text().replace("x &gt; wait_time", "x &gt;= wait_time"), "--format", "json")
    assert (broken.status, list(broken.data["queries"].values())) == (1, [False, True, True])
    (trace,) = broken.data["traces"].values()
    entries = [event["time"] for event in trace["events"] if event["changes"][0]["to"] == "Inside"]
    assert entries == [2, 4]


@pytest.mark.parametrize(
    ("changes", "ending", "end"),
    [
        ({"invariant": ""}, "waits", 0),
        ({"guard": "x > 5"}, "deadlock", 0),
        ({"target": "a", "assignment": "x = 0"}, "loops", 2),
        ({"query": "A[] not (T.x > 2 and T.x < 3)"}, "reached", 2.5),
    ],
)
def test_a_run_says_how_it_ends(deadlines, changes, ending, end):
    (trace,) = deadlines(lamp(**changes), "--format", "json").data["traces"].values()
    assert (trace["ending"], trace["end"]) == (ending, end)


@pytest.mark.parametrize(
    "changes",
    [
        {"declarations": "const int a[2][2] = {{1, 2}, {3, 4}}; int n;", "query": "A[] a[1][0] == 3 && -7 / 2 == -3"},
        {"declarations": "typedef int[1,3] t; int a[t];", "assignment": "a[3] += 2", "query": "E<> a[3] == 2"},
        {"declarations": "bool n; /* two\nlines */", "assignment": "n := true", "query": "A[] n == T.Off // why"},
        {"query": "A[] (sum (i : int[1,3]) i) == 6 and exists (i : int[0,1]) n == i"},
        {"query": "A[] (T.Off ? 1 : 0) == n and not n > 1"},
        {"declarations": "int n = 4;", "invariant": "x <= n + 1", "query": "E<> T.On and T.x == 5"},
        {"system": "const int k = 1; Q = T();\nsystem Q, T;", "query": "A<> n == 2 * k"},
    ],
)
def test_the_language(deadlines, changes):
    assert deadlines(lamp(**changes)).status == 0


def test_arguments_by_reference(deadlines):
    model = lamp(declarations="int a[2];", system="Q = T(a[1]); system Q;", query="A<> a[1] == 1 && a[0] == 0")
    assert deadlines(model.replace("<name>T</name>", "<name>T</name><parameter>int &amp;n</parameter>")).status == 0


@pytest.mark.parametrize(
    ("changes", "line", "words"),
    [
        ({"query": "A<> T.Of"}, 8, "did you mean Off?"),
        ({"query": "A<> t.Off"}, 8, "did you mean T?"),
        ({"query": "A<> T.Off and"}, 8, "expected a name"),
        ({"query": "A<> n = 1"}, 8, "found `=`"),
        ({"query": "T.Off"}, 8, "no query"),
        ({"query": "A<> deadlock"}, 8, "not supported"),
        ({"query": "A[] T.x"}, 8, "the clock x"),
        ({"query": "A[] " + "(" * 500 + "true" + ")" * 500}, 8, "nesting"),
        ({"declarations": "int n;\n\nint f() { return 1; }"}, 3, "functions"),
        ({"declarations": "int n; double d;"}, 1, "real numbers"),
        ({"declarations": "int n[100000];"}, 1, "more than 10000"),
        ({"guard": "x < 1 || x > 2"}, 5, "&& only"),
        ({"guard": "m > 1"}, 5, "no declaration is named m"),
        ({"assignment": "n = 4"}, 6, "n would be 4, outside 0 to 3"),
        ({"assignment": "n = 1 / n"}, 6, "has no value"),
        ({"system": "Q = T(); system Q < T;"}, 7, "priorities"),
        ({"system": "Q = T(1); system Q;"}, 7, "takes 0 arguments"),
    ],
)
def test_bad_models_are_refused_with_their_line(deadlines, changes, line, words):
    outcome = deadlines(lamp(**changes))
    assert (outcome.status, outcome.out) == (2, "")
    assert f"model.xml:{line}:" in outcome.err
    assert words in outcome.err


@pytest.mark.parametrize(
    "doctype",
    ['[<!ENTITY e "int m;">]', '[<!ENTITY e SYSTEM "secret.txt">]', 'SYSTEM "secret.txt"'],
)
def test_entities_are_not_expanded(deadlines, doctype):
    Path("secret.txt").write_text("hunter2")
    outcome = deadlines(f"<!DOCTYPE nta {doctype}>" + lamp().replace("<declaration>", "<declaration>&e;", 1))
    assert outcome.status == 2
    assert "entity e is not expanded" in outcome.err
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize("content", ["", "<html/>", "<nta><system>", lamp().replace("<init", "<branchpoint/><init")])
def test_other_files_are_bad_input(deadlines, content):
    assert deadlines(content).status == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_uppaal_or_an_editor_saves_it(deadlines, encoding):
    doctype = "<!DOCTYPE nta PUBLIC '-//Uppaal Team//DTD Flat System 1.1//EN' 'flat-1_2.dtd'>\n"
    model = (doctype + lamp()).replace("</queries>", "<query><formula/><comment>A heading</comment></query></queries>")
    assert deadlines(model.replace("\n", "\r\n").encode(encoding), "--format", "json").data["queries"] == {
        "A<> T.Off": True
    }


def test_nothing_checked_is_not_clean(deadlines):
    assert deadlines(lamp(query="")).status == 3
    outcome = deadlines(FISCHER.read_text(), "--states", "5", "--format", "json")
    assert (outcome.status, set(outcome.data["queries"].values())) == (3, {None})


def test_a_timing_that_no_query_limits_has_no_largest_value(deadlines):
    data = deadlines(
        lamp(declarations="int n; const int k = 5;", invariant="x <= k"), "--mutants", "--format", "json"
    ).data
    assert (data["largest"], data["no_largest"]) == ({"k": None}, {"k": "open"})


@pytest.mark.parametrize("file", [GATEWAY / "model.xml", FISCHER])
def test_a_written_model_reads_back_the_same(file):
    model = read_model(file.read_bytes(), "model.xml")
    assert read_model(write_model(model).encode(), "copy.xml") == model


def test_an_export_replaces_no_file(deadlines):
    Path("mine.xml").write_text("edited")
    assert deadlines(lamp(), "--export", "mine.xml").status == 2
    assert Path("mine.xml").read_text() == "edited"
