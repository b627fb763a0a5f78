"""MERGE, and writes inside WITH, as several statements of the IR.

A later stage takes the rows of an earlier one as parameters: their number, and then each cell. So it sees exactly
what that stage found, whatever others commit in between. That is how PostgreSQL runs both: a MERGE decides from its
snapshot which rows match, and so two of them can both insert.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from invcheck_ir.expr import Select
from invcheck_ir.statements import Stage, Statement, outputs_of
from invcheck_ir.values import Type
from invcheck_ir.walk import tables_in
from invcheck_sql.expressions.scope import Context, Scope
from invcheck_sql.syntax.errors import unsupported
from invcheck_sql.syntax.tree import PARAMETER, bare_name, name_of, only

_CLAUSE = "#clause"  # In the rows that a MERGE begins with, the position of the WHEN that applies.
_WRITES = (exp.Insert, exp.Update, exp.Delete)


def has_stages(node: exp.Expr) -> bool:
    clause = node.args.get("with_")
    return isinstance(node, exp.Merge) or bool(clause and any(isinstance(e.this, _WRITES) for e in clause.expressions))


class Stages:
    def __init__(
        self, context: Context, read: Callable[[exp.Expr, Scope], Statement], width: Callable[[Statement], int]
    ) -> None:
        self._context, self._read, self._width = context, read, width
        self._parameters: list[Type | None] = list(context.parameters)
        self._stages: list[Stage] = []

    def of(self, node: exp.Expr) -> list[Stage]:
        if isinstance(node, exp.Merge):
            self._merge(node)
        else:
            self._writes_in_with(node.copy())
        return self._stages

    def _add(self, node: exp.Expr, counts: bool) -> list[exp.Query]:
        """Add a stage, and give a query for each row that it may return."""
        context = replace(self._context, parameters=tuple(self._parameters), aliases=set(), collations={})
        statement = self._read(node, Scope(context))
        outputs = outputs_of(statement)
        self._stages.append(Stage(statement, counts))
        count, rows = self._parameter(Type.INT), list[exp.Query]()
        for row in range(self._width(statement) if outputs else 0):
            cells = [exp.Alias(this=self._parameter(each.value.type), alias=_name(each.name)) for each in outputs]
            present = exp.GT(this=count.copy(), expression=exp.Literal.number(row))
            rows.append(exp.Select(expressions=cells, where=exp.Where(this=present)))
        return rows

    def _parameter(self, kind: Type) -> exp.Expr:
        self._parameters.append(kind)
        return exp.Column(this=_name(f"{PARAMETER}{len(self._parameters) - 1}"))

    def _writes_in_with(self, node: exp.Expr) -> None:
        clause, earlier = node.args["with_"], list[exp.Expr]()
        only(clause, "expressions")
        for definition in clause.expressions:
            if isinstance(definition.this, _WRITES):
                write = definition.this.copy()
                write.set("with_", exp.With(expressions=[each.copy() for each in earlier]) if earlier else None)
                rows = self._add(write, counts=False)
                if not rows:
                    continue
                definition.set("this", reduce(_union, rows))
            earlier.append(definition)
        node.set("with_", exp.With(expressions=earlier) if earlier else None)
        self._add(node, counts=True)
        written: set[str] = set()
        for statement in (stage.statement for stage in self._stages):
            if not written.isdisjoint(tables_in(statement)):  # It would not see the earlier write.
                raise unsupported("using a table that an earlier part of the same WITH writes")
            written |= set() if isinstance(statement, Select) else {statement.table}

    def _merge(self, node: exp.Merge) -> None:
        only(node, "this", "using", "on", "whens", "with_")
        target, source, on = node.this, _as_query(node.args["using"]), node.args["on"]
        clauses, alias = node.args["whens"].expressions, source.alias_or_name
        choice = exp.Case(ifs=[self._applies(each, at, target, on) for at, each in enumerate(clauses)])
        everything = exp.Column(this=exp.Star(), table=_name(alias))
        first = exp.Select(expressions=[everything, exp.Alias(this=choice, alias=_name(_CLAUSE))])
        first.set("from_", exp.From(this=source.copy()))
        first.set("with_", node.args.get("with_"))
        for row in self._add(first, counts=False):
            for at, clause in enumerate(clauses):
                chosen = exp.EQ(this=exp.column(_CLAUSE, alias, quoted=True), expression=exp.Literal.number(at))
                found = exp.Subquery(this=row.copy(), alias=exp.TableAlias(this=_name(alias)))
                if write := _action(clause, target, found, chosen, on):
                    self._add(write, counts=True)

    def _applies(self, clause: exp.Expr, position: int, target: exp.Expr, on: exp.Expr) -> exp.If:
        only(clause, "matched", "condition", "then")
        condition, matched = clause.args.get("condition"), clause.args.get("matched")
        partner = exp.select("1").from_(target.copy()).where(_both(on, condition if matched else None))
        test = exp.Exists(this=partner) if matched else _both(exp.Not(this=exp.Exists(this=partner)), condition)
        return exp.If(this=test, true=exp.Literal.number(position))


def _action(clause: exp.Expr, target: exp.Expr, row: exp.Expr, chosen: exp.Expr, on: exp.Expr) -> exp.Expr | None:
    """What one WHEN does for one row of the source. A row that was changed meanwhile is tested again."""
    then = clause.args["then"]
    if isinstance(then, exp.Insert):
        only(then, "this", "expression")
        values: Sequence[exp.Expr] = then.expression.expressions if isinstance(then.expression, exp.Tuple) else ()
        columns = [_name(name_of(each)) for each in then.this.expressions] if isinstance(then.this, exp.Tuple) else []
        table = exp.Table(this=target.this.copy())
        query = exp.Select(expressions=[each.copy() for each in values], where=exp.Where(this=chosen))
        query.set("from_", exp.From(this=row))
        return exp.Insert(this=exp.Schema(this=table, expressions=columns), expression=query)
    where = exp.Where(this=_both(_both(chosen, on), clause.args.get("condition")))
    if isinstance(then, exp.Update):
        only(then, "expressions")
        assignments = [each.copy() for each in then.expressions]
        return exp.Update(this=target.copy(), expressions=assignments, from_=exp.From(this=row), where=where)
    if bare_name(then) == "delete":
        return exp.Delete(this=target.copy(), using=[row], where=where)
    if bare_name(then) != "do nothing":
        raise unsupported("this action of MERGE")
    return None


def _as_query(source: exp.Expr) -> exp.Expr:
    """Rows given by VALUES, as the query that gives the same."""
    values = source.this if isinstance(source, exp.Subquery) else source
    if not isinstance(values, exp.Values):
        return source
    rows: list[exp.Query] = [
        exp.Select(expressions=[each.copy() for each in row.expressions]) for row in values.expressions
    ]
    return exp.Subquery(this=reduce(_union, rows), alias=source.args.get("alias"))


def _union(left: exp.Query, right: exp.Query) -> exp.Query:
    return exp.Union(this=left, expression=right, distinct=False)


def _both(first: exp.Expr, second: exp.Expr | None) -> exp.Expr:
    return (
        exp.And(this=exp.Paren(this=first.copy()), expression=exp.Paren(this=second.copy())) if second else first.copy()
    )


def _name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)
