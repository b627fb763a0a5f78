"""Circuit breakers, retries and their fallbacks: Resilience4j's annotations, Hystrix's, and Spring Cloud's factory."""

from collections.abc import Callable
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import NULL, Instance, Object, Value
from invcheck_java.libraries.messaging import tasks
from invcheck_java.libraries.remote import reactor
from invcheck_java.libraries.spring.aop import retries
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.syntax import tree

MODELS = Models()
# Those that may turn a call away or cut it short, innermost first. A retry goes around them all.
_GUARDS = {
    "Bulkhead": "BulkheadFullException",
    "TimeLimiter": "TimeoutException",
    "RateLimiter": "RequestNotPermitted",
    "CircuitBreaker": "CallNotPermittedException",
    "HystrixCommand": "RuntimeException",
}
MODELS.extends("RuntimeException", "RequestNotPermitted")


def breaker(
    m: Machine,
    name: str,
    attempt: Callable[[], Value],
    fall_back: Callable[[Value], Value | None],
    refusal: str = _GUARDS["CircuitBreaker"],
) -> Value:
    """Earlier failures may have opened the circuit, and then the call is not made at all."""

    def unless_open() -> Value:
        m.fail(refusal, m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, f"the circuit of {name} is open")))
        return attempt()

    return m.catching(unless_open, fall_back)


class Resilience(Extension):
    models = MODELS

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Callable[[], Value]) -> Value:
        return guarded(call, method, proceed) if beans.is_proxied(call) else proceed()


def guarded(call: Call, method: Method, proceed: Callable[[], Value]) -> Value:
    """Make a call as the annotations on its method say. For a future or a publisher, they apply to how that ends."""
    m, kind = call.m, method.declaration.result.simple
    marks = {name: found for name in (*_GUARDS, "Retry") if (found := _marked(method, name))}
    if not marks:
        return proceed()

    def outcome(value: Value) -> Value:
        if kind in ("Mono", "Flux"):
            return reactor.subscribe(m, value)
        return tasks.result(m, value) if kind in tasks.FUTURES.split() else value

    def attempt() -> Value:
        made = proceed()
        if "TimeLimiter" in marks:
            made = java.invoke(m, made, "timeout" if kind in ("Mono", "Flux") else "orTimeout", NULL)
        return outcome(made)

    def fall_back(found: annotations.Found, error: Value) -> Value:
        return outcome(_fall_back(call, method, *found, error))

    run: Callable[[], Value] = attempt
    for name, found in marks.items():
        if name == "Retry":
            run = partial(retries.repeat, m, str(method), _policy(m, *found), run, partial(fall_back, found))
        elif name == "TimeLimiter":
            run = partial(m.catching, run, partial(fall_back, found))
        else:
            run = partial(breaker, m, str(method), run, partial(fall_back, found), _GUARDS[name])
    if kind in ("Mono", "Flux"):
        return reactor.Publisher(kind, run)
    return tasks.attempted(m, run) if kind in tasks.FUTURES.split() else run()


def _marked(method: Method, name: str) -> annotations.Found | None:
    return annotations.on_method(method, name) or annotations.on_class(method.owner, name)


def _policy(m: Machine, mark: tree.Annotation, owner: JavaClass) -> retries.Policy:
    """An instance's own settings win over those of the configuration that it is based on."""
    app = beans.running(m)
    own = f"resilience4j.retry.instances.{annotations.text(mark, owner, 'name')}"
    places = (own, f"resilience4j.retry.configs.{app.properties.get(f'{own}.base-config') or 'default'}")

    def kinds(key: str) -> tuple[Kind, ...]:
        names = next(filter(None, (app.properties.items(f"{place}.{key}") for place in places)), [])
        return tuple(owner.resolve(name.replace("$", ".")) for name in names)

    counts = (
        settings.get(m, app, f"{place}.{key}") for place in places for key in ("max-attempts", "max-retry-attempts")
    )
    attempts = next((int(each) for each in counts if each and each.isdigit()), retries.USUAL_ATTEMPTS)
    return retries.Policy(attempts, kinds("retry-exceptions") or ("Exception",), kinds("ignore-exceptions"))


def _fall_back(call: Call, method: Method, mark: tree.Annotation, owner: JavaClass, error: Value) -> Value:
    """The method whose last parameter fits the exception best takes it. Hystrix's need not have that parameter."""
    m, receiver = call.m, call.receiver
    assert isinstance(receiver, Object) and isinstance(receiver.kind, JavaClass)
    target = receiver.target if isinstance(receiver, beans.Proxy) else receiver
    named = receiver.kind.methods_named(annotations.text(mark, owner, "fallbackMethod") or "")

    def taken(fallback: Method) -> list[JavaClass | str]:
        kinds = (m.lineage(fallback.owner.resolve(each.type.name)) for each in fallback.declaration.parameters[-1:])
        return next((each for each in kinds if "Throwable" in each), m.lineage("Throwable"))

    def choose(pending: list[Method]) -> Value | None:
        if not pending:
            m.jump("throw", error)
            return None
        count = len(pending[0].declaration.parameters)
        given = (
            call.arguments
            if count == len(call.arguments) and mark.name == "HystrixCommand"
            else (*call.arguments, error)
        )
        run = partial(partial(java.call_method, m), pending[0], target, given[len(given) - count :])
        return m.when(java.is_a(m, error, taken(pending[0])[0]), run, partial(choose, pending[1:]))

    return choose(sorted(named, key=lambda each: -len(taken(each)))) or NULL


class _Breaker(Object):
    """One of Spring Cloud's, or their factory."""

    kind = "CircuitBreakerFactory"
    reaches_database = True


@MODELS.provider("CircuitBreakerFactory Resilience4JCircuitBreakerFactory ReactiveCircuitBreakerFactory")
def _provide(m: Machine) -> Value:
    return _Breaker()


@MODELS.method("CircuitBreakerFactory", "create")
def _create(call: Call, factory: _Breaker) -> Value:
    return factory


@MODELS.method("CircuitBreakerFactory", "run")
def _run(call: Call, circuit: _Breaker) -> Value:
    m = call.m

    def fall_back(error: Value) -> Value:
        m.fail("NoFallbackAvailableException", const(len(call.arguments) == 1))
        return java.apply(m, call[1], error)

    if isinstance(source := call[0], reactor.Publisher):
        run = partial(breaker, m, "this call", source.run, lambda error: reactor.subscribe(m, fall_back(error)))
        return reactor.Publisher(str(source.kind), run)
    return breaker(m, "this call", partial(partial(java.apply, m), source), fall_back)
