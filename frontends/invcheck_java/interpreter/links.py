"""What the manifest says about calls that the sources leave open: where they lead, or that they are harmless."""

from collections.abc import Callable, Iterator

from invcheck_java.index.classes import JavaClass, Method, name_of
from invcheck_java.index.classes import is_named as is_named
from invcheck_java.interpreter import conversions, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension
from invcheck_java.interpreter.state.values import NULL, Instance, Unknown, Value


def linked(m: Machine, *innermost: Method) -> tuple[str, ...] | None:
    """The handlers that the manifest gives the nearest of the methods that led here."""
    for method in (*innermost, *_callers(m)):
        for name, handlers in m.settings.links.items():
            if is_named(method.owner, method.declaration.name, name):
                return handlers
    return None


def _callers(m: Machine) -> Iterator[Method]:
    """Innermost first, as far as the controller or the listener."""
    for frame in reversed(m.stack):
        yield frame.method
        if any(each.name.endswith(("Mapping", "Listener")) for each in frame.method.declaration.modifiers.annotations):
            return


def link_hint(m: Machine, *innermost: Method, destination: str | None = None) -> str:
    key = destination or next(iter((*innermost, *_callers(m))), "Class.method")
    return f'name its handler in the manifest, or [] for none: "links": {{"{key}": ["Class.method"]}}'


class Harmless(Extension):
    """A method that is declared harmless is not read: it changes nothing, and returns any value."""

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Callable[[], Value]) -> Value:
        return _skipped(call, method) or proceed()

    def dispatch(self, call: Call) -> Value | None:
        if not call.m.settings.harmless:
            return None
        declared = call.kind.methods_named(call.name) if isinstance(call.kind, JavaClass) else []
        return _skipped(call, overloads.pick(call.m, declared, call.arguments))


def _skipped(call: Call, method: Method | None) -> Value | None:
    m = call.m
    if not any(is_named(kind, call.name, name) for name in m.settings.harmless for kind in m.lineage(call.kind)):
        return None
    label = f"{name_of(call.kind)}.{call.name}()"
    message = f"{label} is declared harmless: it is taken to change nothing, and to return any value"
    m.note("harmless-method", message, 'take it out of the manifest\'s "harmless" to have it read')
    result = Unknown(label, m.span, nullable=call.name != "new")
    if method is None:
        return result
    declared = method.declaration.result
    return NULL if declared.name == "void" else conversions.coerce(m, result, declared, method.owner)
