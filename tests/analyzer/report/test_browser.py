"""The HTML report in Chromium: with 200 violations, by keyboard alone, and in both colour schemes."""

import re
from pathlib import Path

import pytest

from invcheck.project.baseline import Review
from invcheck.report.files import render_files
from support.browser import open_browser
from support.paths import EXAMPLES
from support.reports import HOSTILE, oversold, repeated

FOCUSED = "document.activeElement"
# For each piece of text on show, its colour and the nearest background behind it.
COLOURS = """[...document.querySelectorAll("body *")]
    .filter((each) => each.checkVisibility() && [...each.childNodes].some((node) => node.data?.trim()))
    .map((each) => {
        let behind = each;
        while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
        return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
    })"""


def published(report, folder):
    page = folder / "index.html"
    page.write_text(render_files(Review(report))["index.html"], "utf-8")
    return page.as_uri()


def on_show(browser, selector, value):
    return browser.evaluate(
        f"[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility()).map(e => {value})"
    )


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = (int(each) / 255 for each in re.findall(r"\d+", colour))
    linear = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def contrast(colours):
    dark, light = sorted(map(luminance, colours))
    return (light + 0.05) / (dark + 0.05)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_one_of_200_violations_is_found_and_stepped_through_by_keyboard(browser, tmp_path):
    page = published(repeated(oversold(), 200), tmp_path)
    browser.visit(page)
    assert len(on_show(browser, ".violation", "e.id")) == 200

    browser.press("/", *"rule-137")
    assert on_show(browser, ".violation", "e.id") == ["rule-137-id"]
    assert on_show(browser, "output", "e.value") == ["1 of 200"]

    browser.press("Tab", "Enter", "Tab")
    titles = []
    for key in ("ArrowRight", "End", "ArrowRight", "ArrowLeft", "Home"):
        browser.press(key)
        titles += [title.partition(",")[0] for title in on_show(browser, ".frame h5", "e.textContent")]
    assert titles == ["Step 1", "Step 4", "Step 4", "Step 3", "Before the first step"]
    assert browser.evaluate(f"getComputedStyle({FOCUSED}).outlineStyle") == "solid"

    browser.evaluate("""document.querySelector('a[href="#rule-20-id"]').focus()""")
    browser.press("Enter")  # The filter hides what this link leads to.
    assert browser.evaluate(f"[{FOCUSED}.parentElement.id, {FOCUSED}.parentElement.open]") == ["rule-20-id", True]
    assert 0 < browser.evaluate(f"{FOCUSED}.getBoundingClientRect().top") < 100
    assert {each["request"]["url"][:5] for each in browser.received("Network.requestWillBeSent")} <= {"file:", "data:"}
    assert browser.received("Runtime.exceptionThrown") == browser.received("Log.entryAdded") == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_can_be_read_in_each_scheme(scheme, browser, tmp_path):
    browser.visit(published(oversold(), tmp_path), scheme)
    browser.evaluate("document.querySelectorAll('.frame').forEach((each) => (each.hidden = false))")
    pairs = {tuple(each) for each in browser.evaluate(COLOURS)}
    assert len(pairs) > 8
    assert {pair for pair in pairs if contrast(pair) < 4.5} == set()
    assert {luminance(text) > luminance(behind) for text, behind in pairs} == {scheme == "dark"}


def test_a_link_opens_its_violation_on_a_narrow_screen_whatever_the_names(browser, tmp_path):
    browser.visit(f"{published(repeated(oversold(HOSTILE), 3), tmp_path)}#rule-2-id", width=400)
    assert on_show(browser, ".violation[open]", "e.id") == ["rule-2-id"]
    drawn = (
        "Promise.all([...document.images].map((e) => ((e.loading = 'eager'), e.decode().then(() => e.naturalWidth))))"
    )
    assert min(browser.evaluate(drawn)) > 0
    assert browser.evaluate("document.documentElement.scrollWidth") <= 400
    assert browser.received("Runtime.exceptionThrown") == browser.received("Log.entryAdded") == []


@pytest.mark.parametrize("width", [360, 768])
def test_nothing_is_out_of_sight_on_a_phone_or_a_tablet(browser, tmp_path, width):
    browser.visit(published(oversold("_with_a_rather_long_name"), tmp_path), width=width)
    browser.evaluate("document.querySelectorAll('.frame').forEach((each) => (each.hidden = false))")
    browser.evaluate("Promise.all([...document.images].map((e) => ((e.loading = 'eager'), e.decode())))")
    edges = on_show(browser, "img, table, [role=tab], ins", "e.getBoundingClientRect().right")
    assert len(edges) > 10
    assert max(edges) <= width


def test_the_address_names_the_violation_that_was_opened_last(browser, tmp_path):
    browser.visit(f"{published(repeated(oversold(), 3), tmp_path)}#rule-2-id")
    toggle = "document.querySelector('#rule-1-id > summary').click(), location.hash"
    assert [browser.evaluate(toggle), browser.evaluate(toggle)] == ["#rule-1-id", ""]


def test_the_conditions_can_be_copied(browser, tmp_path):
    browser.visit(published(oversold(), tmp_path))
    browser.evaluate("addEventListener('copy', () => (window.copied = String(getSelection())))")
    browser.evaluate("document.querySelector('.copy button').focus()")
    browser.press("Enter")
    assert browser.evaluate("window.copied") == "item of request 1 = item of request 2 = stock#1.id\nstock#1.qty = 1"


@pytest.mark.parametrize("command", [("anomalies", "--config"), ("compare",)])
def test_an_entry_of_the_other_pages_has_an_anchor(browser, invcheck, command):
    app = EXAMPLES / "ticket_office"
    invcheck(command[0], app, *command[1:], app / "by_table.json", "--out", "out")
    page = Path("out/index.html").absolute().as_uri()
    browser.visit(page)
    anchors = browser.evaluate("[...document.querySelectorAll('.entry')].map((each) => each.id)")
    assert len(set(anchors)) == len(anchors) > 0
    browser.visit(f"{page}#{anchors[-1]}")
    assert on_show(browser, ".entry[open]", "e.id") == anchors[-1:]
