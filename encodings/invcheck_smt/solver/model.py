"""The value of any term, given values for the variables."""

from collections.abc import Mapping

from invcheck_smt.solver.terms import AND, CALL, CONST, ITE, MEANING, OR, VAR, ZERO, Constant, Term, call_value


class Model:
    """A variable that the solver never saw takes its definition's value, or a zero if it has none."""

    def __init__(self, variables: Mapping[Term, Constant]) -> None:
        self.variables = variables
        self._values = dict(variables)
        self._reached: dict[Term, int] = {}  # In a junction, the first operand that may decide it.

    def holds(self, term: Term) -> bool:
        return bool(self[term])

    def number(self, term: Term) -> int:
        return int(self[term])

    def __getitem__(self, root: Term) -> Constant:
        values = self._values
        if root in values:
            return values[root]
        pending = [root]
        started = set()
        while pending:
            term = pending[-1]
            needed = None if term in values else self._settle(term)
            if needed is None:
                pending.pop()
            elif needed in started:  # Definitions form cycles only through values that nothing uses.
                values[term] = ZERO[term.sort]
            else:
                started.add(term)
                pending.append(needed)
        return values[root]

    def _settle(self, term: Term) -> Term | None:
        """Record the term's value, or return the term whose value is needed first."""
        values, kind, args = self._values, term.kind, term.args
        if kind is AND or kind is OR:
            decisive, start = kind is OR, self._reached.get(term, 0)
            for at in range(start, len(args)):
                if values.get(same := args[at], decisive) is decisive:
                    self._reached[term] = at
                    break
        elif kind is ITE:
            if args[0] not in values:
                return args[0]
            same = args[1 if values[args[0]] else 2]
        elif kind is CONST:
            values[term] = term.value
            return None
        elif kind is VAR:
            same = term.terms.definition(term) or term.terms.zero(term.sort)
        else:
            for arg in args:
                if arg not in values:
                    return arg
            given = [values[arg] for arg in args]
            values[term] = call_value(term.value, given, term.sort) if kind is CALL else MEANING[kind](*given)
            return None
        if same not in values:
            return same
        values[term] = values[same]
        return None
