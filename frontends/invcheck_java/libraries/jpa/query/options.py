"""What a lock mode and hints ask of a query. Each hint is modelled, known to be harmless, or a gap."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from invcheck_java.libraries.jpa.context.database import NO_LOCK, Database, Lock
from invcheck_java.libraries.jpa.metamodel.marks import Mark

# The ends of hints' names, which may be those of the libraries' constants for them, with nothing but the letters.
_HARMLESS = re.compile(
    ".*(fetchsize|timeout|comment|distinctthrough|cacheregion|cachemode|retrievemode|storemode|graph|graphhint|lockscope"
    "|callable|nativespaces|querydatabase|queryplancacheable)"
)


@dataclass(frozen=True)
class Options:
    lock: Lock = NO_LOCK
    read_only: bool = False  # Changes to the entities that it loads are never written.
    flush_mode: str = ""  # Empty for that of the persistence context.
    cached: bool = False
    graph: tuple[str, ...] = ()  # The paths of the associations to fetch.
    unmodelled: tuple[str, ...] = ()  # The names of other hints.

    def locking(self, mode: str) -> Options:
        return replace(self, lock=replace(self.lock, mode=mode))

    def hinted(self, name: str, value: str) -> Options:
        letters, is_on = re.sub("[^a-z]", "", name.lower()), value.lower() != "false"
        if letters.endswith("locktimeout"):
            timeout = "-2" if "SKIP_LOCKED" in value else "0" if "NO_WAIT" in value else value
            return replace(self, lock=replace(self.lock, timeout=timeout))
        if letters.endswith("readonly"):
            return replace(self, read_only=is_on)
        if letters.endswith("flushmode"):
            return replace(self, flush_mode=value.upper().rpartition(".")[2])
        if _HARMLESS.fullmatch(letters):
            return self
        if letters.endswith("cacheable"):
            return replace(self, cached=is_on)
        return replace(self, unmodelled=(*self.unmodelled, name))

    def with_hints(self, hints: list[Mark]) -> Options:
        options = self
        for hint in hints:
            options = options.hinted(hint.text("name"), hint.text("value"))
        return options

    def mind(self, database: Database) -> None:
        """Record a gap for what is not modelled."""
        settings = database.settings
        messages = [f"the hint {name} is not modelled" for name in self.unmodelled]
        if self.cached and settings and settings.caches != "NONE":
            messages.append("the query cache may answer with old results, and is not modelled")
        for message in messages:
            database.m.gap(database.unreadable("unsupported-query", message))
