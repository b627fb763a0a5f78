"""Turns the name of a repository method into JPQL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from invcheck_java.libraries.jpa.metamodel.mapping import Attribute, Embedded, Entity, Linked, ToOne
from invcheck_java.libraries.jpa.metamodel.reading import Mappings

_NAME = re.compile(r"(find|read|get|query|search|stream|count|exists|delete|remove)([A-Z]\w*?)??(?:By(\w*))?")
_CONDITIONS = {
    "NotNull": "{0} is not null",
    "Null": "{0} is null",
    "Between": "{0} between {1} and {2}",
    "LessThanEqual": "{0} <= {1}",
    "GreaterThanEqual": "{0} >= {1}",
    "LessThan|Before": "{0} < {1}",
    "GreaterThan|After": "{0} > {1}",
    "NotLike": "{0} not like {1}",
    "Like": "{0} like {1}",
    "StartingWith|StartsWith": "starts_with({0}, {1})",
    "EndingWith|EndsWith": "right({0}, length({1})) = {1}",
    "NotEmpty": "{0} is not empty",
    "Empty": "{0} is empty",
    "NotContaining|NotContains": "locate({1}, {0}) = 0",
    "Containing|Contains": "locate({1}, {0}) > 0",
    "NotIn": "{0} not in {1}",
    "In": "{0} in {1}",
    "True": "{0} = true",
    "False": "{0} = false",
    "Not": "{0} <> {1}",
    "Equals|": "{0} = {1}",
}
_WITH_NULL = {
    "{0} = {1}": "({0} = {1} or {0} is null and {1} is null)",
    "{0} <> {1}": "({0} <> {1} or {0} is not null and {1} is null)",
}


@dataclass(frozen=True)
class Derived:
    action: str  # "find", "count", "exists" or "delete".
    jpql: str
    limit: int | None


def derive(mappings: Mappings, entity: Entity, name: str, nullable: Sequence[bool]) -> Derived | None:
    """`nullable` says of each argument whether it may be null, which turns its comparison into IS NULL."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    verb, subject, predicate = match[1], match[2] or "", match[3] or ""
    predicate, all_blind = re.subn(r"AllIgnor(?:ing|e)Case", "", predicate)
    predicate, _, order = predicate.partition("OrderBy")
    paths, positions, alternatives = _Paths(mappings, entity), count(1), []
    for alternative in filter(None, re.split(r"Or(?=[A-Z])", predicate)):
        conditions = []
        for written in re.split(r"And(?=[A-Z])", alternative):
            part, blind = re.subn(r"Ignor(?:ing|e)Case", "", written)
            found = paths.condition(part)
            if not found:
                return None
            path, template, is_text = found
            numbers = [next(positions) for slot in ("{1}", "{2}") if slot in template]
            if numbers and any(nullable[numbers[0] - 1 : numbers[0]]):
                template = _WITH_NULL.get(template, template)
            operands = [path, *(f"?{number}" for number in numbers)]
            if (blind or all_blind) and is_text:
                if " in " in template:
                    return None
                operands = [f"upper({each})" for each in operands]
            conditions.append(template.format(*operands))
        alternatives.append(" and ".join(conditions))
    keys = []
    for part, direction in re.findall(r"(\w+?)(Asc(?=[A-Z]|$)|Desc(?=[A-Z]|$)|$)", order):
        if not (key := paths.path(part)):
            return None
        keys.append(f"{key} {direction.lower()}".strip())
    action = {"count": "count", "exists": "exists", "delete": "delete", "remove": "delete"}.get(verb, "find")
    distinct = "distinct " * ("Distinct" in subject and bool(paths.joins))
    selected = {"count": f"count({distinct}e)", "exists": "1"}.get(action, "e")
    text = f"select {selected} from {entity.cls.qualified} e{''.join(paths.joins.values())}"
    text += f" where {' or '.join(alternatives)}" * bool(alternatives) + f" order by {', '.join(keys)}" * bool(keys)
    top = re.match(r"(?:Distinct)?(?:First|Top)(\d*)", subject)
    return Derived(action, text, 1 if action == "exists" else int(top[1] or 1) if top else None)


class _Paths:
    def __init__(self, mappings: Mappings, entity: Entity) -> None:
        self._mappings, self._entity = mappings, entity
        self.joins: dict[str, str] = {}

    def condition(self, part: str) -> tuple[str, str, bool] | None:
        """A property's path, the template of its condition, and whether it is text."""
        for keywords, template in _CONDITIONS.items():
            match = re.fullmatch(rf"(\w+?)(?:Is)?(?:{keywords})", part)
            steps = match and self._steps((*self._entity.id, *self._entity.attributes), match[1])
            if not steps:
                continue
            last = steps[-1]
            if isinstance(last, Linked) and template.startswith("locate"):
                return self._spell(steps), "{1} not member of {0}" if "Not" in keywords else "{1} member of {0}", False
            joined = isinstance(last, Linked) and "Empty" not in keywords
            path = self._join(self._spell(steps)) if joined else self._spell(steps)
            return path, template, getattr(last, "kind", None) == "String"
        return None

    def path(self, part: str) -> str | None:
        steps = self._steps((*self._entity.id, *self._entity.attributes), part)
        return self._spell(steps) if steps else None

    def _steps(self, attributes: Sequence[Attribute], text: str) -> list[Attribute] | None:
        """The longest property that fits comes first."""
        for attribute in sorted(attributes, key=lambda each: -len(each.field.declaration.name)):
            name = attribute.field.declaration.name
            if not text.startswith((name, name[0].upper() + name[1:])):
                continue
            rest = text[len(name) :].removeprefix("_")
            inner = self._steps(self._within(attribute), rest) if rest else []
            if inner is not None:
                return [attribute, *inner]
        return None

    def _within(self, attribute: Attribute) -> Sequence[Attribute]:
        if isinstance(attribute, ToOne | Linked) and attribute.target:
            target = self._mappings.entity(attribute.target)
            return (*target.id, *target.attributes)
        inner = attribute.element if isinstance(attribute, Linked) else attribute
        return inner.attributes if isinstance(inner, Embedded) else ()

    def _spell(self, steps: Sequence[Attribute]) -> str:
        """Associations on the way are outer joins, unless only the key that their column holds is wanted."""
        path = "e"
        for step, following in zip(steps, (*steps[1:], None), strict=True):
            path += f".{step.field.declaration.name}"
            only_key = isinstance(step, ToOne) and following in self._mappings.entity(step.target).id
            if following and isinstance(step, ToOne | Linked) and not only_key:
                path = self._join(path)
        return path

    def _join(self, path: str) -> str:
        self.joins.setdefault(path, f" left join {path} e{len(self.joins) + 1}")
        return self.joins[path].rpartition(" ")[2]
