"""Which database a service runs on, and at which isolation level, by its own configuration.

No value of a setting leaves this module, since a JDBC URL may hold a password.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from invcheck.project.files import has_suffix, lies_under
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, Span
from invcheck_java.index.builds import ClassPath
from invcheck_java.index.properties import Properties, canonical, read_properties

_PRODUCTS = "postgres|mysql|mariadb|h2|hsql|derby|oracle|sqlserver|sqlite"
_URL = re.compile(rf"(?:jdbc|r2dbc):(?:[\w-]+:)??({_PRODUCTS})[^\s?;\"']*", re.IGNORECASE)
_SCHEMA = re.compile(r"(?:currentSchema|databaseName)=\w+")
_PRODUCT = re.compile(_PRODUCTS, re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*(?:#|//|\*|!).*|<!--(?s:.*?)-->", re.MULTILINE)
_DRIVERS = {
    "postgres": ("org.postgresql:*", "postgresql"),
    "mysql": ("mysql-connector-*",),
    "mariadb": ("mariadb-java-client",),
    "oracle": ("ojdbc*",),
    "sqlserver": ("mssql-jdbc",),
    "sqlite": ("sqlite-jdbc",),
    "h2": ("h2",),
    "hsql": ("hsqldb",),
    "derby": ("derby",),
}
_EMBEDDED = ("h2", "hsql", "derby")
_DIALECTS = {"postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
_SPELLINGS = {
    "mysql": re.compile(r"\bAUTO_INCREMENT\b|\bENGINE\s*=", re.IGNORECASE),
    "postgres": re.compile(r"SERIAL\b|::\w", re.IGNORECASE),
}
_PRODUCT_KEYS = ("driverclassname", "databaseplatform", "jpa.database", "hibernate.dialect")
_LEVEL_KEYS = ("transactionisolation", "connection.isolation")
# In a URL's parameters, or in the statement that a pool runs on each new connection.
_LEVEL_INSIDE = re.compile(r"isolation(?:.?level)?(?:%3D|\W){1,4}(\w+(?:(?:%20|\W){1,3}[a-z]+)?)", re.IGNORECASE)
_LEVEL_IN_CODE = re.compile(
    r"""\.set(?:Default)?TransactionIsolation\(\s*"(\w+)"|\.setDefaultTransactionIsolation\(\s*([\w.]+)"""
    r"""|name="(?:defaultT|t)ransactionIsolation"\s+value="(\w+)"|connection\.isolation"(?:\s*value=|\s*,\s*|>)"?(\w+)"""
)
_LEVELS = {"uncommitted": "1", "committed": "2", "repeatable": "4", "serializable": "8"}  # With JDBC's constants.
_FRAMEWORK = re.compile(r"\b(?:org\.springframework|(?:javax|jakarta)\.persistence|org\.apache\.ibatis)\b")


@dataclass(frozen=True)
class Clue:
    value: str
    evidence: str  # "the JDBC URL".
    path: str


@dataclass(frozen=True)
class Database:
    product: Clue | None
    level: Clue | None  # Where the configuration sets the level of its connections: a key of `_LEVELS`.
    plain: bool  # The code uses JDBC alone.
    address: str | None = field(default=None, repr=False)  # Equal for the services that use one database.

    @property
    def dialect(self) -> str | None:
        return _DIALECTS.get(self.product.value) if self.product else None

    def isolation(self, stated: str | None = None) -> Isolation:
        """`stated` is the database that the manifest names."""
        product = stated or self.dialect or (self.product.value if self.product else None)
        usual = {"mysql": "repeatable", "sqlite": "serializable", None: "serializable" if self.plain else "committed"}
        word = self.level.value if self.level else usual.get(product, "committed")
        return next((level for level in Isolation if word in level.value), Isolation.READ_COMMITTED)

    def note(self, stated: str | None = None) -> Diagnostic | None:
        """What was taken from the configuration, or for want of any. None if the manifest's `database` decides."""
        level = self.isolation(stated).value
        hint = 'set "database" and "isolation" in a manifest, or pass --isolation, if production differs'
        if self.level:
            weaker = ", though that sets read uncommitted, whose dirty reads are not searched"
            message = f"isolation is {level}, by {self.level.evidence}" + weaker * (self.level.value == "uncommitted")
            return Diagnostic("database", message, Span(self.level.path), hint)
        if stated:
            return None
        if self.product:
            message = f"the database is {self.product.value}, by {self.product.evidence}, and so isolation is {level}"
            return Diagnostic("database", message, Span(self.product.path), hint)
        return Diagnostic("database", f"nothing names the database, so isolation is taken as {level}", Span("."), hint)


def properties_of(files: Mapping[str, str], folders: Sequence[str]) -> Properties:
    """The configuration of the code in these folders, of which the first wins."""
    settings = [path for path in files if has_suffix(path, ".properties", ".yml", ".yaml")]
    own = dict.fromkeys(path for folder in folders for path in settings if lies_under(path, [folder]))
    return read_properties(files, sorted(own, key=lambda path: "src/main/" not in path), ())


def find_database(
    files: Mapping[str, str], folders: Sequence[str], class_path: ClassPath, scripts: Mapping[str, str]
) -> Database:
    """A server is preferred to an embedded database, which is often there only for development.

    The spelling of `scripts` is the last resort.
    """
    own = {path: text for path, text in files.items() if lies_under(path, folders)}
    properties = properties_of(files, folders)
    settings = {
        f"{prefix}.{key}": properties.get(f"{prefix}.{key}") or ""
        for prefix in ("spring.datasource", "spring.jpa", "spring.r2dbc")
        for key in properties.keys_under(prefix)
    }
    home = next((path for path in own if re.search(r"application[^/]*\.(properties|ya?ml)$", path)), folders[0])
    urls = [match for value in settings.values() if (match := _URL.match(value))]
    clues = [Clue(match[1].lower(), "the JDBC URL", home) for match in urls]
    clues += _products(settings, home, own, class_path)
    spelled = (
        Clue(product, "the spelling of the DDL", path)
        for path, text in scripts.items()
        for product, sign in _SPELLINGS.items()
        if lies_under(path, folders) and sign.search(text)
    )
    servers = [clue for clue in clues if clue.value not in _EMBEDDED]
    product = next(iter(servers or clues or spelled), None)
    plain = not any(_FRAMEWORK.search(text) for path, text in own.items() if has_suffix(path, ".java"))
    remote = [match for match in urls if match[1].lower() not in _EMBEDDED]
    address = "".join((remote[0][0], *_SCHEMA.findall(remote[0].string))) if remote else None
    return Database(product, _weakest_level(settings, home, own), plain, address)


def _products(settings: Mapping[str, str], home: str, own: Mapping[str, str], class_path: ClassPath) -> Iterator[Clue]:
    """Each product that the service points to beside its active URL, the surest first."""
    for key, value in settings.items():
        if canonical(key).endswith(_PRODUCT_KEYS) and (match := _PRODUCT.search(value)):
            yield Clue(match[0].lower(), key, home)
    with_urls = [path for path, text in own.items() if "jdbc:" in text and "compose" not in path]
    for path in sorted(with_urls, key=lambda path: ("prod" not in path.rpartition("/")[2], has_suffix(path, ".java"))):
        if not has_suffix(path, "pom.xml", ".gradle", ".kts"):
            yield from (Clue(each.lower(), "a JDBC URL", path) for each in _URL.findall(_COMMENT.sub("", own[path])))
    for product, patterns in _DRIVERS.items():
        if class_path.has(*patterns):
            yield Clue(product, "the driver that the build names", class_path.modules[0].path)


def _weakest_level(settings: Mapping[str, str], home: str, own: Mapping[str, str]) -> Clue | None:
    """Where settings disagree, as those of two pools may, the weakest allows every run that the others do."""
    stated = [Clue(value, key, home) for key, value in settings.items() if canonical(key).endswith(_LEVEL_KEYS)]
    stated += (Clue(each, key, home) for key, value in settings.items() for each in _LEVEL_INSIDE.findall(value))
    for path, text in own.items():
        if "solation" in text and has_suffix(path, ".java", ".xml"):
            found = _LEVEL_IN_CODE.findall(_COMMENT.sub("", text))
            stated += (Clue("".join(each), "the settings of the pool", path) for each in found)
    for word, number in _LEVELS.items():
        for clue in stated:
            if word in clue.value.lower() or clue.value == number:
                return Clue(word, clue.evidence, clue.path)
    return None
