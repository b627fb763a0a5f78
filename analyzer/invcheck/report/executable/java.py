"""Text and values as Java source. It is all ASCII, and nothing in it can end its string or its comment."""

import re
import textwrap
from collections.abc import Iterator

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n"}
_WIDTH = 116


def string(text: str) -> str:
    return '"' + re.sub(r'[^ -~]|["\\]', _escape, text) + '"'


def text_block(text: str) -> str:
    """Its lines are indented by eight spaces. A block drops the spaces that end a line, so those are escaped."""
    body = re.sub(r'[^ -~\n]|\\|"(?=")|"\Z| $', _escape, text, flags=re.MULTILINE)
    return '"""\n' + "\n".join(" " * 8 + line for line in body.split("\n")) + '"""'


def comment(text: str) -> Iterator[str]:
    """The compiler reads Unicode escapes even here, so no backslash is left single."""
    for line in textwrap.wrap(text, _WIDTH):
        yield "// " + re.sub(r"[^ -~]|\\", lambda match: ascii(match[0])[1:-1].replace("\\u", "\\\\u"), line)


def value(given: object) -> str:
    """Booleans, integers, text, and lists and dictionaries of them."""
    match given:
        case None:
            return "null"
        case bool():
            return str(given).lower()
        case int() if abs(given) < 2**31:
            return str(given)
        case list():
            return f"Scenario.list({', '.join(map(value, given))})"
        case dict():
            return f"Scenario.fields({', '.join(value(each) for pair in given.items() for each in pair)})"
    return string(str(given))


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character.isascii():  # As a Unicode escape, a line break or a quote would still be one.
        return _ESCAPES.get(character, f"\\{ord(character):03o}")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
