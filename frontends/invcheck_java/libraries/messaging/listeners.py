"""Finds the methods that listen to a broker, and what each of them listens to."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from invcheck_java.index import annotations
from invcheck_java.index.classes import Classes, JavaClass, Method
from invcheck_java.libraries.messaging.topologies import topology
from invcheck_java.libraries.spring.context.application import Application, applications
from invcheck_java.syntax import tree

TOPICS, RABBIT, JMS = "topic", "RabbitMQ queue", "JMS destination"  # Kafka and Spring Cloud Stream share their topics.
STREAM_INPUT, TOPOLOGY_INPUT = "-in-0", "-into-topology"
# Each annotation's broker, and the keys that name its destinations.
_MARKS = {
    "KafkaListener": (TOPICS, ("topics", "topic", "topicPattern")),
    "StreamListener": (TOPICS, ("value", "target")),
    "RabbitListener": (RABBIT, ("queues",)),
    "JmsListener": (JMS, ("destination",)),
    # Nothing that is modelled sends to these, so their messages all come from outside.
    "SqsListener": ("SQS queue", ("value", "queueNames")),
    "PulsarListener": ("Pulsar topic", ("topics",)),
}
_HANDLERS = ("KafkaHandler", "RabbitHandler")
_QUOTED = re.compile(r"#\{\s*'([^']*)'(\.split\(.*\))?\s*\}")


@dataclass(frozen=True)
class Listener:
    name: str
    application: Application
    bean: JavaClass
    method: Method
    broker: str
    destinations: tuple[str, ...]  # One that is not known keeps its `${...}` or `#{...}`.
    group: object  # Listeners of one group and destination share its messages out.
    mark: tree.Annotation | None = None  # None for a function of Spring Cloud Stream, or a topology.
    factory: Method | None = None  # For those, the method that holds their code.

    @property
    def by_type(self) -> tree.Annotation | None:
        """It is one of its class's handlers, among which the payload's type decides."""
        return self.method.declaration.modifiers.annotation(*_HANDLERS)

    @property
    def by_pattern(self) -> bool:
        return self.mark is not None and "topicPattern" in self.mark.arguments

    @property
    def takes_batches(self) -> bool:
        """Whether a list parameter holds several messages, and not the elements of one."""
        parameters = self.method.declaration.parameters
        listed_headers = any(each.modifiers.annotation("Header") and each.type.simple == "List" for each in parameters)
        marked = self.mark and annotations.text(self.mark, self.method.owner, "batch") == "true"
        return (
            bool(listed_headers or marked) or self.application.properties.get("spring.kafka.listener.type") == "batch"
        )

    def takes(self, destination: str) -> bool:
        if self.by_pattern:
            return any(_matches(each, destination) for each in self.destinations)
        return destination in self.destinations


def _matches(pattern: str, topic: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, topic))
    except re.error:
        return True  # Java's syntax is the richer one.


def is_known(destination: str) -> bool:
    return not re.search(r"[$#]\{", destination)


@lru_cache(maxsize=8)
def listeners(classes: Classes) -> list[Listener]:
    found = [each for app in applications(classes) for each in (*_annotated(app), *_functions(app), *_sources(app))]
    methods = {(each.name, each.application, each.method) for each in found}
    across, within = Counter(name for name, _ in {key[:2] for key in methods}), Counter(key[:2] for key in methods)

    def unique(listener: Listener) -> str:
        name, types = listener.name, ", ".join(each.type.simple for each in listener.method.declaration.parameters)
        prefix = f"{listener.application.service}." * (across[name] > 1)
        return prefix + name + f"({types})" * (within[name, listener.application] > 1)

    return [replace(each, name=unique(each)) for each in found]


def nested(annotation: tree.Annotation, *keys: str) -> list[tree.Annotation]:
    return [each for each in annotations.elements(annotation, *keys) if isinstance(each, tree.Annotation)]


def settings(app: Application, annotation: tree.Annotation, owner: JavaClass, *keys: str) -> list[str]:
    """The texts under a key, with properties filled in as far as they are known."""
    found: list[str] = []
    for written in map(str, annotations.constants(annotation, owner, *keys)):
        text = app.properties.resolve(written) or written
        quoted = _QUOTED.fullmatch(text)
        found += [text] if not quoted else map(str.strip, quoted[1].split(",")) if quoted[2] else [quoted[1]]
    return found


def _marks(modifiers: tree.Modifiers, owner: JavaClass) -> list[tree.Annotation]:
    written = modifiers.annotations
    repeated = [inner for each in written if each.name.removesuffix("s") in _MARKS for inner in nested(each)]
    own = [each for each in (*written, *repeated) if each.name in _MARKS]
    return own or list(filter(None, [annotations.find(modifiers, owner, *_MARKS)]))


def _annotated(app: Application) -> Iterator[Listener]:
    if not app.mentions(rf"@(\w+\.)*({'|'.join(_MARKS)})"):
        return
    inherited = {parent for each in app.components for parent in each.lineage}
    others = (each for each in app.mentioning(r"Listeners?\b") if each.concrete and each not in inherited)
    for cls in (*app.components, *others):
        for method in cls.effective_methods:
            handler = method.declaration.modifiers.annotation(*_HANDLERS)
            for mark in _marks(cls.written.modifiers if handler else method.declaration.modifiers, method.owner):
                name, broker = f"{cls.name}.{method.declaration.name}", _MARKS[mark.name][0]
                destinations, group = _destinations(app, mark, method.owner), _group(app, mark, method)
                yield Listener(name, app, cls, method, broker, tuple(destinations), group, mark)


def queue_of(app: Application, queue: tree.Annotation, owner: JavaClass) -> str:
    """The name of a @Queue. One that the broker names goes by its place."""
    return next(filter(None, settings(app, queue, owner, "value", "name")), str(queue.span))


def _destinations(app: Application, mark: tree.Annotation, owner: JavaClass) -> list[str]:
    places = (mark, *nested(mark, "topicPartitions"))
    written = [each for place in places for each in settings(app, place, owner, *_MARKS[mark.name][1])]
    if mark.name == "StreamListener":
        return [bound_destination(app, each.lower() if each == "INPUT" else each) for each in written]
    bound = (queue for each in nested(mark, "bindings") for queue in nested(each, "value"))
    return [*written, *(queue_of(app, each, owner) for each in (*nested(mark, "queuesToDeclare"), *bound))]


def _group(app: Application, mark: tree.Annotation, method: Method) -> object:
    if mark.name == "JmsListener" and app.properties.get("spring.jms.pub-sub-domain") == "true":
        return method
    if _MARKS[mark.name][0] != TOPICS:
        return None
    if "topicPartitions" in mark.arguments or mark.name == "StreamListener":
        return method
    given = (*settings(app, mark, method.owner, "groupId", "id"), None)[0]
    # A factory of its own may set a group in code. Two listeners that both run is the more common design.
    factory = annotations.text(mark, method.owner, "containerFactory")
    group = given or (not factory and app.properties.get("spring.kafka.consumer.group-id")) or (app.service, factory)
    return group if is_known(str(group)) else (app.service, group)


def bound_destination(app: Application, binding: str) -> str:
    """The destination of one of Spring Cloud Stream's bindings."""
    key = f"spring.cloud.stream.bindings.{binding}.destination"
    return (app.properties.get(key) or f"${{{key}}}") if key in app.properties else binding


def binding_name(app: Application, definition: str, suffix: str) -> str:
    """Of a function, or of several that are joined by `|`."""
    usual = definition.replace("|", "") + suffix
    return app.properties.get(f"spring.cloud.stream.function.bindings.{usual}") or usual


def _functions(app: Application) -> Iterator[Listener]:
    """Each is given a method without a body, named after its definition, which stands for applying the function."""
    for definition, first in definitions(app):
        if first.declaration.result.simple != "Supplier":
            binding, span = binding_name(app, definition, STREAM_INPUT), first.declaration.span
            parameter = tree.Variable("message", first.declaration.result.argument(0), span=span)
            method = Method(
                first.owner, tree.Method(definition + STREAM_INPUT, (parameter,), tree.OBJECT, None, span=span)
            )
            group = app.properties.get(f"spring.cloud.stream.bindings.{binding}.group") or method
            destinations = tuple(map(str.strip, bound_destination(app, binding).split(",")))
            yield Listener(str(first), app, first.owner, method, TOPICS, destinations, group, factory=first)


def definitions(app: Application) -> Iterator[tuple[str, Method]]:
    """The functions that Spring Cloud Stream binds, each with the first of the beans that it is composed of."""
    if not (app.properties.keys_under("spring.cloud.stream") or app.class_path.has("spring-cloud*-stream*")):
        return
    factories = function_beans(app)
    defined = app.properties.get("spring.cloud.function.definition") or ";".join(factories)
    for definition in re.sub(r"\s", "", defined).split(";"):
        if all(name in factories for name in definition.split("|")):
            yield definition, factories[definition.partition("|")[0]]


def function_beans(app: Application) -> dict[str, Method]:
    kinds = ("Supplier", "Function", "Consumer")
    functions = (each for each in app.factories if each.declaration.result.simple in kinds)
    return {each.declaration.name: each for each in functions}


def _sources(app: Application) -> Iterator[Listener]:
    """Each topic that Kafka Streams reads is given a method without a body, which stands for the topology."""
    for source in topology(app).sources:
        owner, span = source.method.owner, source.method.declaration.span
        parameter = tree.Variable("record", tree.TypeName("ConsumerRecord", source.types), span=span)
        method = Method(owner, tree.Method(source.topic + TOPOLOGY_INPUT, (parameter,), tree.OBJECT, None, span=span))
        name = f"{source.method}({source.topic})"
        yield Listener(name, app, owner, method, TOPICS, (source.topic,), method, factory=source.method)
