"""Digests of data by its content, the same in every process."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from operator import attrgetter
from typing import Any

from invcheck_ir.program import Functionality
from invcheck_ir.source import Span
from invcheck_ir.system import Rule, System

_LARGE = frozenset((Functionality, Rule, System))  # They are in many keys, so each is digested once.
_Reading = tuple[Callable[[Any], object], Callable[[Any], Iterable[object]] | None]  # A word for a value; its parts.


class Digester:
    def __init__(self, places: bool) -> None:
        """Without `places`, spans are left out, as is all else that does not count towards equality."""
        self._places = places
        self._readings: dict[type, _Reading] = {}
        self._known: dict[int, tuple[object, str]] = {}  # The object is held so that its id stays its own.

    def digest(self, root: object) -> str:
        if id(root) in self._known:
            return self._known[id(root)][1]
        words: list[object] = []
        pending = [root]
        while pending:
            kind = type(node := pending.pop())
            if kind is str:
                words.append(node)
            elif kind in _LARGE and node is not root:
                words.append(self.digest(node))
            else:
                word, parts = self._readings.get(kind) or self._readings.setdefault(kind, self._reading(kind))
                words.append((word(node),))
                if parts:
                    pending += parts(node)
        digest = hashlib.sha256(ascii(words).encode()).hexdigest()
        if type(root) in _LARGE:
            self.learn(root, digest)
        return digest

    def learn(self, root: object, digest: str) -> None:
        self._known[id(root)] = root, digest

    def _reading(self, kind: type) -> _Reading:
        if kind is Span and not self._places:
            return lambda _: "", None
        if issubclass(kind, Enum):
            return attrgetter("_name_"), None
        if is_dataclass(kind):
            names = [each.name for each in fields(kind) if each.compare or self._places]
            return lambda _: kind.__name__, lambda node: [getattr(node, name) for name in names]
        if issubclass(kind, Mapping):
            return len, lambda node: node.items()
        if issubclass(kind, frozenset):
            return len, lambda node: sorted(node, key=repr)
        return (len, iter) if issubclass(kind, tuple | list) else (repr, None)
