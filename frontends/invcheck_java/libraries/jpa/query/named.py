"""The queries and entity graphs that entity classes declare under a name."""

from collections.abc import Iterator
from dataclasses import replace

from invcheck_java.index.classes import JavaClass
from invcheck_java.libraries.jpa.metamodel.marks import Mark, class_marks
from invcheck_java.libraries.jpa.metamodel.reading import Mappings
from invcheck_java.libraries.jpa.query.options import Options
from invcheck_java.libraries.jpa.query.running import Query


def named_query(mappings: Mappings, name: str) -> Query | None:
    for cls in mappings.classes:
        marks = class_marks(cls)
        declared = (
            *marks.repeated("NamedQuery", "NamedQueries"),
            *marks.repeated("NamedNativeQuery", "NamedNativeQueries"),
        )
        for mark in (each for each in declared if each.text("name") == name):
            options = Options(flush_mode=mark.text("flushMode"), read_only=mark.flag("readOnly", False))
            options = replace(options, cached=mark.flag("cacheable", False)).locking(mark.text("lockMode") or "NONE")
            return Query(
                mark.text("query"), cls, native="Native" in mark.name, options=options.with_hints(mark.nested("hints"))
            )
    return None


def named_graph(cls: JavaClass, name: str) -> list[str]:
    """The paths of its attributes."""
    graphs = (each for each in class_marks(cls).repeated("NamedEntityGraph") if (each.text("name") or cls.name) == name)
    return [path for graph in graphs for path in _paths(graph, graph, ())]


def _paths(graph: Mark, part: Mark, within: tuple[str, ...]) -> Iterator[str]:
    for node in part.nested("attributeNodes"):
        yield node.text("value")
        for inner in graph.nested("subgraphs"):
            if (name := inner.text("name")) == node.text("subgraph") and name not in within:
                yield from (f"{node.text('value')}.{each}" for each in _paths(graph, inner, (*within, name)))
