"""Hands a message to the listeners of its destination."""

from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.build import const, null
from invcheck_ir.expr import FALSE, TRUE, Apply, Expr, Op, Var
from invcheck_ir.program import Cut, Origin
from invcheck_ir.source import UnreadableError
from invcheck_ir.values import Type
from invcheck_java.entries.entry import request_of
from invcheck_java.index import annotations
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java, links
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Scalar, Slot, Unknown, Value, string
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.maps import MapEntry
from invcheck_java.libraries.messaging import containers, envelopes, exchanges, tasks
from invcheck_java.libraries.messaging.consumers import other_consumers
from invcheck_java.libraries.messaging.envelopes import Envelope
from invcheck_java.libraries.messaging.listeners import RABBIT, TOPICS, Listener, is_known, listeners, settings
from invcheck_java.libraries.messaging.places import at, listening
from invcheck_java.libraries.spring.aop import advice
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.settings import remember_if_configured
from invcheck_java.libraries.spring.tx.transactions import new_thread

_Step = tuple[str, str, tuple[object, ...]]  # A listener, the one that sent to it, and what is constant in the message.
_MOST_DELIVERIES = 40  # In one functionality, beyond which each repeated listener counts as a loop.


def may_crash(m: Machine) -> None:
    """A process may stop between a commit and a send."""
    if (guard := m.terms.and_(m.guard, tasks.has_committed(m))) != FALSE:
        m.terms.body.append(Cut(guard, m.span))


def each_name(m: Machine, given: Value, known: Sequence[str], action: Callable[[str | None], None]) -> None:
    """Run an action for each name that a destination can have. None stands for all that are not `known`.

    A name that comes from a table or an input may be any. One that the sources fail to give is a gap.
    """
    term = java.text_of(m, java.require(m, given))
    cases = m.cases(term)
    if cases is None:
        if known and _is_unknown(m, term) and links.linked(m) is None:
            m.unreadable("where this message goes is not known", links.link_hint(m), "unresolved-message")
        cases = [(m.terms.apply(Op.EQ, term, const(name)), name) for name in dict.fromkeys(known)]
        cases = [] if links.linked(m) is not None else cases
        cases.append((m.terms.not_(m.terms.or_(*(when for when, _ in cases))), None))
    m.branch((when, partial(action, name)) for when, name in cases)


def _is_unknown(m: Machine, term: Expr) -> bool:
    """Whether it depends on a value that `Machine.choose` made."""
    definition = m.terms.definition(term)
    if isinstance(definition, Apply):
        return any(_is_unknown(m, each) for each in definition.operands)
    return isinstance(term, Var) and term.name.startswith("%choice")


def publish(m: Machine, broker: str, destination: Value, message: Envelope) -> None:
    """Send a message to a topic or a queue."""
    sealed = message.sealed(m)
    known = [name for each in listening(m, broker) for name in each.destinations]
    may_crash(m)
    each_name(m, destination, known, lambda name: deliver(m, broker, name, sealed))


def _linked_listeners(m: Machine, destination: str | None) -> list[Listener] | None:
    names = links.linked(m) if destination is None else m.settings.links.get(destination)
    found = [each for each in listeners(m.environment.classes) if any(_is_named(each, name) for name in names or ())]
    if names and not found:
        m.unreadable("the manifest links this message to no listener", "correct the link", "bad-link")
    return None if names is None else found


def _is_named(listener: Listener, name: str) -> bool:
    return name == listener.name or links.is_named(listener.bean, listener.method.declaration.name, name)


def deliver(m: Machine, broker: str, destination: str | None, message: Envelope) -> None:
    """Start one listener of each group on a sealed message."""
    receivers = _linked_listeners(m, destination)
    if receivers is None:
        receivers = [each for each in listening(m, broker) if destination and each.takes(destination)]
        _check_others(m, broker, destination)
    if not receivers:
        label = f"the {broker} {destination}" if destination else f"another {broker}"
        m.note("outside-listener", f"nothing in the sources listens to {label}", "add the sources of its listeners")
    groups: dict[object, list[Listener]] = {}
    for listener in (each for each in receivers if message.committed in (None, containers.reads_committed(m, each))):
        groups.setdefault(listener.group, []).append(listener)
    for members in groups.values():
        rivals = list({each.name: each for each in members if _handles(each, members, message)}.values())
        rest: Expr = TRUE
        for listener in rivals:
            label = f"{listener.name} gets the message"
            picked = TRUE if listener is rivals[-1] else m.terms.truth(m.choose(Type.BOOL, Origin.RANDOM, label))
            channel = f"{destination} to {members[0].name}" if broker == TOPICS else ""
            m.when(m.terms.and_(rest, picked), partial(_start, m, listener, message, channel))
            rest = m.terms.and_(rest, m.terms.not_(picked))


def ask(m: Machine, broker: str, destinations: Sequence[str], message: Envelope) -> Value:
    """Wait for the one listener of a request. The document of its reply, or null if it throws and none comes."""
    receivers = {each.name: each for each in listening(m, broker) if any(map(each.takes, destinations))}
    for destination in destinations:
        _check_others(m, broker, destination)
    if not receivers:
        m.note("outside-listener", "nothing in the sources answers this message", "add the sources of its listener")
        return Unknown("the reply to a message", m.span)
    if len(receivers) > 1:
        m.unreadable("a request that has several listeners is not modelled", links.link_hint(m), "unresolved-message")
    (listener,) = receivers.values()

    def answer() -> Value:
        with new_thread(m, listener.application.service), at(m, listener.application, listener.method):
            return documents.write(m, _call(m, listener, _arguments(m, listener.method, message)))

    span = m.span
    m.terms.body.append(Cut(m.guard, span))
    reply, m.terms.span = m.catching(answer, lambda _: NULL), span
    m.terms.body.append(Cut(m.guard, span))
    return reply


def _arguments(m: Machine, method: Method, message: Envelope) -> list[Value]:
    return [envelopes.argument(m, each, method.owner, message) for each in method.declaration.parameters]


def _check_others(m: Machine, broker: str, destination: str | None) -> None:
    """A message must not be lost to a consumer whose destination, or whose whole kind, is not understood."""
    linked = [name for names in m.settings.links.values() for name in names]
    hint = links.link_hint(m, destination=destination)
    for listener in listening(m, broker):
        unknown = [
            each for each in listener.destinations if not is_known(each) or (listener.by_pattern and not destination)
        ]
        if unknown and not any(_is_named(listener, name) for name in linked):
            message = f"whether this message goes to {unknown[0]}, where {listener.name} listens, is not known"
            m.unreadable(message, hint, "unresolved-message")
    for cls in other_consumers(m.environment.classes, broker, destination):
        message = f"{cls.name} may consume this message by a means that is not modelled"
        m.unreadable(message, hint, "unmodelled-framework")


def _handles(listener: Listener, members: Sequence[Listener], message: Envelope) -> bool:
    """Of a class's handlers, the one for the payload's class gets it, and otherwise the default one."""
    if not listener.by_type:
        return True
    payload, siblings = message.payload, [each for each in members if each.bean is listener.bean]
    if isinstance(payload, documents.Document):
        classes = [each.name for each in payload.origin.lineage]
    elif isinstance(payload, Scalar):
        classes = [str(payload.kind)]
    else:
        return True
    types = {each.name: parameter.type for each in siblings if (parameter := envelopes.payload_parameter(each))}
    exact = [
        name for cls in classes for name, declared in types.items() if envelopes.payload_type(declared).simple == cls
    ]
    defaults = [
        each.name for each in siblings if each.by_type and annotations.flag(each.by_type, each.bean, "isDefault", False)
    ]
    return listener.name in (exact[:1] or defaults or types)


def _start(m: Machine, listener: Listener, message: Envelope, channel: str) -> None:
    chain: tuple[_Step, ...] = m.local("listeners", lambda: Slot(())).content
    step = listener.name, chain[-1][0] if chain else "", _constants(m, message.payload)
    repeats, request = sum(each[0] == listener.name for each in chain), request_of(m)
    request.deliveries += 1
    # An orchestrator hears a reply for each step of its saga, and that is no loop as long as the steps differ.
    advances = step not in chain and request.deliveries <= _MOST_DELIVERIES
    if repeats >= max(m.settings.loop, 1) and not advances:
        text = f"runs in which one chain of messages starts {listener.name} more than {repeats} times are left out"
        m.note("loop-bound", text, "raise the bound with --loop")
        m.assume(FALSE, loop=True)
        return

    def run() -> None:
        m.local("listeners", lambda: Slot((*chain, step)))
        method = listener.method
        with at(m, listener.application, method):
            try:
                _consume(m, listener, message, partial(_arguments, m, method, message))
            except UnreadableError as error:
                m.gap(error)

    placed = m.is_null(message.header(m, envelopes.PARTITION)) != TRUE  # A given partition wins over the key.
    key = _key(m, message.header(m, envelopes.PARTITION if placed else envelopes.KEY)) if channel else None
    ordered = f"{channel} by {'partition' if placed else key.type.name}" if key else ""
    java.send(m, listener.name, run, channel=ordered, key=key)


def _constants(m: Machine, payload: Value) -> tuple[object, ...]:
    """The class of a payload and its constant names, which tell one step of a saga from another."""
    if not isinstance(payload, documents.Document):
        return ()
    values = (m.read(each.value) for _, each in payload.held.content if isinstance(each, MapEntry))
    return payload.origin, *(
        each.constant for each in values if isinstance(each, Scalar) and each.term.type is Type.TEXT
    )


def _key(m: Machine, key: Value) -> Expr | None:
    """Keys are compared as they are serialized. An object's key orders nothing here."""
    if isinstance(key, Unknown):
        key = java.as_scalar(m, key, "String")
    return m.terms.if_(key.null, null(key.term.type), key.term) if isinstance(key, Scalar) else None


def listen(listener: Listener, m: Machine, _: Sequence[Value]) -> Value:
    """Give a listener a message from outside. Each further attempt gets new objects, made of the same inputs."""
    method, m.serving = listener.method, listener.application.service

    def make_arguments() -> list[Value]:
        parameters = method.declaration.parameters
        places = [Symbols(m, method.owner, (each.name,), request_of(m)) for each in parameters]
        return [
            envelopes.input_argument(m, *each, listener.takes_batches) for each in zip(parameters, places, strict=True)
        ]

    arguments = make_arguments()
    unused = [arguments]
    carrier = envelopes.payload_parameter(listener)
    payload = arguments[method.declaration.parameters.index(carrier)] if carrier else NULL
    message = payload if isinstance(payload, Envelope) else Envelope(payload)
    return _consume(m, listener, message, lambda: unused.pop() if unused else make_arguments())


def _consume(m: Machine, listener: Listener, message: Envelope, arguments: Callable[[], list[Value]]) -> Value:
    """Run a listener as its container does."""

    def set_aside(topic: Value | None) -> None:
        """Send a message that has failed for good to a topic, or else to its queue's dead-letter exchange."""
        sealed = Envelope(message.sealed(m).payload, message.headers.content)
        if topic:
            publish(m, TOPICS, topic, sealed)
        for queue in exchanges.dead_letter_queues(m, listener) if topic is None else ():
            deliver(m, RABBIT, queue, sealed)

    def handle_dead_letter(handler: Method) -> None:
        java.call_method(m, handler, beans.bean(m, listener.bean), _arguments(m, handler, message.sealed(m)))

    def attempt() -> Value:
        return _call(m, listener, arguments())

    from_outside = not m.local("listeners", lambda: Slot(())).content
    consumption = containers.Consumption(listener, message, attempt, set_aside, handle_dead_letter, from_outside)
    return containers.consume(m, consumption)


def _call(m: Machine, listener: Listener, arguments: Sequence[Value]) -> Value:
    """Call a listener once, and forward what it returns to the destination of its @SendTo."""
    advice.check_service(m, listener.application)
    result = java.call_method(m, listener.method, beans.bean(m, listener.bean), arguments)
    mark = listener.method.declaration.modifiers.annotation("SendTo")
    for name in settings(listener.application, mark, listener.method.owner) if mark else ():
        if not is_known(name) or "!{" in name or (listener.broker != TOPICS and "/" in name):
            m.unreadable("the destination of this @SendTo is not known", links.link_hint(m), "unresolved-message")
        remember_if_configured(m, listener.application, name)
        forward = partial(publish, m, listener.broker, string(name))
        m.when(m.terms.not_(m.is_null(result)), partial(envelopes.each_envelope, m, result, forward))
    return result
