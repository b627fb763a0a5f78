"""Spring's expression language, as far as keys and conditions use it.

An expression is respelt as Java and run by the interpreter. One that does not parse gives an unknown value, so that a
violation which depends on it names it.
"""

import re
from collections.abc import Mapping

from invcheck_ir.source import UnreadableError
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import Cell, Object, Slot, Unknown, Value, class_scope, string
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse_expression

MODELS = Models(packages="org.springframework")
_DISCOVERERS = (
    "DefaultParameterNameDiscoverer StandardReflectionParameterNameDiscoverer LocalVariableTableParameterNameDiscoverer"
)
_WORDS = {"and": "&&", "or": "||", "not": "!", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_TOKEN = re.compile(
    r"'(?P<text>(?:[^']|'')*)'"
    r"|T\((?P<type>[\w.]+)\)"
    r"|(?:#root\.|(?<![\w.#]))(?P<root>methodName|method\.name|args|targetClass|target)\b"
    r"|#(?P<variable>\w+)"
    r"|(?<![\w.])(?P<word>and|or|not|eq|ne|lt|le|gt|ge)\b"
    r"|(?P<safe>\?\.)|(?P<list>\{)|\}"
)


def variables_of(call: Call, method: Method) -> dict[str, Value]:
    """What the expressions in a method's annotations can name."""
    variables: dict[str, Value] = {
        "methodName": string(method.declaration.name),
        "args": Array.of(call.m, tree.OBJECT, method.owner, call.arguments),
        "target": call.receiver,
        "targetClass": java.class_object(call.m, call.kind),
    }
    for index, (parameter, argument) in enumerate(zip(method.declaration.parameters, call.arguments, strict=False)):
        typed = java.coerce(call.m, argument, parameter.type, method.owner)
        variables |= dict.fromkeys((parameter.name, f"p{index}", f"a{index}"), typed)
    return variables


def evaluate(m: Machine, text: str, variables: Mapping[str, Value], context: JavaClass) -> Value:
    unknown = Unknown(f"the expression {text}", m.span, nullable=False)
    try:
        expression = parse_expression(_TOKEN.sub(_as_java, text), m.span)
    except UnreadableError:
        return unknown
    lower_case = {each.name for each in tree.find(expression, tree.Name) if not each.name[0].isupper()}
    used = lower_case - {each.partition(".")[0] for each in re.findall(r"T\(([\w.]+)", text)} - {"java"}
    names_bean = isinstance(expression, tree.Annotation)
    if names_bean or not used <= {f"${name}" for name in variables}:
        return unknown
    scope = class_scope(context)
    for name in sorted(used):
        java.declare(m, scope, name, tree.TypeName("var"), variables[name[1:]])
    return java.evaluate(m, expression, scope)


def _as_java(token: re.Match[str]) -> str:
    if token["text"] is not None:
        return '"' + token["text"].replace("''", "'").replace("\\", "\\\\").replace('"', '\\"') + '"'
    if name := token["variable"] or token["root"]:
        return "$" + name.replace("method.name", "methodName")
    if token["word"]:
        return _WORDS[token["word"]]
    return token["type"] or {"?.": ".", "{": "java.util.List.of(", "}": ")"}[token[0]]


# Aspects that take a lock parse the key in its annotation themselves.


class _Parser(Object):
    kind = "SpelExpressionParser"


class _Expression(Object):
    kind = "SpelExpression"

    def __init__(self, text: str) -> None:
        self.text = text


class _Discoverer(Object):
    kind = "ParameterNameDiscoverer"


class _Context(Object):
    kind = "StandardEvaluationContext"

    def __init__(self) -> None:
        self.variables = Slot[Mapping[str, Cell]]({})


@MODELS.static("SpelExpressionParser", "new")
def _new_parser(call: Call) -> Value:
    return _Parser()


@MODELS.method("SpelExpressionParser", "parseExpression/1 parseRaw")
def _parse(call: Call, parser: _Parser) -> Value:
    return _Expression(call.constant(0))


@MODELS.static("StandardEvaluationContext MethodBasedEvaluationContext", "new")
def _new_context(call: Call) -> Value:
    """Its root object is not followed, so an expression that uses it is an unknown value."""
    m, context = call.m, _Context()
    if call.kind == "MethodBasedEvaluationContext":
        names, arguments = (java.entries_of(m, each) for each in (_parameter_names(call, call[1]), call[2]))
        for index, ((_, name), (_, value)) in enumerate(zip(names, arguments, strict=False)):
            spellings = call.known(java.text_of(m, name)), f"p{index}", f"a{index}"
            m.store(context.variables, {**context.variables.content, **dict.fromkeys(spellings, Cell(value))})
    return context


@MODELS.static(_DISCOVERERS, "new")
def _new_discoverer(call: Call) -> Value:
    return _Discoverer()


@MODELS.method("ParameterNameDiscoverer", "getParameterNames")
def _discover(call: Call, discoverer: _Discoverer) -> Value:
    return _parameter_names(call, call[0])


def _parameter_names(call: Call, method: Value) -> Value:
    return java.invoke(call.m, method, "getParameterNames")


@MODELS.method("StandardEvaluationContext", "setVariable")
def _set_variable(call: Call, context: _Context) -> None:
    m, name = call.m, call.constant(0)
    m.store(context.variables, {name: Cell(), **context.variables.content})
    m.write(context.variables.content[name], call[1])


@MODELS.method("SpelExpression", "getValue/1 getValue/2")
def _get_value(call: Call, expression: _Expression) -> Value:
    m, context = call.m, call[0]
    if not isinstance(context, _Context):
        raise UnmodelledError
    variables = {name: m.read(cell) for name, cell in context.variables.content.items()}
    value = evaluate(m, expression.text, variables, m.context)
    as_text = len(call.arguments) == 2 and call[1] is java.class_object(m, "String")
    return string(java.text_of(m, value)) if as_text else value
