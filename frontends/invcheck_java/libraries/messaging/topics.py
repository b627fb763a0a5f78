"""The senders that name their destination outright: Kafka's, Spring Cloud Stream's and JMS's."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from invcheck_ir.expr import TRUE
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.entries.entry import Entry, made_later
from invcheck_java.interpreter import java, links
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Closure, Object, Slot, Unknown, Value, boolean, integer, string
from invcheck_java.libraries.messaging import delivery, envelopes
from invcheck_java.libraries.messaging.envelopes import Envelope
from invcheck_java.libraries.messaging.listeners import (
    JMS,
    TOPICS,
    binding_name,
    bound_destination,
    definitions,
    function_beans,
    is_known,
)
from invcheck_java.libraries.messaging.places import listening
from invcheck_java.libraries.messaging.tasks import Future
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.tx import transactions

MODELS = Models()
_KAFKA = "KafkaTemplate KafkaOperations ReplyingKafkaTemplate RoutingKafkaTemplate KafkaProducer"
_JMS = "JmsTemplate JmsMessagingTemplate JmsOperations"
_SETS_UP = ("set", "flush", "close", "afterPropertiesSet")


class Sender(Object):
    """A template, and the defaults that were set on it."""

    reaches_database = True

    def __init__(self, kind: str) -> None:
        self.kind, self.defaults = kind, Slot[dict[str, Value]]({})

    def configure(self, call: Call) -> None:
        if not call.name.startswith(_SETS_UP):
            call.m.unreadable(
                f"{self.kind}.{call.name}() is not modelled", links.link_hint(call.m), "unresolved-message"
            )
        if call.arguments:
            call.m.store(self.defaults, self.defaults.content | {call.name: call[0]})

    def is_set(self, setter: str) -> bool:
        return self.defaults.content.get(setter) == boolean(TRUE)

    def default(self, m: Machine, setter: str, key: str, otherwise: str | None = None) -> Value:
        configured = settings.text(m, beans.running(m), key) or otherwise
        unset = Unknown(key, m.span, nullable=False) if configured is None else string(configured)
        return self.defaults.content.get(setter, unset)

    def when_sent(self, m: Machine, transacted: bool, send: Callable[[], Value | None]) -> None:
        """A template that has transactions of its own commits them after the database's."""
        if transacted:
            transactions.after_commit(m, send)
        else:
            send()


def register_sender(models: Models, types: str) -> None:
    """The models of its methods go under the first of its types."""

    def make(_: Machine | Call) -> Value:
        return Sender(types.split()[0])

    models.provider(types)(make)
    models.static(types, "new")(make)


for _types in (_KAFKA, _JMS, "StreamBridge StreamOperations"):
    register_sender(MODELS, _types)


@MODELS.method("KafkaTemplate JmsTemplate StreamBridge", "*")
def _configure(call: Call, sender: Sender) -> None:
    sender.configure(call)


@MODELS.method("KafkaTemplate", "send sendDefault")
def _send_record(call: Call, template: Sender) -> Value:
    """The broker is taken to accept every record."""
    m, given = call.m, list(call.arguments)
    default = template.default(m, "setDefaultTopic", "spring.kafka.template.default-topic")
    callback = given.pop() if isinstance(given[-1], Closure) else None
    if call.name == "sendDefault" or len(given) > 1:
        topic = default if call.name == "sendDefault" else given.pop(0)
        given = [
            envelopes.addressed(given[-1], topic, given[-2] if given[1:] else NULL, given[0] if given[2:] else NULL)
        ]

    def send(message: Envelope) -> None:
        topic, sealed = message.header(m, envelopes.TOPIC, default), message.sealed(m)
        app = beans.running(m)
        if _ignores_keys(app):
            sealed = Envelope(sealed.payload, ((TRUE, envelopes.PARTITION, _any_partition(m)), *sealed.headers.content))
        transacted = "spring.kafka.producer.transaction-id-prefix" in app.properties or app.mentions(
            "setTransactionIdPrefix"
        )
        if not (transacted and transactions.active(m)):
            delivery.publish(m, TOPICS, topic, sealed)
            return
        written, committed = (Envelope(sealed.payload, sealed.headers.content, each) for each in (False, True))
        delivery.publish(m, TOPICS, topic, written)
        transactions.after_commit(m, partial(delivery.publish, m, TOPICS, topic, committed))

    envelopes.each_envelope(m, given[0], send)
    receipt = Unknown("the receipt of a record", m.span, nullable=False, excused=True)
    if callback:
        java.apply(m, callback, receipt, NULL)
    return Future(receipt)


def _ignores_keys(app: Application) -> bool:
    """Whether the producer has a partitioner of its own, which need not keep the records of one key together."""
    keys = (key for key in app.properties if key.startswith("spring.kafka"))
    return any(".partitioner." in key for key in keys) or app.mentions(r'PARTITIONER_(CLASS|IGNORE)|"partitioner\.')


def _any_partition(m: Machine) -> Value:
    return integer(m.choose(Type.INT, Origin.UNKNOWN, "the partition that the partitioner picks"))


@MODELS.method("JmsTemplate", "convertAndSend")
def _send_jms(call: Call, template: Sender) -> None:
    m, given = call.m, [each for each in call.arguments if not isinstance(each, Closure)]
    default = template.default(m, "setDefaultDestinationName", "spring.jms.template.default-destination")
    destination, payload = given[:2] if given[1:] else (default, given[0])
    send = partial(delivery.publish, m, JMS, destination, Envelope(payload).sealed(m))
    template.when_sent(m, template.is_set("setSessionTransacted"), send)


# Spring Cloud Stream.


@MODELS.method("StreamBridge", "send/2 send/3")
def _send_to_binding(call: Call, bridge: Sender) -> Value:
    m = call.m
    bindings = [key.partition(".")[0] for key in beans.running(m).properties.keys_under("spring.cloud.stream.bindings")]
    topics = [name for each in listening(m, TOPICS) for name in each.destinations]
    delivery.each_name(m, call[0], [*bindings, *topics], lambda name: _send_bound(m, name or "", call[1]))
    return boolean(TRUE)


def _send_bound(m: Machine, binding: str, message: Value) -> None:
    app = beans.running(m)
    topic = bound_destination(app, binding)
    settings.remember_if_configured(m, app, topic)
    expression = app.properties.get(f"spring.cloud.stream.bindings.{binding}.producer.partition-key-expression") or ""

    def send(one: Envelope) -> None:
        key = one.header(m, envelopes.KEY)
        if header := re.fullmatch(r"headers(?:\['(.*)'\]|\.(\w+))", expression):
            key = one.header(m, header[1] or header[2])
        elif part := re.fullmatch(r"payload\.(\w)(\w*)", expression):
            key = java.invoke(m, one.payload, f"get{part[1].upper()}{part[2]}")
        name = string(topic) if is_known(topic) else Unknown(topic, m.span, nullable=False)
        delivery.publish(m, TOPICS, name, Envelope(one.payload, ((TRUE, envelopes.KEY, key), *one.headers.content)))

    envelopes.each_envelope(m, message, send)


def _apply_functions(m: Machine, definition: str, message: Value) -> Value:
    """Pass a message through the function beans that are joined by `|` in a definition."""
    name, _, rest = definition.partition("|")
    app = beans.running(m)
    factory = function_beans(app)[name]
    declared = factory.declaration.result
    if declared.argument(0).simple in ("Flux", "Mono", "KStream", "KTable"):
        m.unreadable("a function over a whole stream is not modelled", links.link_hint(m), "unmodelled-framework")
    result = java.apply(m, beans.produce(m, factory), *[message] * (declared.simple != "Supplier"))
    return _apply_functions(m, rest, result) if rest else NULL if declared.simple == "Consumer" else result


def run_binding(m: Machine, definition: str, message: Value) -> Value:
    """Hand a message to a function, and send its result on."""
    result, binding = _apply_functions(m, definition, message), binding_name(beans.running(m), definition, "-out-0")
    return m.when(m.terms.not_(m.is_null(result)), partial(_send_bound, m, binding, result))


def polled(app: Application) -> Iterator[Entry]:
    """The suppliers of single messages, which the framework calls again and again."""

    def poll(definition: str, m: Machine, arguments: Sequence[Value]) -> Value:
        m.serving = app.service
        return run_binding(m, definition, NULL)

    for definition, factory in definitions(app):
        declared = factory.declaration.result
        if declared.simple == "Supplier" and declared.argument(0).simple != "Flux":
            run = partial(poll, definition)
            yield Entry(str(factory), factory.declaration.span, (factory,), argument=made_later, run=run)
