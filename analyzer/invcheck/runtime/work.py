"""A piece of work, and what becomes of it wherever it runs.

Work is frozen data, so it can be sent to another process. Whatever goes wrong with one piece, a crash or a time limit,
comes back as a `Failure` of that piece alone.
"""

import io
import pickle
import threading
import traceback
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from invcheck_ir import deadline
from invcheck_ir.program import Functionality

Result = TypeVar("Result", covariant=True)


class Work(Protocol[Result]):
    @property
    def label(self) -> str:
        """What the progress line says while it runs."""

    def perform(self) -> Result: ...


class Stop(Enum):
    """Why a piece of work has no result."""

    PUT_OFF = "it was not begun in time"
    LATE = "it ran past its time limit"
    LOST = "its worker was lost"
    CRASHED = "invcheck crashed on it"


@dataclass(frozen=True)
class Failure:
    stop: Stop
    trace: str = ""  # Of a crash.

    @property
    def for_lack_of_time(self) -> bool:
        return self.stop in (Stop.PUT_OFF, Stop.LATE)


class Shared:
    """A large object that many pieces of work refer to. A worker unpacks it once, and keeps what it caches."""


def attempt(work: Work[Result], seconds: float) -> Result | Failure:
    try:
        with deadline.afresh(seconds):
            return work.perform()
    except deadline.OutOfTime:
        return Failure(Stop.LATE)
    except Exception:
        return Failure(Stop.CRASHED, traceback.format_exc())


def attempt_packed(packed: bytes, seconds: float) -> Any:
    """What a worker calls."""
    return attempt(pickle.loads(packed), seconds)


class Packer:
    """Pickles work. Each functionality and each `Shared` object is pickled only once."""

    def __init__(self) -> None:
        self._packed: dict[int, tuple[object, bytes]] = {}  # The object is held so that its id stays its own.

    def pack(self, work: Work[Any]) -> bytes:
        reduce_large = self._reduce_large

        class Pickler(pickle.Pickler):
            def reducer_override(self, part: object) -> Any:
                return reduce_large(part) if isinstance(part, Shared | Functionality) else NotImplemented

        file = io.BytesIO()
        Pickler(file).dump(work)
        return file.getvalue()

    def _reduce_large(self, part: object) -> tuple[object, tuple[bytes]]:
        if id(part) not in self._packed:
            self._packed[id(part)] = part, pickle.dumps(part)
        return _unpack, (self._packed[id(part)][1],)


def _unpack(packed: bytes) -> object:
    return _unpacked_for(threading.get_ident(), packed)


@lru_cache(maxsize=128)
def _unpacked_for(thread: int, packed: bytes) -> object:
    """A Dask worker runs work in several threads, which must not share formulas."""
    return pickle.loads(packed)
