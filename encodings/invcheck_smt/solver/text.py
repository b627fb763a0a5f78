"""Two ways to give text to the solver.

`Codes` makes each string an integer and each text function unknown: quick, and never wrong about "no". `Strings`
uses Z3's theory of strings, for the few questions whose answer depends on the characters.
"""

import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby, islice, product

from invcheck_ir.evaluate import like_pieces
from invcheck_ir.expr import Op
from invcheck_ir.values import Type
from invcheck_smt.solver.terms import Kind, Term

_SPACING = 1 << 48  # Between the codes of constants, which leaves room for those that come later.


class Codes:
    sort = "Int"
    less = "<"

    def __init__(self) -> None:
        self._codes = {"": 0}  # They are ordered as the strings are.

    def learn(self, constants: Iterable[str]) -> None:
        known = sorted(self._codes)
        fresh = sorted(set(constants) - self._codes.keys())
        for place, group in groupby(fresh, lambda text: bisect_left(known, text)):
            texts = list(group)
            low = self._codes[known[place - 1]]
            step = (self._codes[known[place]] - low) // (len(texts) + 1) if place < len(known) else _SPACING
            self._codes.update((text, low + step * n) for n, text in enumerate(texts, 1))

    def literal(self, text: str) -> str:
        return str(self._codes[text])

    def function(self, term: Term, arguments: Sequence[str]) -> str | None:
        return None

    def read(self, answers: Iterable[str], ordered: bool) -> Mapping[str, str]:
        """A string for each code in a model. Unless text is `ordered` in the formula, any distinct strings will do."""
        constants = sorted(self._codes)
        limits = [self._codes[text] for text in constants]
        texts = dict(zip(limits, constants, strict=True))
        codes = {answer: int(re.sub(r"[() ]", "", answer)) for answer in answers}
        others = sorted(set(codes.values()) - texts.keys())
        for place, group in groupby(others, lambda code: max(bisect_left(limits, code), 1) if ordered else 0):
            members = list(group)
            low = constants[place - 1] if ordered else ""
            high = constants[place] if ordered and place < len(constants) else None
            texts.update(zip(members, self._between(low, high, len(members)), strict=True))
        return {answer: texts[code] for answer, code in codes.items()}

    def _between(self, low: str, high: str | None, wanted: int) -> list[str]:
        for prefix, letters in product(("", low), (string.ascii_lowercase, string.ascii_uppercase, string.digits)):
            fitting = (w for w in _words(prefix, letters, low, high) if w not in self._codes)
            if len(found := list(islice(fitting, wanted))) == wanted:
                return sorted(found)
        return [low + " " * n for n in islice(count(1), wanted)]


def _words(prefix: str, letters: str, low: str, high: str | None) -> Iterator[str]:
    """The prefix with up to three letters, where that lies between the bounds. The shortest come first."""
    stems = [prefix]
    for _ in range(3):
        longer = (stem + letter for stem in stems for letter in letters)
        stems = [word for word in longer if low[: len(word)] <= word and (high is None or word < high)]
        yield from (word for word in stems if low < word)


class Strings:
    sort = "String"
    less = "str.<"

    def learn(self, constants: Iterable[str]) -> None:
        pass

    def literal(self, text: str) -> str:
        return '"' + re.sub(r"[^A-Za-z0-9 _-]", lambda found: f"\\u{{{ord(found[0]):x}}}", text) + '"'

    def function(self, term: Term, arguments: Sequence[str]) -> str | None:
        """The call in Z3's own terms; None if it has none for it."""
        first = arguments[0]
        match term.value:
            case (Op.CONCAT, _, _):
                return f"(str.++ {' '.join(arguments)})"
            case (Op.LENGTH, _, _):
                return f"(str.len {first})"
            case (Op.INDEX_OF, _, _):
                return f"(str.indexof {first} {arguments[1]} 0)"
            case (Op.SUBSTRING, _, _):
                start = f"(ite (< {arguments[1]} 0) 0 {arguments[1]})"
                return f"(str.substr {first} {start} (- {arguments[2]} {start}))"
            case (Op.CAST, Type.INT, Type.TEXT):
                return f'(ite (< {first} 0) (str.++ "-" (str.from_int (- {first}))) (str.from_int {first}))'
            case (Op.LIKE, _, _) if term.args[1].kind is Kind.CONST:
                pieces = (
                    {"%": "re.all", "_": "re.allchar"}[piece] if wild else f"(str.to_re {self.literal(piece)})"
                    for piece, wild in like_pieces(term.args[1].value)
                )
                return f'(str.in_re {first} (re.++ (str.to_re "") (str.to_re "") {" ".join(pieces)}))'
            case _:
                return None

    def read(self, answers: Iterable[str], ordered: bool) -> Mapping[str, str]:
        escape = re.compile(r"\\u\{(\w+)\}")
        return {each: escape.sub(lambda m: chr(int(m[1], 16)), each[1:-1].replace('""', '"')) for each in answers}
