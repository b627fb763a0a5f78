"""Code that Spring runs around the application's own: aspects, filters, interceptors and exception handlers.

What cannot write to the database or change a call is passed over, as an assumption. The rest is run by `interception`
where that can, and is otherwise a gap.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter.guesses import looks_like_database
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.spring.aop.interception import ADVICE, FILTER_METHODS
from invcheck_java.libraries.spring.aop.pointcuts import match
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.syntax import tree

WEB_HOOKS = ("ExceptionHandler", "ModelAttribute", "InitBinder")
_WEB_FILTERS = (
    *("Filter", "OncePerRequestFilter", "GenericFilterBean", "BasicAuthenticationFilter", "HttpFilter", "WebFilter"),
    *("HandlerInterceptor", "AsyncHandlerInterceptor", "HandlerInterceptorAdapter", "HandlerMethodArgumentResolver"),
    *("RequestBodyAdvice", "RequestBodyAdviceAdapter", "ResponseBodyAdvice"),
)
_OTHER_INTERCEPTORS = (
    *("BeanPostProcessor", "MethodInterceptor", "Interceptor", "EmptyInterceptor", "InnerInterceptor"),
    *("StatementInspector", "AbstractRoutingDataSource"),
)
_WRITES = re.compile(r"save|insert|update|delete|persist|merge|remove|execute|batch|create|add|upsert|incr|decr|mark")
_DYNAMIC_TRANSACTIONS = r"<tx:advice\b|\bnew\s+TransactionInterceptor\b|\bAdviceMode\.ASPECTJ\b"
_INHERITS = r"\b(extends|implements)\b[^{;]*\b"
_WRITING, _REWRITING = "might write to the database", "might change the arguments"
_HINT = "move its work into the methods that it applies to"


@dataclass(frozen=True)
class _Advice:
    method: Method
    pointcut: str
    danger: str | None  # Why it cannot be passed over.


@lru_cache(maxsize=64)
def _aspects(app: Application) -> list[_Advice]:
    found = []
    for cls in app.mentioning(r"@Aspect\b"):
        for method in cls.methods if app.enables(cls.written.modifiers, cls) else ():
            if mark := method.declaration.modifiers.annotation(*ADVICE):
                danger = _changes_call(method) or (_WRITING if may_write(method) else None)
                found.append(_Advice(method, annotations.text(mark, cls, "pointcut", "value") or "", danger))
    return found


def _changes_call(advice: Method) -> str | None:
    def proceeds(root: object) -> list[tree.Invoke]:
        return [each for each in tree.find(root, tree.Invoke) if each.name == "proceed"]

    nodes = list(tree.find(advice.declaration, tree.Node))
    builds = any(
        isinstance(each, tree.NewArray) or isinstance(getattr(each, "target", None), tree.Index) for each in nodes
    )
    if builds and any(each.arguments for each in proceeds(advice.declaration)):
        return _REWRITING
    if any(proceeds(each) for each in nodes if isinstance(each, tree.Loop | tree.ForEach | tree.Catch)):
        return "might repeat the call"
    names = (each.type.simple for each in tree.find(advice.owner.declaration, tree.Variable))
    return "might control transactions" if any("Transaction" in name for name in names) else None


def may_write(start: Method) -> bool:
    """Whether a method, or one that it calls, has a call that looks like a write to the database."""
    found = [start]
    for method in found:
        variables = {each.name: each.type for each in tree.find(method.declaration, tree.Variable)}
        for call in tree.find(method.declaration, tree.Invoke):
            try:
                kind = _receiver(call.target, method.owner, variables)
                classes = [kind, *kind.index.implementations(kind)] if isinstance(kind, JavaClass) else []
            except UnreadableError:
                return True
            callees = [each for cls in classes for each in cls.methods_named(call.name)]
            bodies = [each for each in callees if each.declaration.body]
            marked = any(
                each.declaration.modifiers.annotation("Modifying", "Insert", "Update", "Delete") for each in callees
            )
            if (
                kind
                and not bodies
                and (marked or (_WRITES.match(call.name) and looks_like_database(kind, method.owner)))
            ):
                return True
            found += [each for each in dict.fromkeys(bodies) if each not in found]
    return False


def _receiver(target: tree.Expression | None, cls: JavaClass, variables: dict[str, tree.TypeName]) -> Kind | None:
    match target:
        case None | tree.This():
            return cls
        case tree.Name(name) if name in variables:
            return cls.resolve(variables[name].name)
        case tree.Name(name) | tree.Member(tree.This(), name) if field := cls.field(name):
            return field.owner.resolve(field.declaration.type.name)
        case tree.Name(name):
            return cls.resolve(name)
        case tree.Invoke(_, "getBean" | "bean", (*_, tree.ClassLiteral(named))):
            return cls.resolve(named.name)
        case tree.Invoke(inner):  # A fluent call stays with the object that it started from.
            return _receiver(inner, cls, variables)
    return None


def check_call(m: Machine, app: Application, cls: JavaClass, method: Method) -> list[Method]:
    """Account for the aspects and access rules on a bean's method, and give the advice to run."""
    to_run = []
    for advice in _aspects(app):
        certainly, possibly = match(advice.pointcut, advice.method, cls, method)
        if certainly and advice.danger not in (None, _REWRITING):
            to_run.append(advice.method)
        elif possibly:
            _account(m, f"the advice {advice.method}", advice.danger, advice.method.declaration.span)
    if found := annotations.on_method(method, "PreAuthorize", "PostAuthorize", "PreFilter", cls=cls):
        message = "access rules are not modelled: any user is taken to be allowed"
        m.note("access-rule", message, "narrow the inputs with `assume` if that matters", found[0].span)
    return to_run


@lru_cache(maxsize=64)
def filter_hooks(app: Application) -> list[Method]:
    """The methods of filters and interceptors that are to be run."""
    methods = (each for cls in interceptors(app) if _can_run(cls) for each in cls.methods)
    return [each for each in methods if each.declaration.name in FILTER_METHODS and may_write(each)]


def _can_run(cls: JavaClass) -> bool:
    """Whether the code that writes is reached only from the methods that `interception` knows."""
    entered = [each for each in cls.methods if each.declaration.modifiers.words & {"public", "protected"}]
    others = (each for each in entered if each.declaration.name not in FILTER_METHODS)
    hooked = any(each.declaration.name in FILTER_METHODS and may_write(each) for each in cls.methods)
    return cls.concrete and hooked and not any(map(may_write, others))


def check_service(m: Machine, app: Application, web: bool) -> None:
    """Account for what surrounds every request to a service. With `web`, it comes over HTTP."""
    for what, danger, span in _surroundings(app, web):
        _account(m, what, danger, span)
    supertypes = "|".join((*_OTHER_INTERCEPTORS, *(_WEB_FILTERS if web else ())))
    for error in app.unreadable(rf"@Aspect\b|{_INHERITS}({supertypes})\b" + r"|@\w*ControllerAdvice\b" * web).values():
        m.gap(error)


@lru_cache(maxsize=64)
def _surroundings(app: Application, web: bool) -> list[tuple[str, str | None, Span]]:
    found: list[tuple[str, str | None, Span]] = []
    for cls in interceptors(app, *_OTHER_INTERCEPTORS, *(_WEB_FILTERS if web else ())):
        if not any(each.owner is cls for each in filter_hooks(app)):
            found.append((cls.name, _WRITING if any(map(may_write, cls.methods)) else None, cls.written.span))
    for method in (method for cls in app.components if web for method in cls.methods):
        marks = method.declaration.modifiers
        is_handler = any(each.name.endswith("Mapping") for each in marks.annotations)
        if marks.annotation(*WEB_HOOKS) and not is_handler and may_write(method):
            found.append((str(method), _WRITING, method.declaration.span))
    for advice in _aspects(app):
        if any(match(advice.pointcut, advice.method, each.owner, each)[1] for each in _generated_methods(app)):
            found.append((f"the advice {advice.method}", advice.danger, advice.method.declaration.span))
    for path, text in ({path: app.classes.files[path] for path in app.paths} | app.resources(".xml")).items():
        if written := re.search(_DYNAMIC_TRANSACTIONS, text):
            span = Span(path, text.count("\n", 0, written.start()) + 1)
            found.append(("this configuration", "decides where transactions begin", span))
    return found


def _generated_methods(app: Application) -> Iterator[Method]:
    """Those of repositories and mappers, whose calls do not pass through `check_call`."""
    for cls in app.mentioning(r"\binterface\b"):
        if cls.kind == "interface" and looks_like_database(cls, cls):
            yield from cls.methods
            yield Method(cls, tree.Method("save", (), tree.OBJECT, None, span=cls.written.span))


def is_web_filter(cls: JavaClass) -> bool:
    return not {*_WEB_FILTERS, "GlobalFilter", "GatewayFilter"}.isdisjoint(cls.library_supertypes)


def interceptors(app: Application, *supertypes: str) -> list[JavaClass]:
    supertypes = supertypes or _WEB_FILTERS
    named = app.mentioning(rf"{_INHERITS}({'|'.join(supertypes)})\b")
    return [cls for cls in named if set(supertypes) & set(cls.library_supertypes)]


def _account(m: Machine, what: str, danger: str | None, span: Span) -> None:
    if danger:
        m.gap(UnreadableError(Diagnostic("unmodelled-advice", f"{what} is not modelled, and it {danger}", span, _HINT)))
    else:
        m.note("advice", f"{what} is not run: it is taken to pass every call on unchanged", _HINT, span)
