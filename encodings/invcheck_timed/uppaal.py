"""UPPAAL's XML, in and out.

Expat is driven directly, since it tells the line of each element and lets us refuse entities. It never fetches the DTD
that UPPAAL's files name. An element that could change the meaning is either read or refused; only layout and comments
are skipped.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn
from xml.etree import ElementTree
from xml.parsers import expat

from invcheck_ir.source import Span
from invcheck_timed.model import Location, Model, Template, Text, Transition, mistake, unsupported

_TRANSITION_LABELS = ("select", "guard", "synchronisation", "assignment")
_REMARKS = ("comments", "testcode", "testcodeEnter", "testcodeExit")
_SAVE_AGAIN = "save the model from UPPAAL as XML"


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    span: Span
    children: list["_Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> Text:
        return Text("".join(self.pieces), self.span)

    def every(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> "_Element":
        """Return the only child with this tag, or an empty one."""
        found = self.every(tag)
        if len(found) > 1:
            raise mistake(found[1].span, f"<{self.tag}> has a second <{tag}>", "keep one of them")
        return found[0] if found else _Element(tag, {}, self.span)

    def required(self, tag: str) -> "_Element":
        if not self.every(tag):
            raise mistake(self.span, f"<{self.tag}> has no <{tag}>", _SAVE_AGAIN)
        return self.optional(tag)

    def allow(self, *tags: str) -> None:
        for child in self.children:
            if child.tag not in tags:
                raise unsupported(child.span, f"<{child.tag}> in <{self.tag}>")


def read_model(content: bytes, path: str) -> Model:
    """Return the model in a file's bytes. `path` names the file in diagnostics."""
    root = _parse(content, path)
    if root.tag != "nta":
        raise mistake(root.span, f"this is no UPPAAL model: it starts with <{root.tag}>, not <nta>", _SAVE_AGAIN)
    root.allow("declaration", "template", "instantiation", "system", "queries")
    system, instantiation = root.required("system").text, root.optional("instantiation").text
    if instantiation.text.strip():
        # Old files keep their instances apart. Blank lines keep the system's text on its own lines.
        gap = system.span.line - instantiation.span.line - instantiation.text.count("\n")
        system = Text(instantiation.text + "\n" * max(gap, 1) + system.text, instantiation.span)
    queries = root.optional("queries")
    queries.allow("query", "option")
    formulas = [query.required("formula").text for query in queries.every("query")]
    templates: dict[str, Template] = {}
    for element in root.every("template"):
        template = _template(element)
        if templates.setdefault(template.name, template) is not template:
            raise mistake(element.span, f"two templates are named {template.name}", "rename one of them")
    return Model(root.optional("declaration").text, tuple(templates.values()), system, tuple(formulas))


def _parse(content: bytes, path: str) -> _Element:
    parser = expat.ParserCreate()
    open_elements = [_Element("", {}, Span(path))]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag, attributes, Span(path, parser.CurrentLineNumber))
        parent = open_elements[-1]
        if parent.tag in ("label", "declaration", "parameter", "system", "formula", "name"):
            raise mistake(element.span, f"<{parent.tag}> holds text, not <{tag}>", "write < as &lt;")
        parent.children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: object) -> NoReturn:
        span = Span(path, parser.CurrentLineNumber)
        raise mistake(span, f"the entity {name} is not expanded", "write its text in place")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are for the declared encoding.
        hint = "in labels and formulas, write < as &lt; and & as &amp;"
        raise mistake(Span(path, parser.CurrentLineNumber), f"this is not well-formed XML: {error}", hint) from None
    return open_elements[0].children[0]


def _template(element: _Element) -> Template:
    element.allow("name", "parameter", "declaration", "location", "init", "transition")
    locations: dict[str, Location] = {}
    for child in element.every("location"):
        identifier = child.attributes.get("id", "")
        location = _location(child, identifier)
        if identifier in locations or any(location.name == other.name for other in locations.values()):
            raise mistake(child.span, f"location {location.name} repeats the name or id of another", "rename it")
        locations[identifier] = location

    def referred(parent: _Element, tag: str) -> str:
        reference = parent.required(tag)
        identifier = reference.attributes.get("ref")
        if identifier not in locations:
            raise mistake(reference.span, f"no location of this template has the id {identifier}", _SAVE_AGAIN)
        return locations[identifier].name

    transitions = []
    for child in element.every("transition"):
        child.allow("source", "target", "label", "nail")
        labels = _labels(child, _TRANSITION_LABELS)
        transitions.append(Transition(referred(child, "source"), referred(child, "target"), **labels))
    return Template(
        element.required("name").text.text.strip(),
        tuple(locations.values()),
        referred(element, "init"),
        tuple(transitions),
        element.optional("parameter").text,
        element.optional("declaration").text,
    )


def _location(element: _Element, identifier: str) -> Location:
    element.allow("name", "label", "urgent", "committed")
    return Location(
        element.optional("name").text.text.strip() or f"_{identifier}",
        _labels(element, ["invariant"]).get("invariant", Text()),
        urgent=bool(element.every("urgent")),
        committed=bool(element.every("committed")),
    )


def _labels(element: _Element, kinds: Collection[str]) -> dict[str, Text]:
    found: dict[str, Text] = {}
    for label in element.every("label"):
        kind = label.attributes.get("kind", "")
        if kind in _REMARKS or not label.text.text.strip():
            continue
        if kind not in kinds:
            raise unsupported(label.span, f'a label of kind "{kind}" on a {element.tag}')
        if kind in found:
            raise mistake(label.span, f"this {element.tag} has a second {kind}", "join them into one")
        found[kind] = label.text
    return found


def write_model(model: Model) -> str:
    """Return the model as a file that UPPAAL opens, with each template's locations on a circle."""
    root = ElementTree.Element("nta")
    _add(root, "declaration", model.declarations.text)
    first_id = 0
    for template in model.templates:
        _write_template(_add(root, "template"), template, first_id)
        first_id += len(template.locations)
    _add(root, "system", model.system.text)
    queries = _add(root, "queries")
    for formula in model.queries:
        query = _add(queries, "query")
        _add(query, "formula", formula.text)
        _add(query, "comment")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _write_template(element: ElementTree.Element, template: Template, first_id: int) -> None:
    _add(element, "name", template.name)
    _add(element, "parameter", template.parameters.text)
    _add(element, "declaration", template.declarations.text)
    ids = {location.name: f"id{first_id + n}" for n, location in enumerate(template.locations)}
    radius = 50 * len(ids)
    for n, location in enumerate(template.locations):
        angle = math.tau * n / len(ids)
        x, y = round(-radius * math.cos(angle)), round(-radius * math.sin(angle))
        child = _add(element, "location", id=ids[location.name], x=str(x), y=str(y))
        _add(child, "name", location.name, x=str(x - 10), y=str(y - 34))
        if location.invariant.text:
            _add(child, "label", location.invariant.text, kind="invariant", x=str(x - 10), y=str(y + 17))
        if location.committed or location.urgent:
            _add(child, "committed" if location.committed else "urgent")
    _add(element, "init", ref=ids[template.initial])
    for transition in template.transitions:
        child = _add(element, "transition")
        _add(child, "source", ref=ids[transition.source])
        _add(child, "target", ref=ids[transition.target])
        for kind in _TRANSITION_LABELS:
            if text := getattr(transition, kind).text:
                _add(child, "label", text, kind=kind)


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child
