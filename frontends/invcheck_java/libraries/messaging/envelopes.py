"""A message with its headers, and how a listener's parameters are filled from one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Cell, Object, Scalar, Slot, Unknown, Value, boolean, string
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.messaging.listeners import Listener
from invcheck_java.syntax import tree

MODELS = Models()
TOPIC, KEY, PARTITION = "kafka_topic", "kafka_messageKey", "kafka_partitionId"
_NAMES = {"TOPIC": TOPIC, "RECEIVED_TOPIC": TOPIC, "PARTITION": PARTITION, "PARTITION_ID": PARTITION}
_NAMES |= dict.fromkeys(("KEY", "MESSAGE_KEY", "RECEIVED_KEY", "RECEIVED_MESSAGE_KEY"), KEY)
MODELS.constants |= {("KafkaHeaders", constant): string(name) for constant, name in _NAMES.items()}
_WRAPPERS = ("Message", "GenericMessage", "ConsumerRecord")
_CONTROLS = ("Acknowledgment", "Acknowledgement", "Channel", "Consumer", "Session")
_METADATA = ("MessageHeaders", "ConsumerRecordMetadata")
Headers = tuple[tuple[Expr, str, Value], ...]  # When each is set, its name and its value; latest first.


class Envelope(Object):
    """Spring's `Message` and its builder, AMQP's `Message`, and Kafka's records."""

    kind = "Message"

    def __init__(self, payload: Value, headers: Headers = (), committed: bool | None = None) -> None:
        self.payload, self.headers = payload, Slot(headers)
        # A record in a Kafka transaction reaches some consumers when it is written, and others once it is committed.
        self.committed = committed

    def parts(self) -> Iterable[Value]:
        return (self.payload,)

    def header(self, m: Machine, name: str, otherwise: Value = NULL) -> Value:
        return m.merge(
            [*((when, value) for when, each, value in self.headers.content if each == name), (TRUE, otherwise)]
        )

    def received(self, m: Machine, name: str) -> Value:
        """The libraries add headers of their own, so one that was not seen to be set may be anything."""
        return self.header(m, name, m.shared((self, name), lambda: Unknown(f"the header {name}", m.span)))

    def sealed(self, m: Machine) -> "Envelope":
        """As it goes over the wire."""
        return Envelope(documents.write(m, self.payload), self.headers.content, self.committed)


def addressed(payload: Value, topic: Value, key: Value = NULL, partition: Value = NULL) -> Envelope:
    placed = () if partition is NULL else ((TRUE, PARTITION, partition),)
    return Envelope(payload, ((TRUE, TOPIC, topic), (TRUE, KEY, key), *placed))


def each_envelope(m: Machine, message: Value, action: Callable[[Envelope], Value | None]) -> Value:
    """A bare payload is a message without headers."""
    return m.each(message, lambda one: action(one if isinstance(one, Envelope) else Envelope(one)))


@MODELS.static("MessageBuilder", "withPayload withBody createMessage")
@MODELS.static("GenericMessage Message", "new")
def _new_message(call: Call) -> Value:
    if call.name != "withPayload" and call.kind != "Message" and call.arguments[1:]:
        call.m.unreadable("these headers are not modelled", code="unresolved-message")
    return Envelope(call[0])


@MODELS.static("ProducerRecord", "new")
def _new_record(call: Call) -> Value:
    """After the topic come a partition and a timestamp, which are optional, then the key and the value."""
    topic, *rest = call.arguments
    if len(rest) > 3 and isinstance(rest[-1], Collection | Unknown):
        rest.pop()  # Its headers.
    return addressed(rest[-1], topic, rest[-2] if rest[1:] else NULL, rest[0] if rest[2:] else NULL)


@MODELS.method("Message", "*")
def _use_message(call: Call, message: Envelope) -> Value:
    m, name = call.m, call.name
    if name in ("setHeader", "setHeaderIfAbsent") and isinstance(call[0], Scalar):
        m.store(message.headers, ((m.guard, call.constant(0), call[1]), *message.headers.content))
    elif name in ("getPayload", "value", "getBody"):
        return message.payload
    elif name in ("key", "topic") or (name == "get" and isinstance(call[0], Scalar)):
        return message.received(m, call.constant(0) if call.arguments else _NAMES[name.upper()])
    elif not name.startswith(("set", "build", "getHeaders", "andProperties")):
        return Unknown(f"a message's {name}()", m.span, nullable=False)
    return message


# A listener's parameters.


class Control(Object):
    """An acknowledgment, a channel or a consumer: the means by which a listener hands its message back."""

    kind = "ListenerControl"

    def __init__(self) -> None:
        self.requeued, self.rejected = Cell(boolean(FALSE)), Cell(boolean(FALSE))


def control(m: Machine) -> Control:
    return m.local("listener control", Control)


@MODELS.method("ListenerControl", "*")
def _answer_broker(call: Call, given: Control) -> Value:
    m = call.m
    if call.name in ("nack", "seek", "recover", "basicRecover"):
        m.write(given.requeued, boolean(TRUE))
    elif call.name in ("basicNack", "basicReject"):
        requeue = java.as_condition(m, call[-1])
        m.write(given.requeued, boolean(requeue))
        m.write(given.rejected, boolean(m.terms.not_(requeue)))
    elif call.name == "basicPublish":
        raise UnmodelledError
    return Unknown(f"{call.name}() of a listener's container", m.span, nullable=False)


@dataclass(frozen=True)
class Source:
    """Where a message comes from: it gives the payload as some type, and the headers."""

    payload: Callable[[tree.TypeName], Value]
    headers: Callable[[tree.TypeName], Headers]  # Given the type of the key.
    single: bool  # The payload is no list, so a list parameter is a batch.


def payload_parameter(listener: Listener) -> tree.Variable | None:
    return next((each for each in listener.method.declaration.parameters if _carries_payload(each)), None)


def _carries_payload(parameter: tree.Variable) -> bool:
    described = parameter.modifiers.annotation("Header", "Headers")
    return not described and parameter.type.simple not in (*_CONTROLS, *_METADATA)


def payload_type(declared: tree.TypeName) -> tree.TypeName:
    wrapped = declared.simple in _WRAPPERS and declared.arguments
    return payload_type(declared.arguments[-1]) if wrapped else declared


def _payload(m: Machine, declared: tree.TypeName, owner: JavaClass, source: Source) -> Value:
    if declared.simple in _WRAPPERS and isinstance(owner.resolve(declared.name), str):
        inner = (
            declared.arguments[-1]
            if declared.arguments
            else documents.TEXT
            if declared.simple == "Message"
            else tree.OBJECT
        )
        return Envelope(source.payload(inner), source.headers(declared.argument(0)))
    batch = declared.simple == "ConsumerRecords" or declared.argument(0).simple in _WRAPPERS
    if batch or (declared.simple == "List" and source.single):
        m.note("single-batch", "a batch is taken to hold one message", "raise --requests for more messages")
        element = (
            replace(declared, name="ConsumerRecord") if declared.simple == "ConsumerRecords" else declared.argument(0)
        )
        return Collection("ArrayList", [(TRUE, _payload(m, element, owner, source))])
    return source.payload(declared)


def _header_name(parameter: tree.Variable, owner: JavaClass) -> str | None:
    mark = parameter.modifiers.annotation("Header")
    if mark is None:
        return None
    name = annotations.text(mark, owner, "value", "name") or parameter.name
    return _NAMES.get(name, name)


def read_payload(m: Machine, payload: Value, declared: tree.TypeName, owner: JavaClass) -> Value:
    written = payload.origin if isinstance(payload, documents.Document) else None
    if written and declared == tree.OBJECT:  # The type header names a class, which the receiver may have too.
        declared = tree.TypeName(written.qualified if written.service == m.service else written.name)
        declared = declared if isinstance(owner.resolve(declared.name), JavaClass) else tree.OBJECT
    return documents.read_body(m, payload, documents.qualified(declared, owner), owner)


def argument(m: Machine, parameter: tree.Variable, owner: JavaClass, message: Envelope) -> Value:
    """For a message that the analyzed code has sent."""
    if name := _header_name(parameter, owner):
        return documents.read(m, message.received(m, name), documents.qualified(parameter.type, owner), owner)
    if not _carries_payload(parameter):
        return control(m) if parameter.type.simple in _CONTROLS else message

    payload = partial(read_payload, m, message.payload, owner=owner)
    single = type(message.payload) is not Collection
    return _payload(m, parameter.type, owner, Source(payload, lambda _: message.headers.content, single))


def input_argument(m: Machine, parameter: tree.Variable, symbols: Symbols, batch: bool) -> Value:
    """For a message from outside, whose payload, key and headers are the inputs of a request."""
    owner, symbols = symbols.context, replace(symbols, nulls=True)
    assert owner
    mark = parameter.modifiers.annotation("Header", "Payload")
    required = mark is None or annotations.flag(mark, owner, "required", True)
    if _header_name(parameter, owner):
        return symbols.value(parameter.type) if required else symbols.optional(parameter.type)
    if not _carries_payload(parameter):
        return control(m) if parameter.type.simple in _CONTROLS else Envelope(NULL)
    keyed = parameter.type.simple == "ConsumerRecord"

    def headers(key: tree.TypeName) -> Headers:
        return ((TRUE, KEY, symbols.at("key").optional(key)),) if keyed and key != tree.OBJECT else ()

    def payload(declared: tree.TypeName) -> Value:
        place = symbols.at("value") if keyed else symbols
        if declared.name in ("String", "byte"):
            return _any_text(m, place)
        return place.value(declared) if required else place.optional(declared)

    return _payload(m, parameter.type, owner, Source(payload, headers, single=batch))


def _any_text(m: Machine, symbols: Symbols) -> Value:
    """What the listener reads from the text as JSON is an input too, so that a second delivery has the same."""
    text, request = symbols.scalar("String"), symbols.request
    assert request
    position, documents_read = len(request.inputs) - 1, dict[tree.TypeName, Value]()

    def parse(target: tree.TypeName, context: JavaClass) -> Value:
        if not isinstance(context.resolve(target.name), JavaClass):
            return java.coerce(m, Unknown(f"the content of {symbols.label}", m.span, nullable=False), target, context)
        request.inputs[position] = replace(request.inputs[position], path=(*symbols.path, "as text"))
        if target not in documents_read:
            place = symbols.at(target.simple) if documents_read else symbols
            with m.under(TRUE):
                documents_read[target] = documents.write(m, replace(place, context=context).value(target))
        return documents.read(m, documents_read[target], target, context)

    documents.remember_text(m, text.term, parse)
    return text
