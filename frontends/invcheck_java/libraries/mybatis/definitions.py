"""Finds a mapper's statements and result maps. Those in annotations are turned into the XML that means the same."""

import re
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring

from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.index.annotations import constants, elements, text
from invcheck_java.index.classes import Classes, JavaClass, Method
from invcheck_java.syntax import tree

STATEMENTS = ("select", "insert", "update", "delete")
_NAMESPACE = re.compile(r"""<mapper\s[^>]*?namespace\s*=\s*["']([^"']+)""")
_UNDERSCORES = re.compile(r"map[-_]?underscore[-_]?to[-_]?camel[-_]?case\W+(value\W+)?true", re.IGNORECASE)
_GENERATED_KEYS = re.compile(r"""use-generated-keys\W+true|name\W+useGeneratedKeys\W+value\W+true""")


class Definitions:
    """Those of one service."""

    def __init__(self, classes: Classes, service: str | None) -> None:
        self._classes = classes
        self._files = {
            path: text for path, text in classes.files.items() if {None, service} & {*classes.services_of(path)}
        }
        self._roots: dict[str, list[Element]] = {}

    @cached_property
    def maps_underscores(self) -> bool:
        return any(_UNDERSCORES.search(each) for each in self._files.values())

    @cached_property
    def generates_keys(self) -> bool:
        return any(_GENERATED_KEYS.search(each) for each in self._files.values())

    @cached_property
    def _has_annotations(self) -> bool:
        return any(self._classes.mentioning(r"\bibatis\.annotations\b"))

    def roots(self, namespace: str) -> list[Element]:
        """A `<mapper>` for each XML file of a namespace, and one for the annotations of its interface."""
        if namespace not in self._roots:
            documents = (item for item in self._files.items() if item[0].endswith(".xml"))
            roots = [_parse(*each, 1) for each in documents if namespace in _NAMESPACE.findall(each[1])]
            interface = self.class_named(namespace) if self._has_annotations else None
            self._roots[namespace] = [*roots, *([_from_annotations(interface)] if interface else [])]
        return self._roots[namespace]

    def find(self, namespace: str, reference: str, *tags: str) -> tuple[Element, str] | None:
        """An element by its id, which may start with another namespace; and the namespace that it is in."""
        for space, name in ((namespace, reference), reference.rpartition(".")[::2]):
            for element in (each for root in self.roots(space) for each in root):
                if element.tag in tags and element.get("id") == name:
                    return element, space
        return None

    def class_named(self, name: str) -> JavaClass | None:
        """By its qualified name, or by the alias that is its simple name in any letter case."""
        name = name.replace("$", ".")
        candidates = self._classes.mentioning(
            rf"(?i)\b(class|interface|record|enum)\s+{re.escape(name.rpartition('.')[2])}\b"
        )
        visible = (cls for cls in candidates if cls.file.path in self._files)
        return next((cls for cls in visible if name.lower() in (cls.qualified.lower(), cls.name.lower())), None)


def _parse(path: str, document: str, line: int) -> Element:
    try:
        return fromstring(document.lstrip("\ufeff"))
    except ParseError as error:
        span = Span(path, line + error.position[0] - 1)
        message = f"this mapper is not well-formed XML: {str(error).partition(':')[0]}"
        raise UnreadableError(Diagnostic("xml-syntax", message, span, "write < as &lt;, or use CDATA")) from None


def _from_annotations(interface: JavaClass) -> Element:
    root = Element("mapper")
    if interface.written.modifiers.annotation("CacheNamespace", "CacheNamespaceRef"):
        SubElement(root, "cache")
    for method in interface.methods if "ibatis" in interface.index.files[interface.file.path] else ():
        if annotation := method.declaration.modifiers.annotation(*map(str.capitalize, STATEMENTS)):
            statement = _sql(annotation, interface, annotation.name.lower(), "value")
            statement.set("id", method.declaration.name)
            root.append(statement)
            _add_options(root, statement, method)
    return root


def _sql(annotation: tree.Annotation, owner: JavaClass, tag: str, key: str) -> Element:
    sql = " ".join(map(str, constants(annotation, owner, key))).strip()
    element = _parse(annotation.span.path, sql, annotation.span.line) if sql.startswith("<script>") else Element(tag)
    element.tag, element.text = tag, element.text if sql.startswith("<script>") else sql
    return element


def _attributes(annotation: tree.Annotation, owner: JavaClass) -> dict[str, str]:
    values = {key: constants(annotation, owner, key) for key in annotation.arguments}
    return {
        key: str(each[0]).lower() if isinstance(each[0], bool) else str(each[0]) for key, each in values.items() if each
    }


def _add_options(root: Element, statement: Element, method: Method) -> None:
    marks, owner = method.declaration.modifiers, method.owner
    if options := marks.annotation("Options"):
        statement.attrib |= _attributes(options, owner)
    if key := marks.annotation("SelectKey"):
        query = _sql(key, owner, "selectKey", "statement")
        query.attrib = _attributes(key, owner)
        query.set("order", "BEFORE" if query.get("before") == "true" else "AFTER")
        statement.append(query)
    if named := marks.annotation("ResultMap"):
        statement.set("resultMap", text(named, owner) or "")
    elif results := marks.annotation("Results", "Result", "ConstructorArgs", "Arg", "TypeDiscriminator"):
        name = (results.name == "Results" and text(results, owner, "id")) or f"{method.declaration.name}-results"
        statement.set("resultMap", name)
        _add_mappings(SubElement(root, "resultMap", id=name), method)


def _add_mappings(result_map: Element, method: Method) -> None:
    written, owner = method.declaration.modifiers.annotations, method.owner
    for each in (
        *written,
        *(inner for outer in written for inner in elements(outer) if isinstance(inner, tree.Annotation)),
    ):
        attributes = _attributes(each, owner)
        if each.name == "TypeDiscriminator":
            SubElement(result_map, "discriminator")
        elif each.name == "Arg":
            constructor = result_map.find("constructor")
            SubElement(SubElement(result_map, "constructor") if constructor is None else constructor, "arg", attributes)
        elif each.name == "Result":
            tag = "id" if attributes.pop("id", "") == "true" else "result"
            for key, nested_tag in (("one", "association"), ("many", "collection")):
                if isinstance(nested := each.arguments.get(key), tree.Annotation):
                    tag, attributes = nested_tag, attributes | _attributes(nested, owner)
            SubElement(result_map, tag, attributes)
