"""What a mapper's statement may do, judged from its XML without running anything."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from invcheck_java.accounting.effects import Effects
from invcheck_java.accounting.texts import text_effects
from invcheck_java.libraries.mybatis.definitions import PLACEHOLDER, Definitions

_KEYWORDS = {"set": "SET", "where": "WHERE"}
_DEEPEST_INCLUDE = 16


def of_statement(definitions: Definitions, element: Element, namespace: str) -> Effects:
    text = " ".join(_pieces(definitions, element, namespace, 0))
    spelled = PLACEHOLDER.sub(lambda match: "?" if match[1] == "#" else "\0", text)
    return text_effects([spelled]) | Effects(throws=True)


def _pieces(definitions: Definitions, element: Element, namespace: str, depth: int) -> Iterator[str]:
    """The text as if every optional part were there."""
    yield from (_KEYWORDS.get(element.tag, ""), element.get("prefix", ""), element.get("open", ""), element.text or "")
    for child in element:
        if child.tag == "include":
            found = definitions.find(namespace, child.get("refid", ""), "sql") if depth < _DEEPEST_INCLUDE else None
            yield from _pieces(definitions, *found, depth + 1) if found else ["${}"]
        elif child.tag != "selectKey":
            yield from _pieces(definitions, child, namespace, depth)
        yield child.tail or ""
    yield from (element.get("suffix", ""), element.get("close", ""))
