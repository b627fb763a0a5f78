"""Rules that are valid, and yet likely to check less than their author thinks."""

from collections.abc import Iterator, Sequence

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Aggregate, Apply, ColumnRef, Expr, Fold, Op, Scalar
from invcheck_ir.schema import Schema
from invcheck_ir.show import show
from invcheck_ir.source import Diagnostic
from invcheck_ir.system import Rule
from invcheck_ir.walk import aliases_in, find, outer_aliases
from invcheck_sql.expressions.shapes import at_most_one_row

_PASSES_NULL_ON = (Op.NOT, Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE, Op.ADD, Op.SUB, Op.MUL, Op.CAST)


def rule_warnings(rules: Sequence[Rule], schema: Schema, assumptions: Sequence[Rule] = ()) -> Iterator[Diagnostic]:
    """A rule or assumption that tests a column for NULL shows that the author knows it can be."""
    tested = {column for rule in (*rules, *assumptions) for column in _tested_for_null(rule)}
    for rule in rules:
        yield from _warnings(rule, schema, tested)


def _warnings(rule: Rule, schema: Schema, tested: set[tuple[str, str]]) -> Iterator[Diagnostic]:
    for scalar in dict.fromkeys(find(rule, Scalar)):
        if not at_most_one_row(scalar.query, schema):
            message = f"{show(scalar)} can have several rows; it is then NULL, which breaks nothing"
            yield Diagnostic("several-rows", message, rule.span, "use an aggregate, EXISTS or IN, or select by a key")
    tables = aliases_in(rule)
    selected_by = _columns(rule.where, rule)
    for test in conjuncts(rule.condition):
        # Few expect `qty >= 0` to rule out NULL, but many expect `a = b` to.
        equates = isinstance(test, Apply) and test.op is Op.EQ
        for part in dict.fromkeys(_strict_parts(test)):
            if equates and isinstance(part, ColumnRef):
                table = schema[tables[part.alias]]
                considered = any((table.name, part.column) in each for each in (selected_by, tested))
                if table.column(part.column).nullable and not considered:
                    message = f"{show(part)} can be NULL, and NULL breaks no rule"
                    yield Diagnostic("null-rule", message, rule.span, "if it should, use IS NOT DISTINCT FROM for =")
                    break
            elif equates and isinstance(part, Scalar) and _is_bare_sum(part):
                message = "a SUM over no rows is NULL, and NULL breaks no rule"
                yield Diagnostic("null-rule", message, rule.span, "write COALESCE(SUM(...), 0)")


def _strict_parts(value: Expr) -> Iterator[Expr]:
    """The parts that make `value` NULL when they are."""
    if isinstance(value, Apply) and value.op in _PASSES_NULL_ON:
        for operand in value.operands:
            yield from _strict_parts(operand)
    else:
        yield value


def _is_bare_sum(scalar: Scalar) -> bool:
    output = scalar.query.outputs[0].value
    return isinstance(output, Aggregate) and output.fold is Fold.SUM and bool(outer_aliases(scalar))


def _tested_for_null(rule: Rule) -> set[tuple[str, str]]:
    return _columns(tuple(each for each in find(rule, Apply) if each.op is Op.IS_NULL), rule)


def _columns(root: object, rule: Rule) -> set[tuple[str, str]]:
    tables = aliases_in(rule)
    return {(tables.get(each.alias, ""), each.column) for each in find(root, ColumnRef)}
