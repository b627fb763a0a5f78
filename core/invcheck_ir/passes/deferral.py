"""What-ifs for a cut: another service's writes go by message, or are undone by a compensation.

A synchronous call needs no pass but `cut`. `deferred` comes before `cut`, since it takes statements out of the caller's
transaction. `compensated` comes after it, since only then does a callee's write commit before its caller fails.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from invcheck_ir.build import and_, const, if_, or_
from invcheck_ir.expr import FALSE, Expr, Select, Var
from invcheck_ir.program import (
    Assume,
    Body,
    Choose,
    Cut,
    End,
    Execute,
    Functionality,
    Instruction,
    Let,
    Send,
    Touch,
    instructions,
    map_operands,
    operands,
)
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Failure, outputs_of
from invcheck_ir.values import Type
from invcheck_ir.walk import find, rewrite, tables_in


class NeedsReplyError(Exception):
    """The caller uses what a write returns, such as a generated key, so that write cannot wait for a message."""

    def __init__(self, write: Execute) -> None:
        self.write = write


def writes_to(body: Body, service: str, schema: Schema) -> list[Execute]:
    """The body's own statements that write a service's tables. Those of its messages are left out."""
    return [each for each in _statements_of(body, service, schema) if not isinstance(each.sql.statement, Select)]


def deferred(functionality: Functionality, service: str, schema: Schema, outbox: bool) -> Functionality:
    """The writes to a service move into a message, which is sent once the caller has committed.

    The caller goes on as if each had changed one row, and still makes the reads that its own work depends on. The
    handler repeats the service's reads and the code's checks on them, and makes the writes that both sides agree on.
    Without an outbox, a crash after the commit loses the message.
    """
    body, prefix = functionality.body, f"{service}:"
    writes = writes_to(body, service, schema)
    fates, lasts = _fates(body, writes, prefix)
    handler = _handler(body, {each.name for each in _statements_of(body, service, schema)}, lasts, prefix)
    sent, span = or_(*lasts.values()), writes[0].span
    send = Send(f"{prefix}message", sent, f"{functionality.handler} in {service}", handler, span)
    caller = [new for each in body for new in (_taken_for_granted(each) if each in writes else [each])]
    ending = [*fates, send] if outbox else [*fates, Cut(sent, span), send]
    whole = _without_unused(_before_next_part(caller, ending), service, schema)
    used = {variable for each in instructions(whole) for variable in find(operands(each), Var)}
    for write in writes:
        if not used.isdisjoint(_cells(write)):
            raise NeedsReplyError(write)
    return replace(functionality, body=whole)


def compensated(
    functionality: Functionality, service: str, schema: Schema, undo: Functionality, arguments: Mapping[Var, Expr]
) -> Functionality:
    """Where a write to the service has committed and the request then fails, a reliable message runs `undo`.

    `arguments` gives each of its inputs a value. The saga's coordinator resumes it after a crash, so none is searched.
    """
    body, prefix = functionality.body, f"{service}:"
    writes = writes_to(body, service, schema)
    fates, lasts = _fates(body, writes, prefix)
    reasons = []
    for write in writes:
        rollbacks = (each.guard for each in body[body.index(write) :] if isinstance(each, End) and not each.commit)
        reasons.append(and_(lasts[write.name], or_(*rollbacks)))
    names = {variable: Var(prefix + variable.name, variable.type) for variable in _defined_in(undo.body)}
    send = Send(
        f"{prefix}undo", or_(*reasons), undo.handler, _renamed(undo.body, {**names, **arguments}, prefix), undo.span
    )
    resumed = [replace(each, crashes=False) if isinstance(each, Cut) else each for each in body]
    return replace(
        functionality,
        body=_before_next_part(resumed, [*fates, send]),
        gaps=(*functionality.gaps, *undo.gaps),
        covered=functionality.covered and undo.covered,
        assumptions=(*functionality.assumptions, *undo.assumptions),
    )


def _statements_of(body: Body, service: str, schema: Schema) -> Iterator[Execute]:
    for each in body:
        if isinstance(each, Execute) and {schema[table].service for table in tables_in(each.sql.statement)} == {
            service
        }:
            yield each


def _fates(body: Body, writes: Sequence[Execute], prefix: str) -> tuple[list[Let], dict[str, Expr]]:
    """By each write's name, whether it runs and its transaction then commits; and the definitions that those use."""
    definitions, lasts = [], {}
    commits: dict[int, Expr] = {}  # For each connection, whether the next `End` that runs is a commit.
    for position, each in reversed(list(enumerate(body))):
        if isinstance(each, End):
            name = Var(f"{prefix}commits{position}", Type.BOOL)
            definitions.append(
                Let(name, if_(each.guard, const(each.commit), commits.get(each.connection, FALSE)), each.span)
            )
            commits[each.connection] = name
        elif isinstance(each, Execute) and each in writes:
            lasts[each.name] = and_(each.guard, commits.get(each.connection, FALSE))
    return definitions, lasts


def _handler(body: Body, moved: set[str], lasts: Mapping[str, Expr], prefix: str) -> Body:
    """A copy of the `moved` statements, with the definitions and the commits around them."""
    names: dict[Var, Expr] = {}
    connections = {each.connection for each in body if isinstance(each, Execute) and each.name in moved}
    copies: list[Instruction] = []
    for each in body:
        if isinstance(each, Execute):
            copied = each.name in moved
        elif isinstance(each, End):
            copied = each.connection in connections
        else:
            copied = isinstance(each, Let | Assume) and any(used in names for used in find(operands(each), Var))
        if copied:
            names |= {variable: Var(prefix + variable.name, variable.type) for variable in _defined_in((each,))}
            (copy,) = _renamed((each,), names, prefix)
            if isinstance(each, Execute) and isinstance(copy, Execute) and each.name in lasts:
                copy = replace(copy, guard=and_(lasts[each.name], copy.guard))
            copies.append(copy)
    return tuple(copies)


def _taken_for_granted(write: Execute) -> list[Instruction]:
    count = if_(write.guard, const(1), const(0))
    return [Let(write.failure, const(int(Failure.NONE)), write.span), Let(write.count, count, write.span)]


def _before_next_part(body: Sequence[Instruction], added: Sequence[Instruction]) -> Body:
    """The message that starts the next numbered part stays last."""
    last = body[-1]
    return (*body[:-1], *added, last) if isinstance(last, Send) and last.next_part else (*body, *added)


def _without_unused(body: Body, service: str, schema: Schema) -> Body:
    """Drops the definitions that nothing uses, and such reads of the service, each of which would be a call."""
    reads = {each.name for each in _statements_of(body, service, schema)}
    used: set[Var] = set()
    kept: list[Instruction] = []
    for each in reversed(body):
        optional = isinstance(each, Let) or (isinstance(each, Execute) and each.name in reads)
        if not optional or not used.isdisjoint(_defined_in((each,))):
            kept.append(each)
            used.update(variable for inner in instructions((each,)) for variable in find(operands(inner), Var))
    return tuple(reversed(kept))


def _cells(execute: Execute) -> list[Var]:
    columns = range(len(outputs_of(execute.sql.statement)))
    return [execute.cell(row, column) for row in range(execute.width) for column in columns]


def _defined_in(body: Body) -> Iterator[Var]:
    for each in instructions(body):
        if isinstance(each, Let | Choose):
            yield each.target
        elif isinstance(each, Execute):
            yield from (each.failure, each.count, *_cells(each))
        elif isinstance(each, Touch):
            yield from (each.found(*read) for read in each.reads)


def _renamed(body: Body, names: Mapping[Var, Expr], prefix: str) -> Body:
    """With `names` in place of the variables, and the prefix before all that it defines."""

    def swap(node: object) -> Expr | None:
        return names.get(node) if isinstance(node, Var) else None

    result: list[Instruction] = []
    for old in body:
        new = map_operands(old, lambda operand: rewrite(operand, swap))
        if isinstance(new, Let | Choose):
            new = replace(new, target=Var(prefix + new.target.name, new.target.type))
        elif isinstance(new, Execute | Touch):
            new = replace(new, name=prefix + new.name)
        elif isinstance(new, Send):
            new = replace(new, name=prefix + new.name, body=_renamed(new.body, names, prefix))
        result.append(new)
    return tuple(result)
