"""HTML as a tree, so that text is escaped wherever it goes."""

from base64 import b64encode
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from invcheck.explain.terminal import printable
from invcheck.explain.wording import counted

Child = Element | str | Iterable["Child"]


def tag(name: str, *children: Child, **attributes: str) -> Element:
    """`name` may end in classes, as in CSS: "span.status.violated". In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): printable(value) for key, value in attributes.items()})
    if any(classes):
        element.set("class", " ".join(filter(None, classes)))
    _append(element, children)
    return element


def verbatim(name: str, text: str) -> Element:
    """For text that keeps its line breaks."""
    element = Element(name)
    element.text = text
    return element


def listed(items: Iterable[Child]) -> Element:
    return tag("ul", (tag("li", item) for item in items))


def copyable(text: str) -> Element:
    """Text that keeps its line breaks. The page's script gives it a button that copies it."""
    return tag("div.copy", verbatim("pre", text))


def folded(noun: str, content: Child, count: int, plural: str = "") -> list[Element]:
    """Content that opens from a line which counts it; nothing if the count is 0."""
    return [tag("details", tag("summary", counted(count, noun, plural)), content)] if count else []


def table(headings: Iterable[str], rows: Iterable[Element]) -> Element:
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    return tag("div.scroll", tag("table", head, tag("tbody", rows)))


def picture(svg: str, description: str) -> Element:
    """As an image, a drawing keeps its ids to itself and costs nothing until it is shown."""
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return tag("div.picture", tag("img", src=source, alt=description, loading="lazy"))


def _append(element: Element, child: Child) -> None:
    if isinstance(child, Element):
        element.append(child)
    elif not isinstance(child, str):
        for each in child:
            _append(element, each)
    elif len(element):
        element[-1].tail = (element[-1].tail or "") + printable(child)
    else:
        element.text = (element.text or "") + printable(child)
