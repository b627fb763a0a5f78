"""RabbitMQ's exchanges, bindings and queues, and where they route a message."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from invcheck_ir.expr import TRUE
from invcheck_java.interpreter import links
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Object, Scalar, Unknown, Value, string
from invcheck_java.libraries.jdk.collections import Collection, listed
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.messaging.listeners import RABBIT, Listener, is_known, nested, queue_of, settings
from invcheck_java.libraries.messaging.places import at, listening
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import applications
from invcheck_java.libraries.spring.context.settings import remember_if_configured

MODELS = Models()
_QUEUES = "Queue org.springframework.amqp.core.Queue AnonymousQueue"
_EXCHANGES = "DirectExchange TopicExchange FanoutExchange HeadersExchange CustomExchange"
MODELS.extends("Exchange", _EXCHANGES)
_DEAD_EXCHANGE, _DEAD_KEY = "x-dead-letter-exchange", "x-dead-letter-routing-key"
_UNKNOWN = "${...}"


@dataclass(eq=False)
class _Named(Object):
    """A queue or an exchange, or the builder of one."""

    name: str
    style: str  # "queue", or how the exchange routes: "direct", "topic", "fanout" or something else.
    dead_exchange: str | None = None
    dead_key: str | None = None

    kind = "Declarable"


@dataclass(eq=False)
class _Binding(Object):
    target: _Named
    exchange: _Named | None = None
    key: str = ""

    kind = "Binding"


def name_in(m: Machine, value: Value) -> str:
    if isinstance(value, _Named):
        return value.name
    return value.constant if isinstance(value, Scalar) and isinstance(value.constant, str) else _UNKNOWN


def _named(m: Machine, value: Value, style: str = "") -> _Named:
    return value if isinstance(value, _Named) else _Named(name_in(m, value), style)


def _with_arguments(m: Machine, queue: _Named, arguments: Value) -> _Named:
    if not isinstance(arguments, Map):
        return queue
    exchange, key = (arguments.lookup(m, string(name))[1] for name in (_DEAD_EXCHANGE, _DEAD_KEY))
    exchange_name, key_name = (None if m.is_null(each) == TRUE else name_in(m, each) for each in (exchange, key))
    return replace(queue, dead_exchange=exchange_name, dead_key=key_name)


@MODELS.static(f"{_QUEUES} QueueBuilder", "new durable nonDurable")
def _new_queue(call: Call) -> Value:
    named = call.arguments and call.kind != "AnonymousQueue"
    queue = _Named(name_in(call.m, call[0]) if named else str(call.m.span), "queue")
    return _with_arguments(call.m, queue, call[-1]) if call.arguments else queue


@MODELS.static(f"{_EXCHANGES} ExchangeBuilder", "new directExchange topicExchange fanoutExchange headersExchange")
def _new_exchange(call: Call) -> Value:
    style = str(call.kind if call.name == "new" else call.name).removesuffix("Exchange").lower()
    if isinstance(call[-1], Map):  # The plug-in for delays routes as another kind of exchange does.
        style = name_in(call.m, call[-1].lookup(call.m, string("x-delayed-type"))[1]) if style == "custom" else style
    return _Named(name_in(call.m, call[0]), style)


@MODELS.method("Declarable", "*")
def _describe(call: Call, named: _Named) -> Value:
    m = call.m
    if call.name in ("getName", "getActualName"):
        return string(named.name) if is_known(named.name) else Unknown("a queue's name", m.span, nullable=False)
    setting = name_in(m, call[0]) if call.name == "withArgument" else call.name
    if setting in (_DEAD_EXCHANGE, "deadLetterExchange"):
        return replace(named, dead_exchange=name_in(m, call[-1]))
    if setting in (_DEAD_KEY, "deadLetterRoutingKey"):
        return replace(named, dead_key=name_in(m, call[-1]))
    return _with_arguments(m, named, call[0]) if call.name == "withArguments" else named


@MODELS.static("BindingBuilder", "bind")
def _bind(call: Call) -> Value:
    return _Binding(_named(call.m, call[0], "queue"))


@MODELS.static("Binding", "new/5")
def _new_binding(call: Call) -> Value:
    m = call.m
    return _Binding(_named(m, call[0], "queue"), _named(m, call[2]), name_in(m, call[3]))


@MODELS.method("Binding", "*")
def _complete(call: Call, binding: _Binding) -> Value:
    if call.name == "to":
        return replace(binding, exchange=_named(call.m, call[0]))
    if call.name in ("with", "withQueueName"):
        return replace(binding, key=name_in(call.m, call[0]) if call.arguments else binding.target.name)
    return binding


@MODELS.static("Declarables", "new")
def _new_declarables(call: Call) -> Value:
    given = call.arguments
    return (
        given[0] if len(given) == 1 and isinstance(given[0], Collection) else Collection("List", listed(call.m, given))
    )


# Routing.


def _declared(m: Machine) -> Iterator[Value]:
    """What every service declares on the broker that they share."""
    types = ("Binding", "Declarables", "Exchange", *_QUEUES.split(), *_EXCHANGES.split())
    for app in applications(m.environment.classes):
        for factory in (each for each in app.factories if each.declaration.result.simple in types):
            with at(m, app, factory):
                made = beans.produce(m, factory)
            yield from made.parts() if isinstance(made, Collection) else [made]
    for listener in listening(m, RABBIT):
        app, owner = listener.application, listener.method.owner
        for binding in nested(listener.mark, "bindings") if listener.mark else ():
            queue, (exchange,) = _Named(queue_of(app, nested(binding)[0], owner), "queue"), nested(binding, "exchange")
            style = next(iter(settings(app, exchange, owner, "type")), "direct").lower()
            source = _Named(next(iter(settings(app, exchange, owner, "value", "name")), ""), style)
            remember_if_configured(m, app, source.name)
            yield from (_Binding(queue, source, key) for key in settings(app, binding, owner, "key") or [""])


class Broker:
    def __init__(self, m: Machine) -> None:
        declared = list(_declared(m))
        self.bindings = [each for each in declared if isinstance(each, _Binding) and each.exchange]
        named = [each for each in declared if isinstance(each, _Named)]
        self.queues = {each.name: each for each in named if each.style == "queue"}
        self.styles = {each.name: each.style for each in named if each.style != "queue"}
        self.listened = [name for each in listening(m, RABBIT) for name in each.destinations]

    def route(self, m: Machine, exchange: str, key: str | None, seen: Sequence[str] = ()) -> Iterator[str]:
        """The queues where a message ends up. In one with no listener, it expires into the dead-letter exchange."""
        for target in self._targets(m, exchange, key):
            queue = self.queues.get(target.name, target)
            if target.name in seen:
                continue
            if target.style != "queue":
                yield from self.route(m, target.name, key, (*seen, target.name))
            elif queue.name not in self.listened and queue.dead_exchange is not None:
                yield from self.route(m, queue.dead_exchange, queue.dead_key or key, (*seen, queue.name))
            else:
                yield queue.name

    def _targets(self, m: Machine, exchange: str, key: str | None) -> list[_Named]:
        if not exchange:
            return [_Named(key, "queue")] if key else []
        own = [each for each in self.bindings if each.exchange and each.exchange.name in (exchange, _UNKNOWN)]
        bound = {each.target.name for each in self.bindings}
        if not own and (loose := [each for each in self.listened if each not in bound]):
            message = f"no binding of the exchange {exchange} was found, and it may lead to the queue {loose[0]}"
            m.unreadable(message, links.link_hint(m, destination=exchange), "unresolved-message")
        return [each.target for each in own if self._admits(m, each, key)]

    def _admits(self, m: Machine, binding: _Binding, key: str | None) -> bool:
        assert binding.exchange
        style = binding.exchange.style or self.styles.get(binding.exchange.name, "topic")
        readable = all(map(is_known, (binding.exchange.name, binding.target.name, binding.key)))
        exact = style == "direct" or (style == "topic" and not {"*", "#"} & set(binding.key))
        if not readable or (style != "fanout" and not exact and (style != "topic" or key is None)):
            message = f"whether the exchange {binding.exchange.name} routes this to {binding.target.name} is not known"
            m.unreadable(message, links.link_hint(m, destination=binding.exchange.name), "unresolved-message")
        return style == "fanout" or (key == binding.key if exact else topic_matches(binding.key, key or ""))


def topic_matches(pattern: str, key: str) -> bool:
    """`*` stands for one word, and `#` for any number."""

    def fits(wanted: Sequence[str], words: Sequence[str]) -> bool:
        if not wanted:
            return not words
        if wanted[0] == "#":
            return any(fits(wanted[1:], words[skipped:]) for skipped in range(len(words) + 1))
        return bool(words) and wanted[0] in ("*", words[0]) and fits(wanted[1:], words[1:])

    return fits(pattern.split("."), key.split(".") if key else [])


def broker(m: Machine) -> Broker:
    with m.under(TRUE):
        return m.shared("RabbitMQ", lambda: Broker(m))


def dead_letter_queues(m: Machine, listener: Listener) -> list[str]:
    """Where a message goes that a listener rejects. Without a key of its own, it keeps the one that led it here."""
    declared, found = broker(m), list[str]()
    for queue in filter(None, map(declared.queues.get, listener.destinations)):
        keys = [queue.dead_key] if queue.dead_key else [b.key for b in declared.bindings if b.target.name == queue.name]
        if queue.dead_exchange is not None:
            found += declared.route(m, queue.dead_exchange, next(iter(keys), queue.name), (queue.name,))
    return list(dict.fromkeys(found))
