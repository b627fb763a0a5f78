"""Finds the methods that build a Kafka Streams topology, and the topics that it reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.syntax import tree

BUILDER = "StreamsBuilder"
STREAMS = ("KStream", "KTable", "GlobalKTable")
SOURCES = ("stream", "table", "globalTable")
_LISTS = ("of", "asList", "singleton", "singletonList")


@dataclass(frozen=True)
class Source:
    topic: str
    method: Method
    types: tuple[tree.TypeName, ...]  # Of its keys and values.


@dataclass(frozen=True)
class Topology:
    methods: tuple[Method, ...] = ()
    sources: tuple[Source, ...] = ()


@lru_cache(maxsize=64)
def topology(app: Application) -> Topology:
    """It is empty unless all of it is in sight: in Spring's callbacks, with each topic spelled out."""
    classes = app.mentioning(rf"\b({'|'.join((BUILDER, *STREAMS))})\b")
    methods = [each for cls in classes for each in (*cls.constructors, *cls.methods) if _takes_part(each)]
    kept = any(each.declaration.type.simple in (BUILDER, *STREAMS) for cls in classes for each in cls.fields.values())
    sources = [each for method in methods for each in _sources(method)]
    if kept or None in sources:
        return Topology()
    return Topology(tuple(methods), tuple({each.topic: each for each in reversed(sources) if each}.values()))


def _takes_part(method: Method) -> bool:
    types = {each.type.simple for each in method.declaration.parameters}
    return BUILDER in types or (_is_callback(method) and not types.isdisjoint(STREAMS))


def _is_callback(method: Method) -> bool:
    return bool(method.declaration.modifiers.annotation("Bean", "Autowired"))


def _sources(method: Method) -> Iterator[Source | None]:
    """None stands for a use of the builder that is not understood."""
    declaration = method.declaration
    builders = [each.name for each in declaration.parameters if each.type.simple == BUILDER]
    calls = [each for each in tree.find(declaration.body, tree.Invoke) if tree.dotted(each.target) in builders]
    uses = [each for each in tree.find(declaration.body, tree.Name) if each.name in builders]
    variables = [each for each in tree.find(declaration.body, tree.Variable) if each.type.simple in STREAMS]
    if not _is_callback(method) or declaration.name == tree.CONSTRUCTOR or len(uses) > len(calls):
        yield None
    for call in (each for each in calls if each.name in SOURCES and each.arguments):
        # Where the call does not say what it reads, the method may know only one kind of stream.
        known = {each.type for each in variables if each.value is call} or {each.type for each in variables}
        types = (known.pop().arguments if len(known) == 1 else ()) or (tree.OBJECT, tree.OBJECT)
        topics = destinations(method.owner, call.arguments[0])
        yield from [None] if topics is None else (Source(each, method, types) for each in topics)


def destinations(cls: JavaClass, argument: tree.Expression) -> list[str] | None:
    """Those that an expression spells out, if it does."""
    if isinstance(argument, tree.Invoke) and argument.name in _LISTS:
        parts = [destinations(cls, each) for each in argument.arguments]
        return None if None in parts else [name for part in parts for name in part or ()]
    name = annotations.text(tree.Annotation("", {"value": argument}, span=argument.span), cls)
    variable = (tree.dotted(argument) or "").rpartition(".")[2]  # One that is no constant reads as its own name.
    return None if name is None or name == variable else [name]
