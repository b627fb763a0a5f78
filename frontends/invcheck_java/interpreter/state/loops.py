"""Tells how far loops must be unrolled, from what each round reports of its progress."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial

from invcheck_ir import build
from invcheck_ir.expr import Expr, Op
from invcheck_java.interpreter.state.machine import Machine, Round
from invcheck_java.interpreter.state.values import Entries, Value
from invcheck_java.limits import MOST_ROUNDS


def size_bound(m: Machine, size: Expr, what: str) -> int:
    """The most that a size can be. Where that is not known, runs that go past the loop bound are left out."""
    if (cases := m.terms.values(size, m.guard)) is not None:
        most = max((each for each in cases if isinstance(each, int)), default=0)
        if most > MOST_ROUNDS:
            m.unreadable(f"{what} has more than {MOST_ROUNDS} elements", code="too-large")
        return most
    most = m.settings.loop
    m.assume(m.terms.apply(Op.LE, size, build.const(most)), loop=True)
    m.note("loop-bound", f"{what} has at most {most} elements", "raise the bound with --loop")
    return most


def measure(m: Machine, what: Hashable, remaining: int | Fraction) -> None:
    """Report how far something finite is from its end. A loop runs on, past its bound, while that keeps falling."""
    if m.progress is not None and remaining >= 0:
        m.progress.setdefault(what, remaining)


def pass_over(m: Machine, what: Hashable, index: Expr, size: Expr) -> None:
    """Report the use of an element. A loop runs on, past its bound, while it keeps moving towards either end."""
    if not m.rounds:
        return
    places, sizes = ([value for _, value in m.cases(each) or ()] for each in (index, size))
    for each in m.rounds if places and sizes else ():
        for end, left in enumerate((max(sizes) - min(places), max(places))):
            each.elements_left[what, end] = min(left, each.elements_left.get((what, end), left))


@contextmanager
def new_round(m: Machine) -> Iterator[None]:
    saved, m.rounds = m.rounds, (*m.rounds, Round())
    try:
        yield
    finally:
        m.rounds = saved


def visit_entries(m: Machine, entries: Entries, visit: Callable[[Value], Value | None]) -> None:
    for present, element in entries:
        with new_round(m):
            m.when(present, partial(visit, element))
