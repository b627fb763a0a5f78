"""Makes the texts of a witness pass the application's own validation.

The solver does not see an input's patterns, and gives a text that nothing else constrains a made-up value such as "a".
Renaming such a value everywhere keeps every equality of the run, and replay checks the rest.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from invcheck_ir.program import Functionality, Input
from invcheck_ir.witness import Thread, Witness


def with_valid_texts(witness: Witness) -> Witness:
    """The witness with an example in the place of each text that fails its patterns; itself if there is none."""
    holders: dict[str, list[Input]] = {}
    for request in witness.requests:
        for each in request.functionality.inputs:
            if each.patterns and isinstance(text := request.inputs.get(each.variable.name), str):
                holders.setdefault(text, []).append(each)
    taken = set(_texts(witness)) if holders else set()
    renaming: dict[str, str] = {}
    for text, inputs in holders.items():
        candidates = (text, *(example for each in inputs for example in each.examples if example not in taken))
        patterns = [pattern for each in inputs for pattern in each.patterns]
        valid = next((one for one in candidates if all(re.fullmatch(each, one) for each in patterns)), text)
        if valid != text:
            renaming[text] = valid
            taken.add(valid)
    return _renamed(witness, renaming) if renaming else witness


def _texts(witness: Witness) -> Iterator[str]:
    rows = (*(row for table in witness.initial.values() for row in table), *(each.inputs for each in witness.requests))
    values = (*(value for row in rows for value in row.values()), *witness.choices.values())
    return (each for each in values if isinstance(each, str))


def _renamed(node: Any, renaming: Mapping[str, str]) -> Any:
    """Names of tables, columns and variables are keys of mappings, and stay."""
    if isinstance(node, str):
        return renaming.get(node, node)
    if isinstance(node, tuple):
        return tuple(_renamed(each, renaming) for each in node)
    if isinstance(node, Mapping):
        return {key: _renamed(value, renaming) for key, value in node.items()}
    if not is_dataclass(node) or isinstance(node, type | Functionality | Thread):
        return node
    return replace(node, **{each.name: _renamed(getattr(node, each.name), renaming) for each in fields(node)})
