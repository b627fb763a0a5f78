"""Tells which lambdas can be handed to unknown code, since it makes no difference whether or when they run."""

import re

from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import expressions, names
from invcheck_java.interpreter.guesses import looks_like_database
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Object, Scope, reaches_database
from invcheck_java.interpreter.unresolved import RUNS_SQL, looks_like_sql
from invcheck_java.syntax import tree

_GETTER = re.compile(r"(get|is)[A-Z]|equals$|toString$")
_MUTATES = re.compile(r"add|put|remove|clear|compute|offer|push|poll|pop|retain|sort|append|set$|getAnd|\w+AndGet")
_MAY_PERSIST = re.compile(r"execute|save|insert|update|persist|merge|commit|rollback|query|send|publish|invoke")


def is_inert(m: Machine, code: tree.Lambda | tree.MethodReference, scope: Scope) -> bool:
    """Whether it runs none of the application's code but getters, and holds nothing that it could change."""
    own = {each.name for each in tree.find(code, tree.Variable)}
    parameters = {each.name for inner in tree.find(code, tree.Lambda) for each in inner.parameters}
    return all(_is_inert(m, each, scope, own, parameters) for each in tree.find(code, tree.Node))


def _is_inert(m: Machine, node: tree.Node, scope: Scope, own: set[str], parameters: set[str]) -> bool:
    match node:
        case tree.Invoke(target, name) | tree.MethodReference(target, name):
            if target is None or name == "new" or RUNS_SQL.fullmatch(name) or _MAY_PERSIST.match(name):
                return False
            if _MUTATES.match(name) and tree.dotted(target) not in parameters:
                return False
            field = re.sub("^set(.)", lambda first: first[1].lower(), name)  # A setter may be generated from it.
            named = m.environment.classes.mentioning(rf"\b({re.escape(name)}|{re.escape(field)})\b")
            return bool(_GETTER.match(name)) or not any(cls.methods_named(name) for cls in named)
        case tree.Name(name) if name not in own:
            if kind := names.named_class(m, node, scope):
                return kind.kind == "enum" if isinstance(kind, JavaClass) else not looks_like_database(kind, scope.cls)
            return names.is_variable(m, name, scope) and _holds_nothing(m, node, scope)
        case tree.New(declared):
            return not isinstance(scope.cls.resolve(declared.name), JavaClass)
        case tree.Assign(_, target) | tree.Step(_, target):
            return tree.dotted(target) in own
        case tree.Literal(str(text)):
            return not looks_like_sql(text)
        case tree.Jump(jump):
            return jump != "throw"
    return not isinstance(node, tree.This | tree.Super | tree.ClassDeclaration)


def _holds_nothing(m: Machine, name: tree.Name, scope: Scope) -> bool:
    value = expressions.evaluate(m, name, scope)
    changeable = any(isinstance(each, Object) and each.mutable for _, each in m.options(value))
    return not changeable and not reaches_database([value])
