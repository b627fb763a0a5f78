"""A fork that imports the slowest libraries while this process imports the rest, and then does what needs them.

Imports are most of a small run, and one process can use only one core for them. Only the command starts a companion.
"""

import os
import pickle
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from typing import NoReturn, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Chore = Callable[[], object]


class _Line:
    """One end of two pipes. Pickle remembers what has gone through, so a large argument is sent only once."""

    def __init__(self, incoming: int, outgoing: int, other_process: int) -> None:
        self.other_process = other_process
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")
        self._pickler = pickle.Pickler(self._outgoing)
        self.receive = pickle.Unpickler(self._incoming).load

    def send(self, message: object) -> None:
        self._pickler.dump(message)
        self._outgoing.flush()

    def close(self) -> None:
        self._incoming.close()
        with suppress(BrokenPipeError):
            self._outgoing.close()


_lines: dict[int, _Line] = {}  # By the process that is served: a worker must not use its parent's.


def start(*chores: Chore) -> None:
    """It begins with the first chore. A call waits until the chore is done."""
    try:
        requests, replies, parent = os.pipe(), os.pipe(), os.getpid()
        child = os.fork()
    except OSError:  # Then this process does it all.
        return
    if not child:
        os.close(requests[1])
        os.close(replies[0])
        _serve(_Line(requests[0], replies[1], parent), chores)
    os.close(requests[0])
    os.close(replies[1])
    _lines[parent] = _Line(replies[0], requests[1], child)


def begin_next_chore() -> None:
    if line := _lines.get(os.getpid()):
        with suppress(BrokenPipeError):  # The next call finds it gone.
            line.send(None)


def dismiss() -> bool:
    """Returns whether there was one."""
    if line := _lines.pop(os.getpid(), None):
        with suppress(ProcessLookupError, ChildProcessError):  # Where SIGCHLD is ignored, it leaves no trace.
            os.kill(line.other_process, signal.SIGKILL)
            os.waitpid(line.other_process, 0)
        line.close()
    return line is not None


def delegated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a pure function, whose arguments and result are not changed afterwards.

    The companion runs it, if there is one. Whatever fails there is done again here, and raises here.
    """

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if line := _lines.get(os.getpid()):
            try:
                line.send((call, arguments, named))
                result: Result = line.receive()
                return result
            except BaseException as error:
                dismiss()  # Its answer may yet come, and be taken for the next call's.
                if not isinstance(error, Exception):
                    raise
        return function(*arguments, **named)

    return call


def _serve(line: _Line, chores: Iterable[Chore]) -> NoReturn:
    """Until anything goes wrong, be it Ctrl-C or the end of the other process."""
    try:
        for chore in chores:
            chore()
            for function, arguments, named in iter(line.receive, None):
                line.send(function(*arguments, **named))
    finally:
        os._exit(0)
