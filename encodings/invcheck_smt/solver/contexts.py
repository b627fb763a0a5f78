"""Z3's contexts, which take SMT-LIB text. Making one costs more than most questions, so used ones are kept."""

import builtins
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


@contextmanager
def _own_library_only() -> Iterator[None]:
    """The z3 package first looks for its library in the current folder, which may be the repository that is analyzed.

    `Z3_LIB_DIRS` is its way of being told where to look instead.
    """
    package = find_spec("z3")
    if package is None or package.origin is None or hasattr(builtins, "Z3_LIB_DIRS"):
        yield
        return
    vars(builtins)["Z3_LIB_DIRS"] = [str(Path(package.origin).with_name("lib"))]
    try:
        yield
    finally:
        del vars(builtins)["Z3_LIB_DIRS"]


with _own_library_only():
    import z3

z3.set_param("ctrl_c", False)  # Z3 would take over the signal, and report it as it does a time-out.

_CORES = "(set-option :produce-unsat-cores true)"
RESET = f"(reset){_CORES}"


class Context:
    def __init__(self) -> None:
        # In a thread, which Ctrl-C does not interrupt: a half-made context fails noisily in its destructor.
        with ThreadPoolExecutor(1) as thread:
            self._context = thread.submit(z3.Context).result()
        self.send(_CORES)

    def close(self) -> None:
        """Free it now, since Python drops a Ctrl-C that arrives during a destructor."""
        self._context.owner = False
        z3.Z3_del_context(self._context.ref())

    def send(self, commands: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), commands))

    def send_long(self, commands: str) -> str:
        """Send a command that Ctrl-C should stop. Python hears no signal inside Z3, so Z3 runs in another thread."""
        with ThreadPoolExecutor(1) as thread:
            reply = thread.submit(self.send, commands)
            try:
                return reply.result()
            finally:
                while not reply.done():  # Z3 forgets an interruption that comes before its search begins.
                    self._context.interrupt()
                    wait([reply], timeout=0.01)


idle: list[Context] = []  # Used, but with nothing in them.


def used() -> Context:
    try:
        return idle.pop()  # In one step, since a Dask worker has several threads.
    except IndexError:
        return Context()
