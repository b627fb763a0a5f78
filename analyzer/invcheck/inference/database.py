"""Which database a service runs on, and at which isolation level."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from invcheck.project.files import has_suffix, lies_under
from invcheck_ir.program import Isolation
from invcheck_java.index.properties import read_properties

_URL = re.compile(r"^[^#\n]*?\bjdbc:(?:tc:|p6spy:)?(postgres|mysql|mariadb|h2|hsqldb|derby|oracle|sqlserver)", re.M)
_DRIVER = re.compile(r"org\.(postgres)ql\b|\b(mysql)-connector|org\.(mariadb)\.jdbc|com\.(h2)database|org\.(hsqldb)\b")
_DDL = {"mysql": re.compile(r"\bAUTO_INCREMENT\b|\bENGINE\s*=", re.I), "postgres": re.compile(r"SERIAL\b|::\w", re.I)}
_LEVEL_KEYS = ("spring.datasource.hikari.transaction-isolation", "spring.jpa.properties.hibernate.connection.isolation")
_LEVELS = {
    Isolation.READ_COMMITTED: ("2", "READ_COMMITTED"),
    Isolation.REPEATABLE_READ: ("4", "REPEATABLE_READ"),
    Isolation.SERIALIZABLE: ("8", "SERIALIZABLE"),
}
_DIALECTS = {"postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts")


@dataclass(frozen=True)
class Database:
    product: str
    isolation: Isolation
    evidence: str

    @property
    def dialect(self) -> str | None:
        return _DIALECTS.get(self.product)


def find_database(files: Mapping[str, str], folders: Sequence[str]) -> Database | None:
    """A server is preferred to an embedded database, which is often there only for development."""
    own = {path: text for path, text in files.items() if lies_under(path, folders or ["."])}
    properties = read_properties(files, [path for path in own if not has_suffix(path, ".java")], ())
    active = _URL.search(properties.get("spring.datasource.url") or "")
    clues = [*([(active[1], "spring.datasource.url")] if active else []), *_clues(own)]
    if not clues:
        return None
    product, evidence = next((clue for clue in clues if clue[0] in _DIALECTS), clues[0])
    for key in _LEVEL_KEYS:
        for level, spellings in _LEVELS.items():
            if (properties.get(key) or "").upper().endswith(spellings):
                return Database(product, level, f"{evidence} and {key}")
    usual = Isolation.REPEATABLE_READ if _DIALECTS.get(product) == "mysql" else Isolation.READ_COMMITTED
    return Database(product, usual, evidence)


def commits_each_statement(files: Mapping[str, str]) -> bool:
    """Whether plain JDBC code opens its own connections, which start in autocommit mode."""
    code = "\n".join(text for path, text in files.items() if has_suffix(path, ".java"))
    if "org.springframework" in code or ".getConnection(" not in code or re.search(r"\w_1\s*\(", code):
        return False
    return ".setAutoCommit(" in code or ".commit()" not in code


def _clues(files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each product that the files point to, and where; the surest first."""

    def place(path: str, match: re.Match[str]) -> str:
        return f"{path}:{match.string.count(chr(10), 0, match.end()) + 1}"

    for path, text in files.items():
        if not has_suffix(path, ".sql") and "compose" not in path and "jdbc:" in text:
            yield from ((match[1], place(path, match)) for match in _URL.finditer(text))
    for path, text in files.items():
        if PurePosixPath(path).name in BUILD_FILES:
            yield from ((match[match.lastindex or 0], place(path, match)) for match in _DRIVER.finditer(text))
    for path, text in files.items():
        for product, sign in _DDL.items() if has_suffix(path, ".sql") else ():
            if match := sign.search(text):
                yield product, place(path, match)
