"""Calls that have neither code nor a model: an unknown value if they cannot reach a database, and otherwise a gap."""

import re

from invcheck_ir.expr import FALSE, TRUE, Apply, Const, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass, Kind, Method, name_of
from invcheck_java.interpreter import calls, conversions
from invcheck_java.interpreter.guesses import looks_like_database
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import Closure, Instance, Object, Scalar, Unknown, Value, reaches_database
from invcheck_java.syntax import tree

_SQL = re.compile(r"\s*(select\b.*\bfrom|insert\s+into|update\b.*\bset|delete\s+from|merge\s+into)\b", re.I | re.S)
RUNS_SQL = re.compile(
    r"execute(Query|(Large)?(Update|Batch))|prepare(Statement|Call)|createStatement|(update|insert|delete)Row"
)
_FILLS_ARGUMENT = re.compile(
    r"copy|populate|fill|shuffle|sort|swap|rotate|arraycopy|setAll|setField|nextBytes|drainTo|addAll|reverse"
)
_REFLECTION = ("Method", "Constructor", "MethodHandle", "Proxy", "Field")


class _ExternalFailure(Unknown):
    """What another system's client throws: any unchecked exception, or one that the method declares."""

    declared: tuple[Kind, ...] = ()

    def is_a(self, m: Machine, kind: Kind) -> Expr:
        lineage = m.lineage(kind)
        if kind in ("Exception", "Throwable") or (kind == "RuntimeException" and not self.declared):
            return TRUE
        related = any(each in lineage or kind in m.lineage(each) for each in ("RuntimeException", *self.declared))
        return m.unknown_fact(self, kind) if related else FALSE


def unresolved(call: Call, abstract: Method | None = None) -> Value:
    """`abstract` is the method's declaration, if the application has one."""
    m, receiver = call.m, call.receiver
    source = receiver if isinstance(receiver, Unknown) else None
    if source and source.excused:
        return Unknown(source.label, source.span, nullable=False, excused=True)
    if source and _gives_connection(source, abstract):
        return calls.invoke_static(m, "DriverManager", "getConnection")
    owner = source.label if source else name_of(call.kind)
    label = f"new {owner}()" if call.name == "new" else f"{owner}.{call.name}()"
    database = _might_reach_database(call)
    if database and not m.setting_up:
        hint = "include its source in the app folder, or use plain JDBC here"
        m.unreadable(f"{label} is not modelled, and it might reach a database", hint, "unresolved-call")
    if _might_change_state(call):
        m.unreadable(f"{label} is not modelled here", "use a simpler operation on this object", "unmodelled-method")
    if not m.setting_up:
        message = f"{label} is not modelled: it is taken to leave the database and its arguments as they are"
        m.note("unknown-call", message, "include its source in the app folder to have it read")
    if source and source.external and not m.setting_up:
        _may_fail(call, label, abstract)
    from_jdk = isinstance(receiver, Scalar) or call.kind in m.environment.models.parents
    result = Unknown(label, m.span, nullable=not from_jdk and call.name != "new", reaches_database=database)
    if call.name == "new":
        result.kind, result.external = call.kind, m.setting_up and not from_jdk and _is_client(call.kind)
    if call.name in ("stream", "lines") and not (abstract or database):
        return calls.invoke(m, result, "stream")
    return conversions.coerce(m, result, abstract.declaration.result, abstract.owner) if abstract else result


def _gives_connection(source: Unknown, abstract: Method | None) -> bool:
    """Whether a call is on a factory of connections: an interface of the application's, or a supplier."""
    if abstract:
        return abstract.declaration.result.simple == "Connection"
    return source.kind in ("Supplier", "Callable") and source.type.argument(0).simple == "Connection"


def looks_like_sql(text: str) -> bool:
    return bool(_SQL.match(text))


def _is_client(kind: Kind) -> bool:
    return name_of(kind).endswith(("Client", "Gateway", "Template", "Service", "Api"))


def _might_reach_database(call: Call) -> bool:
    context = call.m.context
    texts = (_constant_parts(call.m, each.term) for each in call.arguments if isinstance(each, Scalar))
    inherited = isinstance(call.kind, JavaClass) and isinstance(call.receiver, Instance)
    kinds = call.kind.library_supertypes if isinstance(call.kind, JavaClass) and inherited else [call.kind]
    handed = [each for each in call.arguments if not (isinstance(each, Closure) and each.inert())]
    return (
        reaches_database(handed if _stays_in_library(call) else [call.receiver, *handed])
        or bool(RUNS_SQL.fullmatch(call.name))
        or any(looks_like_database(kind, context) or _reflects(kind, call.name) for kind in kinds)
        or (not isinstance(call.receiver, Scalar) and any(map(looks_like_sql, texts)))
    )


def _reflects(kind: Kind, name: str) -> bool:
    """Whether a call may run code, or change a field, by reflection."""
    return kind in _REFLECTION and not re.match("get.|is|toString", name)


def _constant_parts(m: Machine, text: Expr) -> str:
    """Of a text that is built by appending."""
    parts: list[Expr] = []
    while isinstance(built := m.terms.definition(text), Apply) and built.op is Op.CONCAT:
        text, *rest = built.operands
        parts[:0] = rest
    return " ".join(each.value for each in (text, *parts) if isinstance(each, Const) and isinstance(each.value, str))


def _might_change_state(call: Call) -> bool:
    receiver = call.receiver
    if (isinstance(receiver, Instance) and not _stays_in_library(call)) or (
        isinstance(receiver, Object) and receiver.mutable
    ):
        return True
    if isinstance(receiver, Scalar):
        return call.name.startswith("set")  # java.util.Date can be changed in place.
    objects = (option for each in call.arguments for _, option in call.m.options(each))
    changeable = any(isinstance(each, Instance) or (isinstance(each, Object) and each.mutable) for each in objects)
    return changeable and bool(_FILLS_ARGUMENT.match(call.name))


def _stays_in_library(call: Call) -> bool:
    """Whether a call goes to an unknown superclass, for which the application's class overrides nothing that acts."""
    receiver = call.receiver
    if not isinstance(receiver, Instance) or not isinstance(receiver.base, Unknown | None) or not receiver.cls.name:
        return False
    parents = [each.supertypes[0] for each in receiver.cls.lineage if each.kind == "class" and each.written.extends]
    if not parents or not isinstance(parents[-1], str) or receiver.cls.methods_named(call.name):
        return False
    return not any(
        isinstance(node, tree.Invoke | tree.New | tree.Assign | tree.Step)
        for each in (method.declaration for method in receiver.cls.effective_methods)
        if each.name not in ("equals", "hashCode", "toString", "canEqual")
        and (each.modifiers.annotation("Override") or "protected" in each.modifiers)
        for node in tree.find(each.body, tree.Expression)
    )


def _may_fail(call: Call, label: str, abstract: Method | None) -> None:
    m = call.m
    failure = _ExternalFailure(f"the failure of {label}", m.span, kind="Exception", nullable=False)
    if abstract:
        failure.declared = tuple(abstract.owner.resolve(each.name) for each in abstract.declaration.throws)
    else:
        failure.declared = ("IOException", "TimeoutException", "InterruptedException")
    m.jump("throw", failure, when=m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, f"{label} fails")))
