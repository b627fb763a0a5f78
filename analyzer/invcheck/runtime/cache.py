"""Work kept between runs, by a digest of all that it depends on. A cache that cannot be used is no cache."""

import hashlib
import os
import pickle
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from invcheck.runtime.digest import Digester
from invcheck_ir.program import Functionality

_KEPT_FOR = 30 * 24 * 3600  # Seconds since an entry was written.
_OURS = ("invcheck", "invcheck_ir", "invcheck_java", "invcheck_sql", "invcheck_smt")
_THEIRS = ("pygraphviz", "sqlglot", "z3")
Result = TypeVar("Result")


def default_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("INVCHECK_CACHE") or Path(home) / "invcheck")


def opened(wanted: bool) -> "AbstractContextManager[Cache | None]":
    return Cache(default_folder()) if wanted else nullcontext()


def call(cache: "Cache | None", function: Callable[..., Result], *arguments: object) -> Result:
    """What a pure function returns."""
    return cache.call(function, *arguments) if cache else function(*arguments)


class Cache:
    def __init__(self, folder: Path) -> None:
        self._meaning, self._writing = Digester(places=False), Digester(places=True)
        self._salt = _version()
        self._path = folder / "answers.sqlite"
        self._written: dict[str, bytes] = {}
        self._database = self._open()

    def __enter__(self) -> "Cache":
        return self

    def key(self, content: object) -> str:
        """Without places in files: moving a method changes no answer."""
        return self._meaning.digest((self._salt, content))

    def digest(self, functionality: Functionality, known: str = "") -> str:
        """Its share in every key. Giving the one that is `known` from an earlier run spares working it out."""
        if known:
            self._meaning.learn(functionality, known)
        return self._meaning.digest(functionality)

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        key = self._writing.digest((self._salt, function.__module__, function.__qualname__, arguments))
        if not (found := self.load(key)):
            found = [function(*arguments)]
            self.store(key, found[0])
        result: Result = found[0]
        return result

    def load(self, key: str) -> list[Any]:
        """The answer in a list, or an empty list."""
        if self._database is None:
            return []
        with suppress(sqlite3.Error):
            for value, checksum in self._database.execute("SELECT value, sum FROM answers WHERE key = ?", (key,)):
                if isinstance(value, bytes) and _checksum(key, value) == checksum:
                    return [pickle.loads(value)]
        return []

    def store(self, key: str, answer: object) -> None:
        with suppress(RecursionError):  # A very deep syntax tree is not kept.
            self._written[key] = pickle.dumps(answer)

    def __exit__(self, *error: object) -> None:
        """Write everything at once, so that runs side by side hardly wait for each other."""
        rows = [(key, value, _checksum(key, value), time.time()) for key, value in self._written.items()]
        if self._database:
            with suppress(sqlite3.Error), self._database:
                self._database.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?)", rows)
                self._database.execute("DELETE FROM answers WHERE written < ?", (time.time() - _KEPT_FOR,))
            self._database.close()

    def _open(self) -> sqlite3.Connection | None:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            for _ in range(2):
                try:
                    database = sqlite3.connect(self._path, timeout=2)
                    database.execute("CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, value, sum, written)")
                    database.execute("CREATE INDEX IF NOT EXISTS by_age ON answers (written)")
                    return database
                except sqlite3.OperationalError:  # Busy or read-only.
                    break
                except sqlite3.DatabaseError:  # Damaged.
                    self._path.unlink()
        return None


def _checksum(key: str, value: bytes) -> str:
    return hashlib.sha256(key.encode() + value).hexdigest()


@lru_cache
def _version() -> str:
    """Changes with any edit or upgrade of the code that does the work."""
    folders = {
        name: Path(spec.origin).parent for name in (*_OURS, *_THEIRS) if (spec := find_spec(name)) and spec.origin
    }
    code = b"".join(file.read_bytes() for name in _OURS for file in sorted(folders[name].rglob("*.py")))
    releases = [each.name for name in _THEIRS for each in sorted(folders[name].parent.glob(f"{name}*.dist-info"))]
    return hashlib.sha256(repr((sys.version, releases)).encode() + code).hexdigest()
