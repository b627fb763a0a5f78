"""Kafka Streams. The code that builds the topology runs anew for each record, and each stream holds what reaches it.

State stores are not modelled: the other side of a join, and an aggregate so far, may be any value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Object, Scalar, Unknown, Value
from invcheck_java.libraries.jdk.lang import Silent
from invcheck_java.libraries.messaging import delivery, envelopes
from invcheck_java.libraries.messaging.envelopes import Envelope
from invcheck_java.libraries.messaging.listeners import TOPICS
from invcheck_java.libraries.messaging.topologies import BUILDER, SOURCES, STREAMS, topology
from invcheck_java.libraries.spring.context import beans
from invcheck_java.syntax import tree

MODELS = Models()
_HINT = 'list the listeners of its topic under "links"'
_OPTIONS = (
    "Consumed Produced Materialized StreamJoined Joined Grouped Named Printed Repartitioned Suppressed JoinWindows "
    "TimeWindows SessionWindows SlidingWindows Serdes JsonSerde Stores QueryableStoreTypes StoreQueryParameters"
)


@dataclass(frozen=True)
class _Record:
    when: Expr
    key: Value
    value: Value


@dataclass(eq=False)
class _Builder(Object):
    topic: str
    record: _Record
    kind = BUILDER


@dataclass(eq=False)
class _Stream(Object):
    records: Sequence[_Record]
    table: bool = False
    kind = "KStream"
    reaches_database = True


@dataclass(eq=False)
class _Pair(Object):
    key: Value
    value: Value
    kind = "KeyValue"


class _Stores(Object):
    """The running topology, as far as the way to its stores goes."""

    kind = "KafkaStreams"


def run_topology(m: Machine, topic: str, message: Envelope) -> None:
    methods, built = topology(beans.running(m)).methods, dict[Method, Value]()
    builder = _Builder(topic, _Record(TRUE, message.received(m, envelopes.KEY), message.payload))

    def argument(parameter: tree.Variable, taker: Method) -> Value:
        if parameter.type.simple not in STREAMS:
            return builder if parameter.type.simple == BUILDER else java.inject(m, parameter, taker.owner)
        fitting = [each for each in methods if each.declaration.result == parameter.type and each is not taker]
        named = [each for each in fitting if each.declaration.name == parameter.name] or fitting
        if len(named) != 1 or parameter.modifiers.annotation("Qualifier"):
            m.unreadable(f"which stream {parameter.name} is, is not known", _HINT)
        return build(named[0])

    def build(method: Method) -> Value:
        if method not in built:
            arguments = [argument(each, method) for each in method.declaration.parameters]
            built[method] = java.call_method(m, _plain(method), beans.bean(m, method.owner).target, arguments)
        return built[method]

    for method in methods:
        build(method)


@lru_cache(maxsize=256)
def _plain(method: Method) -> Method:
    """The method without its @Bean, with which a call would get what it made at start-up."""
    return Method(method.owner, replace(method.declaration, modifiers=tree.Modifiers()))


@MODELS.static(_OPTIONS, "new *")
def _option(call: Call) -> Value:
    return Silent()


@MODELS.static("KeyValue", "new pair")
def _pair(call: Call) -> Value:
    return _Pair(call[0], call[1])


@MODELS.method(BUILDER, " ".join(SOURCES))
def _source(call: Call, builder: _Builder) -> Value:
    given = [(TRUE, call[0])] if isinstance(call[0], Scalar) else java.entries_of(call.m, call[0])
    topics = [each.constant for _, each in given if isinstance(each, Scalar)]
    return _Stream([builder.record] * (builder.topic in topics), call.name != "stream")


def _each(m: Machine, stream: _Stream, action: Callable[[_Record], Value | None]) -> list[tuple[_Record, Value]]:
    return [(record, m.when(record.when, partial(action, record))) for record in stream.records]


def _apply(call: Call, record: _Record) -> Value:
    """The function of `mapValues` may leave the key out."""
    short = call.name.endswith("Values") and getattr(call[0], "unary", True)
    return java.apply(call.m, call[0], *(record.key, record.value)[short:])


@MODELS.method("KStream", "filter filterNot")
def _filter(call: Call, stream: _Stream) -> Value:
    m, kept = call.m, []
    for record, result in _each(m, stream, partial(_apply, call)):
        passes = java.as_condition(m, result) if call.name == "filter" else m.terms.not_(java.as_condition(m, result))
        kept.append(replace(record, when=m.terms.and_(record.when, passes)))
        if stream.table:  # The key is deleted from the table.
            kept.append(_Record(m.terms.and_(record.when, m.terms.not_(passes)), record.key, NULL))
    return replace(stream, records=kept)


@MODELS.method("KStream", "map mapValues flatMap flatMapValues selectKey groupBy peek foreach")
def _map(call: Call, stream: _Stream) -> Value:
    m, mapped = call.m, list[_Record]()

    def add(record: _Record, result: Value) -> None:
        if call.name.endswith("Values"):
            mapped.append(_Record(m.guard, record.key, result))
        elif call.name in ("peek", "foreach"):
            mapped.append(replace(record, when=m.guard))
        elif isinstance(result, _Pair):
            mapped.append(_Record(m.guard, result.key, result.value))
        elif call.name in ("selectKey", "groupBy"):
            mapped.append(_Record(m.guard, result, record.value))
        else:
            m.unreadable(f"the result of this {call.name}() is not known", _HINT)

    def run(record: _Record) -> None:
        result = _apply(call, record)
        results = java.entries_of(m, result) if call.name.startswith("flat") else [(TRUE, result)]
        java.visit_entries(m, results, lambda each: m.each(each, partial(add, record)))

    _each(m, stream, run)
    return replace(stream, records=mapped)


@MODELS.method("KStream", "toTable toStream groupByKey repartition print merge")
def _pass_on(call: Call, stream: _Stream) -> Value:
    others = [record for each in call.arguments if isinstance(each, _Stream) for record in each.records]
    return _Stream([*stream.records, *others], call.name == "toTable")


@MODELS.method("KStream", "to")
def _to(call: Call, stream: _Stream) -> None:
    def send(record: _Record) -> None:
        topic = (
            call[0] if isinstance(call[0], Scalar) else java.apply(call.m, call[0], record.key, record.value, Silent())
        )
        delivery.publish(call.m, TOPICS, topic, envelopes.addressed(record.value, topic, record.key))

    _each(call.m, stream, send)


def _stored(m: Machine, what: str, nullable: bool = False) -> Value:
    message = "the stores of Kafka Streams are not modelled: a record finds any one value there, or none"
    m.note("other-store", message, "a violation may rest on a value that the store never holds")
    return Unknown(f"{what} in a store of Kafka Streams", m.span, nullable=nullable)


@MODELS.method("KStream", "join leftJoin outerJoin")
def _join(call: Call, left: _Stream) -> Value:
    """A record of either side may meet one of the other, but a table's update meets no stream."""
    m, right, joined = call.m, call[0], list[_Record]()
    functions = [each for each in call.arguments[1:] if not isinstance(each, Silent)]
    if not isinstance(right, _Stream) or (left.table and functions[1:]):
        return _refuse(call, left)

    def meet(ours: bool, record: _Record) -> None:
        alone = call.name == "outerJoin" or (call.name == "leftJoin" and ours)
        other = _stored(m, "the other side of a join", alone)
        met = TRUE if alone else m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, "a join finds a record"))
        pair = (record.value, other) if ours else (other, record.value)
        value = m.when(met, partial(partial(java.apply, m), functions[-1], *pair))
        joined.append(_Record(m.terms.and_(m.guard, met), record.key, value))

    _each(m, left, partial(meet, True))
    if left.table or not right.table:
        _each(m, right, partial(meet, False))
    return replace(left, records=joined)


@MODELS.method("KStream", "count reduce aggregate")
def _aggregate(call: Call, stream: _Stream) -> Value:
    m = call.m

    def update(record: _Record) -> Value:
        before = _stored(m, "the aggregate")
        if call.name == "aggregate":
            return java.apply(m, call[1], record.key, record.value, before)
        if call.name == "count":
            return java.as_scalar(m, before, "Long")
        first = m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, "a record is the first with its key"))
        return m.when(first, lambda: record.value, partial(partial(java.apply, m), call[0], before, record.value))

    if stream.table:
        return _refuse(call, stream)
    return _Stream([replace(record, value=value) for record, value in _each(m, stream, update)], table=True)


@MODELS.method("KStream", "*")
def _refuse(call: Call, stream: _Stream) -> Value:
    """What no record reaches does not matter."""
    given = (each for each in (stream, *call.arguments) if isinstance(each, _Stream))
    if any(record.when != FALSE for each in given for record in each.records):
        message = f"{call.name}() of Kafka Streams is not modelled"
        call.m.unreadable(message, _HINT, "unmodelled-framework")
    return stream


@MODELS.provider("StreamsBuilderFactoryBean KafkaStreams InteractiveQueryService")
def _provide_stores(m: Machine) -> Value:
    return _Stores()


@MODELS.method("KafkaStreams", "*")
def _read_store(call: Call, stores: _Stores) -> Value:
    if call.name in ("getKafkaStreams", "store", "getQueryableStore"):
        return stores
    if call.name in ("all", "range", "reverseAll"):
        records = java.coerce(
            call.m, _stored(call.m, "the records"), tree.TypeName("List", (tree.OBJECT,)), call.m.context
        )
        return java.invoke(call.m, records, "iterator")
    return _stored(call.m, f"{call.name}()", nullable=True)
