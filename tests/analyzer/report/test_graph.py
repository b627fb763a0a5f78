"""The drawn graph's geometry, read back from its SVG."""

import re
from dataclasses import replace
from itertools import pairwise, product
from xml.etree import ElementTree

import pytest

from invcheck.report.drawing import draw_svg
from invcheck.report.graph import render_dot
from invcheck_ir.witness import Thread
from support.reports import HOSTILE, oversold, story_of, with_trace

SVG = "{http://www.w3.org/2000/svg}"


def points(text):
    return [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", text)]


class Picture:
    def __init__(self, report):
        root = ElementTree.fromstring(draw_svg(render_dot(story_of(report))))
        self.boxes, self.texts, self.routes = {}, {}, []
        for group in root.iter(f"{SVG}g"):
            name = group.findtext(f"{SVG}title")
            if group.get("class") == "edge":
                self.routes.append((name, points(group.find(f".//{SVG}path").get("d"))))
            elif group.get("class") == "node" and not name.startswith("lane"):
                xs, ys = zip(*points(group.findall(f"{SVG}polygon")[-1].get("points")), strict=True)
                self.boxes[name] = (min(xs), min(ys), max(xs), max(ys))
                self.texts[name] = [(float(t.get("x")), float(t.get("y")), t.text) for t in group.iter(f"{SVG}text")]

    def line_at(self, card, y):
        return min(self.texts[card], key=lambda text: abs(text[1] - 4 - y))[2]


def in_lanes(lanes, text=""):
    report = oversold(text)
    trace = story_of(report).violation.trace
    steps = tuple(replace(step, thread=Thread(lanes[step.thread.request])) for step in trace.steps)
    return with_trace(report, steps=steps, requests=trace.requests[:1] * (max(lanes) + 1))


@pytest.mark.parametrize(("lanes", "text"), [*((each, "") for each in product(range(3), repeat=2)), ((0, 1), HOSTILE)])
def test_lanes_are_straight_time_runs_down_and_edges_cross_no_card(lanes, text):
    picture = Picture(in_lanes(lanes, text))
    cards = [picture.boxes[name] for name in ("initial", "step1", "step2", "step3", "step4", "breach")]
    assert all(above[3] < below[1] for above, below in pairwise(cards))
    assert (cards[1][0], cards[2][0]) == (cards[3][0], cards[4][0])
    assert (cards[1][0] < cards[2][0]) == (lanes[0] < lanes[1])
    for _, route in picture.routes:
        for (x0, y0), (x1, y1) in pairwise(route):
            for left, top, right, bottom in picture.boxes.values():
                assert (
                    max(x0, x1) < left + 2
                    or min(x0, x1) > right - 2
                    or max(y0, y1) < top + 2
                    or min(y0, y1) > bottom - 2
                )
    for name, texts in picture.texts.items():
        left, _, right, _ = picture.boxes[name]
        assert all(left <= x and x + 6.6 * len(line) <= right for x, _, line in texts)


def test_an_edge_runs_from_the_write_to_the_statement_that_missed_or_saw_it():
    picture = Picture(oversold())
    ends = {
        (
            picture.line_at(found[1], route[0][1]).strip("\xa0 ▸"),
            picture.line_at(found[2], route[-1][1]).strip("\xa0 ▸"),
        )
        for name, route in picture.routes
        if (found := re.fullmatch(r"(step1).*->(step[24]).*", name))
    }
    assert ends == {
        ("updates stock#1: qty 1 → 0", "misses the uncommitted update of stock#1 in step 1"),
        ("updates stock#1: qty 1 → 0", "sees the update of stock#1 in step 1"),
    }


def test_drawing_needs_no_program_and_prints_nothing(monkeypatch, capfd):
    monkeypatch.setenv("PATH", "")
    assert "no&#45;oversell is false after step 4" in draw_svg(render_dot(story_of(oversold())))
    assert capfd.readouterr() == ("", "")
