"""All that the programs of one application share: its version, database, settings and entity mappings.

There are always teams and their players. A layout is a set of words, which the sources and the steps test for.
"""

from dataclasses import dataclass
from random import Random

from harness.real.stacks import BOOT, MYBATIS, Stack


@dataclass(frozen=True)
class Layout:
    stack: Stack
    words: frozenset[str]

    def has(self, *words: str) -> bool:
        return self.words.issuperset(words)

    def text(self, word: str, text: str, otherwise: str = "") -> str:
        return text if word in self.words else otherwise


# One of each row is drawn. An entry may be several words, or none, and is repeated to make it likelier.
_ANY = (
    ("", "", "", "statement-cache"),
    ("", "", "", "", "repeatable-read"),
)
_JPA = (
    ("open-in-view", ""),
    ("", "", "", "", "", "flush-at-commit"),
    ("", "", "team-version", "team-version primitive-version", "team-version player-version"),
    ("", "", "dynamic-update"),
    ("", "", "", "fixed-bonus", "callback"),
    ("", "", "", "", "soft-delete"),
    ("", "", "required-team"),
    ("", "eager-team"),
    ("", "", "", "eager-players"),
    ("", "", "set"),
    ("to-team", "to-team to-players", "to-team to-players", "to-team to-players", "to-players"),
    ("", "cascade-all", "cascade-all", "cascade-persist", "cascade-remove"),
    ("", "orphans"),
    ("", "", "tags", "marks", "badge", "badge cascade-badge"),
)


def draw_layout(random: Random) -> Layout:
    database = random.choice(("postgres", "postgres", "mysql"))
    rows: list[tuple[str, ...]] = [(database,), *_ANY]
    if random.random() < 0.15:
        stack = MYBATIS
    else:
        version = random.choice(("2.7", "3.5", "3.5", "3.5", "4.0"))
        stack = BOOT[version]
        keys = ("identity", "identity", "assigned", *["sequence"] * (database == "postgres"))
        rows += [("jpa",), ("javax" if version == "2.7" else "jakarta",), keys, *_JPA]
    return Layout(stack, frozenset(word for row in rows for word in random.choice(row).split()))
