"""Z3's C library, of which SMT-LIB text needs only a few calls.

Its Python package is slow to import, and would load a `libz3` from the current folder, which may hold analyzed code.
"""

import ctypes
import signal
import sys
import threading
from ctypes import c_char_p, c_int, c_void_p
from importlib.util import find_spec
from pathlib import Path


def _load() -> ctypes.CDLL:
    package = find_spec("z3")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("z3-solver is not installed")
    suffix = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    library = ctypes.CDLL(str(Path(package.origin).with_name("lib") / f"libz3.{suffix}"))
    for function, arguments, result in (
        (library.Z3_global_param_set, (c_char_p, c_char_p), None),
        (library.Z3_mk_context_rc, (c_void_p,), c_void_p),
        (library.Z3_del_context, (c_void_p,), None),
        (library.Z3_set_error_handler, (c_void_p, c_void_p), None),
        (library.Z3_get_error_code, (c_void_p,), c_int),
        (library.Z3_eval_smtlib2_string, (c_void_p, c_char_p), c_char_p),
        (library.Z3_interrupt, (c_void_p,), None),
    ):
        function.argtypes, function.restype = arguments, result
    library.Z3_global_param_set(b"ctrl_c", b"false")  # Z3 would report Ctrl-C as it does a time-out.
    return library


_Z3 = _load()


class Context:
    def __init__(self) -> None:
        self._handle = _Z3.Z3_mk_context_rc(None)
        _Z3.Z3_set_error_handler(self._handle, None)

    def close(self) -> None:
        _Z3.Z3_del_context(self._handle)

    def send(self, commands: str) -> str:
        return self._checked(_Z3.Z3_eval_smtlib2_string(self._handle, commands.encode()))

    def send_long(self, commands: str) -> str:
        """In a thread of its own, if this one must be free to take Ctrl-C."""
        if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
            return self.send(commands)
        replies: list[bytes] = []
        done = threading.Event()

        def ask() -> None:
            replies.append(_Z3.Z3_eval_smtlib2_string(self._handle, commands.encode()))
            done.set()

        thread = threading.Thread(target=ask)
        try:
            thread.start()
            done.wait()
        finally:
            while thread.is_alive() and not done.is_set():
                _Z3.Z3_interrupt(self._handle)
                done.wait(0.01)
        return self._checked(replies[0])

    def _checked(self, reply: bytes) -> str:
        if _Z3.Z3_get_error_code(self._handle):
            raise RuntimeError(f"Z3 refused a command: {reply.decode()}")
        return reply.decode()
