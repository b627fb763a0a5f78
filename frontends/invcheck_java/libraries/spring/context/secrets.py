"""Takes the texts of the configuration out of a functionality, so that no report and no cache can hold one.

Lowering works with the real values: a mode picks a branch, and a URL finds its controller. Afterwards each text that
was read becomes `${key}` wherever it is left, and a piece cut from one becomes `${key}[start:end]`. Equal texts get
equal names in every functionality, so comparisons come out as before. A text stays only if the code, the schema or a
rule spells it too: it is then no secret, and renaming it on one side alone would change verdicts.
"""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any

from invcheck_ir.expr import Const, Var
from invcheck_ir.program import Functionality
from invcheck_ir.source import Span
from invcheck_ir.walk import find
from invcheck_java.entries.entry import request_of
from invcheck_java.index.classes import Classes
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.spring.context.application import applications

_TRIVIAL = re.compile(r"(?i)true|false|-?\d{1,3}|\W*")
_WORD = r"[^\W_]{4,}"
_SHORTEST_INSIDE = 4  # A shorter text is hidden only where it stands alone, since it may be part of any word.
_PROSE = ("label", "message", "hint", "channel", "reason", "fragments")  # The fields in which a text may be quoted.


def hide(m: Machine, functionality: Functionality) -> Functionality:
    classes = m.environment.classes
    read = request_of(m).configured
    names = {value: _names(classes).get(value, key) for value, key in read.items() if not _is_public(m, value)}
    if not names:
        return functionality
    hider = _Hider(classes, names)
    hider.labels = {gap.label: hider.rewrite(gap).label for gap in functionality.gaps}
    hidden: Functionality = hider.rewrite(functionality)
    return hidden


@lru_cache(maxsize=8)
def _names(classes: Classes) -> Mapping[str, str]:
    """One key for each value. Where services give a key different values, the later ones name their service too."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for app in applications(classes):
        for key in app.properties:
            if (value := app.properties.get(key)) and value not in names:
                names[value] = f"{key} of {app.service}" if key in taken else key
                taken.add(key)
    return names


def _is_public(m: Machine, value: str) -> bool:
    tables = tuple(m.environment.schema.values())
    named = {name for table in tables for name in (table.sql_name, *(column.name for column in table.columns))}
    if _TRIVIAL.fullmatch(value) or value in m.settings.rule_texts or value.lower() in named:
        return True
    if any(each.value == value for each in find(tables, Const)):
        return True
    constant = re.compile(rf"\benum\s+\w+[^;}}]*[{{,]\s*{re.escape(value)}\s*[,;(}}]")
    holders = ((path, text) for path, text in m.environment.classes.files.items() if value in text)
    return any(
        (path.endswith(".java") and (f'"{value}"' in text or f"'{value}'" in text or constant.search(text)))
        or (path.endswith(".xml") and "<mapper" in text and f"'{value}'" in text)
        for path, text in holders
    )


class _Hider:
    def __init__(self, classes: Classes, names: Mapping[str, str]) -> None:
        self._classes, self._names = classes, names
        self.labels: Mapping[str, str] = {}  # Those that mark a gap must stay equal to the gap's own.
        inside = sorted((each for each in names if len(each) >= _SHORTEST_INSIDE), key=len, reverse=True)
        self._whole = re.compile(f"({'|'.join(map(re.escape, inside)) or '(?!)'})")

    def rewrite(self, node: Any, prose: bool = False) -> Any:
        if isinstance(node, str):
            return (self.labels.get(node) or self._text(node)) if prose else node
        if isinstance(node, tuple):
            return tuple(self.rewrite(each, prose) for each in node)
        if isinstance(node, Const):
            return replace(node, value=self._text(node.value)) if isinstance(node.value, str) else node
        if not is_dataclass(node) or isinstance(node, type | Span | Var):
            return node
        parts = {each.name: self.rewrite(getattr(node, each.name), each.name in _PROSE) for each in fields(node)}
        return replace(node, **parts)

    def _text(self, text: str) -> str:
        if text in self._names:
            return f"${{{self._names[text]}}}"
        pieces = self._whole.split(text)
        return "".join(self._text(each) if each in self._names else re.sub(_WORD, self._piece, each) for each in pieces)

    def _piece(self, word: re.Match[str]) -> str:
        """A word that the code cut from a hidden text, perhaps changing its case."""
        lower = word[0].lower()
        for value, key in self._names.items():
            start = value.lower().find(lower)
            if start >= 0 and not any(lower in self._classes.files[path].lower() for path in self._classes.paths):
                name = f"${{{key}}}[{start}:{start + len(lower)}]"
                return name if word[0] in value else f"{'upper' if word[0].isupper() else 'lower'}({name})"
        return word[0]
