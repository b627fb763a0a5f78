"""A request's inputs, in the shapes that its Java parameters have."""

from typing import Any

from invcheck_ir.program import Input
from invcheck_ir.witness import Request


def used_inputs(request: Request) -> list[Input]:
    """Its inputs, without the parts of a null object and the elements that lie past the end of their lists."""
    inputs, values = request.functionality.inputs, request.inputs
    lengths = {each.path: values[each.variable.name] for each in inputs if each.is_length}
    nulls = {each.path for each in inputs if values[each.variable.name] is None}

    def exists(path: tuple[str | int, ...]) -> bool:
        for depth, step in enumerate(path):
            length = lengths.get(path[:depth])
            if path[:depth] in nulls or (isinstance(step, int) and isinstance(length, int) and step >= length):
                return False
        return True

    def says_something(each: Input) -> bool:
        """A null list has no length, and an object that is there is told by its fields."""
        return not each.is_length if each.path in nulls else not each.is_object

    return [each for each in inputs if exists(each.path) and says_something(each)]


def nested(values: list[tuple[Input, object]]) -> dict[str, Any]:
    """Objects as dictionaries and lists as lists."""
    root: dict[Any, Any] = {}
    for each, _ in values:
        node = root
        for step in each.path:
            node = node.setdefault(step, {})
    leaves = {each.path: value for each, value in values if not each.is_length}
    lists = {each.path for each, _ in values if each.is_length}

    def build(node: dict[Any, Any], path: tuple[str | int, ...]) -> Any:
        if not node and path in leaves:
            return leaves[path]
        if path in lists or any(isinstance(step, int) for step in node):
            return [build(node[index], (*path, index)) for index in sorted(s for s in node if isinstance(s, int))]
        return {step: build(child, (*path, step)) for step, child in node.items()}

    return {name: build(node, (name,)) for name, node in root.items()}
