"""Z3's C library, of which SMT-LIB text needs only a few calls.

Its Python package is slow to import, and would load a `libz3` from the current folder, which may hold analyzed code.
"""

import ctypes
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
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
        """Ctrl-C stops it, if this thread takes Ctrl-C."""
        if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
            return self.send(commands)
        with _watch(os.getpid()).over(self._handle):
            return self.send(commands)

    def _checked(self, reply: bytes) -> str:
        if _Z3.Z3_get_error_code(self._handle):
            raise RuntimeError(f"Z3 refused a command: {reply.decode()}")
        return reply.decode()


class _Watch:
    """Python runs no signal handler until Z3 returns, so a thread hears of Ctrl-C and makes it return."""

    def __init__(self) -> None:
        self._signals, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._lock = threading.Lock()  # Keeps a context from being deleted while it is interrupted.
        self._handle: int | None = None
        self._others = -1  # Where an event loop of the caller's hears of signals.
        threading.Thread(target=self._listen, daemon=True).start()

    @contextmanager
    def over(self, handle: int) -> Iterator[None]:
        self._others = signal.set_wakeup_fd(self._bell.fileno())
        try:
            self._handle = handle
            yield
        finally:
            with self._lock:
                self._handle = None
            signal.set_wakeup_fd(self._others)

    def _listen(self) -> None:
        while numbers := self._signals.recv(64):
            with suppress(OSError):
                os.write(self._others, numbers)
            while signal.SIGINT in numbers and self._interrupt():
                time.sleep(0.01)  # Z3 forgets an interruption that comes before its search begins.

    def _interrupt(self) -> bool:
        with self._lock:
            if self._handle is not None:
                _Z3.Z3_interrupt(self._handle)
            return self._handle is not None


@cache
def _watch(process: int) -> _Watch:
    """A fork has none of its parent's threads."""
    return _Watch()
