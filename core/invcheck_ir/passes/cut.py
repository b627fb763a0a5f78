"""Cuts a functionality into local transactions, where the decomposition requires it."""

from collections import defaultdict
from dataclasses import replace

from invcheck_ir.build import and_, const, if_
from invcheck_ir.expr import FALSE, Expr, Select, Var
from invcheck_ir.gaps import Gap
from invcheck_ir.guards import Guards
from invcheck_ir.program import Body, Cut, End, Execute, Functionality, Instruction, Let, Send
from invcheck_ir.schema import Schema
from invcheck_ir.source import Diagnostic
from invcheck_ir.values import Type
from invcheck_ir.walk import tables_in


def cut_transactions(functionality: Functionality, schema: Schema) -> Functionality:
    """Commit wherever the next statement on a connection touches another service's tables."""
    gaps = list(functionality.gaps)
    body = _cut(functionality.body, schema, Guards(), gaps)
    return replace(functionality, body=body, gaps=tuple(dict.fromkeys(gaps)))


def _cut(body: Body, schema: Schema, guards: Guards, gaps: list[Gap]) -> Body:
    result: list[Instruction] = []
    visits: dict[int, list[tuple[Expr, str]]] = defaultdict(list)  # The guard and service of each earlier statement.
    for instruction in body:
        match instruction:
            case Let(target, value) if target.type is Type.BOOL:
                guards.define(target, value)
            case Send():
                instruction = replace(instruction, body=_cut(instruction.body, schema, guards, gaps))
            case Execute() if tables := tables_in(instruction.sql.statement):
                service = schema[tables[0]].service
                if any(schema[table].service != service for table in tables):
                    gaps.append(_straddling(instruction, tables, schema))
                result += _leave_other_service(instruction, service, visits[instruction.connection], guards)
                visits[instruction.connection].append((instruction.guard, service))
        result.append(instruction)
    return tuple(result)


def _leave_other_service(
    execute: Execute, service: str, visits: list[tuple[Expr, str]], guards: Guards
) -> list[Instruction]:
    candidates = []  # The statements that can be the last to have run, latest first.
    for guard, visited in reversed(visits):
        if not guards.exclusive(guard, execute.guard):
            certain = guards.implies(execute.guard, guard)
            candidates.append((const(True) if certain else guard, visited))
            if certain:
                break
    result: list[Instruction] = []
    elsewhere: Expr = FALSE
    for guard, visited in reversed(candidates):
        elsewhere = if_(guard, const(visited != service), elsewhere)
        if elsewhere not in (FALSE, const(True)):
            named = Var(f"{execute.name}.cut{len(result)}", Type.BOOL)
            result.append(Let(named, elsewhere, execute.span))
            elsewhere = named
    if elsewhere == FALSE:
        return []
    crossing = and_(execute.guard, elsewhere)
    return [*result, End(crossing, True, execute.span, execute.connection), Cut(crossing, execute.span)]


def _straddling(execute: Execute, tables: tuple[str, ...], schema: Schema) -> Gap:
    statement = execute.sql.statement
    owners = ", ".join(f"{table} ({schema[table].service})" for table in tables)
    problem = Diagnostic(
        "cross-service-statement",
        f"one statement cannot use the tables of several services: {owners}",
        execute.span,
        "split the statement, or keep these tables in one service",
    )
    return Gap(problem, frozenset() if isinstance(statement, Select) else frozenset({statement.table}))
