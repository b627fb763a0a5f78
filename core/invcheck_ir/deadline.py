"""A time limit that long computations heed, in whichever process or thread they run.

No signal is needed: the interpreter and the encoder call `check` as they go, and the solver is given what is
`remaining`. The limit belongs to a block of code, as a `decimal` context does.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_END: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """The limit has passed. Like Ctrl-C it is no `Exception`, so that no handler of errors takes it for one."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Give the block this many seconds, or fewer if an enclosing block ends sooner."""
    with afresh(min(seconds, remaining())):
        yield


@contextmanager
def afresh(seconds: float) -> Iterator[None]:
    """Give the block this many seconds, whatever the enclosing blocks have left."""
    token = _END.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _END.reset(token)


def remaining() -> float:
    return max(0.0, _END.get() - time.monotonic())


def check() -> None:
    if time.monotonic() >= _END.get():
        raise OutOfTime
