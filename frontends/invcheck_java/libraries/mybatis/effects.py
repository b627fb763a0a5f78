"""What a mapper's statement may do, judged from its XML without running anything."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from invcheck_java.accounting.effects import UNREAD, Effects, Site
from invcheck_java.accounting.texts import sql_effects, text_effects
from invcheck_java.libraries.mybatis.definitions import PLACEHOLDER, STATEMENTS, Definitions
from invcheck_java.libraries.mybatis.providers import method_of
from invcheck_java.syntax import tree

_KEYWORDS = {"set": "SET", "where": "WHERE"}
_DEEPEST_INCLUDE = 16


def of_statement(definitions: Definitions, element: Element, namespace: str) -> Effects:
    if element.get("provider"):
        return _of_provider(definitions, element)
    text = " ".join(_pieces(definitions, element, namespace, 0))
    spelled = PLACEHOLDER.sub(lambda match: "?" if match[1] == "#" else "\0", text)
    return text_effects([spelled]) | Effects(throws=True)


def of_session(definitions: Definitions, site: Site) -> Effects | None:
    """A call on a `SqlSession` that names its statement by a literal, or on the builder of a provider's text."""
    if site.receiver == "SQL":
        return Effects(mutates=True)
    match site.arguments:
        case (tree.Literal(str(name)), *_) if site.receiver in ("SqlSession", "SqlSessionTemplate"):
            found = definitions.find("", name, *STATEMENTS)
            return of_statement(definitions, *found) if found else None
    return None


def _of_provider(definitions: Definitions, element: Element) -> Effects:
    """A provider writes the tables that its builder or its result names by constants."""
    method = method_of(definitions, element)
    if element.tag == "select" or method is None:
        return Effects(throws=True) if element.tag == "select" else UNREAD
    tables: set[str] = set()
    for call in tree.find(method.declaration, tree.Invoke):
        if call.name in ("INSERT_INTO", "UPDATE", "DELETE_FROM"):
            tables |= sql_effects(_after("UPDATE ", call.arguments[0]), method.owner, method.declaration).writes or {""}
    for jump in tree.find(method.declaration, tree.Jump) if not tables else ():
        if jump.kind == "return" and jump.value:
            tables |= sql_effects(jump.value, method.owner, method.declaration).writes or {""}
    return UNREAD if "" in tables or not tables else Effects(frozenset(tables), throws=True)


def _after(text: str, node: tree.Expression) -> tree.Expression:
    return tree.Binary("+", tree.Literal(text, "String", span=node.span), node, span=node.span)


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
