"""Functionalities as the Java front end lowers them, each made once for as long as the files that it read stand."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from invcheck.project.files import has_suffix
from invcheck.project.inputs import Inputs
from invcheck.runtime.cache import Cache
from invcheck.runtime.forks import map_on_cores
from invcheck_ir.cut import cut_transactions
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, InputError
from invcheck_ir.width import Capacity
from invcheck_java import Codebase, Entry, Settings
from invcheck_sql import Reader


@dataclass(frozen=True)
class _Lowering:
    functionality: Functionality
    sizes: Mapping[str, int]  # The capacities that it asked for.
    searches: tuple[str, ...]
    files: str  # A digest of those that it consulted.
    warnings: tuple[Diagnostic, ...]  # Of the files that its process had found not to parse.
    digest: str  # Of the functionality, if there is a cache.


class Lowerings:
    def __init__(
        self, codebase: Codebase, inputs: Inputs, settings: Settings, cache: Cache | None, jobs: int | None
    ) -> None:
        self._jobs = jobs
        self._codebase = codebase
        self._schema = inputs.system.schema
        self._reader = Reader(inputs.catalog, inputs.system.dialect)
        self._cache = cache
        self._made: dict[str, list[_Lowering]] = {}
        if cache:
            self._digests = {path: cache.key(text) for path, text in inputs.code.items()}
            # The schema's text counts too, since a diagnostic may point into it.
            ddl = {path: text for path, text in inputs.texts.items() if has_suffix(path, ".sql")}
            self._salt = cache.key((settings, self._schema, inputs.catalog, ddl))

    def get(self, entry: Entry, capacity: Capacity) -> Functionality:
        """Cut into local transactions, with room for that many rows in each table."""
        lowering = self._find(entry, capacity) or self._keep(entry, self._lower(entry, capacity))
        if self._cache:
            self._cache.digest(lowering.functionality, lowering.digest)
        return lowering.functionality

    def prepare(self, wanted: Iterable[tuple[Entry, Capacity]]) -> None:
        """Make, on all cores, what `get` is about to be asked for."""
        missing = [each for each in wanted if not self._find(*each)]
        for (entry, capacity), lowering in zip(missing, map_on_cores(self._try, missing, self._jobs), strict=True):
            if lowering and not set(lowering.warnings) <= set(self._codebase.warnings):
                lowering = self._try((entry, capacity))  # A worker met a file that does not parse, and so must we.
            if lowering:
                self._keep(entry, lowering)

    def _try(self, wanted: tuple[Entry, Capacity]) -> _Lowering | None:
        """None for bad input, which `get` reports."""
        with suppress(InputError):
            return self._lower(*wanted)
        return None

    def _find(self, entry: Entry, capacity: Capacity) -> _Lowering | None:
        if entry.name not in self._made:
            self._made[entry.name] = self._load(entry)
        made = self._made[entry.name]
        return next((each for each in made if all(capacity(t) == size for t, size in each.sizes.items())), None)

    def _keep(self, entry: Entry, lowering: _Lowering) -> _Lowering:
        self._made[entry.name].append(lowering)
        # A file that does not parse is reported only when something reaches it, so that must happen in every run.
        if self._cache and not self._codebase.warnings:
            self._cache.store(self._key(self._cache, entry), self._made[entry.name])
        return lowering

    def _lower(self, entry: Entry, capacity: Capacity) -> _Lowering:
        sizes: dict[str, int] = {}
        whole = self._codebase.lower(
            entry, self._schema, self._reader, lambda table: sizes.setdefault(table, capacity(table))
        )
        searches = self._codebase.searches
        files = self._consulted(entry, searches)
        cut = cut_transactions(whole, self._schema)
        digest = self._cache.digest(cut) if self._cache else ""
        return _Lowering(cut, sizes, searches, files, self._codebase.warnings, digest)

    def _load(self, entry: Entry) -> list[_Lowering]:
        stored = self._cache.load(self._key(self._cache, entry)) if self._cache else []
        return [each for made in stored for each in made if each.files == self._consulted(entry, each.searches)]

    def _key(self, cache: Cache, entry: Entry) -> str:
        places = (entry.span, *(part.declaration.span for part in entry.parts))
        return cache.key((self._salt, entry.name, repr(places)))

    def _consulted(self, entry: Entry, searches: tuple[str, ...]) -> str:
        if not self._cache:
            return ""
        return self._cache.key({path: self._digests[path] for path in self._codebase.consulted(entry, searches)})
