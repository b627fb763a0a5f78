"""Remedies that keep the services as they are, and change how one is reached: by call, message, outbox or saga.

The first three are what the manifest's `cuts` would give. A saga needs a compensation, which the application seldom has
yet, so one is worked out: an increment is taken back, and an inserted row is deleted.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from invcheck.commands.suggest.remedy import Case, Edit, Measure, Remedy, tables_used
from invcheck.commands.suggest.variants import Variant
from invcheck.report.data import Json
from invcheck_ir.build import and_, apply, conjuncts, const
from invcheck_ir.expr import Apply, ColumnRef, Expr, Op, Parameter
from invcheck_ir.passes.deferral import Conditions, as_saga, writes_to
from invcheck_ir.program import Body, End, Execute, Functionality
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Assignment, Delete, Insert, Sql, Update
from invcheck_ir.walk import find

_WAYS = {"call": "a synchronous call", "message": "a message after the commit", "outbox": "a message through an outbox"}
_OPPOSITES = {Op.ADD: Op.SUB, Op.SUB: Op.ADD}


def what_ifs(case: Case) -> Iterator[Remedy]:
    """For each service that a request writes to across a cut, from the way that needs the least new code."""
    if case.with_cuts is None:
        return
    schema, planned = case.project.system.schema, case.project.inputs.manifest.written().get("cuts", [])
    for by in (*_WAYS, "saga"):
        for each, service in _cuts(case):
            subject = {"functionality": each.name, "service": service}
            others = [cut for cut in planned if not subject.items() <= cut.items()]
            today = next((cut["by"] for cut in planned if cut not in others), "call")
            tables = frozenset(tables_used(each, case.project))
            if by in _WAYS and by != today:
                cut = subject | {"by": by}
                edit = Edit(case.manifest, f'list this under "cuts": {json.dumps(cut)}')
                title = f"Let {each.name} write to {service} by {_WAYS[by]}"
                yield Remedy(Measure.WHAT_IF, title, (edit,), partial(_recut, case, [*others, cut]), tables)
            elif by == "saga" and today == "call" and (edits := _saga_edits(case, each, service)):
                change = partial(_with_compensation, each.name, service, schema)
                build = partial(Variant, case.project, case.project.system, change)
                yield Remedy(
                    Measure.WHAT_IF, f"Make {each.name} a saga that compensates in {service}", edits, build, tables
                )


def _cuts(case: Case) -> Iterator[tuple[Functionality, str]]:
    """Each functionality that uses several services, with each of those that it writes to."""
    schema = case.project.system.schema
    for each in case.functionalities:
        services = sorted({schema[table].service for table in tables_used(each, case.project)})
        deferred = {cut.service for cut in case.project.inputs.manifest.cuts if cut.functionality == each.name}
        if len(services) > 1:
            yield from ((each, name) for name in services if name in deferred or writes_to(each.body, name, schema))


def _recut(case: Case, cuts: Sequence[Json]) -> Variant:
    assert case.with_cuts
    return Variant(case.with_cuts(cuts), case.project.system)


def _saga_edits(case: Case, functionality: Functionality, service: str) -> tuple[Edit, ...]:
    """Nothing, unless each of its writes to the service can be undone."""
    schema, edits = case.project.system.schema, []
    for write in writes_to(functionality.body, service, schema):
        if (undo := _inverse(write, schema)) is None:
            return ()
        edits.append(Edit(write.span, f"where a later step fails, run a compensation that {undo.sql.text}"))
    cut = {"functionality": functionality.name, "service": service, "by": "saga", "compensation": "Class.method"}
    return *dict.fromkeys(edits), Edit(case.manifest, f'then list it under "cuts": {json.dumps(cut)}')


def _with_compensation(name: str, service: str, schema: Schema, functionality: Functionality) -> Functionality:
    writes = writes_to(functionality.body, service, schema)
    if functionality.name != name or not writes:
        return functionality

    def undo(stranded: Conditions) -> Body:
        steps = (
            replace(step, guard=and_(stranded[write.name], apply(Op.GT, write.count, const(0))))
            for write in reversed(writes)
            if (step := _inverse(write, schema))
        )
        return *steps, End(const(True), True, writes[0].span)

    return as_saga(functionality, service, schema, f"the compensation in {service}", undo)


def _inverse(write: Execute, schema: Schema) -> Execute | None:
    """A statement that undoes this one whatever has happened since. Its text says so in words."""
    statement, undo = write.sql.statement, replace(write, name=f"undo:{write.name}", connection=0, width=0)
    if isinstance(statement, Update) and all(map(_is_increment, statement.assignments)):
        changed = [each.column for each in statement.assignments]
        tests = (
            each for each in conjuncts(statement.where) if all(c.column not in changed for c in find(each, ColumnRef))
        )
        back = tuple(
            Assignment(each.column, replace(value, op=_OPPOSITES[value.op]))
            for each in statement.assignments
            if isinstance(value := each.value, Apply)
        )
        text = f"takes back this change to {statement.table}.{', '.join(changed)}"
        return replace(undo, sql=Sql(Update(statement.table, statement.alias, back, and_(*tests)), (text,)))
    if isinstance(statement, Insert) and len(statement.rows) == 1 and not (statement.source or statement.on_conflict):
        table, arguments = schema[statement.table], list(write.arguments)
        values: dict[str, Expr] = dict(zip(statement.columns, statement.rows[0], strict=True))
        for at, output in enumerate(statement.returning):
            if isinstance(output.value, ColumnRef):
                values[output.value.column] = Parameter(len(arguments), output.value.type)
                arguments.append(write.cell(0, at))
        if table.primary_key and values.keys() >= set(table.primary_key):
            key = (ColumnRef(statement.alias, name, table.column(name).type) for name in table.primary_key)
            delete = Delete(
                table.name, statement.alias, and_(*(apply(Op.EQ, each, values[each.column]) for each in key))
            )
            return replace(undo, sql=Sql(delete, (f"deletes this row of {table.name}",)), arguments=tuple(arguments))
    return None


def _is_increment(assignment: Assignment) -> bool:
    match assignment.value:
        case Apply(Op.ADD | Op.SUB, (ColumnRef(column=column), amount)):
            return column == assignment.column and not any(find(amount, ColumnRef))
        case _:
            return False
