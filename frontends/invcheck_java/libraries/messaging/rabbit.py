"""`RabbitTemplate`, which sends through the exchanges."""

from functools import partial

from invcheck_java.interpreter import links
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Closure, Instance, Unknown, Value, string
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.messaging import delivery, envelopes, exchanges
from invcheck_java.libraries.messaging.envelopes import Envelope
from invcheck_java.libraries.messaging.listeners import RABBIT, is_known
from invcheck_java.libraries.messaging.topics import Sender, register_sender
from invcheck_java.syntax import tree

MODELS = Models(exchanges.MODELS)
register_sender(MODELS, "RabbitTemplate AmqpTemplate RabbitOperations RabbitMessagingTemplate")


@MODELS.method("RabbitTemplate", "*")
def _configure(call: Call, template: Sender) -> None:
    template.configure(call)


def _addressed(m: Machine, template: Sender, given: list[Value]) -> tuple[Value, Value, Value]:
    """The exchange and the routing key are optional. A post-processor or correlation data may follow the payload."""
    while given[1:] and _is_extra(m, given[-1]):
        given.pop()
    *address, message = given[:3]
    exchange = template.default(m, "setExchange", "spring.rabbitmq.template.exchange", "")
    key = template.default(m, "setRoutingKey", "spring.rabbitmq.template.routing-key", "")
    exchange, key = [exchange, key][: 2 - len(address)] + address
    return exchange, key if isinstance(key, Unknown) else m.select(m.is_null(key), string(""), key), message


@MODELS.method("RabbitTemplate", "convertSendAndReceive convertSendAndReceiveAsType")
def _ask(call: Call, template: Sender) -> Value:
    m, given = call.m, list(call.arguments)
    target = documents.token_type(given.pop()) if call.name.endswith("Type") else tree.OBJECT
    exchange, key, payload = _addressed(m, template, given)
    names = [exchanges.name_in(m, each) for each in (exchange, key)]
    if not all(map(is_known, names)):
        m.unreadable("where this request goes is not known", links.link_hint(m), "unresolved-message")
    queues = list(exchanges.broker(m).route(m, names[0], names[1]))
    reply = envelopes.each_envelope(m, payload, lambda one: delivery.ask(m, RABBIT, queues, one.sealed(m)))
    return m.each(reply, lambda one: envelopes.read_payload(m, one, target, m.context))


@MODELS.method("RabbitTemplate", "convertAndSend send")
def _send(call: Call, template: Sender) -> None:
    m = call.m
    exchange, key, message = _addressed(m, template, list(call.arguments))
    transacted = template.is_set("setChannelTransacted")

    def send(one: Envelope) -> None:
        template.when_sent(m, transacted, partial(_publish, m, exchange, key, one.sealed(m)))

    envelopes.each_envelope(m, message, send)


def _is_extra(m: Machine, value: Value) -> bool:
    kinds = m.lineage(value.kind) if isinstance(value, Instance | Unknown) else ()
    return isinstance(value, Closure) or "MessagePostProcessor" in kinds or "CorrelationData" in kinds


def _publish(m: Machine, exchange: Value, key: Value, message: Envelope) -> None:
    broker = exchanges.broker(m)

    def to_queues(name: str | None, routing_key: str | None) -> None:
        if name in m.settings.links:
            delivery.deliver(m, RABBIT, name, message)
        elif name is None or (routing_key is None and links.linked(m) is not None):
            delivery.deliver(m, RABBIT, None, message)
        else:
            for queue in dict.fromkeys(broker.route(m, name, routing_key)):
                delivery.deliver(m, RABBIT, queue, message)

    def to_exchange(name: str | None) -> None:
        keys = [each.key for each in broker.bindings if each.exchange and each.exchange.name == name]
        delivery.each_name(m, key, keys if name else broker.listened, partial(to_queues, name))

    delivery.may_crash(m)
    bound = [each.exchange.name for each in broker.bindings if each.exchange]
    delivery.each_name(m, exchange, [*bound, *[""] * bool(broker.listened)], to_exchange)
