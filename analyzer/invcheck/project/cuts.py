"""Cuts a functionality between services in the way that the manifest's `cuts` say: by call, message, outbox or saga."""

from collections.abc import Callable
from dataclasses import replace

from invcheck.project.inputs import Inputs
from invcheck.project.manifest import CutSpec
from invcheck_ir.expr import Expr, Var
from invcheck_ir.passes.cut import cut_transactions
from invcheck_ir.passes.deferral import NeedsReplyError, compensated, deferred, writes_to
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_sql import suggest

_MEANINGS = {
    "message": "writes to {} through a message that it sends after its commit",
    "outbox": "writes to {} through a message that its commit puts in an outbox",
    "saga": "is a saga whose step in {} has a compensation, and whose coordinator resumes it after a crash",
}


def cut_as_planned(whole: Functionality, inputs: Inputs, lower: Callable[[str, Span], Functionality]) -> Functionality:
    """`lower` gives the functionality that starts at "Class.method", not yet cut. Raises `InputError`."""
    schema = inputs.system.schema
    plans = []
    for index, spec in enumerate(inputs.manifest.cuts):
        if spec.functionality == whole.name and spec.by != "call":
            span = inputs.document.value("cuts", index)
            if writes_to(whole.body, spec.service, schema):
                plans.append((spec, span))
            else:
                whole = replace(whole, warnings=(*whole.warnings, _nothing_to_cut(spec, span)))
    for spec, span in plans:
        message = f"what if: {whole.name} {_MEANINGS[spec.by].format(spec.service)}"
        assumed = Diagnostic("what-if", message, span, 'take it out of "cuts" to see the code as it is')
        whole = replace(whole, assumptions=(*whole.assumptions, assumed))
        if spec.by != "saga":
            whole = _by_message(whole, spec, span, inputs)
    result = cut_transactions(whole, schema)
    for spec, span in plans:
        if spec.compensation:
            undo = cut_transactions(lower(spec.compensation, span), schema)
            result = compensated(result, spec.service, schema, undo, _arguments(result, undo, span))
    return result


def unknown_names(inputs: Inputs, functionalities: list[str]) -> list[Diagnostic]:
    """A name that is misspelled, or a cut that is listed twice, would otherwise leave a synchronous call."""
    problems, seen = [], set()
    for index, spec in enumerate(inputs.manifest.cuts):
        for key, names in (("functionality", functionalities), ("service", list(inputs.system.services))):
            if (name := getattr(spec, key)) not in names:
                span = inputs.document.value("cuts", index, key)
                problems.append(Diagnostic(f"unknown-{key}", f"there is no {key} '{name}'", span, suggest(name, names)))
        if (spec.functionality, spec.service) in seen:
            message = f"the cut from {spec.functionality} to {spec.service} is listed twice"
            problems.append(Diagnostic("bad-cut", message, inputs.document.value("cuts", index), "keep one of them"))
        seen.add((spec.functionality, spec.service))
    return problems


def _by_message(whole: Functionality, spec: CutSpec, span: Span, inputs: Inputs) -> Functionality:
    try:
        return deferred(whole, spec.service, inputs.system.schema, outbox=spec.by == "outbox")
    except NeedsReplyError as error:
        message = f"{whole.name} uses what its write at {error.write.span} returns, so that write cannot be a message"
        raise InputError(Diagnostic("bad-cut", message, span, 'make this cut a "call" or a "saga"')) from None


def _arguments(caller: Functionality, undo: Functionality, span: Span) -> dict[Var, Expr]:
    """Each parameter takes the caller's input of that name, or the field of an input that has it."""
    inputs = [each for each in caller.inputs if not each.is_length and not each.is_object]
    offered = {str(each.path[-1]): each.variable for each in reversed(inputs)}
    offered |= {each.variable.name: each.variable for each in caller.inputs}
    arguments: dict[Var, Expr] = {}
    for wanted in (each.variable for each in undo.inputs):
        found = offered.get(wanted.name)
        if found is None or found.type is not wanted.type:
            message = f"{caller.name} has no value of the right type for the compensation's parameter '{wanted.name}'"
            hint = f"its inputs are {', '.join(each.variable.name for each in inputs) or 'none'}"
            raise InputError(Diagnostic("bad-cut", message, span, hint))
        arguments[wanted] = found
    return arguments


def _nothing_to_cut(spec: CutSpec, span: Span) -> Diagnostic:
    message = f"{spec.functionality} was not seen to write to {spec.service}, so this cut changes nothing"
    return Diagnostic("idle-cut", message, span, "`invcheck inspect` lists the services that it writes to")
