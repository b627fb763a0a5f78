"""What happens between a call to a bean and its method: validation, caching, retries and a transaction."""

from collections.abc import Sequence
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import Instance, Unknown, Value
from invcheck_java.libraries.spring.aop import advice, interception, validation
from invcheck_java.libraries.spring.aop.interception import Step
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application, application
from invcheck_java.libraries.spring.context.beans import Bean, Proxy
from invcheck_java.libraries.spring.tx import demarcation, transactions
from invcheck_java.libraries.spring.tx.transactions import Propagation
from invcheck_java.libraries.spring.web import mvc

_MOST_ATTEMPTS = 5


def around(call: Call, method: Method, caller: Instance | None, proceed: Step) -> Value:
    m, receiver = call.m, call.receiver
    if beans.asks_for_bean(m, method):
        return beans.produce(m, method)
    if not isinstance(receiver, Proxy):
        if isinstance(receiver, Bean) and receiver is caller:
            _warn_if_bypassed(m, method)
        elif type(receiver) is Instance and receiver is not caller and _stands_for_bean(m, receiver.cls, method):
            return java.call_method(m, method, beans.bean(m, receiver.cls), call.arguments)
        return proceed()
    app, cls = application(m.environment.classes, receiver.service), receiver.cls
    step: Step = partial(partial(java.call_method, m), method, receiver.target, call.arguments)
    with beans.on_behalf_of(m, receiver.service):
        if not _is_intercepted(app, method):
            return step()
        # An aspect with no order runs inside the transaction.
        to_run = {each: _order(each.owner) for each in advice.check_call(m, app, cls, method)}
        for each in (each for each, order in to_run.items() if order is None):
            step = partial(interception.advised, call, method, each, step)
        step = partial(_validated, call, app, cls, method, step)
        if definition := demarcation.declared(m, method, cls):
            step = partial(transactions.transactional, m, definition, step)
        if annotations.on_method(method, "Cacheable", cls=cls) and app.mentions(r"@EnableCaching\b"):
            step = partial(_cached, m, method, step)
        retry = annotations.on_method(method, "Retryable", cls=cls) or annotations.on_class(cls, "Retryable")
        if retry and app.mentions(r"@Enable(Retry|ResilientMethods)\b") and not _is_recovery(method):
            step = partial(_Retry(call, app, method, retry).run, step)
        ordered = {each: order for each, order in to_run.items() if order is not None}
        for each in sorted(ordered, key=ordered.__getitem__, reverse=True):
            step = partial(interception.advised, call, method, each, step)
        return step()


def _order(aspect: JavaClass) -> int | None:
    """Its place before the transaction's own advice. An order that is computed is taken to be the first."""
    mark = aspect.written.modifiers.annotation("Order")
    given = annotations.constants(mark, aspect) if mark else []
    if "LOWEST_PRECEDENCE" in given or not ((mark and mark.arguments) or aspect.methods_named("getOrder")):
        return None
    return next((each for each in given if isinstance(each, int)), -(2**31))


def _stands_for_bean(m: Machine, cls: JavaClass, method: Method) -> bool:
    """An object of unknown origin is the bean of its class, if no code makes one itself."""
    app = beans.running(m)
    if not app.uses_spring or cls not in app.components or not demarcation.declared(m, method, cls):
        return False
    return not app.mentions(rf"\bnew\s+{cls.name}\b|\b{cls.name}::new")


def _is_intercepted(app: Application, method: Method) -> bool:
    """Before Spring 6, only public methods were."""
    modifiers = method.declaration.modifiers
    if "private" in modifiers or "final" in modifiers:
        return False
    return "public" in modifiers or method.owner.kind == "interface" or (app.boot_version or (3,)) >= (3,)


def _warn_if_bypassed(m: Machine, method: Method) -> None:
    definition = demarcation.declared(m, method) if annotations.on_method(method, "Transactional") else None
    if definition is None or definition.read_only:
        return
    transaction = transactions.current(m)
    if transaction:
        bypassed = definition.propagation is Propagation.REQUIRES_NEW and transaction.definition != definition
    else:
        bypassed = definition.propagation in (Propagation.REQUIRED, Propagation.REQUIRES_NEW, Propagation.NESTED)
    if bypassed:
        message = f"@Transactional on {method} has no effect here, since the call comes from the same object"
        m.warn("self-invocation", message, "move the method to another bean, or use a TransactionTemplate")


def _validated(call: Call, app: Application, cls: JavaClass, method: Method, step: Step) -> Value:
    validation.check_call(call.m, app, cls, mvc.parameters(method, cls), call.arguments)
    return step()


def _cached(m: Machine, method: Method, step: Step) -> Value:
    message = f"the cache of {method} is not modelled: a hit may give any value"
    m.note("cache", message, "read what an invariant depends on past the cache", method.declaration.span)
    hit = m.choose(Type.BOOL, Origin.UNKNOWN, f"{method}() is cached")
    stale = Unknown(f"the cached {method}()", m.span, nullable=False)
    return m.when(
        m.terms.truth(hit), partial(partial(java.coerce, m), stale, method.declaration.result, method.owner), step
    )


def _is_recovery(method: Method) -> bool:
    return method.declaration.modifiers.annotation("Recover") is not None


class _Retry:
    """One call of a @Retryable method. Each attempt has its own transaction."""

    def __init__(self, call: Call, app: Application, method: Method, found: annotations.Found) -> None:
        self._call, self._method = call, method
        mark, owner = found

        def kinds(*keys: str) -> list[Kind]:
            return [owner.resolve(str(name)) for key in keys for name in annotations.constants(mark, owner, key)]

        self._included = kinds("retryFor", "value", "include", "includes") or ["Exception"]
        self._excluded = kinds("noRetryFor", "exclude", "excludes")
        self._named = annotations.text(mark, owner, "recover")
        given = annotations.text(mark, owner, "maxAttemptsExpression", "maxAttempts", "maxRetries")
        own = not any(".resilience." in each for each in owner.file.imports)  # Spring's own counts the retries alone.
        count = (app.properties.resolve(given) or "").strip("#{}") if given else "3"
        self._attempts = int(count) + (not own) if count.isdecimal() else None

    def run(self, step: Step, attempt: int = 1) -> Value:
        m = self._call.m

        def again() -> Value:
            if attempt >= (_MOST_ATTEMPTS if self._attempts and self._attempts <= _MOST_ATTEMPTS else m.settings.loop):
                message = f"{self._method} is attempted at most {attempt} times"
                m.note("loop-bound", message, "raise the bound with --loop")
                m.assume(FALSE, loop=True)
                return m.join(())
            return self.run(step, attempt + 1)

        def failed(exception: Value) -> Value:
            wanted = m.terms.and_(
                self._is_any(exception, self._included), m.terms.not_(self._is_any(exception, self._excluded))
            )
            return m.when(FALSE if attempt == self._attempts else wanted, again, partial(self._recover, exception))

        return m.catching(step, failed)

    def _is_any(self, exception: Value, kinds: Sequence[Kind]) -> Expr:
        return self._call.m.terms.or_(*(java.is_a(self._call.m, exception, kind) for kind in kinds))

    def _recover(self, exception: Value) -> Value:
        m, receiver, result = self._call.m, self._call.receiver, self._method.declaration.result
        assert isinstance(receiver, Proxy)
        handlers = [
            (each, each.owner.resolve(each.declaration.parameters[0].type.name))
            for each in receiver.cls.effective_methods
            if _is_recovery(each) and each.declaration.parameters and each.declaration.result.simple == result.simple
            if self._named in (None, each.declaration.name)
        ]
        arms = []
        rest: Expr = TRUE
        for handler, kind in sorted(handlers, key=lambda each: -len(m.lineage(each[1]))):
            arguments = [exception, *self._call.arguments][: len(handler.declaration.parameters)]
            if "Throwable" in m.lineage(kind) and handler.declaration.accepts(len(arguments)):
                arms.append(
                    (
                        m.terms.and_(rest, java.is_a(m, exception, kind)),
                        partial(partial(java.call_method, m), handler, receiver, arguments),
                    )
                )
                rest = m.terms.and_(rest, m.terms.not_(arms[-1][0]))
        give_up = partial(m.fail, "ExhaustedRetryException") if handlers else partial(m.jump, "throw", exception)
        return m.branch([*arms, (rest, give_up)])
