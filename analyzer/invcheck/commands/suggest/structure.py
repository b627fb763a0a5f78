"""Remedies that change how requests run: each message once, one request at a time, or within one service."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

from invcheck.commands.suggest.remedy import Case, Edit, Measure, Remedy, tables_used
from invcheck.commands.suggest.variants import Turns, Variant, regroup, rewritten
from invcheck.results import Cause
from invcheck_ir.build import and_, not_, or_
from invcheck_ir.expr import Expr, Var
from invcheck_ir.program import Assume, Body, End, Functionality, Instruction, Let, Send, executions, instructions
from invcheck_ir.trace import Trace
from invcheck_ir.walk import find, tables_in

_KEYS = 6  # The most choices of key that are tried for one violation.


def idempotent_handlers(case: Case) -> Iterator[Remedy]:
    """A handler that records each message's id with its own writes ignores a second delivery, as if none came."""
    for step in (step for step in case.violation.trace.steps if step.duplicate):
        if step.thread.path[-1].duplicate:
            text = (
                f"start {step.handler} by inserting the message's id into a table of {step.service} with that as its "
                "key, in the same local transaction, and stop if it is there"
            )
            handled = (each for each in case.functionalities if step.handler in _handlers(each))
            yield Remedy(
                Measure.IDEMPOTENCE,
                f"Make {step.handler} idempotent",
                (Edit(step.span, text),),
                partial(Variant, case.project, case.project.system, partial(_delivered_once, step.handler)),
                frozenset().union(*(tables_used(each, case.project) for each in handled)),
            )
            return


def turns(case: Case) -> Iterator[Remedy]:
    """For each value of inputs that are equal in the run, and then whatever the inputs."""
    if case.violation.cause is not Cause.INTERLEAVING or len(case.violation.trace.requests) < 2:
        return
    functionalities = sorted(case.functionalities, key=lambda each: each.name)
    names = " and ".join(each.name for each in functionalities)
    tables = frozenset().union(*(tables_used(each, case.project) for each in functionalities))
    for keys in (*_shared_keys(case.violation.trace, functionalities), {each.name: "" for each in functionalities}):
        key = " or ".join(dict.fromkeys(keys.values()))
        edits = (
            Edit(
                each.span,
                f"take a lock {f'on {keys[each.name]} ' * bool(key)}that all instances of all services share, and "
                "release it when the last local transaction has ended",
            )
            for each in functionalities
        )
        yield Remedy(
            Measure.TURNS_BY_KEY if key else Measure.TURNS,
            f"Run {names} one at a time" + f" for each {key}" * bool(key),
            tuple(edits),
            partial(Variant, case.project, case.project.system, turns=keys),
            tables,
        )


def mergers(case: Case) -> Iterator[Remedy]:
    """Of two services and then of all that are involved; first as the code is, then with numbered parts joined."""
    system, monolith = case.project.system, case.monolith
    if monolith is None:
        return
    used = set(tables_in(case.invariant.rule)).union(*(tables_used(e, case.project) for e in case.functionalities))
    involved = [name for name in system.services if any(system.schema[table].service == name for table in used)]
    parted = [each for each in case.functionalities if _next_part(each.body)]
    choices = [*combinations(involved, 2), tuple(involved)]
    for joined, chosen in dict.fromkeys(product(((), tuple(each.name for each in parted)), choices)):
        if len(chosen) < 2 and not joined:
            continue
        groups: dict[str, list[str]] = {}
        for name, table in system.schema.items():
            groups.setdefault(chosen[0] if table.service in chosen else table.service, []).append(name)
        together = ", ".join(table for table in groups[chosen[0]] if table in used)
        titles = [f"keep {together} in one service"] * (len(chosen) > 1)
        titles += [f"run the parts of {' and '.join(joined)} as one method"] * bool(joined)
        edits = [Edit(case.manifest, f"merge the services {' and '.join(chosen)}")] * (len(chosen) > 1)
        edits += [Edit(each.span, "join this and the later parts") for each in parted if joined]
        title = ", and ".join(titles)
        yield Remedy(
            Measure.ONE_SERVICE,
            title[0].upper() + title[1:],
            tuple(edits),
            partial(lambda into, names: regroup(monolith(), into, system, partial(_joined, names)), groups, joined),
            frozenset(groups[chosen[0]]).union(used if joined else ()),
        )


def _handlers(functionality: Functionality) -> set[str]:
    return {functionality.handler, *(e.handler for e in instructions(functionality.body) if isinstance(e, Send))}


def _delivered_once(handler: str, functionality: Functionality) -> Functionality:
    def swap(each: Instruction) -> list[Instruction]:
        return [replace(each, durable=False) if isinstance(each, Send) and each.handler == handler else each]

    changed = rewritten(functionality, swap)
    return replace(changed, redeliverable=False) if changed.handler == handler else changed


def _shared_keys(trace: Trace, functionalities: Sequence[Functionality]) -> Iterator[Turns]:
    """One input of each functionality, with one value in all requests. Those of one name come first."""
    choices = []
    for variables in product(*map(_key_inputs, functionalities)):
        keys = {each.name: variable.name for each, variable in zip(functionalities, variables, strict=True)}
        values = {request.inputs[keys[request.functionality.name]] for request in trace.requests}
        if len(values) == 1 and len({variable.type for variable in variables}) == 1:
            choices.append(keys)
    return islice(sorted(choices, key=lambda keys: len(set(keys.values()))), _KEYS)


def _key_inputs(functionality: Functionality) -> list[Var]:
    """The inputs that reach a statement, in the order in which they first do."""
    sources = {each.variable: [each.variable] for each in functionality.inputs if not each.is_length}
    for each in instructions(functionality.body):
        if isinstance(each, Let):
            sources[each.target] = list({one: None for name in find(each.value, Var) for one in sources.get(name, ())})
    arguments = (name for execute in executions(functionality.body) for name in find(execute.arguments, Var))
    return list(dict.fromkeys(one for name in arguments for one in sources.get(name, ())))[:_KEYS]


def _next_part(body: Body) -> Send | None:
    return body[-1] if body and isinstance(body[-1], Send) and body[-1].next_part else None


def _joined(names: Collection[str], functionality: Functionality) -> Functionality:
    return replace(functionality, body=_one_part(functionality.body)) if functionality.name in names else functionality


def _one_part(body: Body) -> Body:
    """The transaction that a part would commit at its end stays open for the next."""
    send = _next_part(body)
    if send is None:
        return body
    last = max((at for at, each in enumerate(body) if not isinstance(each, End | Let | Send)), default=-1)
    endings = [each for each in body[last + 1 : -1] if isinstance(each, End)]
    kept = [replace(each, guard=and_(each.guard, not_(send.guard))) for each in endings]
    first = [each for at, each in enumerate(body[:-1]) if at <= last or not isinstance(each, End)]
    later = [_only_if(send.guard, each) for each in _one_part(send.body)]
    return (*first, *kept, *later, End(send.guard, True, send.span))


def _only_if(condition: Expr, instruction: Instruction) -> Instruction:
    match instruction:
        case Let():
            return instruction
        case Assume():
            return replace(instruction, condition=or_(not_(condition), instruction.condition))
        case _:
            return replace(instruction, guard=and_(condition, instruction.guard))
