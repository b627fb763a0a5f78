"""Splits JPQL or native SQL into words and bracketed groups, and holds the SQL that is made of them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from invcheck_java.libraries.jpa.metamodel.mapping import Basic, Embedded

_TOKEN = re.compile(
    r"""(\s*)('(?:[^']|'')*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|[:?]\#\{[^}]*\}|\\*:\\*:|:\w+|\?\d*"""
    r"|\d[\w.]*|[\w$]+(?:\.[\w$]+)*|[<>!]=|<>|\|\||\S)",
    re.DOTALL,
)


class QueryError(Exception):
    """A query that is not understood."""


@dataclass(frozen=True)
class Token:
    space: str
    text: str
    inner: tuple[Token, ...] | None = None  # Of a bracketed group.

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def is_parameter(self) -> bool:
        return bool(re.fullmatch(r"\?\d+|:\w+|[:?]#\{.*", self.text, re.DOTALL))


@dataclass(frozen=True)
class Parameter:
    name: str  # ":name", "?1" or a SpEL expression.
    like: Basic | Embedded | None = None  # The attribute that it is compared with or assigned to.


@dataclass(frozen=True)
class Among:
    """`operand IN :elements`, which has a `?` for each element."""

    operand: tuple[Piece, ...]
    elements: Parameter
    negated: bool


Piece = str | Parameter | Among
Tokens = Sequence[Token]


def tokenize(text: str) -> Tokens:
    stack: list[list[Token]] = [[]]
    anonymous = 0
    for space, word in _TOKEN.findall(text.rstrip().removesuffix(";")):
        if word == ")" and len(stack) > 1:
            inner = tuple(stack.pop())
            stack[-1][-1] = Token(stack[-1][-1].space, "(", inner)
        elif word == "?":
            anonymous += 1
            stack[-1].append(Token(space, f"?{anonymous}"))
        elif not word.startswith(("--", "/*")):
            stack[-1].append(Token(" " * bool(space), "::" if re.fullmatch(r"\\*:\\*:", word) else word))
            stack += [[]] * (word == "(")
    if len(stack) > 1:
        raise QueryError("a bracket that is not closed")
    return stack[0]


def split(tokens: Tokens, separator: str = ",") -> list[Tokens]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.word == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def joined(separator: str, parts: Iterable[Sequence[Piece]]) -> list[Piece]:
    return [piece for part in parts for piece in (separator, *part)][1:]
