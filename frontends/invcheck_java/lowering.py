"""Turns an entry point into a functionality."""

from collections.abc import Mapping, Sequence
from functools import partial

from invcheck_ir.build import and_
from invcheck_ir.expr import FALSE, TRUE
from invcheck_ir.gaps import Gap
from invcheck_ir.program import Body, Choose, Functionality, instructions
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_java.entries.entry import Entry, request_of
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.calls import TooDeepError
from invcheck_java.interpreter.state.machine import Environment, Machine
from invcheck_java.interpreter.state.values import Scope, Value, class_scope, default_value
from invcheck_java.interpreter.statements import LANGUAGE
from invcheck_java.interpreter.symbols import Request, Symbols
from invcheck_java.limits import TooLargeError
from invcheck_java.syntax import tree


def lower(entry: Entry, environment: Environment) -> Functionality:
    if entry.problem:
        return Functionality(
            entry.name, entry.name, (), (), entry.span, gaps=(Gap(entry.problem, None, passable=False),)
        )
    m = _interpret(entry, environment, frozenset())
    request = request_of(m)
    body = java.finish(m, (each.variable.name for each in request.inputs))
    _note_unknowns(m, body)
    functionality = Functionality(
        entry.name,
        entry.parts[0].declaration.name,
        tuple(dict.fromkeys(request.inputs)),
        body,
        entry.span,
        and_(*request.domains),
        entry.redeliverable,
        tuple(m.gaps),
        m.coverage.complete,
        tuple(m.assumptions),
        tuple(m.warnings),
    )
    for extension in environment.extensions:
        functionality = extension.finish(m, functionality)
    return functionality


def _interpret(entry: Entry, environment: Environment, bounded: frozenset[Method]) -> Machine:
    """Recursion is unfolded in full where it ends. Where it does not, the work starts again with it as a loop."""
    m = Machine(environment, LANGUAGE, entry.parts[0], bounded)
    try:
        _run_parts(m, entry, entry.parts, {}, request_of(m))
    except TooDeepError as error:
        return _interpret(entry, environment, bounded | {error.method})
    except (TooLargeError, RecursionError) as error:
        if m.recursive:
            return _interpret(entry, environment, bounded | m.recursive)
        reason = error if isinstance(error, TooLargeError) else "its expressions or lambdas are nested too deeply"
        message = f"{entry.name} is too large once its calls are inlined and its loops unrolled: {reason}"
        hint = 'lower --rows or --loop, or list a method that does not matter under "harmless" in the manifest'
        m.gap(UnreadableError(Diagnostic("too-large", message, entry.span, hint)), passable=False)
        m.terms.body.clear()
    return m


def _note_unknowns(m: Machine, body: Body) -> None:
    chosen = {each.label for each in instructions(body) if isinstance(each, Choose)}
    for label, span in m.unknowns.items():
        if any(each.startswith(label) for each in chosen):
            m.note("unknown-value", f"{label} may have any value", "a violation may rest on one it never has", span)


def _run_parts(
    m: Machine, entry: Entry, parts: Sequence[Method], earlier: Mapping[str, Value], request: Request
) -> None:
    part = parts[0]
    scope = class_scope(part.owner)

    def argument(parameter: tree.Variable) -> Value:
        if parameter.name in earlier:
            return earlier[parameter.name]
        return entry.argument(m, parameter, Symbols(m, part.owner, (parameter.name,), request))

    def run() -> None:
        try:
            arguments = list(map(argument, part.declaration.parameters))
            if entry.run:
                entry.run(m, arguments)
            else:
                scope.this = None if part.static else java.component_of(m, part.owner)
                java.call_method(m, part, scope.this, arguments, scope)
        except UnreadableError as error:
            m.gap(error)

    m.terms.span = part.declaration.span
    java.complete(m, run)
    if parts[1:] and m.guard != FALSE:
        rest = partial(_run_parts, m, entry, parts[1:], {**earlier, **_last_values(m, part, scope)}, request)
        m.terms.span = parts[1].declaration.span
        java.send(m, parts[1].declaration.name, rest, next_part=True)


def _last_values(m: Machine, part: Method, scope: Scope) -> dict[str, Value]:
    """What a part's parameters and top-level variables hold at its end: zero, false or null if never reached."""
    statements = part.declaration.body.statements if part.declaration.body else ()
    values = {each.name: default_value(each.type) for each in statements if isinstance(each, tree.Variable)}
    for name, local in scope.variables.items():
        values[name] = m.merge((*local.cell.content, (TRUE, default_value(local.type))))
    return values
