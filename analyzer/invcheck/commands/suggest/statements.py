"""Remedies that change a statement: lock the row that is read, or guard the write by what was read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from invcheck.commands.suggest.remedy import Case, Edit, Measure, Remedy
from invcheck.commands.suggest.variants import Variant, Written, as_written, rewritten
from invcheck_ir.build import and_, apply, conjuncts, const, if_, or_
from invcheck_ir.expr import Apply, ColumnRef, Expr, Lock, LockMode, Op, Parameter, Select, Source
from invcheck_ir.program import Execute, Functionality, Instruction, Let, executions
from invcheck_ir.schema import Schema
from invcheck_ir.show import show
from invcheck_ir.statements import Failure, Sql, Update
from invcheck_ir.values import Type
from invcheck_ir.walk import find, outer_aliases, tables_in
from invcheck_smt.isolation.plan import interleaved_services
from invcheck_smt.questions.cycles import reads_of

_JPA_PACKAGES = ("jakarta.persistence", "javax.persistence")


def locks(case: Case) -> Iterator[Remedy]:
    """For each plain read of the run alone, and then for all of them."""
    system = case.project.system
    interleaved = interleaved_services(system, case.functionalities)
    changes: dict[Written, Select] = {}
    edits: dict[Written, Edit] = {}
    for step, _, execute in case.statements():
        query = execute.sql.statement
        if isinstance(query, Select) and not query.lock and step.service in interleaved:
            lock = _lock_for(query, system.schema)
            if lock:
                before = f"before this query, run SELECT 1 FROM {lock.sources[0].relation} WHERE {show(lock.where)}"
                text = "add FOR UPDATE to this query" if lock.outputs else f"{before} FOR UPDATE"
                text += _in_jpa(case, "load the entity with the lock mode PESSIMISTIC_WRITE")
                changes[as_written(execute)], edits[as_written(execute)] = lock, Edit(execute.span, text)
    for chosen in [[each] for each in changes] + [list(changes)] * (len(changes) > 1):
        picked = {each: changes[each] for each in chosen}
        tables = tables_in(tuple(picked.values()))
        change = partial(rewritten, swap=partial(_with_lock, picked))
        yield Remedy(
            Measure.LOCK,
            f"Lock the row of {' and '.join(tables)} that is read",
            tuple(edits[each] for each in chosen),
            partial(Variant, case.project, system, change),
            frozenset(tables),
        )


def guards(case: Case) -> Iterator[Remedy]:
    """For each UPDATE of a row that the same request has read."""
    statements = list(case.statements())
    for at, (step, _, write) in enumerate(statements):
        update = write.sql.statement
        earlier = (read for before, _, read in statements[:at] if before.thread.request == step.thread.request)
        for read in earlier if isinstance(update, Update) else ():
            if columns := _guardable(read, write):
                names = " and ".join(columns)
                text = f"require {names} to be as read {_where(read, write)}, and throw if no row is changed"
                text += _in_jpa(case, "give the entity a @Version field") * (read.span == write.span)
                change = partial(_with_guard, as_written(read), as_written(write), columns)
                yield Remedy(
                    Measure.GUARD,
                    f"Guard the write to {tables_in(update)[0]} by what was read ({', '.join(columns)})",
                    (Edit(write.span, text),),
                    partial(Variant, case.project, case.project.system, change),
                    frozenset(tables_in(update)),
                )


def versions(case: Case) -> Iterator[Remedy]:
    """For each table, every UPDATE of a row that was read is guarded by all that was read of it.

    A version column refuses at least as much. It is left out where it would come to a single guard.
    """
    by_table: dict[str, dict[Written, tuple[Written, dict[str, int]]]] = {}
    simple = set()
    for functionality in case.functionalities:
        for read, write in combinations(executions(functionality.body), 2):
            if columns := _guardable(read, write, whole_row=True):
                (table,) = tables_in(read.sql.statement)
                by_table.setdefault(table, {})[as_written(write)] = as_written(read), columns
                simple |= {as_written(write)} if columns == _guardable(read, write) else set()
    for table, writes in by_table.items():
        if len(writes) > 1 or simple.isdisjoint(writes):
            text = "require the version that was read, add 1 to it, and throw if no row is changed"
            column = "add a version column, which every UPDATE raises" + _in_jpa(case, "a @Version field")
            yield Remedy(
                Measure.VERSION,
                f"Add a version column to {table}",
                (Edit(case.project.system.schema[table].span, column), *(Edit(span, text) for span, _ in writes)),
                partial(Variant, case.project, case.project.system, partial(_with_guards, writes)),
                frozenset([table]),
            )


def _with_guards(writes: Mapping[Written, tuple[Written, Mapping[str, int]]], each: Functionality) -> Functionality:
    for write, (read, columns) in writes.items():
        each = _with_guard(read, write, columns, each)
    return each


def _in_jpa(case: Case, advice: str) -> str:
    """There the code has no SQL to edit."""
    uses_jpa = any(package in text for text in case.project.sources.values() for package in _JPA_PACKAGES)
    return f" (in JPA, {advice})" * uses_jpa


def _where(read: Execute, write: Execute) -> str:
    if read.span.path != write.span.path:
        return f"at {read.span}"
    return "here" if read.span.line == write.span.line else f"on line {read.span.line}"


def _fixed(conditions: Expr) -> dict[str, Expr]:
    """The columns that a WHERE sets equal to a parameter or a constant."""
    equalities = (each.operands for each in conjuncts(conditions) if isinstance(each, Apply) and each.op is Op.EQ)
    pairs = (pair for operands in equalities for pair in (operands, operands[::-1]))
    return {one.column: other for one, other in pairs if isinstance(one, ColumnRef) and not outer_aliases(other)}


def _lock_for(query: Select, schema: Schema) -> Select | None:
    """The query itself with a lock, or else one with no outputs that locks the row on which its rows hang."""
    source = query.sources[0] if len(query.sources) == 1 else None
    if source and isinstance(source.relation, str) and query.group_by is None and not query.distinct:
        return replace(query, lock=Lock(LockMode.UPDATE, (source.alias,)))
    for read in reads_of(query, schema):
        table, fixed = schema[read.table], _fixed(read.condition)
        owners = [(table, table.primary_key, table.primary_key)]
        owners += [(schema[key.parent], key.parent_columns, key.columns) for key in table.foreign_keys]
        for owner, theirs, mine in owners:
            if mine and fixed.keys() >= set(mine):
                key = (ColumnRef(owner.name, name, owner.column(name).type) for name in theirs)
                where = and_(*(apply(Op.EQ, column, fixed[name]) for column, name in zip(key, mine, strict=True)))
                return Select((), (Source(owner.name, owner.name),), where, lock=Lock(LockMode.UPDATE, (owner.name,)))
    return None


def _with_lock(changes: Mapping[Written, Select], instruction: Instruction) -> Sequence[Instruction]:
    if not isinstance(instruction, Execute) or as_written(instruction) not in changes:
        return [instruction]
    query = changes[as_written(instruction)]
    locking = replace(instruction, sql=replace(instruction.sql, statement=query))
    return [locking] if query.outputs else [replace(locking, name=f"{instruction.name}.lock"), instruction]


def _guardable(read: Execute, write: Execute, whole_row: bool = False) -> dict[str, int]:
    """The columns to compare, each with its place in the result; none unless both are about one row."""
    query, update = read.sql.statement, write.sql.statement
    if not (isinstance(query, Select) and isinstance(update, Update) and read.width == 1):
        return {}
    if tables_in(query) != (update.table,) or query.group_by is not None:
        return {}
    outputs = {each.value.column: at for at, each in enumerate(query.outputs) if isinstance(each.value, ColumnRef)}
    sought, target = (
        {name: [each.arguments[p.index] for p in find(value, Parameter)] for name, value in _fixed(where).items()}
        for each, where in ((read, query.where), (write, update.where))
    )
    if not target or any(name not in outputs and sought.get(name) != value for name, value in target.items()):
        return {}
    others = {name: at for name, at in outputs.items() if name not in target}
    written = {each.column: others[each.column] for each in update.assignments if each.column in others}
    return others if whole_row else written or others


def _with_guard(read: Written, write: Written, columns: Mapping[str, int], each: Functionality) -> Functionality:
    """The write fails if it changes no row, so the code takes the path that it has for a failed statement."""
    reads: list[Execute] = []

    def swap(execute: Instruction) -> Sequence[Instruction]:
        if isinstance(execute, Execute) and as_written(execute) == read:
            reads.append(execute)
        if not (isinstance(execute, Execute) and as_written(execute) == write and reads):
            return [execute]
        update, was_read = execute.sql.statement, apply(Op.GT, reads[-1].count, const(0))
        assert isinstance(update, Update)
        values = [reads[-1].cell(0, at) for at in columns.values()]
        first = len(execute.arguments)
        same = (
            apply(Op.SAME, ColumnRef(update.alias, name, value.type), Parameter(first + at, value.type))
            for at, (name, value) in enumerate(zip(columns, values, strict=True))
        )
        where = and_(update.where, or_(apply(Op.NOT, Parameter(first + len(values), Type.BOOL)), and_(*same)))
        sql = Sql(replace(update, where=where), execute.sql.fragments)
        guarded = replace(
            execute, name=f"{execute.name}.guarded", sql=sql, arguments=(*execute.arguments, *values, was_read)
        )
        refused = and_(execute.guard, was_read, apply(Op.EQ, guarded.count, const(0)))
        kept = [(execute.count, guarded.count)] + [
            (execute.cell(row, at), guarded.cell(row, at))
            for row in range(execute.width)
            for at in range(len(update.returning))
        ]
        failure = Let(execute.failure, if_(refused, const(int(Failure.DATA)), guarded.failure), execute.span)
        return [guarded, failure, *(Let(old, new, execute.span) for old, new in kept)]

    return rewritten(each, swap)
