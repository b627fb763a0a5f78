"""Draws programs: an endpoint, and the methods of two services below it.

A block is a few steps, and calls that each begin a block in the next layer. A call gets a transaction annotation, or
goes through a template, or bypasses the proxy; it takes the entities in scope, and may hand one back. So entities
cross the borders of transactions, which is where managed and detached objects differ.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from string import Template

from harness.generator.layout import Layout
from harness.generator.steps import declarations, steps

LAYERS = ("Api", "Outer", "Inner")
_PLAIN = "@Transactional"
_OUTER = (*[_PLAIN] * 9, "", "@Transactional(readOnly = true)", "@Transactional(rollbackFor = Exception.class)")
_INNER = (
    *(_PLAIN, _PLAIN, ""),
    "@Transactional(noRollbackFor = IllegalStateException.class)",
    "@Transactional(readOnly = true)",
    *(
        f"@Transactional(propagation = Propagation.{name})"
        for name in ("REQUIRES_NEW", "REQUIRES_NEW", "REQUIRES_NEW", "NOT_SUPPORTED", "SUPPORTS", "MANDATORY")
    ),
)
_CATCH = "catch (Exception e) { seen.caught(e); }"
_THROWS = ("if (n > 0) throw new IllegalStateException();", "if (n > 0) throw new Refused();")
_PARAMETERS = ("Seen seen", "long a", "long b", "int n")


@dataclass(frozen=True)
class _Scope:
    layer: int
    in_transaction: bool = False  # As far as the annotations say.
    variables: list[tuple[str, str]] = field(default_factory=list)  # The class and the name of each.

    def nested(self, layer: int, in_transaction: bool) -> "_Scope":
        return replace(self, layer=layer, in_transaction=in_transaction, variables=list(self.variables))


class Programs:
    def __init__(self, layout: Layout, random: Random) -> None:
        self.methods: Mapping[str, list[str]] = {layer: [] for layer in LAYERS}
        self._layout = layout
        self._random = random
        self._steps = steps(layout)
        self._program = ""
        self._numbers = count(1)
        self._listing: list[str] = []

    def add(self, name: str) -> list[str]:
        """Draw one program. Returns its methods, each on a line and without what all have in common."""
        self._program, self._numbers, self._listing = name, count(1), []
        scope = _Scope(0)
        lines = self._some_steps(scope, (0, 0, 0, 1)) + self._call(scope) + self._some_steps(scope, (0, 0, 1))
        if self._random.random() < 0.3:
            lines += self._call(scope)
        inputs = ", ".join(f"@RequestParam {each}" for each in _PARAMETERS[1:])
        head = f'@PostMapping("/{name}") public void {name}({inputs})'
        body = ["Seen seen = new Seen();", "try {", *_indented(lines), "} " + _CATCH, "seen.save(jdbc);"]
        self._define(0, head, body)
        return [f"Api: {' '.join(lines)}", *reversed(self._listing[:-1])]

    def _block(self, scope: _Scope) -> list[str]:
        lines = self._some_steps(scope, (1, 1, 2, 2, 3))
        if scope.layer + 1 < len(LAYERS) and self._random.random() < 0.4:
            lines += self._call(scope) + self._some_steps(scope, (0, 1))
        return lines

    def _call(self, scope: _Scope) -> list[str]:
        """A nested block, and the lines that run it."""
        random, layer = self._random, scope.layer + 1
        if random.random() < 0.1:
            lines = self._some_steps(scope.nested(layer, True), (1, 2, 3))
            lines += ["if (n > 1) status.setRollbackOnly();"] * (random.random() < 0.4)
            return ["template.executeWithoutResult(status -> {", *_indented(lines), "});"]
        annotation = random.choice(_OUTER if layer == 1 else _INNER)
        inner = scope.nested(layer, bool(annotation) or scope.in_transaction)
        lines = self._block(inner) + [random.choice(_THROWS)] * (random.random() < 0.2)
        name = f"{self._program}m{next(self._numbers)}"
        parameters = [*_PARAMETERS, *(f"{kind} {variable}" for kind, variable in scope.variables)]
        bypasses_proxy = layer > 1 and random.random() < 0.15
        target = "this" if bypasses_proxy else LAYERS[layer].lower()
        call = f"{target}.{name}({', '.join(each.split()[1] for each in parameters)});"
        result = "void"
        if len(inner.variables) > len(scope.variables) and random.random() < 0.5:
            result, variable = inner.variables[-1]
            lines.append(f"return {variable};")
            scope.variables.append((result, variable))
            call = f"{result} {variable} = {call}"
        elif random.random() < 0.4:
            call = f"try {{ {call} }} {_CATCH}"
        head = f"{annotation} public {result} {name}({', '.join(parameters)}) throws Refused".strip()
        self._define(scope.layer if bypasses_proxy else layer, head, lines)
        return [call]

    def _some_steps(self, scope: _Scope, amounts: tuple[int, ...]) -> list[str]:
        chosen = [self._random.choice(self._steps) for _ in range(self._random.choice(amounts))]
        return [line for step in chosen for line in self._fill(step, scope)]

    def _fill(self, step: str, scope: _Scope) -> list[str]:
        """The step with its names filled in, after the lines that declare what it uses."""
        lines, names = [], {"id": self._random.choice("aab")}
        for kind in ("Team", "Player"):
            if f"${kind.lower()}" in step:
                if all(each != kind for each, _ in scope.variables) or self._random.random() < 0.15:
                    options = declarations(self._layout, kind, scope.in_transaction)
                    lines += self._fill(self._random.choice(options), scope)
                names[kind.lower()] = self._random.choice([name for each, name in scope.variables if each == kind][-2:])
            if f"${kind}" in step:
                names[kind] = f"{kind.lower()}{next(self._numbers)}"
                scope.variables.append((kind, names[kind]))
        new_key = self._layout.text("assigned", f"{10 + next(self._numbers)}L", "null")
        return [*lines, Template(step).substitute(names).replace("NEW_KEY", new_key)]

    def _define(self, layer: int, head: str, lines: list[str]) -> None:
        brief = re.sub(r"public | throws Refused|Seen seen, long a, long b, int n,? ?", "", head)
        self._listing.append(f"{LAYERS[layer]}: {brief} {{ {' '.join(line.strip() for line in lines)} }}")
        self.methods[LAYERS[layer]].append("\n".join(_indented([head + " {", *_indented(lines), "}"])))


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
