"""FROM clauses: tables, views, derived tables and joins."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from invcheck_ir.build import and_, not_, null
from invcheck_ir.expr import TRUE, Exists, Expr, Op, Output, Select, Source, UnionAll
from invcheck_ir.schema import Table
from invcheck_sql.expressions import queries, scalars
from invcheck_sql.expressions.functions import compare
from invcheck_sql.expressions.scope import Context, Definition, Relation, Scope, column_of, pick
from invcheck_sql.expressions.shapes import ONE_ROW, derive
from invcheck_sql.syntax.errors import invalid, unknown, unsupported
from invcheck_sql.syntax.tree import name_of, only, parse, quote


def read_from(first: exp.Expr, joins: Sequence[exp.Expr], scope: Scope) -> tuple[tuple[Source, ...], Scope]:
    """The sources, and `scope` with their names in it."""
    joins = (*(first.args.get("joins") or ()), *joins)
    if isinstance(first, exp.Subquery) and not first.alias and isinstance(first.this, exp.Table | exp.Subquery):
        only(first, "this", "joins")  # Dumps put brackets around each join of a view, where they change nothing.
        return read_from(first.this, joins, scope)
    source, relation = _item(first, scope)
    sources, joined = [source], scope.including(relation)
    for join in joins:
        only(join, "this", "on", "using", "side", "kind", "method")
        side, kind, method = (join.text(part).upper() for part in ("side", "kind", "method"))
        plain = kind in ("", "INNER", "OUTER", "CROSS") and method in ("", "NATURAL")
        if not plain or join.this.args.get("joins") or (side in ("RIGHT", "FULL") and len(sources) > 1):
            raise unsupported(quote(join))
        source, relation = _item(join.this, scope)
        shared = [name_of(each) for each in join.args.get("using") or ()]
        if method:
            shared = [each.name for each in joined.columns if pick(relation.columns, each.name)]
        joined, on = _join_using(joined, relation, shared, keeps_right=side == "RIGHT")
        if join.args.get("on"):
            on = scalars.condition(join.args["on"], joined)
        if side == "FULL":
            if shared or scope.context.mysql:
                raise unsupported(quote(join))
            source, joined = _full_join(sources[0], source, on, joined.relations[-2:], scope)
            sources = [source]
        elif side == "RIGHT":
            sources = [source, replace(sources[0], on=on, outer=True)]
        else:
            sources.append(replace(source, on=on, outer=side == "LEFT"))
    return tuple(sources), joined


def table_named(node: exp.Expr, context: Context) -> Table:
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
        raise unsupported(f"{quote(node)} as a table")
    only(node, "this", "db", "catalog", "alias", "joins", "only", "hints")
    if name_of(node) in context.catalog.views:
        raise unsupported(f"this use of the view '{node.name}'")
    # In a rule the qualifier is a service. In a statement it is a schema, and tables are known by their names alone.
    return context.catalog.table(name_of(node), node.db if context.in_rule else context.service)


def with_definitions(node: exp.Expr, scope: Scope) -> Scope:
    """`scope` with the queries that the node's WITH names."""
    clause = node.args.get("with_")
    if clause:
        only(clause, "expressions")
        for each in clause.expressions:
            only(each, "this", "alias", "materialized")
            if not isinstance(each.this, exp.Query):
                raise unsupported("a write inside WITH")
            definition = Definition(each.this, _column_names(each), scope)
            scope = replace(scope, definitions={**scope.definitions, each.alias.lower(): definition})
    return scope


def _item(node: exp.Expr, scope: Scope) -> tuple[Source, Relation]:
    """`scope` has none of the item's neighbours in it."""
    context = scope.context
    name = node.alias.lower() or (name_of(node) if isinstance(node, exp.Table) else "subquery")
    columns = _column_names(node)
    if isinstance(node, exp.Subquery):
        only(node, "this", "alias", "joins")
        query = queries.query(node.this, scope)
    elif isinstance(node, exp.Table) and (definition := _definition(node, scope)):
        only(node, "this", "db", "alias", "joins")
        query, columns = queries.query(definition.query, definition.scope), columns or definition.columns
    elif isinstance(node, exp.Table) and name_of(node) == "dual":
        query = ONE_ROW
    else:
        table, alias = table_named(node, context), context.fresh_alias(name)
        if columns:
            raise unsupported("renaming the columns of a table")
        return Source(alias, table.name), Relation.of(table, name, alias, context)
    source, outputs = derive(query, name, context, columns)
    return source, Relation(name, outputs)


def _definition(node: exp.Table, scope: Scope) -> Definition | None:
    name, context = name_of(node), scope.context
    if name in scope.definitions and not node.db:
        return scope.definitions[name]
    if view := context.catalog.views.get(name):
        return Definition(parse(view.query, context.dialect), view.columns, Scope(context))
    return None


def _column_names(node: exp.Expr) -> tuple[str, ...]:
    return tuple(name.lower() for name in node.alias_column_names)


def _full_join(left: Source, right: Source, on: Expr, sides: Sequence[Relation], scope: Scope) -> tuple[Source, Scope]:
    """One derived table: the left join, and then the rows on the right that have no partner."""
    ours, theirs = sides
    matched = Select((*ours.columns, *theirs.columns), (left, replace(right, on=on, outer=True)))
    blanks = (Output(each.name, null(each.value.type)) for each in ours.columns)
    alone = Select((*blanks, *theirs.columns), (right,), not_(Exists(replace(ONE_ROW, sources=(left,), where=on))))
    source, columns = derive(UnionAll((matched, alone)), "joined", scope.context)
    scope = scope.including(Relation(ours.name, columns[: len(ours.columns)]))
    return source, scope.including(Relation(theirs.name, columns[len(ours.columns) :]))


def _join_using(left: Scope, right: Relation, shared: Sequence[str], *, keeps_right: bool) -> tuple[Scope, Expr]:
    """The scope of a join, in which each shared column shows once and first, and the test that those are equal."""
    joined, on, merged = left.including(right), and_(TRUE), []
    if len(set(shared)) < len(shared):
        raise invalid("a join names one column twice")
    for name in shared:
        ours, theirs = pick(left.columns, name), column_of(right, name)
        if ours is None:
            raise unknown("column", name, (each.name for each in left.columns), "the left side of the join")
        on = and_(on, compare(left.context, Op.EQ, ours, theirs))
        merged.append(Output(name, theirs if keeps_right else ours))
    return replace(joined, columns=(*merged, *(each for each in joined.columns if each.name not in shared))), on
