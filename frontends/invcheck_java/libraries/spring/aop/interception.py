"""Runs the advice, filters and interceptors that matter to the database. `advice` finds which those are."""

from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr, Select
from invcheck_ir.program import Execute, Instruction, Origin, Send
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Cell, Object, Unknown, Value, boolean, boxed
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.observers import Bystander
from invcheck_java.syntax import tree

MODELS = Models()
ADVICE = ("Around", "Before", "After", "AfterReturning", "AfterThrowing")
_FILTERING, _AFTERWARDS = ("doFilter", "doFilterInternal", "preHandle"), ("postHandle", "afterCompletion")
FILTER_METHODS = (*_FILTERING, *_AFTERWARDS)
Step = Callable[[], Value]


class _JoinPoint(Object):
    kind = "JoinPoint"
    reaches_database = True

    def __init__(self, call: Call, step: Step) -> None:
        self.call, self.step = call, step


@MODELS.method("JoinPoint", "proceed")
def _proceed(call: Call, point: _JoinPoint) -> Value:
    """Advice that might pass other arguments is never run."""
    return boxed(point.step())


@MODELS.method("JoinPoint", "getArgs")
def _arguments(call: Call, point: _JoinPoint) -> Value:
    return Array.of(call.m, tree.OBJECT, None, list(map(boxed, point.call.arguments)))


@MODELS.method("JoinPoint", "getTarget getThis")
def _advised(call: Call, point: _JoinPoint) -> Value:
    proxy = point.call.receiver
    return proxy.target if call.name == "getTarget" and isinstance(proxy, beans.Proxy) else proxy


@MODELS.method("JoinPoint", "getSignature getStaticPart getKind getSourceLocation toShortString toLongString")
def _describe(call: Call, point: _JoinPoint) -> Value:
    return Unknown(f"joinPoint.{call.name}()", call.m.span, nullable=False)


def advised(call: Call, method: Method, advice: Method, step: Step) -> Value:
    """Run a call to a bean's method with one piece of advice."""
    m, mark = call.m, advice.declaration.modifiers.annotation(*ADVICE)
    assert mark
    outcome_name = annotations.text(mark, advice.owner, "returning", "throwing")

    def argument(parameter: tree.Variable, outcome: Value) -> Value:
        if parameter.type.simple.endswith("JoinPoint"):
            return _JoinPoint(call, step)
        bound = Unknown(f"the {parameter.name} of {advice}", parameter.span, nullable=False)
        return outcome if parameter.name == outcome_name else bound

    def run(outcome: Value = NULL) -> Value:
        parameters = advice.declaration.parameters
        wanted = [advice.owner.resolve(each.type.name) for each in parameters if each.name == outcome_name]
        fits = m.terms.and_(*(java.is_a(m, outcome, kind) for kind in wanted if kind != "Object"))
        aspect = beans.bean(m, advice.owner).target
        return m.when(
            fits, lambda: java.call_method(m, advice, aspect, [argument(each, outcome) for each in parameters])
        )

    def rethrow(exception: Value) -> None:
        run(exception)
        m.jump("throw", exception)

    match mark.name:
        case "Around":
            result, declared = run(), method.declaration.result
            return NULL if declared.name == "void" else java.coerce(m, result, declared, method.owner)
        case "After":
            return m.finally_(step, run)
        case "AfterThrowing":
            return m.catching(step, rethrow)
        case "Before":
            run()
            return step()
    result = step()
    run(boxed(result))
    return result


class _Chain(Object):
    kind = "FilterChain"

    def __init__(self) -> None:
        self.passed = Cell(boolean(FALSE))
        self.handovers: list[tuple[Expr, int]] = []  # On which paths the request went on, and where in the body.


@MODELS.method("FilterChain", "doFilter")
def _pass_on(call: Call, chain: _Chain) -> None:
    call.m.write(chain.passed, boolean(TRUE))
    chain.handovers.append((call.m.guard, len(call.terms.body)))


def filtered(m: Machine, hooks: Sequence[Method], step: Step) -> Value:
    """Serve a request through methods of filters and interceptors. Which URLs each is set up for is not read."""
    if not hooks:
        return step()
    hook, rest = hooks[0], partial(filtered, m, hooks[1:], step)
    applies = m.shared(
        ("applies", hook.owner), lambda: m.choose(Type.BOOL, Origin.UNKNOWN, f"{hook.owner.name} applies", TRUE)
    )
    run = partial(m.when, applies, partial(_run_hook, m, hook))
    if hook.declaration.name == "afterCompletion":
        return m.finally_(rest, run)
    if hook.declaration.name in _FILTERING:
        run()
        return rest()
    result = rest()
    run()
    return result


def _run_hook(m: Machine, hook: Method) -> None:
    """A filter runs to its end before the handler, which is the same as long as it writes nothing afterwards."""
    chain = _Chain()

    def argument(parameter: tree.Variable) -> Value:
        name = parameter.type.simple
        if name.endswith("Request"):
            return java.provide(m, tree.TypeName("HttpServletRequest"), hook.owner, parameter.name)
        if name.endswith(("Response", "ModelAndView")):
            return Bystander(parameter.name)
        return chain if name == "FilterChain" else Unknown(f"the {parameter.name} of {hook}", parameter.span)

    result = java.call_method(m, hook, beans.bean(m, hook.owner), list(map(argument, hook.declaration.parameters)))
    for guard, position in chain.handovers:
        if any(m.terms.possible(guard, _writes_when(each)) for each in m.terms.body[position:]):
            message, hint = f"{hook} writes after the handler", "write in an interceptor's afterCompletion"
            m.gap(UnreadableError(Diagnostic("unmodelled-advice", message, hook.declaration.span, hint)))
    if hook.declaration.name in _FILTERING:
        passed = result if hook.declaration.name == "preHandle" else m.read(chain.passed)
        m.fail("AccessDeniedException", m.terms.not_(java.as_condition(m, passed)))


def _writes_when(instruction: Instruction) -> Expr:
    if isinstance(instruction, Execute):
        return FALSE if isinstance(instruction.sql.statement, Select) else instruction.guard
    return instruction.guard if isinstance(instruction, Send) else FALSE
