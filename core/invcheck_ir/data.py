"""Dataclasses that cost little to define, and to make.

`dataclass` compiles six methods for each class at import, which for all of ours takes longer than a small analysis.
These compile only `__init__`, when the first instance is made. Only the type checker holds a class frozen, since a
check at run time would triple the cost of an instance. `fields`, `replace` and `asdict` work as for any dataclass.
"""

import operator
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum
from functools import partial
from typing import Any, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


class Symbol(Enum):
    """An enum whose members are often hashed, which `Enum` does in Python."""

    __hash__ = object.__hash__


@overload
def frozen(cls: Class, /) -> Class: ...
@overload
def frozen(*, eq: bool = True, order: bool = False, kw_only: bool = False) -> Callable[[Class], Class]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type | None = None, /, *, eq: bool = True, order: bool = False, kw_only: bool = False) -> Any:
    """Like `dataclass(frozen=True)`."""
    if cls is None:
        return partial(frozen, eq=eq, order=order, kw_only=kw_only)
    _define(cls, kw_only)
    if eq:
        key = _key(cls)
        _add(cls, __hash__=lambda self: hash(key(self)), __eq__=_comparison(operator.eq, key))
        for name in ("__lt__", "__le__", "__gt__", "__ge__") if order else ():
            setattr(cls, name, _comparison(getattr(operator, name), key))
    return cls


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable(cls: Class) -> Class:
    """Like `dataclass(eq=False)`: an instance equals only itself."""
    _define(cls, kw_only=False)
    return cls


def hashed_once(cls: Class) -> Class:
    """For a frozen class whose instances are large, and are keys."""
    hash_afresh: Any = cls.__hash__

    def kept_hash(self: Any) -> Any:
        if self._hash is None:
            self._hash = hash_afresh(self)
        return self._hash

    def state(self: object) -> dict[str, object]:
        return vars(self) | {"_hash": None}  # Another process hashes text in another way.

    for name, value in {"_hash": None, "__hash__": kept_hash, "__getstate__": state}.items():
        setattr(cls, name, value)
    return cls


def _define(cls: Any, kw_only: bool) -> None:
    def first_init(self: object, /, *arguments: object, **named: object) -> None:
        cls.__init__ = _compile_init(cls)
        cls.__init__(self, *arguments, **named)

    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would work out a signature to put there.
    dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)
    _add(cls, __init__=first_init, __repr__=_repr)


def _add(cls: type, **methods: Callable[..., object]) -> None:
    """Those that the class does not define itself."""
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])


def _compile_init(cls: type) -> Any:
    scope: dict[str, Any] = {"MISSING": MISSING}
    positional, named, body = ["_self"], ["*"], []
    for each in fields(cls):
        parameter = value = name = each.name
        if each.default is not MISSING:
            scope[f"_{name}"], parameter = each.default, f"{name}=_{name}"
        elif each.default_factory is not MISSING:
            scope[f"_{name}"], parameter = each.default_factory, f"{name}=MISSING"
            value = f"_{name}() if {name} is MISSING else {name}"
        (named if each.kw_only else positional).append(parameter)
        body.append(f"_self.{name} = {value}")
    exec(f"def __init__({', '.join(positional + named * (len(named) > 1))}): {'; '.join(body) or 'pass'}", scope)
    scope["__init__"].__qualname__ = f"{cls.__qualname__}.__init__"
    return scope["__init__"]


def _key(cls: type) -> Callable[[object], object]:
    compared = [each.name for each in fields(cls) if each.compare]
    return operator.attrgetter(*compared) if compared else type


def _comparison(compare: Callable[[Any, Any], bool], key: Callable[[object], object]) -> Callable[..., object]:
    return lambda self, other: compare(key(self), key(other)) if type(self) is type(other) else NotImplemented


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
