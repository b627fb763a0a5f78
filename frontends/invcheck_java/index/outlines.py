"""Tells what a lowering can have seen of a file whose code it did not run.

Frameworks find beans, listeners and settings anywhere, so every file counts. But of an ordinary controller or service
they look only at the declarations. An edit inside such a file's methods then matters only to what runs them.
"""

import re

from invcheck_ir.source import UnreadableError
from invcheck_java.syntax.tokens import Tokens

_ORDINARY = re.compile(r"@(Service|Repository|(Rest)?Controller)\b")
_CONFIGURES = re.compile(r"@(Bean|PostConstruct|Configuration|Aspect)\b|Configurer|afterPropertiesSet")
_DEPTHS = {"{": 1, "}": -1}


def outline(path: str, text: str) -> str:
    """An ordinary bean's declarations, with the types and constants that its methods name. Of others, all the text."""
    if not path.endswith(".java") or not _ORDINARY.search(text) or _CONFIGURES.search(text):
        return text
    try:
        tokens = Tokens(path, text)
    except UnreadableError:
        return text
    kept: list[str] = []
    named: set[str] = set()
    while tokens.peek():
        kept.append(tokens.take())
        if kept[-1] == "{" and _opens_method(kept):
            named |= _skip_body(tokens)
    return " ".join((*kept, *sorted(named)))


def _opens_method(words: list[str]) -> bool:
    """Whether the last brace follows a list of parameters, and belongs to no record or anonymous class."""
    start = next((at for at in range(len(words) - 2, 0, -1) if words[at] in (";", "{", "}")), 0)
    head = words[start:-1]
    after_parameters = head[-1] == ")" or "throws" in head
    return after_parameters and not {"new", "->", "record"} & set(head)


def _skip_body(tokens: Tokens) -> set[str]:
    depth, named = 1, set()
    while depth and tokens.peek():
        word = tokens.take()
        depth += _DEPTHS.get(word, 0)
        if word[0].isupper():
            named.add(word)
    return named
