"""What the manifest says about how the Java runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from invcheck_ir.schema import Dialect
from invcheck_ir.system import Fault


@dataclass(frozen=True)
class Settings:
    loop: int = 2  # The most elements of an input list, and the most rounds of a loop with no known count.
    autocommit: bool | None = False  # None if the manifest is silent.
    dialect: Dialect = Dialect.GENERIC
    sources: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Each service's folders, if already split.
    links: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The handlers of a calling method or a topic.
    harmless: frozenset[str] = frozenset()  # Methods that are not to be read: "Class.method" or "Class.*".
    faults: frozenset[Fault] = frozenset()
    rule_texts: frozenset[str] = frozenset()  # The text constants of the rules.
