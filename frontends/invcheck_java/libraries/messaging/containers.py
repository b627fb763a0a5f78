"""What a listener's container does when the listener throws, or hands its message back.

Each broker has its own default: Kafka delivers a record ten times, and RabbitMQ requeues a message without end. The
properties, and the beans that configure the container, change that. A further attempt runs in the same thread, so it
keeps its place among the messages of its key, unless @RetryableTopic moves it to another topic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr, Op, Select
from invcheck_ir.program import End, Execute, Instruction, Send, Touch, executions
from invcheck_java.index import annotations
from invcheck_java.index.classes import Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Closure,
    Instance,
    Object,
    Scalar,
    Slot,
    Thrown,
    Unknown,
    Value,
    boolean,
    string,
)
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.libraries.messaging import envelopes
from invcheck_java.libraries.messaging.envelopes import Envelope
from invcheck_java.libraries.messaging.listeners import JMS, RABBIT, STREAM_INPUT, TOPICS, Listener
from invcheck_java.libraries.messaging.listeners import settings as texts
from invcheck_java.libraries.spring.aop import retries
from invcheck_java.libraries.spring.aop.retries import GiveUp, Policy
from invcheck_java.libraries.spring.context import beans, settings

MODELS = Models()
MODELS.extends("Enum", "AcknowledgeMode")
_ENDLESS = 2**31  # Unlike a limit of None, it keeps the runs in which every attempt fails.
_KAFKA_ATTEMPTS, _JMS_ATTEMPTS = 10, 7
_MOST_REPEATED = 20  # Statements in an attempt.
_HANDED_BACK = "HandedBackError"  # Stands for a negative acknowledgment.
_FATAL = ("MethodArgumentNotValidException", "MessageConversionException", "ClassCastException")
_REJECTING = ("AmqpRejectAndDontRequeueException", "ImmediateAcknowledgeAmqpException", *_FATAL)
_CONTENTION = ("ConcurrencyFailureException", "OptimisticLockException")
_HANDLERS = ("CommonErrorHandler", "DefaultErrorHandler", "ErrorHandler", "SeekToCurrentErrorHandler")
_BACK_OFFS = ("FixedBackOff", "ExponentialBackOff", "ExponentialBackOffWithMaxRetries")
_PARTS = (
    *("DefaultErrorHandler", "SeekToCurrentErrorHandler", "CommonLoggingErrorHandler", "DeadLetterPublishingRecoverer"),
    *("ConcurrentKafkaListenerContainerFactory", "SimpleRabbitListenerContainerFactory", "TopicPartition"),
    *("DirectRabbitListenerContainerFactory", *_BACK_OFFS),
)


@dataclass(frozen=True)
class Consumption:
    """One message at one listener."""

    listener: Listener
    message: Envelope
    attempt: Callable[[], Value]
    set_aside: Callable[[Value | None], None]  # Sends it to a topic, or with None to the dead-letter exchange.
    handle_dead_letter: Callable[[Method], None]
    from_outside: bool


def consume(m: Machine, consumption: Consumption) -> Value:
    name, first = consumption.listener.name, len(m.terms.body)
    once, until_taken = partial(_acknowledged, m, consumption), Policy(_ENDLESS, (_HANDED_BACK,))

    def keep_failures(error: Value) -> None:
        m.jump("throw", error, when=m.terms.not_(until_taken.retries(m, error)))

    attempt = partial(retries.repeat, m, name, until_taken, once, keep_failures)

    def failed(error: Value) -> Value:
        if mark := consumption.listener.method.declaration.modifiers.annotation("RetryableTopic"):
            return _through_retry_topics(m, consumption, (mark, consumption.listener.method.owner), attempt, error)
        policy, give_up = _on_failure(m, consumption)
        done = m.terms.body[first:]
        large = sum(1 for _ in executions(tuple(done))) > _MOST_REPEATED
        if policy.attempts != 1 and not _may_last(m, done):
            # An attempt that left nothing behind is the same as a later delivery, so one more shows all there is.
            # Where even that costs too much, the failures that a retry cures are left out instead.
            policy = replace(policy, attempts=1 if large or any(isinstance(each, Send) for each in done) else 2)
            cured = (java.is_a(m, error, kind) for kind in _CONTENTION if policy.attempts == 1)
            m.assume(m.terms.not_(m.terms.or_(*cured)))
        elif policy.attempts != 1 and large and consumption.from_outside:
            policy = replace(policy, attempts=1)
            message = f"a further attempt of {name} counts as another request, with the same inputs"
            m.note("loop-bound", message, "raise the bound with --requests")
        return retries.after_failure(m, name, policy, attempt, give_up, 1, error)

    return m.catching(attempt, failed)


def _acknowledged(m: Machine, consumption: Consumption) -> Value:
    """Run the listener and its own error handler, and do as its acknowledgment says."""
    listener, control = consumption.listener, envelopes.control(m)
    for cell in (control.requeued, control.rejected):
        m.write(cell, boolean(FALSE))
    handler = listener.mark and annotations.text(listener.mark, listener.method.owner, "errorHandler")

    def handle(error: Value) -> None:
        wrapped = Thrown("ListenerExecutionFailedException", Unknown("the message of a failure", m.span), error)
        given = [consumption.message] * (1 + (listener.broker == RABBIT))
        bean = _bean(m, listener, handler or "") or Unknown(f"{handler}", m.span)
        if isinstance(bean, Closure):
            bean.run([*given, wrapped])
        else:
            java.invoke(m, bean, "handleError", *given, wrapped)

    attempt = partial(m.catching, consumption.attempt, handle) if handler else consumption.attempt
    result = m.when(_is_discarded(m, consumption), lambda: NULL, attempt)
    m.when(java.as_condition(m, m.read(control.rejected)), partial(consumption.set_aside, None))
    m.fail(_HANDED_BACK, java.as_condition(m, m.read(control.requeued)))
    return result


def _is_discarded(m: Machine, consumption: Consumption) -> Expr:
    """Whether the `RecordFilterStrategy` of a Kafka listener, of its factory, or of the service drops the record."""
    listener = consumption.listener
    if not listener.mark or listener.mark.name != "KafkaListener" or not listener.application.mentions("RecordFilter"):
        return FALSE
    factory = _factory(m, listener, "kafkaListenerContainerFactory")
    if named := annotations.text(listener.mark, listener.method.owner, "filter"):
        strategy = _bean(m, listener, named)
    else:
        strategy = (
            next(iter(factory.get("setRecordFilterStrategy")), None)
            if factory
            else _bean(m, listener, "RecordFilterStrategy")
        )
    if strategy is None:
        return FALSE
    drops = (
        strategy.run([consumption.message])
        if isinstance(strategy, Closure)
        else java.invoke(m, strategy, "filter", consumption.message)
    )
    return java.as_condition(m, drops)


def _may_last(m: Machine, attempt: Sequence[Instruction]) -> bool:
    """Whether an attempt may have changed something for good on the paths that get here."""
    terms, written = m.terms, dict[int, list[Execute]]()
    for each in attempt:
        if isinstance(each, Send) or (isinstance(each, Touch) and each.writes != FALSE):
            if terms.possible(m.guard, each.guard):
                return True
        elif isinstance(each, Execute) and not isinstance(each.sql.statement, Select):
            written.setdefault(each.connection, []).append(each)
        elif isinstance(each, End) and each.commit:
            writes = written.pop(each.connection, ())
            succeeded = (terms.and_(one.guard, terms.apply(Op.EQ, one.failure, const(0))) for one in writes)
            if terms.possible(terms.and_(m.guard, each.guard), terms.or_(*succeeded)):
                return True
    return False


def _through_retry_topics(
    m: Machine, consumption: Consumption, found: annotations.Found, attempt: Callable[[], Value], error: Value
) -> Value:
    listener = consumption.listener
    given = next(iter(texts(listener.application, *found, "attempts")), "")
    included, excluded = (tuple(annotations.classes(*found, key)) for key in ("include", "exclude"))
    policy = Policy(int(given) if given.isdecimal() else retries.USUAL_ATTEMPTS, included or ("Exception",), excluded)

    def give_up(_: Value) -> None:
        for handler in listener.bean.methods:
            if handler.declaration.modifiers.annotation("DltHandler"):
                consumption.handle_dead_letter(handler)

    def later() -> None:
        with beans.on_behalf_of(m, listener.application.service):
            retries.after_failure(m, listener.name, policy, attempt, give_up, 1, error)

    java.send(m, listener.name, later, durable=False)
    return NULL


def reads_committed(m: Machine, listener: Listener) -> bool:
    """Whether a Kafka consumer skips the records of aborted transactions, which by default it does not."""
    app = listener.application
    keys = ("consumer.isolation-level", "consumer.properties.isolation.level", "properties.isolation.level")
    levels = (app.properties.get(f"spring.kafka.{key}") or "" for key in keys)
    return any("uncommitted" not in each.lower() for each in levels if each) or app.mentions(
        r'(?i)"[\w.=:]*read_committed"'
    )


# How each container is set up.


class _Part(Object):
    """A piece of a container's configuration. It only remembers the arguments of the calls that it gets."""

    kind = "ContainerPart"

    def __init__(self, name: Kind, arguments: Sequence[Value]) -> None:
        self.name, self.calls = name, Slot({"new": tuple(arguments)})

    def get(self, *names: str) -> tuple[Value, ...]:
        return tuple(each for name in names for each in self.calls.content.get(name, ()))


def _on_failure(m: Machine, consumption: Consumption) -> tuple[Policy, GiveUp | None]:
    listener = consumption.listener
    app, name = listener.application, listener.method.declaration.name
    if listener.broker == RABBIT:
        policy = _rabbit_policy(m, listener)

        def reject(error: Value) -> None:
            requeued = policy.retries(m, error) if policy.attempts == _ENDLESS else FALSE
            m.when(m.terms.not_(requeued), partial(consumption.set_aside, None))

        return policy, reject
    if listener.broker != TOPICS:
        transacted = listener.broker != JMS or settings.is_on(m, app, "spring.jms.listener.session.transacted", True)
        return Policy(_JMS_ATTEMPTS if transacted else 1), None
    if listener.mark and listener.mark.name == "KafkaListener":
        return _kafka_policy(m, consumption)
    if listener.mark is None and not name.endswith(STREAM_INPUT):  # A topology of Kafka Streams.
        return Policy(1), None
    keys = (f"spring.cloud.stream.{each}.consumer.max-attempts" for each in (f"bindings.{name}", "default"))
    given = next(filter(None, (settings.get(m, app, key) for key in keys)), "")
    return Policy(int(given) if given.isdecimal() else retries.USUAL_ATTEMPTS), None


def _rabbit_policy(m: Machine, listener: Listener) -> Policy:
    """Retries within the container end in a rejection. Without them, a failed message is requeued."""
    app, factory = listener.application, _factory(m, listener, "rabbitListenerContainerFactory")
    container = app.properties.get("spring.rabbitmq.listener.type") or "simple"

    def setting(name: str) -> str:
        applies = factory is None or app.mentions(r"ContainerFactoryConfigurer\b")
        return (applies and settings.get(m, app, f"spring.rabbitmq.listener.{container}.{name}")) or ""

    if advice := factory and factory.get("setAdviceChain"):
        parts = (each for _, each in listed(m, advice) if isinstance(each, _Part))
        counts = [_number(each.get("maxAttempts")) or retries.USUAL_ATTEMPTS for each in parts]
        return Policy(max(counts, default=_ENDLESS))
    if setting("retry.enabled") == "true":
        return Policy(int(count) if (count := setting("retry.max-attempts")).isdecimal() else retries.USUAL_ATTEMPTS)
    in_code = (
        [_constant(factory.get(each)) for each in ("setDefaultRequeueRejected", "setAcknowledgeMode")]
        if factory
        else []
    )
    marked = annotations.text(listener.mark, listener.method.owner, "ackMode") if listener.mark else None
    configured = (setting("default-requeue-rejected"), setting("acknowledge-mode"))
    given = {str(each).lower() for each in (*in_code, marked, *configured) if each is not None}
    return Policy(1 if given & {"false", "none"} else _ENDLESS, excluded=_REJECTING)


def _kafka_policy(m: Machine, consumption: Consumption) -> tuple[Policy, GiveUp | None]:
    """Spring Boot gives an error handler bean to its own factory. The application's factory has the one set on it."""
    listener = consumption.listener
    factory = _factory(m, listener, "kafkaListenerContainerFactory")
    handler = next(iter(factory.get("setCommonErrorHandler", "setErrorHandler")), None) if factory else None
    if handler is None and (factory is None or listener.application.mentions(r"ContainerFactoryConfigurer\b")):
        handler = _bean(m, listener, *_HANDLERS)
    if isinstance(handler, Instance) and isinstance(handler.base, _Part):
        handler = handler.base
    if not isinstance(handler, _Part):
        return Policy(_KAFKA_ATTEMPTS, excluded=_FATAL), None
    arguments = handler.get("new")
    back_off = next((each for each in arguments if isinstance(each, _Part) and each.name in _BACK_OFFS), None)
    attempts = (
        1 if handler.name == "CommonLoggingErrorHandler" else _attempts(back_off) if back_off else _KAFKA_ATTEMPTS
    )
    included = (
        _classes(handler.get("addRetryableExceptions")) if "defaultFalse" in handler.calls.content else ("Exception",)
    )
    policy = Policy(attempts, included, (*_FATAL, *_classes(handler.get("addNotRetryableExceptions"))))
    recoverer = next((each for each in arguments if each is not back_off), None)
    return policy, partial(_recover, m, consumption, recoverer) if recoverer else None


def _attempts(back_off: _Part) -> int:
    given = back_off.get("setMaxAttempts") or back_off.get("new")[1 if back_off.name == "FixedBackOff" else 0 :]
    retried = _number(given) if back_off.name != "ExponentialBackOff" or back_off.get("setMaxAttempts") else None
    return _ENDLESS if retried is None else retried + 1


def _recover(m: Machine, consumption: Consumption, recoverer: Value, error: Value) -> None:
    topic = next(iter(consumption.listener.destinations), "")
    message = consumption.message
    record = Envelope(
        message.payload, (*message.headers.content, *envelopes.addressed(NULL, string(topic)).headers.content)
    )
    if isinstance(recoverer, Closure | Instance):
        java.apply(m, recoverer, record, error)
    elif isinstance(recoverer, _Part):
        resolvers = [each for each in recoverer.get("new") if isinstance(each, Closure)]
        place = java.apply(m, resolvers[0], record, error) if resolvers else None
        suffix = "-dlt" if (consumption.listener.application.boot_version or ()) >= (3, 4) else ".DLT"
        consumption.set_aside(place.get("new")[0] if isinstance(place, _Part) else string(topic + suffix))


@MODELS.static(" ".join(_PARTS), "new")
@MODELS.static("RetryInterceptorBuilder", "stateless stateful")
def _new_part(call: Call) -> Value:
    return _Part(call.kind, call.arguments)


@MODELS.method("ContainerPart", "*")
def _configure(call: Call, part: _Part) -> Value:
    earlier = part.get(call.name) if call.name.startswith("add") else ()
    call.m.store(part.calls, part.calls.content | {call.name: (*earlier, *call.arguments)})
    return part


def _constant(given: Sequence[Value]) -> object:
    return given[0].constant if given and isinstance(given[0], Scalar) else None


def _number(given: Sequence[Value]) -> int | None:
    return value if isinstance(value := _constant(given), int) else None


def _classes(given: Sequence[Value]) -> tuple[Kind, ...]:
    return tuple(each.named for each in given if isinstance(each, ClassObject))


def _factory(m: Machine, listener: Listener, usual: str) -> _Part | None:
    named = listener.mark and annotations.text(listener.mark, listener.method.owner, "containerFactory")
    made = _bean(m, listener, named or usual)
    return made if isinstance(made, _Part) else None


def _bean(m: Machine, listener: Listener, *wanted: str) -> Value | None:
    """The bean with one of these names or types. What else its factory method does with libraries does not matter."""
    for candidate in beans.all_candidates(listener.application):
        if {*candidate.names, candidate.declared.simple, *getattr(candidate.source, "library_supertypes", ())} & {
            *wanted
        }:
            gaps, made = dict(m.gaps), candidate.value(m)
            m.gaps = gaps
            return made
    return None
