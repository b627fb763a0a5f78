"""Calls of libraries that wait, limit or repeat: sleeps, locks, futures and Reactor's operators."""

from invcheck_java.syntax import tree
from invcheck_java.timing import origins, policies, values
from invcheck_java.timing.origins import Code, Typed
from invcheck_java.timing.settings import unknown_value
from invcheck_java.timing.work import (
    NOTHING,
    Limited,
    Lock,
    Pause,
    Statement,
    Work,
    either,
    repeated,
    steps,
    takes_time,
    unread,
)

_DATABASES = ("JdbcTemplate", "JdbcOperations", "JdbcClient", "EntityManager", "DSLContext", "PreparedStatement")
_OTHER_CLIENTS = ("HttpClient", "URLConnection", "BlockingStub", "FutureStub", "WebServiceTemplate", "WebTarget")
_SENDS = ("send", "sendAsync", "execute", "newCall", "connect", "getResponseCode", "getInputStream", "request")
_LIMITS = ("timeout", "block", "blockFirst", "blockLast", "blockOptional", "orTimeout", "completeOnTimeout")
_LOOPS = ("forEach", "forEachOrdered", "removeIf", "replaceAll", "flatMapMany", "flatMapIterable")
_SEQUENCES = ("stream", "parallelStream", "fromIterable", "fromStream", "range", "rangeClosed", "bodyToFlux")
_LEASING = ("setIfAbsent", "tryLock", "lock", "lockInterruptibly")


def library_call(code: Code, receiver: Typed | None, before: Work, arguments: Work) -> Work:
    """Return the work of a chain up to this call, given that of the chain before it and of the call's arguments."""
    call, context = code.node, code.context
    assert isinstance(call, tree.Invoke)
    name, given = call.name, call.arguments
    kind = receiver.written.simple if receiver else ""
    if kind.endswith(_DATABASES):
        return steps(before, arguments, Statement())
    if kind.endswith(_OTHER_CLIENTS) and (name in _SENDS or kind.endswith(("Stub", "Template"))):
        return unread(call.span, f"the time-outs of {kind} are not read", "check this call's limits yourself")
    if name == "sleep" and given:
        time = values.number_of(code.at(given[0]), values.unit_of(call.target) or 1)
        return steps(before, Pause(time, "asleep"))
    if locking := _locking(code, kind):
        return steps(before, arguments, locking)
    if takes_time(before) and (wrapped := _operator(code, before)):
        return steps(wrapped, either([NOTHING, arguments]))
    if not takes_time(arguments):
        return steps(before, arguments)
    if kind in ("RetryTemplate", "RetryOperations") and call.target:
        return steps(before, policies.retry_template(origins.construction(code.at(call.target)), arguments, call.span))
    if name == "run" and call.target:
        breaker = next(filter(None, map(_breaker_name, origins.construction(code.at(call.target)))), None)
        if breaker or kind.endswith("CircuitBreaker"):
            return steps(before, policies.cloud_breaker(context.app, breaker or "default", arguments, call.span))
    if name.startswith(("decorate", "executeSupplier", "executeCallable", "executeRunnable", "ofSupplier")):
        return steps(
            before, arguments, unread(call.span, f"the settings behind {name} are not read", "check them yourself")
        )
    earlier = {each.name for each in origins.chain(call)[1][:-1]}
    takes_function = any(isinstance(each, tree.Lambda | tree.MethodReference) for each in given)
    many = name in _LOOPS or kind.endswith(("Stream", "Flux")) or not earlier.isdisjoint(_SEQUENCES)
    return steps(before, repeated(arguments, None, call.span) if many and takes_function else arguments)


def _breaker_name(code: Code) -> str | None:
    node = code.node
    if not isinstance(node, tree.Invoke) or node.name != "create" or not node.arguments or not node.target:
        return None
    factory = origins.type_of(code.at(node.target))
    creates_breaker = factory is not None and factory.written.simple.endswith("CircuitBreakerFactory")
    return values.text_of(code.at(node.arguments[0])) if creates_breaker else None


def _locking(code: Code, kind: str) -> Work | None:
    """Read Redisson's locks, and a key in Redis that is set if absent and expires."""
    call, context = code.node, code.context
    assert isinstance(call, tree.Invoke)
    given = call.arguments
    if call.name == "unlock" or (call.name == "delete" and kind.endswith("RedisTemplate")):
        return Lock(None, call.span)
    if call.name not in _LEASING:
        return None
    parts: list[Work] = []
    if call.name == "tryLock" and len(given) > 1:
        wait = values.time_of(context, (given[0], given[-1]))
        parts += [Pause(wait, "for a lock")] * (wait.value > 0)
    with_lease = len(given) > (2 if call.name in ("setIfAbsent", "tryLock") else 1)
    if with_lease and (lease := values.time_of(context, given)).value > 0:  # With -1, Redisson renews the lease.
        parts.append(Lock(lease, call.span))
    return steps(*parts)


def _operator(code: Code, source: Work) -> Work | None:
    """Return the work of a publisher or a future under an operator that limits or retries it."""
    call, context = code.node, code.context
    assert isinstance(call, tree.Invoke)
    name, given = call.name, call.arguments
    if given and (name in _LIMITS or (name == "get" and values.unit_of(given[-1]))):
        return Limited(source, values.time_of(context, given if values.unit_of(given[-1]) else given[:1]))
    if name == "retry":
        if not given:
            return repeated(source, None, call.span)
        return policies.retried(source, policies.one_more(values.number_of(code.at(given[0]))), 0)
    if name != "retryWhen":
        return None
    times = {
        each.node.name: [values.number_of(each.at(argument)) for argument in each.node.arguments]
        for each in origins.construction(code.at(given[0]))
        if isinstance(each.node, tree.Invoke) and each.node.name in ("max", "fixedDelay", "backoff", "maxBackoff")
    }
    match times:
        case {"backoff": [retries, first]}:  # Jitter adds up to half to each wait.
            cap = times["maxBackoff"][0].value if "maxBackoff" in times else None
            return policies.retried(source, policies.one_more(retries), first.value * 3 // 2, 2, cap)
        case {"fixedDelay": [retries, wait]}:
            return policies.retried(source, policies.one_more(retries), wait.value)
        case {"max": [retries]}:
            return policies.retried(source, policies.one_more(retries), 0)
    raise unknown_value(call.span, "the number of retries")
