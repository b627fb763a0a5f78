"""What every HTML report shares: one file that loads nothing, and that can be read without its script."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from invcheck.report.page.markup import listed, tag, verbatim
from invcheck_ir.source import Diagnostic


def render_document(summary: str, facts: Mapping[str, str], sections: Mapping[str, Sequence[Element]]) -> str:
    """An empty section is left out."""
    script, style = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.js", "page.css"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"invcheck: {summary}"),
        verbatim("style", style),
    )
    anchors = {title: title.lower().replace(" ", "-") for title, content in sections.items() if content}
    body = tag(
        "body",
        tag("nav", tag("b", "invcheck"), (tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
        tag(
            "main",
            tag("h1", summary),
            tag("dl", ([tag("dt", name), tag("dd", value)] for name, value in facts.items())),
            (tag("section", tag("h2", title), sections[title], id=anchor) for title, anchor in anchors.items()),
        ),
        verbatim("script", script),
    )
    return f"<!DOCTYPE html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def problem_list(problems: Iterable[Diagnostic]) -> list[Element]:
    items = [
        (tag("code", str(each.span)), f" {each.message} ", tag("small", f"[{each.code}]"), tag("div.faint", each.hint))
        for each in problems
    ]
    return [listed(items)] if items else []
