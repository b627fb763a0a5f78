"""What a method or a call may do, at most."""

from __future__ import annotations

from dataclasses import dataclass

from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.syntax import tree


@dataclass(frozen=True)
class Effects:
    tables: frozenset[str] = frozenset()  # The tables that it is seen to write, in lower case.
    unread: bool = False  # It holds code that may write any other table too.
    throws: bool = False
    sends: bool = False  # It publishes a message or an event.
    locks: bool = False
    calls_out: bool = False  # It calls another process.

    @property
    def writes(self) -> frozenset[str] | None:
        """The tables that it may write, or None for any."""
        return None if self.unread else self.tables


@dataclass(frozen=True)
class Site:
    """A call to a method that has no body in the application."""

    caller: JavaClass
    receiver: Kind  # The declared type of the object, or the class that a static call names.
    name: str
    arguments: tuple[tree.Expression, ...]
    declaration: Method | None  # The abstract method, if the application declares one.
