"""`Collectors`."""

from invcheck_ir.expr import FALSE, TRUE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Closure, Entries, Object, Value, boolean, boxed, integer
from invcheck_java.libraries.jdk.collections import Collection, filled
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.streams import Stream, stream_of
from invcheck_java.libraries.jdk.strings import joined

MODELS = Models()
_STAGES = {"mapping": "map", "filtering": "filter", "flatMapping": "flatMap"}


class _Collector(Object):
    reaches_database = True

    def __init__(self, call: Call) -> None:
        self.call = call


MODELS.static(
    "Collectors",
    "toList toSet toUnmodifiableList toUnmodifiableSet toCollection joining counting summingInt summingLong "
    "summingDouble averagingInt averagingLong averagingDouble mapping filtering flatMapping reducing minBy maxBy "
    "collectingAndThen teeing toMap toUnmodifiableMap groupingBy partitioningBy summarizingInt summarizingLong "
    "summarizingDouble",
)(_Collector)


@MODELS.method("Stream", "collect/1")
def _collect_stream(call: Call, stream: Stream) -> Value:
    return _collect(call.m, call[0], stream.drain(call.m))


@MODELS.method("Stream", "collect/3")
def _collect_into(call: Call, stream: Stream) -> Value:
    target = java.apply(call.m, call[0])
    stream.push(lambda each: java.apply(call.m, call[1], target, each))
    return target


def _collect(m: Machine, collector: Value, entries: Entries) -> Value:
    if not isinstance(collector, _Collector):
        m.unreadable("this collector is not modelled", code="unmodelled-method")
    call, name, source = collector.call, collector.call.name, stream_of(m, entries)
    if name.endswith(("List", "Set")):
        return filled(m, "HashSet" if name.endswith("Set") else "ArrayList", entries, "Unmodifiable" in name)
    if name == "toCollection":
        target = java.apply(m, call[0])
        java.invoke(m, target, "addAll", Collection("ArrayList", entries))
        return target
    if name == "joining":
        return joined(m, [call.text(index) for index in range(len(call.arguments))], entries)
    if name == "counting":
        return boxed(java.invoke(m, source, "count"))
    if name.startswith("summing"):
        return boxed(java.invoke(m, java.invoke(m, source, name.replace("summing", "mapTo"), call[0]), "sum"))
    if name.startswith("summarizing"):
        return java.invoke(
            m, java.invoke(m, source, name.replace("summarizing", "mapTo"), call[0]), "summaryStatistics"
        )
    if name.startswith("averaging"):
        mean = java.invoke(m, java.invoke(m, source, "mapToDouble", call[0]), "average")
        return java.invoke(m, mean, "orElse", java.as_scalar(m, integer(0), "double"))
    if name in _STAGES:
        return java.invoke(m, java.invoke(m, source, _STAGES[name], call[0]), "collect", call[1])
    if name == "reducing":
        mapped = java.invoke(m, source, "map", call[1]) if call.arguments[2:] else source
        return java.invoke(m, mapped, "reduce", *call.arguments[:-1][:1], call[-1])
    if name in ("minBy", "maxBy"):
        return java.invoke(m, source, name.removesuffix("By"), call[0])
    if name == "teeing":
        return java.apply(m, call[2], _collect(m, call[0], entries), _collect(m, call[1], entries))
    if name == "collectingAndThen":
        return java.apply(m, call[1], _collect(m, call[0], entries))
    return _to_map(m, call, source) if name.endswith("Map") else _group(m, call, source)


def _to_map(m: Machine, call: Call, source: Stream) -> Value:
    def refuse_duplicate(values: object) -> Value:
        m.fail("IllegalStateException")
        return NULL

    table = java.apply(m, call[3]) if call.arguments[3:] else Map("HashMap")
    combine = call[2] if call.arguments[2:] else Closure(refuse_duplicate)
    source.push(
        lambda each: java.invoke(m, table, "merge", java.apply(m, call[0], each), java.apply(m, call[1], each), combine)
    )
    return table


def _group(m: Machine, call: Call, source: Stream) -> Value:
    table = java.apply(m, call[1]) if call.arguments[2:] else Map("HashMap")
    if call.name == "partitioningBy":
        for truth in (FALSE, TRUE):
            java.invoke(m, table, "put", boolean(truth), Collection("ArrayList"))
    new_list = Closure(lambda _: Collection("ArrayList"))
    source.push(
        lambda each: java.invoke(
            m, java.invoke(m, table, "computeIfAbsent", java.apply(m, call[0], each), new_list), "add", each
        )
    )

    def finish(entry: Value) -> Value:
        return java.invoke(
            m, entry, "setValue", _collect(m, call[-1], java.entries_of(m, java.invoke(m, entry, "getValue")))
        )

    if call.arguments[1:]:
        java.iterate(m, table, finish)
    return table
