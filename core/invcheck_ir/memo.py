"""Remembers what a pure function of frozen IR returned. Hashing a tree costs as much as walking it, so ids are keys."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_MOST = 20_000  # Entries for one function.
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Neither the arguments nor the result may be changed afterwards."""
    entries: dict[tuple[int, ...], tuple[Result, object]] = {}  # The arguments are held, so their ids stay their own.

    @wraps(function)
    def recall(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if named:
            return function(*arguments, **named)
        key = tuple(map(id, arguments))
        if (entry := entries.get(key)) is None:
            if len(entries) >= _MOST:
                entries.clear()
            entry = entries[key] = function(*arguments, **named), arguments
        return entry[0]

    return recall


def hashed_once(cls: Class) -> Class:
    """Make each instance of a frozen dataclass remember its hash. It pays where instances are large, and are keys."""
    hash_afresh: Any = cls.__hash__

    def kept_hash(self: Any) -> Any:
        if self._hash is None:
            object.__setattr__(self, "_hash", hash_afresh(self))
        return self._hash

    def state(self: object) -> dict[str, object]:
        return vars(self) | {"_hash": None}  # Another process hashes text in another way.

    for name, value in {"_hash": None, "__hash__": kept_hash, "__getstate__": state}.items():
        setattr(cls, name, value)
    return cls
