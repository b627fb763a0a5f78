"""Regular expressions of constraints: their Python spelling, all that a small one matches, and examples of any."""

import re
import string
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from re import _parser
from typing import Any

_MOST_ALTERNATIVES = 32
_EXAMPLES = 8
_ALPHABET = string.ascii_lowercase + string.digits[1:] + "0" + string.ascii_uppercase + string.punctuation + " "
_CLASSES = {"Alpha": "a-zA-Z", "L": "a-zA-Z", "Lower": "a-z", "Upper": "A-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9"}
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}
# What generating from a pattern seldom hits: addresses, and passwords, whose patterns look ahead.
_USUAL = ("user{}@example.com", "https://example.com/{}", "Passw0rd@{}", "Passw0rd{}", "Long-Passw0rd@{}")
_Items = Sequence[tuple[Any, Any]]  # A parsed pattern: each operator with its argument.


def from_java(pattern: str) -> str | None:
    """None if Python's syntax has no such pattern."""

    def posix(match: re.Match[str]) -> str:
        inside = pattern.rfind("[", 0, match.start()) > pattern.rfind("]", 0, match.start())
        characters = _CLASSES.get(match[1])
        return match[0] if characters is None else characters if inside else f"[{characters}]"

    translated = re.sub(r"\\p\{(\w+)\}", posix, pattern)
    try:
        with warnings.catch_warnings(action="error"):  # Python only warns of Java's nested classes.
            re.compile(translated)
    except (re.error, FutureWarning, OverflowError):
        return None
    return translated


def alternatives(pattern: str) -> list[str] | None:
    """Every text that it matches, if there are few."""
    parsed = _parser.parse(pattern)
    found = None if parsed.state.flags & re.IGNORECASE else _spell_out(parsed)
    return found and [each for each in found if re.fullmatch(pattern, each)]


def _spell_out(items: _Items) -> list[str] | None:
    found = [""]
    for operator, argument in items:
        parts = _choices(operator.name, argument)
        if parts is None or len(found) * len(parts) > _MOST_ALTERNATIVES:
            return None
        found = [start + part for start in found for part in parts]
    return found


def _choices(operator: str, argument: Any) -> list[str] | None:
    arms: list[list[str] | None]
    match operator:
        case "LITERAL":
            return [chr(argument)]
        case "AT":
            return [""]
        case "RANGE" if argument[1] - argument[0] < _MOST_ALTERNATIVES:
            return [chr(code) for code in range(argument[0], argument[1] + 1)]
        case "SUBPATTERN" if not argument[1]:  # A group that sets no flag.
            return _spell_out(argument[-1])
        case "BRANCH":
            arms = [_spell_out(each) for each in argument[1]]
        case "IN":
            arms = [_spell_out([each]) for each in argument]
        case "MAX_REPEAT" if argument[1] <= _MOST_ALTERNATIVES:
            arms = [_spell_out([*argument[2]] * count) for count in range(argument[0], argument[1] + 1)]
        case _:
            return None
    return None if None in arms else [each for arm in arms for each in arm or ()]


@lru_cache(maxsize=256)
def examples(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Some different texts that match all the patterns."""
    usual = (each.format(number) for each in _USUAL for number in range(1, _EXAMPLES + 1))
    shapes = product((1, 2, 3, 4, 6, 8, 12, 16), range(_EXAMPLES), patterns)
    made = ("".join(_sample(_parser.parse(pattern), variant, rounds)) for rounds, variant, pattern in shapes)
    candidates = dict.fromkeys((*usual, *made) if "@" in "".join(patterns) else (*made, *usual))
    return tuple(islice((text for text in candidates if all(re.fullmatch(each, text) for each in patterns)), _EXAMPLES))


def _sample(items: _Items, variant: int, rounds: int) -> Iterator[str]:
    """`variant` picks among alternatives, and each repetition comes as near to `rounds` as it may."""
    for operator, argument in items:
        match operator.name:
            case "LITERAL":
                yield chr(argument)
            case "ANY" | "NOT_LITERAL" | "IN":
                fitting = [each for each in _ALPHABET if operator.name != "IN" or _is_in(each, argument)]
                fitting = fitting or [chr(first[0]) for name, first in argument if name.name == "RANGE"] or [""]
                yield fitting[variant % len(fitting)]
            case "BRANCH":
                yield from _sample(argument[1][variant % len(argument[1])], variant, rounds)
            case "SUBPATTERN":
                yield from _sample(argument[-1], variant, rounds)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, repeated = argument
                inner = rounds if len(repeated) == 1 and repeated[0][0].name != "SUBPATTERN" else min(rounds, 2)
                yield "".join(_sample(repeated, variant, inner)) * min(max(least, inner), most, 256)


def _is_in(character: str, members: _Items) -> bool:
    def covers(operator: str, argument: Any) -> bool:
        if operator == "CATEGORY":
            return bool(re.match(_CATEGORIES[argument.name.removeprefix("CATEGORY_")], character))
        first, last = argument if operator == "RANGE" else (argument, argument)
        return operator != "NEGATE" and bool(first <= ord(character) <= last)

    negated: bool = members[0][0].name == "NEGATE"
    return any(covers(operator.name, argument) for operator, argument in members) != negated
