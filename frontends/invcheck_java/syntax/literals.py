"""The values of Java's literals."""

import re
from fractions import Fraction

from invcheck_ir.source import Span
from invcheck_java.syntax.tokens import syntax_error
from invcheck_java.syntax.tree import Literal

_ESCAPE = re.compile(r"\\(u+[0-9a-fA-F]{4}|[0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_ESCAPED = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", "s": " ", "\n": ""}
_FLOATING = re.compile(r"0x.*p.*|(?!0x).*[.efd].*")


def is_literal(text: str) -> bool:
    is_number = text[:1].isdigit() or (text[:1] == "." and text[1:2].isdigit())
    return is_number or text[:1] in ('"', "'") or text in ("null", "true", "false")


def read_literal(text: str, span: Span) -> Literal:
    if text == "null":
        return Literal(None, "null", span=span)
    if text in ("true", "false"):
        return Literal(text == "true", "boolean", span=span)
    if text.startswith('"""'):
        return Literal(_unescape(strip_indent(text[3:-3].partition("\n")[2])), "String", span=span)
    if text.startswith('"'):
        return Literal(_unescape(text[1:-1]), "String", span=span)
    if text.startswith("'"):
        return Literal(ord(_unescape(text[1:-1])[0]), "char", span=span)
    try:
        return _number(text.lower().replace("_", ""), span)
    except (ValueError, OverflowError):
        raise syntax_error(f"{text} is not a number", span) from None


def _number(text: str, span: Span) -> Literal:
    if _FLOATING.fullmatch(text):
        digits = text.rstrip("fd")
        if re.search(r"e[-+]?0*[1-9][0-9]{3}", digits) and not text.startswith("0x"):
            raise OverflowError  # No double has such an exponent, and the exact value would take long to compute.
        value = Fraction(float.fromhex(digits) if text.startswith("0x") else digits)
        return Literal(value, "float" if text.endswith("f") else "double", span=span)
    kind, bits = ("long", 64) if text.endswith("l") else ("int", 32)
    digits = text.removesuffix("l")
    number = int(digits, 8 if re.fullmatch("0[0-9]+", digits) else 0)
    if digits.startswith("0") and number >> (bits - 1):  # Hexadecimal, octal and binary spell the sign bit too.
        number -= 1 << bits
    return Literal(number, kind, span=span)


def strip_indent(block: str) -> str:
    lines = block.split("\n")
    indent = min(len(line) - len(line.lstrip()) for line in (*filter(str.strip, lines), lines[-1]))
    return "\n".join(line[indent:].rstrip() for line in lines)


def _unescape(text: str) -> str:
    def decode(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] == "u" and len(code) > 1:
            return chr(int(code[-4:], 16))
        return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)

    # Two escapes may spell one character as a surrogate pair.
    return _ESCAPE.sub(decode, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
