"""The local transactions of a functionality, as a reader would list them.

Which statements share a transaction can depend on the path taken. Here two share one unless a commit can fall between.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from invcheck_ir.expr import Expr
from invcheck_ir.footprint import Footprint, statement_footprint, tables_of
from invcheck_ir.guards import Guards
from invcheck_ir.program import Body, End, Execute, Functionality, Isolation, Let, Send
from invcheck_ir.source import Span
from invcheck_ir.system import Service, System
from invcheck_ir.values import Type


@dataclass(frozen=True)
class LocalTransaction:
    handler: str
    service: str
    isolation: Isolation
    span: Span  # Of its first statement.
    reads: tuple[str, ...]
    writes: tuple[str, ...]


@dataclass(eq=False)
class _Draft:
    handler: str
    service: Service
    statements: list[Execute] = field(default_factory=list)
    commits: list[Expr] = field(default_factory=list)  # The guards of those since it began.


def local_transactions(functionality: Functionality, system: System) -> list[LocalTransaction]:
    """The rounds of an unrolled loop are listed once."""
    drafts = list(_drafts(functionality.body, functionality.handler, system, Guards()))
    return list(dict.fromkeys(_finish(draft, system) for draft in drafts))


def _drafts(body: Body, handler: str, system: System, guards: Guards) -> Iterator[_Draft]:
    """Each is yielded when it begins, and goes on growing."""
    current: dict[int, _Draft] = {}  # By connection.
    for instruction in body:
        match instruction:
            case Let(target, value) if target.type is Type.BOOL:
                guards.define(target, value)
            case End(guard, commit=True, connection=connection) if connection in current:
                current[connection].commits.append(guard)
            case Send():
                yield from _drafts(instruction.body, instruction.handler, system, guards)
            case Execute(guard=guard, connection=connection) if service := system.service_of(instruction):
                draft = current.get(connection)
                if not (draft and draft.service is service and all(guards.exclusive(guard, c) for c in draft.commits)):
                    draft = current[connection] = _Draft(handler, service)
                    yield draft
                draft.statements.append(instruction)


def _finish(draft: _Draft, system: System) -> LocalTransaction:
    footprint = Footprint()
    for execute in draft.statements:
        footprint |= statement_footprint(execute.sql.statement, system.schema)
    first = draft.statements[0]
    reads, writes = tuple(tables_of(footprint.reads)), tuple(tables_of(footprint.writes))
    return LocalTransaction(draft.handler, draft.service.name, system.isolation_of(first), first.span, reads, writes)
