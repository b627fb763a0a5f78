"""The few relations among inputs and initial rows that make a violation happen.

With the schedule and the set of initial rows fixed, the model's own path through the formula gives literals that are
enough. The solver then drops those that the others, or a valid initial database, make unnecessary.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from invcheck_ir import build
from invcheck_ir.expr import Expr, Op, Var
from invcheck_ir.schema import Table, references_to
from invcheck_ir.show import show
from invcheck_ir.trace import Conditions
from invcheck_smt.explain.implicant import implicant
from invcheck_smt.explain.phrases import as_expr, equal_groups, naming, relations
from invcheck_smt.relational.tables import Row
from invcheck_smt.relational.unknowns import Unknown
from invcheck_smt.runs.run import Run
from invcheck_smt.solver.model import Model
from invcheck_smt.solver.solver import Solver, UndecidedError
from invcheck_smt.solver.terms import Kind, Term, descend


def find_conditions(
    run: Run, model: Model, tables: Collection[str], background: Sequence[Term], goal: Term, solver: Solver
) -> Conditions:
    """`background` is what every run satisfies, and `goal` what makes this one a violation. It clears the solver."""
    rows = [row for table in sorted(tables) for row in run.initial.rows(table) if model.holds(row.present)]
    unknowns = [*run.ledger.unknowns, *(each for row in rows for each in run.initial.unknowns(row.slot))]
    names = _names(unknowns)
    solver.clear()
    solver.add(*background, ~goal)
    fixed = {each for each in solver.variables if each not in names and run.terms.definition(each) is None}
    literals = implicant([goal], model, fixed)
    support = _variables(literals)
    # The cells of rows that are not there stay free, since the model's values need not suit other inputs.
    absent = (row for table in tables for row in run.initial.rows(table) if row not in rows)
    idle = _names([each for row in absent for each in run.initial.unknowns(row.slot)])
    solver.add(
        *(v.eq(run.terms.const(model[v], v.sort)) for v in list(solver.variables) if v in fixed and v not in idle)
    )
    literals.sort(key=_worth)
    try:
        if checked := not solver.possible(*literals):
            literals = solver.minimal_core(literals)
    except UndecidedError:
        checked = False

    def is_free(unknown: Unknown) -> bool:
        return support.isdisjoint((unknown.cell.value, unknown.cell.null))

    numbers: Counter[str] = Counter()
    free_cells = set()
    for row in rows:
        table = row.slot.table
        for column, unknown in zip(table.columns, run.initial.unknowns(row.slot), strict=True):
            if is_free(unknown) and column.name not in _linking_columns(run, table):
                free_cells.add((table.name, numbers[table.name], column.name))
        numbers[table.name] += 1
    free_inputs = frozenset(
        (request, each.variable.name)
        for request, (functionality, inputs) in enumerate(zip(run.functionalities, run.inputs, strict=True))
        for each in functionality.inputs
        if inputs.value(each.variable).value not in support
    )
    return Conditions(
        relations(literals[::-1], names), free_inputs, frozenset(free_cells), _exclusion(run, rows, literals), checked
    )


def _names(unknowns: Sequence[Unknown]) -> dict[Term, Expr]:
    names: dict[Term, Expr] = {}
    seen: Counter[str] = Counter()
    for each in unknowns:
        seen[each.label] += 1
        label = each.label if seen[each.label] == 1 else f"{each.label} ({seen[each.label]})"
        names |= naming(label, each.type, each.cell.value, each.cell.null)
    return names


def _variables(literals: Sequence[Term]) -> set[Term]:
    return {term for term in descend(literals, set()) if term.kind is Kind.VAR}


def _worth(literal: Term) -> tuple[bool, int]:
    """Long literals are dropped first, and equalities of two values last."""
    return literal.kind is Kind.EQ, -len(_variables([literal]))


def _linking_columns(run: Run, table: Table) -> set[str]:
    """Keys and references are never free, since they tie the rows together."""
    referred = (key.parent_columns for _, key in references_to(run.system.schema, table.name))
    return {
        column
        for columns in (table.primary_key, *referred, *(k.columns for k in table.foreign_keys))
        for column in columns
    }


def _exclusion(run: Run, rows: Sequence[Row], literals: Sequence[Term]) -> str:
    """A rule against initial rows that relate as these must. Empty if they need only be joined."""
    aliases = {}
    for row in rows:  # Tables of two services may have one name.
        name = row.slot.table.sql_name
        namesakes = [each for each in rows if each.slot.table.sql_name == name]
        aliases[row] = name + f"_{namesakes.index(row) + 1}" * (len(namesakes) > 1)
    owners: dict[Term, Row] = {}
    names: dict[Term, Expr] = {}
    for row in rows:
        for column, each in zip(row.slot.table.columns, run.initial.unknowns(row.slot), strict=True):
            found = naming(f"{aliases[row]}.{column.name}", each.type, each.cell.value, each.cell.null)
            names |= found
            owners |= dict.fromkeys(found, row)
    groups, others = equal_groups(literals)
    joins = [[member for member in group if member in owners] for group in groups]
    for group, cells in zip(groups, joins, strict=True):
        names |= {member: names[cells[0]] for member in group if cells and member not in owners}
        owners |= {member: owners[cells[0]] for member in group if cells and member not in owners}
    claims = [literal for literal in others if _variables([literal]) <= names.keys()]
    if all(
        literal.kind is Kind.NOT and literal.args[0].kind is Kind.VAR and not isinstance(names[literal.args[0]], Var)
        for literal in claims
    ):
        return ""
    used = [
        row
        for row in rows
        if any(owners[each] == row for each in _variables(claims).union(*(j for j in joins if len(j) > 1)))
    ]
    where = [build.apply(Op.EQ, names[cells[0]], names[other]) for cells in joins for other in cells[1:]]
    where += _distinct(used, names)
    ranges = ", ".join(f"{row.slot.table.name} {aliases[row]}" for row in used)
    plain = all(aliases[row] == row.slot.table.name for row in used)
    denial = build.not_(build.and_(*(as_expr(literal, names) for literal in claims)))
    condition = show(as_expr(~claims[0], names) if len(claims) == 1 else denial)
    rule = f"WHERE {show(build.and_(*where))} THEN {condition}" if where else condition
    return rule if plain else f"FOR {ranges} {rule}"


def _distinct(rows: Sequence[Row], names: dict[Term, Expr]) -> Iterator[Expr]:
    for one, other in combinations(rows, 2):
        if one.slot.table is other.slot.table and (key := one.slot.table.primary_key):
            yield build.or_(*(build.apply(Op.NE, names[one(c).value], names[other(c).value]) for c in key))
