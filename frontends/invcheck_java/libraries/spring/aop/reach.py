"""Tells, without running it, whether code that Spring calls around a request can matter to an invariant."""

import re

from invcheck_java.accounting import account
from invcheck_java.accounting.summaries import summaries
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.syntax import tree

_EXCLUDES = re.compile(r"(?i).*lock|setIfAbsent|setnx|putIfAbsent")


def acts(method: Method) -> bool:
    """Whether a method, or one that it calls, may write to the database, send a message or take a lock.

    Merely looking something up outside SQL, as a filter does with a session's token, does not count.
    """
    effects = summaries(method.owner.index).of(method)
    if effects.locks and any(_EXCLUDES.fullmatch(each.name) for each in tree.find(code_of(method), tree.Invoke)):
        return True
    return bool(effects.tables or effects.unread or effects.sends)


def code_of(method: Method) -> tuple[tree.Method, ...]:
    """A method and those that it calls."""
    return tuple(each.declaration for each, _ in summaries(method.owner.index).reach([method], surely=True))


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
    if not summaries(m.environment.classes).program.is_harmless(method.owner, method.declaration.name):
        return False
    message = f"{method} is declared harmless: it is taken to pass every call on unchanged"
    m.note(
        "harmless-method", message, 'take it out of the manifest\'s "harmless" to have it read', method.declaration.span
    )
    return True


def harmless_hint(method: Method) -> str:
    return account.harmless_hint(str(method))
