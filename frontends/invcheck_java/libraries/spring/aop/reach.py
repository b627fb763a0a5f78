"""Tells, without running it, whether code that Spring calls around a request can matter to an invariant."""

import re
from collections.abc import Iterator

from invcheck_ir.source import UnreadableError
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter.guesses import looks_like_database
from invcheck_java.interpreter.links import is_named
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.syntax import tree

_WRITES = re.compile(r"save|insert|update|delete|persist|merge|remove|execute|batch|create|add|upsert|incr|decr|mark")
_WRITING_SQL = re.compile(r"\s*(insert\s+into|update\b.*\bset|delete\s+from|merge\s+into)\b", re.I | re.S)
_COORDINATES = re.compile(r"(try)?[lL]ock|setIfAbsent|publishEvent|convertAndSend|getTransaction")


def acts(start: Method) -> bool:
    """Whether a method, or one that it calls, may write to the database, send a message or take a lock."""
    try:
        return any(_acts_itself(each) for each in reached(start))
    except UnreadableError:
        return True


def _acts_itself(method: Method) -> bool:
    texts = (each.value for each in tree.find(method.declaration, tree.Literal) if isinstance(each.value, str))
    if any(map(_WRITING_SQL.match, texts)):
        return True
    for call, kind, callees in _calls(method):
        marked = any(
            each.declaration.modifiers.annotation("Modifying", "Insert", "Update", "Delete") for each in callees
        )
        writes = marked or (kind and _WRITES.match(call.name) and looks_like_database(kind, method.owner))
        if (writes or _COORDINATES.fullmatch(call.name)) and not any(each.declaration.body for each in callees):
            return True
    return False


def reached(start: Method) -> list[Method]:
    """A method and those that it may call."""
    found = [start]
    for method in found:
        callees = (each for _, _, callees in _calls(method) for each in callees if each.declaration.body)
        found += [each for each in dict.fromkeys(callees) if each not in found]
    return found


def _calls(method: Method) -> Iterator[tuple[tree.Invoke | tree.MethodReference, Kind | None, list[Method]]]:
    variables = {each.name: each.type for each in tree.find(method.declaration, tree.Variable)}
    for call in tree.find(method.declaration, tree.Expression):
        if isinstance(call, tree.Invoke | tree.MethodReference):
            kind = receiver(call.target, method.owner, variables)
            classes = [kind, *kind.index.implementations(kind)] if isinstance(kind, JavaClass) else []
            yield call, kind, [each for cls in classes for each in cls.methods_named(call.name)]


def receiver(target: tree.Expression | None, cls: JavaClass, variables: dict[str, tree.TypeName]) -> Kind | None:
    """The declared type of what a method is called on, where that is plain to see."""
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
            return receiver(inner, cls, variables)
    return None


def is_excused(m: Machine, method: Method) -> bool:
    """Whether the manifest declares a method harmless, so that the code which it surrounds runs without it."""
    if not any(is_named(method.owner, method.declaration.name, name) for name in m.settings.harmless):
        return False
    message = f"{method} is declared harmless: it is taken to pass every call on unchanged"
    m.note(
        "harmless-method", message, 'take it out of the manifest\'s "harmless" to have it read', method.declaration.span
    )
    return True


def harmless_hint(method: Method) -> str:
    return f'if it cannot affect the invariants, list "{method}" under "harmless" in the manifest'
