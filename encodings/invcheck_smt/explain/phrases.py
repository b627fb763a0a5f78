"""Literals in the user's words."""

from collections.abc import Mapping, Sequence

from invcheck_ir import build
from invcheck_ir.expr import Apply, Const, Expr, Op, Var
from invcheck_ir.show import show
from invcheck_ir.values import Type
from invcheck_smt.solver.terms import Kind, Sort, Term, descend

_TYPES = {Sort.BOOL: Type.BOOL, Sort.INT: Type.INT, Sort.REAL: Type.DECIMAL, Sort.TEXT: Type.TEXT}
_OPERATORS = {Kind.ADD: Op.ADD, Kind.MUL: Op.MUL, Kind.DIVIDE: Op.DIVIDE, Kind.DIV: Op.QUOTIENT, Kind.FLOOR: Op.FLOOR}
_MIRROR = {Op.EQ: Op.EQ, Op.NE: Op.NE, Op.LT: Op.GT, Op.GE: Op.LE}


def as_expr(term: Term, names: Mapping[Term, Expr]) -> Expr:
    """`names` has an expression for each variable."""
    if term.kind is Kind.VAR:
        return names[term]
    if term.kind is Kind.CONST:
        return Const(term.value, _TYPES[term.sort])
    negated = term.kind is Kind.NOT
    atom = term.args[0] if negated else term
    if atom.kind in (Kind.EQ, Kind.LT):
        op = {Kind.EQ: (Op.EQ, Op.NE), Kind.LT: (Op.LT, Op.GE)}[atom.kind][negated]
        left, right = (as_expr(arg, names) for arg in atom.args)
        if isinstance(left, Const):
            left, op, right = right, _MIRROR[op], left
        return Apply(
            op,
            (left, build.cast(right, left.type) if isinstance(right, Const) and left.type.temporal else right),
            Type.BOOL,
        )
    args = tuple(as_expr(arg, names) for arg in term.args)
    match term.kind:
        case Kind.NOT:
            return build.not_(args[0])
        case Kind.TO_REAL:
            return args[0]
        case Kind.IS_INT:
            return build.apply(Op.EQ, args[0], build.apply(Op.FLOOR, args[0]))
        case Kind.CALL:
            op, _, target = term.value
            return build.apply(op, build.cast(args[0], target)) if op is Op.IS_NULL else Apply(op, args, target)
        case _:
            return Apply(_OPERATORS[term.kind], args, _TYPES[term.sort])


def equal_groups(literals: Sequence[Term]) -> tuple[list[list[Term]], list[Term]]:
    """The variables that the literals make equal, and the literals that say anything else."""
    groups: list[list[Term]] = []
    others = []
    for literal in literals:
        sides = [arg.args[0] if arg.kind is Kind.TO_REAL else arg for arg in literal.args]
        if literal.kind is Kind.EQ and all(side.kind is Kind.VAR for side in sides):
            joined = [group for group in groups if any(side in group for side in sides)]
            groups = [group for group in groups if group not in joined]
            groups.append(list(dict.fromkeys([*(member for group in joined for member in group), *sides])))
        else:
            others.append(literal)
    return groups, others


def relations(literals: Sequence[Term], names: Mapping[Term, Expr]) -> tuple[str, ...]:
    """Equalities come first, in chains, with the variables in the order of `names`."""
    groups, others = equal_groups(literals)
    # A value that is compared is not NULL, which goes without saying.
    compared = {each for each in descend(literals, set()) if each.kind is Kind.VAR and isinstance(names[each], Var)}
    implied = {build.not_(build.apply(Op.IS_NULL, names[each])) for each in compared}
    others = [literal for literal in others if as_expr(literal, names) not in implied]
    chains = (" = ".join(show(name) for variable, name in names.items() if variable in group) for group in groups)
    return tuple(dict.fromkeys([*chains, *(show(as_expr(literal, names)) for literal in others)]))


def naming(label: str, kind: Type, value: Term, null: Term) -> dict[Term, Expr]:
    names: dict[Term, Expr] = {value: Var(label, kind)}
    return names | {null: build.apply(Op.IS_NULL, names[value])} if null.kind is Kind.VAR else names
