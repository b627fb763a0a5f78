"""Libraries that talk to other systems and have no model of their own.

A store that is not a SQL database cannot break a rule by itself, so it only gives unknown values. A transport or a
framework that can lead to the application's own code is a gap, wherever the sources hold the other end.
"""

import re
from collections.abc import Iterator, Sequence

from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method, name_of
from invcheck_java.interpreter import java, links, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension
from invcheck_java.interpreter.state.values import NULL, Closure, Instance, Object, Unknown, Value
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.remote.interfaces import unknown_answer
from invcheck_java.libraries.remote.routing import call_directly
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import applications
from invcheck_java.syntax import tree

_STORES = {
    "MongoDB": r"Mongo|GridFs",
    "Redis": r"Redis|Jedis|Redisson|(Value|Hash|List|Set|ZSet)Operations",
    "Elasticsearch": r"Elasticsearch|RestHighLevelClient",
    "Cassandra": r"Cassandra",
    "Neo4j": r"Neo4j",
    "Couchbase": r"Couchbase",
    "DynamoDB": r"DynamoD[Bb]",
    "the mail server": r"MailSender",
}
_MAPPED = {"Document": "a document store", "RedisHash": "Redis", "Node": "Neo4j", "DynamoDBTable": "DynamoDB"}
# The types of each transport, and what its receiving end looks like in the sources.
_TRANSPORTS = {
    "gRPC": (r"\w+(Blocking|Future)Stub|\w+ServiceStub", r"extends\s+[\w.]+ImplBase\b"),
    "Axon": (r"(Command|Query|Event)(Gateway|Bus)|AggregateLifecycle", r"@(Command|Event|SagaEvent|Query)Handler\b"),
    "Eventuate": (r"Saga(InstanceFactory|Manager)|\w*(DomainEventPublisher|CommandProducer)", r"\bio\.eventuate\b"),
    "a workflow engine": (r"RuntimeService|ZeebeClient|WorkflowClient", r"JavaDelegate|@JobWorker|@ActivityInterface"),
    "Camel": (r"(Fluent)?ProducerTemplate", r"\bRouteBuilder\b"),
    "Spring Integration": (
        r"MessageChannel|Source|Processor|Sinks|Many",
        r"@(StreamListener|ServiceActivator)|Supplier<Flux",
    ),
    "SQS": (r"S[qn]s\w*(Template|Client)|QueueMessagingTemplate|AmazonS[QN]S", r"@SqsListener\b"),
    "RocketMQ": (r"RocketMQTemplate|\w*MQProducer", r"@RocketMQMessageListener\b"),
    "Pulsar": (r"PulsarTemplate", r"@PulsarListener\b"),
    "Spring Batch": (r"JobLauncher", r"\b(JobBuilder|JobBuilderFactory)\b"),
}
_HTTP_CLIENTS = r"(Closeable|Ok)?HttpClient|(Https?)?URLConnection|Unirest|HttpUtil|WebTarget|AsyncRestTemplate"
_HTTP_SENDS = r"send|sendAsync|execute|newCall|connect|get(Input|Output)Stream|getResponseCode|post|put|delete|request"
_HTTP_DECLARED = ("RequestLine", "GET", "POST", "PUT", "PATCH", "DELETE")


class _Store(Object):
    def __init__(self, kind: Kind, name: str, entity: tree.TypeName | None = None) -> None:
        self.kind, self.name, self.entity = kind, name, entity  # A repository has an entity.


class _Reference(Object):
    """Dubbo's stand-in for a bean of another service."""

    reaches_database = True

    def __init__(self, interface: JavaClass, implementation: JavaClass) -> None:
        self.kind, self.implementation = interface, implementation

    def method_for(self, call: Call) -> Method | None:
        return overloads.pick(call.m, self.implementation.methods_named(call.name), call.arguments)


class Others(Extension):
    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        kind = owner.resolve(variable.type.name)
        if variable.type.dimensions or (isinstance(kind, JavaClass) and kind.kind != "interface"):
            return None
        if isinstance(kind, str):
            store = _store_of(kind)
            return (
                _Store(kind, store) if store and re.search("Template|Operations|Client|Sender|Mapper", kind) else None
            )
        if variable.modifiers.annotation("DubboReference", "Reference"):
            return next((_Reference(kind, each) for each in m.environment.classes.implementations(kind)), None)
        return next(_repositories(kind), None)

    def dispatch(self, call: Call) -> Value | None:
        m, receiver = call.m, call.receiver
        if m.setting_up or isinstance(receiver, Instance):
            return None
        methods = call.kind.methods_named(call.name) if isinstance(call.kind, JavaClass) else []
        method, name = overloads.pick(m, methods, call.arguments), name_of(call.kind)
        if isinstance(receiver, _Store):
            return _use_store(call, receiver, method)
        handlers = next((to for key, to in m.settings.links.items() if links.is_named(call.kind, call.name, key)), None)
        if handlers:
            return call_directly(call, *_handler(call, handlers), method)
        if isinstance(receiver, _Reference) and (served := receiver.method_for(call)):
            return call_directly(call, receiver.implementation, served, method)
        if method and method.declaration.modifiers.annotation(*_HTTP_DECLARED):
            return unknown_answer(call, method)
        if isinstance(call.kind, str) and re.fullmatch(_HTTP_CLIENTS, name) and re.fullmatch(_HTTP_SENDS, call.name):
            return unknown_answer(call, None)
        if call.name != "new" and handlers is None:
            _refuse_transports(call, name)
        return None


def _handler(call: Call, names: Sequence[str]) -> tuple[JavaClass, Method]:
    """The first of these methods of beans that can take a call's arguments."""
    for cls in (each for app in applications(call.m.environment.classes) for each in app.components):
        named = [
            each
            for each in cls.effective_methods
            if any(links.is_named(cls, each.declaration.name, name) for name in names)
        ]
        if method := overloads.pick(call.m, named, call.arguments):
            return cls, method
    message = f"the manifest links this call to {names[0]}, which is not a bean's method with as many parameters"
    return call.m.unreadable(message, "correct the link", "bad-link")


def _refuse_transports(call: Call, name: str) -> None:
    m = call.m
    for transport, (types, receivers) in _TRANSPORTS.items():
        own = isinstance(call.kind, JavaClass)
        if not own and re.fullmatch(types, name) and next(m.environment.classes.mentioning(receivers), None):
            message = f"{name}.{call.name}() runs other code through {transport}, which is not modelled"
            hint = f'name that code in the manifest\'s "links", or add "{name}.{call.name}" to "harmless"'
            m.unreadable(message, hint, "unmodelled-framework")


def _store_of(name: str) -> str | None:
    return next((store for store, pattern in _STORES.items() if re.search(pattern, name)), None)


def _repositories(interface: JavaClass) -> Iterator[_Store]:
    """Spring Data tells the store by the interface that a repository extends, or by its entity's annotation."""
    for owner in interface.lineage:
        for parent in owner.written.supertypes:
            if parent.simple.endswith("Repository") and isinstance(owner.resolve(parent.name), str):
                declared, context = beans.specialize(parent.argument(0), owner, interface)
                entity = context.resolve(declared.name)
                mapped = isinstance(entity, JavaClass) and annotations.on_class(entity, "Entity", *_MAPPED)
                if store := _store_of(parent.simple) or (mapped and _MAPPED.get(mapped[0].name)):
                    yield _Store(interface, store, documents.qualified(declared, context))


def _use_store(call: Call, store: _Store, method: Method | None) -> Value:
    m, label = call.m, f"{name_of(store.kind)}.{call.name}()"
    if re.match(r"opsFor|bound\w+Ops|getLock|getFairLock", call.name):
        return store
    callbacks = [each for each in call.arguments if isinstance(each, Closure)]
    if callbacks and "mail" in store.name:
        java.apply(m, callbacks[0], Unknown("a mail", m.span, nullable=False))
    elif callbacks:
        m.unreadable(f"{label} runs a callback, which is not modelled")
    message = f"{store.name} is not modelled: a read returns any value or fails, and a write changes no table"
    m.note("other-store", message, "a violation may rest on a value that the store never holds")
    failure = "MailSendException" if "mail" in store.name else "DataAccessResourceFailureException"
    m.fail(failure, m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, f"{label} fails")))
    if call.name.startswith(("save", "insert")) and call.arguments and not method:
        _assign_id(m, call[0], label)
        return call[0]
    declared, context = (method.declaration.result, method.owner) if method else (_result(call, store), m.context)
    if declared.simple == "Optional":
        return Optional(java.coerce(m, Unknown(label, m.span), declared.argument(0), context))
    return NULL if declared.name == "void" else java.coerce(m, Unknown(label, m.span), declared, context)


def _result(call: Call, store: _Store) -> tree.TypeName:
    """Of the methods that every repository has."""
    if store.entity and call.name == "findById":
        return tree.TypeName("Optional", (store.entity,))
    if store.entity and call.name.startswith("findAll") and not call.arguments[call.name.endswith("Id") :]:
        return tree.TypeName("List", (store.entity,))
    return tree.OBJECT


def _assign_id(m: Machine, saved: Value, label: str) -> None:
    def assign(instance: Instance) -> None:
        for field in instance.cls.instance_fields:
            if field.declaration.name == "id" or field.declaration.modifiers.annotation("Id", "MongoId"):
                cell = java.field_cell(m, instance, field)
                key = java.coerce(
                    m, Unknown(f"the id from {label}", m.span, nullable=False), field.declaration.type, field.owner
                )
                m.write(cell, m.select(m.is_null(m.read(cell)), key, m.read(cell)))

    m.each_of(saved, Instance, assign)
