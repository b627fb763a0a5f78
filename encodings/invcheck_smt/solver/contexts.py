"""Where a solver gets its Z3 context. Making one costs more than most questions."""

import os
from functools import cache
from threading import Thread

from invcheck_smt.solver.libz3 import Context

_CORES = "(set-option :produce-unsat-cores true)"
RESET = f"(reset){_CORES}"
idle: list[Context] = []  # Used, but with nothing in them.
_untouched: list[Context] = []


def used() -> Context:
    return _take(idle) or new()


def new() -> Context:
    return _take(_untouched) or _make()


@cache
def prepare_solver() -> None:
    """Make the first context in a thread, since Z3 does not hold up Python."""
    thread = Thread(target=lambda: _untouched.append(_make()))
    thread.start()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=thread.join)  # Or the fork might inherit one of Z3's locks, held.


def _make() -> Context:
    context = Context()
    context.send(_CORES)
    return context


def _take(contexts: list[Context]) -> Context | None:
    try:
        return contexts.pop()  # In one step, since a Dask worker has several threads.
    except IndexError:
        return None
