"""The entries outside SQL during a replay: locks, Redis, caches and shared fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from invcheck.replay.engine import ReplayError
from invcheck_ir.entries import key_text
from invcheck_ir.evaluate import evaluate
from invcheck_ir.program import Touch
from invcheck_ir.trace import Action, Shown
from invcheck_ir.values import Type, Value
from invcheck_ir.witness import Thread

_Address = tuple[str, Value, Value]  # Store, key and member. The member None stands for all that are not listed.


@dataclass(frozen=True)
class _Entry:
    fields: Mapping[tuple[str, Type], Value] = field(default_factory=dict)
    writer: Thread | None = None
    touch: Touch | None = None
    subject: str = ""  # How a report names it.


class Stores:
    def __init__(self) -> None:
        self._entries: dict[_Address, _Entry] = {}

    def touch(self, thread: Thread, touch: Touch, variables: dict[str, Value]) -> Action:
        """Run an instruction, and add what it finds to the thread's variables."""
        key, member = (evaluate(key_text(parts), variables) for parts in (touch.key, touch.member))
        subject = f"{key}" + f" [{member}]" * bool(touch.member)
        own: _Address = touch.store, key, f"[{member}]" if touch.member else ""
        entry = self._entries.get(own) or self._entries.get((touch.store, key, None)) or _Entry()
        found = {name: entry.fields.get(name) for name in touch.reads}
        variables.update((touch.found(*name).name, value) for name, value in found.items())
        if not evaluate(touch.awaits, variables):
            raise ReplayError(f"a request gets past {touch.label} on {subject}, which another holds")

        stored = None
        if evaluate(touch.writes, variables):
            stored = {(name, value.type): evaluate(value, variables) for name, value in touch.fields}
            if touch.sweeps:
                self._entries = {at: each for at, each in self._entries.items() if at[:2] != own[:2]}
            self._entries[(touch.store, key, None) if touch.sweeps else own] = _Entry(stored, thread, touch, subject)
        return Action(
            touch.span,
            f"{touch.label} {subject}",
            _shown(found) if touch.reads else None,
            None if stored is None else _shown(stored),
            entry.writer if touch.reads else None,
        )

    def expire(self, thread: Thread, touch: Touch) -> list[str]:
        """Remove what a thread wrote with this instruction, and return the names of the entries that still held it."""
        return self._remove(thread, lambda written: written is touch)

    def abandon(self, thread: Thread, crashed: bool) -> None:
        """Remove what does not outlive a thread."""
        self._remove(thread, lambda written: written.owned or (crashed and written.leased))

    def _remove(self, thread: Thread, lapses: Callable[[Touch], bool]) -> list[str]:
        entries = self._entries.items()
        lapsed = {at: each for at, each in entries if each.writer == thread and each.touch and lapses(each.touch)}
        self._entries |= dict.fromkeys(lapsed, _Entry())
        return [each.subject for each in lapsed.values()]


def _shown(fields: Mapping[tuple[str, Type], Value]) -> tuple[Shown, ...]:
    return tuple(Shown(name, value, kind) for (name, kind), value in fields.items() if value is not None)
