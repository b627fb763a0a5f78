"""Walks from each entry point through the methods that it may call, and keeps what takes time.

Conditions are not evaluated: every branch may be taken, every attempt may fail, and a call of an interface may reach
each of its implementations. So the work that results can take at least as long as the code can.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from invcheck_ir.source import UnreadableError
from invcheck_java.entries.entry import Entry
from invcheck_java.index import annotations
from invcheck_java.index.classes import Classes, JavaClass, Method
from invcheck_java.libraries.spring.context.application import Application, application, applications
from invcheck_java.libraries.spring.web import mvc
from invcheck_java.syntax import tree
from invcheck_java.timing import clients, operators, origins, policies, routes, values
from invcheck_java.timing.clients import Request
from invcheck_java.timing.origins import Code, Context
from invcheck_java.timing.work import (
    NOTHING,
    Operation,
    Statement,
    Unread,
    Work,
    close_leases,
    detached,
    either,
    repeated,
    steps,
    takes_time,
    unread,
)

_DEEPEST_CALL = 40
_MOST_CALLS = 20_000  # That one entry point may be followed through.
_DETACHING = ("execute", "submit", "runAsync", "supplyAsync", "schedule", "subscribe", "start")
_HOOKS = ("Filter", "Interceptor")


def read_operations(
    classes: Classes, entries: Iterable[Entry], links: Mapping[str, Sequence[str]]
) -> tuple[list[Operation], list[Operation]]:
    """Return the work of each entry point, and that of gateways' routes for requests from outside.

    `links` has the handlers that the manifest gives to a calling method.
    """
    listed = list(entries)
    reader = _Reader(classes, {entry.parts[0]: entry.name for entry in listed if entry.parts}, links)
    return [reader.entry(entry) for entry in listed], list(reader.router.public_routes())


class _Reader:
    def __init__(self, classes: Classes, names: Mapping[Method, str], links: Mapping[str, Sequence[str]]) -> None:
        self._classes = classes
        self.router = routes.Router(applications(classes), self._operation)
        self._names = names
        self._links = links
        self._operations: dict[Method, Operation] = {}
        self._timeless: dict[tuple[Method, JavaClass], Work] = {}  # The methods that wait for nothing.
        self._waiting_hooks: dict[Application, Work] = {}
        self._stack: list[Method] = []
        self._recursive: set[Method] = set()
        self._calls = 0

    def entry(self, entry: Entry) -> Operation:
        self._calls = 0
        if not entry.parts:
            assert entry.problem
            return Operation(
                entry.name, self._classes.service_of(entry.span.path) or "", entry.span, Unread(entry.problem)
            )
        method = entry.parts[0]
        app = application(self._classes, method.owner.service)
        controller = next((route.controller for route in mvc.routes(app) if route.method == method), method.owner)
        return self._operation(app, controller, method)

    def _operation(self, app: Application, cls: JavaClass, method: Method) -> Operation:
        if method in self._operations:
            return self._operations[method]
        name, span = self._names.get(method, str(method)), method.declaration.span
        if method in self._stack:
            body: Work = unread(span, f"{name} is called again while it serves a request", "check that chain yourself")
            return Operation(name, app.service or "", span, body)
        scheduled, period = annotations.on_method(method, "Scheduled"), None
        try:
            body = steps(self._hooks(app), close_leases(self._method(Context(app, cls), cls, method, (), proxied=True)))
            period = policies.period(app, scheduled) if scheduled else None
        except UnreadableError as error:
            body = Unread(error.problem)
        except RecursionError:
            body = unread(span, f"the code of {name} is nested too deeply to follow", "check it yourself")
        self._operations[method] = Operation(name, app.service or "", span, body, bool(scheduled), period)
        return self._operations[method]

    def _method(
        self, caller: Context, cls: JavaClass, method: Method, given: tuple[tree.Expression, ...], proxied: bool
    ) -> Work:
        if method in self._stack:
            self._recursive.add(method)
            return NOTHING
        body = self._timeless.get((method, cls))
        if body is None:
            body = self._body(caller.entering(method, given, cls), method)
            if not takes_time(body) and self._recursive.isdisjoint(self._stack):
                self._timeless[method, cls] = body
        if not proxied:
            return body
        return policies.through_proxy(caller.app, cls, method, body, lambda m: self._method(caller, cls, m, (), False))

    def _body(self, context: Context, method: Method) -> Work:
        span = method.declaration.span
        self._calls += 1
        if len(self._stack) > _DEEPEST_CALL or self._calls > _MOST_CALLS:
            return unread(span, "the calls that lead here are too many to follow", "check this part yourself")
        self._stack.append(method)
        try:
            body = self._work(method.declaration.body, context)
        finally:
            self._stack.pop()
        if method in self._recursive:
            self._recursive.remove(method)
            return repeated(body, None, span)
        return body

    def _work(self, node: object, context: Context) -> Work:
        work = partial(self._work, context=context)
        match node:
            case tuple():
                return steps(*map(work, node))
            case tree.Block(statements):
                return self._block(statements, context)
            case tree.If(condition, then, otherwise) | tree.Conditional(condition, then, otherwise):
                return steps(work(condition), either([work(then), work(otherwise)]))
            case tree.Switch(subject, cases):
                return steps(work(subject), either([NOTHING, *(work(_falling(cases[n:])) for n in range(len(cases)))]))
            case tree.Try(resources, body, catches, cleanup):
                return steps(work(resources), work(body), either([NOTHING, *map(work, catches)]), work(cleanup))
            case tree.Loop(condition, body, start, update):
                return steps(work(start), repeated(work((condition, body, update)), _rounds(node, context), node.span))
            case tree.ForEach(_, source, body):
                return steps(work(source), repeated(work(body), None, node.span))
            case tree.Evaluate(tree.Invoke(target, name)) if name in _DETACHING and _detaches(name, target, context):
                return detached(work(node.expression))
            case tree.Invoke() | tree.MethodReference():
                try:
                    return self._chain(Code(node, context))
                except UnreadableError as error:
                    return Unread(error.problem)
            case tree.New(written, given) if isinstance(cls := context.cls.resolve(written.name), JavaClass):
                constructors = (each for each in cls.constructors if each.declaration.accepts(len(given)))
                made = either(self._method(context, cls, each, given, False) for each in constructors)
                return steps(work(given), made, work(node.body))
            case tree.Node():
                return work(tuple(vars(node).values()))
        return NOTHING

    def _block(self, statements: Sequence[tree.Statement], context: Context) -> Work:
        """A branch that returns or throws is not followed by the rest of its block."""
        done: list[Work] = []
        for index, statement in enumerate(statements):
            if isinstance(statement, tree.If) and statement.otherwise is None and _leaves(statement.then):
                done.append(self._work(statement.condition, context))
                if takes_time(leaving := self._work(statement.then, context)):
                    return steps(*done, either([leaving, self._block(statements[index + 1 :], context)]))
            else:
                done.append(self._work(statement, context))
        return steps(*done)

    def _chain(self, code: Code) -> Work:
        context = code.context
        if isinstance(code.node, tree.MethodReference):
            cls, name = origins.class_of(code.at(code.node.target)), code.node.name
            counts = {len(each.declaration.parameters) for each in (cls.methods_named(name) if cls else ())}
            unknown = tree.Literal(None, "null", span=code.node.span)
            calls = (tree.Invoke(code.node.target, name, (unknown,) * n, span=code.node.span) for n in sorted(counts))
            return either(self._chain(code.at(call)) for call in calls)
        root, chain = origins.chain(code.node)
        work, sent = self._work(root, context), False
        for index, call in enumerate(chain):
            target = code.at(call.target) if call.target else None
            receiver = origins.type_of(target) if target else None
            arguments = self._work(call.arguments, context)
            if target and receiver and not sent and clients.is_client(receiver):
                request = clients.request_of(target, receiver, chain[index:])
                work, sent = steps(work, arguments, self._send(context.app, request) if request else NOTHING), True
            elif call.name == "publishEvent" and len(call.arguments) == 1 and not origins.called(code.at(call)):
                work = steps(work, arguments, self._listeners(code.at(call.arguments[0])))
            elif (own := self._own_call(code.at(call), receiver, guess=not sent)) is not None:
                work = steps(work, arguments, own)
            else:
                work = operators.library_call(code.at(call), receiver, work, arguments)
        return work

    def _own_call(self, code: Code, receiver: origins.Typed | None, guess: bool) -> Work | None:
        """Return the work of a call of the application's own code, or None if it is a library's."""
        call, context = code.node, code.context
        assert isinstance(call, tree.Invoke)
        if call.target is None or isinstance(call.target, tree.This | tree.Super):
            methods, this = origins.called(code), context.this or context.cls
            return (
                either(self._method(context, this, each, call.arguments, False) for each in methods)
                if methods
                else None
            )
        if receiver is None:
            held = [cls for cls in _collected(context.cls) if guess and cls.methods_named(call.name)]
            return either(self._dispatch(code, cls) for cls in held) if held else None
        return self._dispatch(code, receiver.kind) if isinstance(receiver.kind, JavaClass) else None

    def _dispatch(self, code: Code, cls: JavaClass) -> Work:
        call, context = code.node, code.context
        assert isinstance(call, tree.Invoke)
        app, declared = context.app, origins.methods_for(cls, call.name, len(call.arguments))
        local = [each for each in self._classes.implementations(cls) if each.file.path in app.paths or each is cls]
        remote = None
        if cls.kind == "interface" and declared and not declared[0].declaration.body:
            remote = clients.declared_call(
                app, cls, declared[0], call.span, partial(self._send, app, declared=declared[0])
            )
        if remote is not None:  # What implements a client's interface, and is no controller, is its fallback.
            local = [each for each in local if not annotations.on_class(each, "RestController", "Controller")]
        options = [
            self._bean_call(context, each, method, call.arguments)
            for each in local or [cls]
            for method in origins.methods_for(each, call.name, len(call.arguments))
            if method.declaration.body
        ]
        if remote is not None:
            return steps(remote, either([NOTHING, *options]))
        if options or local or cls.kind != "interface":
            return either(options)
        if _is_repository(cls):
            return Statement()
        variable = origins.declaration(code.at(call.target)) if call.target else None
        if variable and variable[1].method is None and not annotations.on_class(cls, "Mapper", "FunctionalInterface"):
            return unread(
                call.span, f"{cls.name} has no implementation in this service", "check this call's limits yourself"
            )
        return NOTHING

    def _send(self, app: Application, request: Request, declared: Method | None = None) -> Work:
        callers = (str(each) for each in (declared, *reversed(self._stack)) if each)
        return self.router.send(
            app, request, next((self._links[each] for each in callers if each in self._links), None)
        )

    def _listeners(self, event: Code) -> Work:
        """Return the work of the listeners that may take an application event."""
        app, published = event.context.app, origins.class_of(event)
        parts = []
        for cls in app.components:
            for method in cls.effective_methods:
                if annotations.on_method(method, "EventListener", "TransactionalEventListener"):
                    taken = [cls.resolve(each.type.name) for each in method.declaration.parameters]
                    if (
                        published is None
                        or not taken
                        or taken[0] in (*published.lineage, *published.library_supertypes, "Object")
                    ):
                        parts.append(self._bean_call(event.context, cls, method, ()))
        return steps(*parts)

    def _bean_call(self, caller: Context, cls: JavaClass, method: Method, given: tuple[tree.Expression, ...]) -> Work:
        work = self._method(caller, cls, method, given, proxied=cls in caller.app.components)
        marked = annotations.on_method(method, "Async") or annotations.on_class(cls, "Async")
        return detached(work) if marked and method.declaration.result.name == "void" else work

    def _hooks(self, app: Application) -> Work:
        """Aspects, filters and interceptors are not matched to requests, so those that wait count as unread."""
        if app not in self._waiting_hooks:
            self._waiting_hooks[app] = NOTHING  # A hook's own calls may lead back to this service.
            self._waiting_hooks[app] = steps(
                *(
                    unread(
                        method.declaration.span, f"{method} waits, and may run around any request", "check it yourself"
                    )
                    for cls in app.components
                    if annotations.on_class(cls, "Aspect")
                    or any(each.endswith(_HOOKS) for each in cls.library_supertypes)
                    for method in cls.effective_methods
                    if "private" not in method.declaration.modifiers
                    and takes_time(self._method(Context(app, cls), cls, method, (), proxied=False))
                )
            )
        return self._waiting_hooks[app]


def _rounds(loop: tree.Loop, context: Context) -> int | None:
    """Return the most rounds of a loop that counts up from one known number to another."""
    match loop.condition:
        case tree.Binary("<" | "<=" as symbol, tree.Name(name) | tree.Step("+", tree.Name(name)), limit):
            counter = context.local(name)
            changes = [each for each in tree.find(loop, tree.Step) if tree.dotted(each.target) == name]
            assigned = any(tree.dotted(each.target) == name for each in tree.find(loop, tree.Assign))
            counts_up = changes and not assigned and all(each.operator == "+" for each in changes)
            if counter and counter.value and counts_up:
                first, last = (values.value_of(Code(each, context)) for each in (counter.value, limit))
                start, end = (each.number() if each else None for each in (first, last))
                if start is not None and end is not None:
                    return max(int(end - start) + (symbol == "<=") + (not loop.tests_first), 1)
    return None


def _falling(cases: Sequence[tree.Case]) -> tuple[tree.Statement, ...]:
    """Return the statements that run from the first of these cases on, until one of them leaves the switch."""
    last = next((n for n, case in enumerate(cases) if case.body and _leaves(case.body[-1])), len(cases))
    return tuple(statement for case in cases[: last + 1] for statement in case.body)


def _leaves(statement: tree.Statement) -> bool:
    while isinstance(statement, tree.Block) and statement.statements:
        statement = statement.statements[-1]
    return isinstance(statement, tree.Jump)


def _detaches(name: str, target: tree.Expression | None, context: Context) -> bool:
    """Tell whether a call, whose result is dropped, hands its work to another thread."""
    receiver = origins.type_of(Code(target, context)) if target else None
    threads = ("Executor", "ExecutorService", "Scheduler", "CompletableFuture", "Thread")
    return name == "subscribe" or (receiver is not None and receiver.written.simple.endswith(threads))


def _is_repository(cls: JavaClass) -> bool:
    names = (cls.name, *cls.library_supertypes)
    return any(name.endswith(("Repository", "Dao", "DAO", "BaseMapper")) for name in names) or (
        cls.name.endswith("Mapper") and not any("mapstruct" in name for name in cls.file.imports)
    )


def _collected(cls: JavaClass) -> list[JavaClass]:
    """Return the classes that a class's fields hold in collections. A receiver of unknown type may be one of them."""
    arguments = ((each.owner, name) for each in cls.instance_fields for name in each.declaration.type.arguments)
    kinds = (owner.resolve(name.name) for owner, name in arguments)
    return list(dict.fromkeys(kind for kind in kinds if isinstance(kind, JavaClass)))
