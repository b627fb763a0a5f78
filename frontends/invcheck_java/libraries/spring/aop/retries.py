"""Trying again after a failure: the loop that every library's retry shares, `@Retryable` and `RetryTemplate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Action, Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, ClassObject, Object, Slot, Thrown, Unknown, Value, integer
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.spring.aop.interception import Step
from invcheck_java.libraries.spring.context import beans, settings

MODELS = Models(packages="org.springframework.retry")
USUAL_ATTEMPTS = 3
_MOST_ATTEMPTS = 5  # More than this count as a loop.


@dataclass(frozen=True)
class Policy:
    attempts: int | None = USUAL_ATTEMPTS  # None where there is no limit, or it is not known.
    included: tuple[Kind, ...] = ("Exception",)
    excluded: tuple[Kind, ...] = ()
    test: Callable[[Value], Expr] | None = None  # The application's own, in the place of those classes.

    def retries(self, m: Machine, error: Value) -> Expr:
        if self.test:
            return self.test(error)
        included, excluded = ([java.is_a(m, error, kind) for kind in each] for each in (self.included, self.excluded))
        return m.terms.and_(m.terms.or_(*included), m.terms.not_(m.terms.or_(*excluded)))

    def rounds(self, m: Machine) -> int:
        """How many attempts are spelled out."""
        return self.attempts if self.attempts and self.attempts <= _MOST_ATTEMPTS else max(m.settings.loop, 2)


GiveUp = Callable[[Value], Value | None]


def repeat(m: Machine, name: str, policy: Policy, attempt: Action, give_up: GiveUp | None = None) -> Value:
    """Make attempts until one succeeds. `give_up` gets the last exception, which is otherwise thrown on."""
    return m.catching(attempt, partial(after_failure, m, name, policy, attempt, give_up, 1))


def after_failure(
    m: Machine, name: str, policy: Policy, attempt: Action, give_up: GiveUp | None, made: int, error: Value
) -> Value:
    """Go on after some attempts, the last of which threw.

    A policy with more attempts than are spelled out is taken to give up after those. Under one with no limit, the runs
    that need more are left out.
    """
    rounds, again = policy.rounds(m), policy.retries(m, error)
    if made == rounds != policy.attempts and m.terms.possible(m.guard, again):
        m.note("loop-bound", f"{name} is tried at most {rounds} times", "raise the bound with --loop")
        if policy.attempts is None:
            m.assume(m.terms.not_(again), loop=True)
    once_more = partial(m.catching, attempt, partial(after_failure, m, name, policy, attempt, give_up, made + 1))
    return m.when(FALSE if made >= rounds else again, once_more, partial(give_up or partial(m.jump, "throw"), error))


# @Retryable, of Spring Retry or of Spring itself.


def declared(method: Method, cls: JavaClass) -> annotations.Found | None:
    found = annotations.on_method(method, "Retryable", cls=cls) or annotations.on_class(cls, "Retryable")
    return None if _is_recovery(method) else found


def _is_recovery(method: Method) -> bool:
    return annotations.on_method(method, "Recover") is not None


def retried(call: Call, method: Method, found: annotations.Found, step: Step, arguments: Sequence[Value]) -> Value:
    recover = partial(_recover, call, method, found)
    return repeat(call.m, str(method), policy_of(call.m, found), partial(step, arguments), recover)


def policy_of(m: Machine, found: annotations.Found) -> Policy:
    mark, owner = found
    given = annotations.text(mark, owner, "maxAttemptsExpression", "maxAttempts", "maxRetries")
    count = (settings.resolved(m, beans.running(m), given) or "").strip("#{}") if given else str(USUAL_ATTEMPTS)
    counts_retries = any(".resilience." in each for each in owner.file.imports)  # Spring's own annotation does.
    included = annotations.classes(mark, owner, "retryFor", "value", "include", "includes") or ["Exception"]
    excluded = annotations.classes(mark, owner, "noRetryFor", "exclude", "excludes")
    return Policy(int(count) + counts_retries if count.isdecimal() else None, tuple(included), tuple(excluded))


def _recover(call: Call, method: Method, found: annotations.Found, error: Value) -> Value:
    """The @Recover method for the nearest class of the exception takes it."""
    m, receiver, named = call.m, call.receiver, annotations.text(*found, "recover")
    assert isinstance(receiver, beans.Proxy)
    unrecoverable = (java.is_a(m, error, kind) for kind in annotations.classes(*found, "notRecoverable"))
    m.jump("throw", error, when=m.terms.or_(*unrecoverable))

    def caught_by(handler: Method) -> Kind | None:
        kinds = (handler.owner.resolve(each.type.name) for each in handler.declaration.parameters[:1])
        return next((each for each in kinds if "Throwable" in m.lineage(each)), None)

    def choose(pending: Sequence[Method]) -> Value | None:
        if not pending:
            m.jump("throw", Thrown("ExhaustedRetryException", NULL, error) if handlers else error)
            return None
        kind, count = caught_by(pending[0]), len(pending[0].declaration.parameters)
        given = [error, *call.arguments] if kind else call.arguments
        fits = FALSE if count > len(given) else java.is_a(m, error, kind) if kind else TRUE
        return m.when(
            fits, partial(java.call_method, m, pending[0], receiver, given[:count]), partial(choose, pending[1:])
        )

    handlers = [
        each
        for each in receiver.cls.effective_methods
        if _is_recovery(each) and named in (None, each.declaration.name)
        if each.declaration.result.simple == method.declaration.result.simple
    ]
    return m.when(
        TRUE, partial(choose, sorted(handlers, key=lambda each: -len(m.lineage(caught_by(each) or "Object"))))
    )


# RetryTemplate.


class _Template(Object):
    """A template, its builder, or a policy for one."""

    kind = "RetryTemplate"
    reaches_database = True

    def __init__(self, policy: Policy) -> None:
        self.policy = Slot(policy)


class _Context(Object):
    kind = "RetryContext"

    def __init__(self, count: int) -> None:
        self.count = count


@MODELS.static("RetryTemplate", "new/0 builder defaultInstance")
@MODELS.static(
    "RetryTemplateBuilder SimpleRetryPolicy MaxAttemptsRetryPolicy NeverRetryPolicy AlwaysRetryPolicy", "new"
)
def _new_template(call: Call) -> Value:
    unless_given: dict[Kind, int | None] = {"NeverRetryPolicy": 1, "AlwaysRetryPolicy": None}
    policy = Policy(call.constant(0) if call.arguments else unless_given.get(call.kind, USUAL_ATTEMPTS))
    if call.arguments[1:] and isinstance(table := call[1], Map):
        entries = [each for _, each in java.entries_of(call.m, table) if isinstance(each, MapEntry)]
        marked = [(each.key, java.as_condition(call.m, call.m.read(each.value))) for each in entries]
        included = tuple(key.named for key, retried in marked if isinstance(key, ClassObject) and retried != FALSE)
        excluded = tuple(key.named for key, retried in marked if isinstance(key, ClassObject) and retried == FALSE)
        policy = replace(policy, included=included, excluded=excluded)
    return _Template(policy)


@MODELS.provider("RetryTemplate RetryOperations")
def _provide_template(m: Machine) -> Value:
    return _Template(Policy(None))


@MODELS.method("RetryTemplate", "*")
def _configure(call: Call, template: _Template) -> Value:
    """Back-offs and listeners change nothing but the timing."""
    m, policy = call.m, template.policy.content
    if call.name in ("maxAttempts", "setMaxAttempts"):
        policy = replace(policy, attempts=call.constant(0))
    elif call.name in ("setRetryPolicy", "customPolicy", "infiniteRetry", "withinMillis", "withTimeout"):
        given = next(iter(call.arguments), None)
        policy = given.policy.content if isinstance(given, _Template) else replace(policy, attempts=None)
    elif call.name in ("retryOn", "notRetryOn"):
        named = tuple(each.named for _, each in listed(m, call.arguments) if isinstance(each, ClassObject))
        if not named:
            raise UnmodelledError
        if call.name == "notRetryOn":
            policy = replace(policy, excluded=(*policy.excluded, *named))
        else:
            policy = replace(
                policy, included=(*(() if policy.included == Policy.included else policy.included), *named)
            )
    m.store(template.policy, policy)
    return template


@MODELS.method("RetryTemplate", "execute/1 execute/2")
def _execute(call: Call, template: _Template) -> Value:
    m, contexts = call.m, list[_Context]()

    def attempt() -> Value:
        contexts.append(_Context(len(contexts)))
        return java.apply(m, call[0], contexts[-1])

    recover = (lambda _: java.apply(m, call[1], _Context(len(contexts)))) if call.arguments[1:] else None
    return repeat(m, "the callback of a RetryTemplate", template.policy.content, attempt, recover)


@MODELS.method("RetryContext", "getRetryCount getLastThrowable")
def _progress(call: Call, context: _Context) -> Value:
    return integer(context.count) if call.name == "getRetryCount" else Unknown("the last failure", call.m.span)
