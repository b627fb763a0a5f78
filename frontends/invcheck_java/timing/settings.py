"""Times and counts in a service's configuration, each with the line that sets it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from math import ceil

import yaml

from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.index.properties import canonical
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.timing.work import Setting

SECOND = 1000
_MILLISECONDS: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**6),
    "us": Fraction(1, 1000),
    "ms": 1,
    "s": SECOND,
    "m": 60 * SECOND,
}
_MILLISECONDS |= {"h": 3600 * SECOND, "d": 86400 * SECOND}
_NUMBER = r"(-?\d{1,15}(?:\.\d{1,9})?)"
_WITH_UNIT = re.compile(rf"{_NUMBER}(ns|us|ms|s|m|h|d)")
_SUFFIXES = (".properties", ".yml", ".yaml")


def number(text: str, unit: int = 1) -> Fraction | None:
    """Return a plain number times `unit`, or the milliseconds of a duration such as `5s` or `PT1M30S`."""
    text = text.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return Fraction(text) * unit
    parts = text.replace("t", "", 1)[1:] if text.startswith("p") else text
    if not parts or _WITH_UNIT.sub("", parts):
        return None
    return sum((Fraction(count) * _MILLISECONDS[name] for count, name in _WITH_UNIT.findall(parts)), Fraction(0))


def unknown_value(span: Span, what: str) -> UnreadableError:
    hint = "give it a value, or its placeholder a default, in the service's configuration"
    return UnreadableError(Diagnostic("unread-timing", f"the value of {what} is not known", span, hint))


def first_key(app: Application, *keys: str) -> str | None:
    return next((key for key in keys if key in app.properties), None)


def factor(app: Application, *keys: str, unit: int = 1) -> Fraction | None:
    """Return the number under the first of these keys that is set. One that is set to no number is unreadable."""
    if (key := first_key(app, *keys)) is None:
        return None
    if (value := number(app.properties.get(key) or "", unit)) is None:
        raise unknown_value(place_of(app, key), key)
    return value


def setting(app: Application, *keys: str, unit: int = 1) -> Setting | None:
    key, value = first_key(app, *keys), factor(app, *keys, unit=unit)
    return None if key is None or value is None else Setting(ceil(value), place_of(app, key))


def is_on(app: Application, *keys: str) -> bool:
    return (app.properties.get(first_key(app, *keys) or "") or "").lower() == "true"


def place_of(app: Application, key: str) -> Span:
    return _definition(app, key)[0]


def written(app: Application, key: str) -> str:
    """Return a key's value with its placeholders left in."""
    return _definition(app, key)[1]


def _definition(app: Application, key: str) -> tuple[Span, str]:
    """Find the line that gives a key its value: in the service's own files, or else in a configuration server's."""
    files, value = app.classes.files, app.properties.get(key)
    own = list(app.resources(*_SUFFIXES))
    name = app.properties.get("spring.application.name") or "application"
    others = sorted((path for path in files if path.endswith(_SUFFIXES)), key=lambda path: name not in path)
    last_word = canonical(re.sub(r"\[\d+\]", "", key.rpartition(".")[2]))
    found = (
        (Span(path, line), text)
        for path in dict.fromkeys([*own, *others])
        if last_word in canonical(files[path])
        for spelt, text, line in _entries(path, files[path])
        if canonical(spelt) == canonical(key) and app.properties.resolve(text) == value
    )
    return next(found, (Span(next(iter(own), key)), value or ""))


@lru_cache(maxsize=64)
def _entries(path: str, text: str) -> list[tuple[str, str, int]]:
    if path.endswith(".properties"):
        lines = enumerate((re.split(r"\s*[=:\s]\s*", line.strip(), maxsplit=1) for line in text.split("\n")), 1)
        return [(pair[0], pair[-1], line) for line, pair in lines]
    with suppress(yaml.YAMLError):
        documents = yaml.compose_all(re.sub(r"(?<=\s)@", "_", text), yaml.BaseLoader)  # Maven's @name@ is no YAML.
        return [entry for document in documents for entry in _yaml_entries("", document, set())]
    return []


def _yaml_entries(key: str, node: yaml.Node, seen: set[int]) -> Iterator[tuple[str, str, int]]:
    if isinstance(node, yaml.ScalarNode):
        yield key, node.value, node.start_mark.line + 1
    elif id(node) not in seen:  # Aliases can multiply without end.
        seen.add(id(node))
        for index, child in enumerate(node.value):
            if isinstance(node, yaml.MappingNode):
                yield from _yaml_entries(f"{key}.{child[0].value}".lstrip("."), child[1], seen)
            else:
                yield from _yaml_entries(f"{key}[{index}]", child, seen)
