"""Why a formula is true in a model, as plain comparisons of the values that the solver was free to pick."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction

from invcheck_smt.solver.model import Model
from invcheck_smt.solver.terms import Kind, Sort, Term, descend


@dataclass(frozen=True)
class Linear:
    """A sum of terms with their factors; the key None stands for 1."""

    factors: dict[Term | None, Fraction]

    @staticmethod
    def of(term: Term, scale: Fraction = Fraction(1)) -> "Linear":
        if term.kind is Kind.CONST:
            return Linear({None: term.value * scale})
        if term.kind is Kind.TO_REAL:
            return Linear.of(term.args[0], scale)
        if term.kind is Kind.MUL and term.args[0].kind is Kind.CONST:
            return Linear.of(term.args[1], scale * term.args[0].value)
        if term.kind is Kind.DIVIDE and term.args[1].kind is Kind.CONST and term.args[1].value:
            return Linear.of(term.args[0], scale / term.args[1].value)
        if term.kind is not Kind.ADD:
            return Linear({term: scale})
        total: dict[Term | None, Fraction] = {}
        for part in term.args:
            for key, factor in Linear.of(part, scale).factors.items():
                total[key] = total.get(key, 0) + factor
        return Linear({key: factor for key, factor in total.items() if factor})


def implicant(roots: Iterable[Term], model: Model, fixed: Collection[Term]) -> list[Term]:
    """Literals with no choice left in them that make the roots true, given the model's values of `fixed`."""
    walk = _Walk(model, fixed)
    for root in roots:
        walk.justify(root)
    walk.finish()
    return list(walk.literals)


class _Walk:
    def __init__(self, model: Model, fixed: Collection[Term]) -> None:
        self.literals: dict[Term, None] = {}
        self._model = model
        self._fixed = fixed
        self._pending: list[Term] = []
        self._justified: set[Term] = set()
        self._plain: dict[Term, Term] = {}
        self._settled: dict[Term, bool] = {}
        self._scanned: set[Term] = set()

    def justify(self, condition: Term) -> None:
        if condition not in self._justified and not self._is_settled(condition):
            self._justified.add(condition)
            self._pending.append(condition)

    def finish(self) -> None:
        for condition in self._pending:
            for reason in self._reasons(condition):
                self.justify(reason)

    def _reasons(self, condition: Term) -> Iterable[Term]:
        model, truth = self._model, self._model.holds(condition)
        match condition.kind:
            case Kind.AND | Kind.OR if truth == (condition.kind is Kind.OR):
                deciding = [arg for arg in condition.args if model.holds(arg) == truth]
                return [next((arg for arg in deciding if arg in self._justified), deciding[0])]
            case Kind.AND | Kind.OR | Kind.NOT:
                return condition.args
            case Kind.ITE:
                return condition.args[0], condition.args[1 if model.holds(condition.args[0]) else 2]
            case Kind.VAR if definition := condition.terms.definition(condition):
                return [definition]
            case _:
                atom = _tidy(self._rebuild(condition))
                if atom.kind is not Kind.CONST:
                    self.literals[atom if truth else ~atom] = None
                return ()

    def _is_settled(self, condition: Term) -> bool:
        """Whether what is fixed decides it alone."""
        for term in descend([condition], self._scanned):
            settled = [self._settled[arg] for arg in term.args]
            self._settled[term] = term in self._fixed if term.kind is Kind.VAR else all(settled)
            if term.kind in (Kind.AND, Kind.OR):
                decisive = term.kind is Kind.OR
                self._settled[term] |= any(self._settled[a] and self._model.holds(a) == decisive for a in term.args)
        return self._settled[condition]

    def _simple(self, term: Term) -> Term:
        """The value that the term has along the model's choices, which are themselves justified."""
        passed = []
        while term not in self._plain:
            passed.append(term)
            if term.kind is Kind.ITE:
                self.justify(term.args[0])
                term = term.args[1 if self._model.holds(term.args[0]) else 2]
            elif term.kind is Kind.VAR and (definition := term.terms.definition(term)):
                term = definition
            elif term in self._fixed or term.sort is Sort.BOOL:
                self.justify(term) if term.sort is Sort.BOOL else None
                self._plain[term] = term.terms.const(self._model[term], term.sort)
            else:
                self._plain[term] = self._rebuild(term)
        self._plain.update(dict.fromkeys(passed, self._plain[term]))
        return self._plain[term]

    def _rebuild(self, term: Term) -> Term:
        args = [self._simple(arg) for arg in term.args]
        if not args:
            return term
        if term.kind is Kind.CALL:
            return term.terms.call(term.value, term.sort, *args)
        if term.kind is Kind.EQ:
            return args[0].eq(args[1])
        if term.kind is Kind.LT:
            return args[0].lt(args[1])
        return args[0] * args[1] if term.kind is Kind.MUL else term.terms.make(term.kind, term.sort, *args)


def _tidy(atom: Term) -> Term:
    """A comparison of numbers, with what cancels taken out and nothing negative on either side."""
    if atom.kind not in (Kind.EQ, Kind.LT) or atom.args[0].sort is Sort.TEXT:
        return atom
    terms = atom.terms
    factors = Linear.of(atom.args[0] - atom.args[1]).factors
    sides: tuple[list[Term], list[Term]] = ([], [])
    for term, factor in factors.items():
        if term is not None:
            sides[factor < 0].append(term * _number(atom, abs(factor)))
    constant = factors.get(None, Fraction(0))
    at = 0 if not sides[0] else 1 if not sides[1] else int(constant < 0)
    sides[at].append(_number(atom, -constant if at else constant))
    left, right = terms.sum(sides[0]), terms.sum(sides[1])
    return left.eq(right) if atom.kind is Kind.EQ else left.lt(right)


def _number(near: Term, value: Fraction) -> Term:
    return near.terms.const(int(value) if value.denominator == 1 else value)
