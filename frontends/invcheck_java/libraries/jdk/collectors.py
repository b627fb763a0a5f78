"""`Collectors`."""

from invcheck_ir.expr import FALSE, TRUE
from invcheck_java.interpreter.arrays import Entries
from invcheck_java.interpreter.calls import Calls
from invcheck_java.interpreter.models import Call, Models
from invcheck_java.interpreter.values import NULL, Closure, Object, Value, boolean, boxed, integer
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
    target = call.m.apply(call[0])
    stream.push(lambda each: call.m.apply(call[1], target, each))
    return target


def _collect(m: Calls, collector: Value, entries: Entries) -> Value:
    if not isinstance(collector, _Collector):
        m.unreadable("this collector is not modelled", "use a loop", "unmodelled-method")
    call, name, source = collector.call, collector.call.name, stream_of(m, entries)
    if name.endswith(("List", "Set")):
        return filled(m, "HashSet" if name.endswith("Set") else "ArrayList", entries, "Unmodifiable" in name)
    if name == "toCollection":
        target = m.apply(call[0])
        m.invoke(target, "addAll", Collection("ArrayList", entries))
        return target
    if name == "joining":
        return joined(m, [call.text(index) for index in range(len(call.arguments))], entries)
    if name == "counting":
        return boxed(m.invoke(source, "count"))
    if name.startswith("summing"):
        return boxed(m.invoke(m.invoke(source, name.replace("summing", "mapTo"), call[0]), "sum"))
    if name.startswith("summarizing"):
        return m.invoke(m.invoke(source, name.replace("summarizing", "mapTo"), call[0]), "summaryStatistics")
    if name.startswith("averaging"):
        mean = m.invoke(m.invoke(source, "mapToDouble", call[0]), "average")
        return m.invoke(mean, "orElse", m.scalar(integer(0), "double"))
    if name in _STAGES:
        return m.invoke(m.invoke(source, _STAGES[name], call[0]), "collect", call[1])
    if name == "reducing":
        mapped = m.invoke(source, "map", call[1]) if call.arguments[2:] else source
        return m.invoke(mapped, "reduce", *call.arguments[:-1][:1], call[-1])
    if name in ("minBy", "maxBy"):
        return m.invoke(source, name.removesuffix("By"), call[0])
    if name == "teeing":
        return m.apply(call[2], _collect(m, call[0], entries), _collect(m, call[1], entries))
    if name == "collectingAndThen":
        return m.apply(call[1], _collect(m, call[0], entries))
    return _to_map(m, call, source) if name.endswith("Map") else _group(m, call, source)


def _to_map(m: Calls, call: Call, source: Stream) -> Value:
    def refuse_duplicate(values: object) -> Value:
        m.fail("IllegalStateException")
        return NULL

    table = m.apply(call[3]) if call.arguments[3:] else Map("HashMap")
    combine = call[2] if call.arguments[2:] else Closure(refuse_duplicate)
    source.push(lambda each: m.invoke(table, "merge", m.apply(call[0], each), m.apply(call[1], each), combine))
    return table


def _group(m: Calls, call: Call, source: Stream) -> Value:
    table = m.apply(call[1]) if call.arguments[2:] else Map("HashMap")
    if call.name == "partitioningBy":
        for truth in (FALSE, TRUE):
            m.invoke(table, "put", boolean(truth), Collection("ArrayList"))
    new_list = Closure(lambda _: Collection("ArrayList"))
    source.push(
        lambda each: m.invoke(m.invoke(table, "computeIfAbsent", m.apply(call[0], each), new_list), "add", each)
    )

    def finish(entry: Value) -> Value:
        return m.invoke(entry, "setValue", _collect(m, call[-1], m.entries(m.invoke(entry, "getValue"))))

    if call.arguments[1:]:
        m.iterate(table, finish)
    return table
