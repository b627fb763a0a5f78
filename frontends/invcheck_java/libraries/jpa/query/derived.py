"""Turns the name of a repository method into a query."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from invcheck_java.libraries.jpa.metamodel.mapping import Attribute, Basic, Embedded, Entity, Linked, ToOne
from invcheck_java.libraries.jpa.metamodel.reading import Mappings
from invcheck_java.libraries.jpa.query.syntax import (
    Call,
    Expression,
    Item,
    Literal,
    Parameter,
    Path,
    Range,
    Select,
    negated,
    operation,
)

_NAME = re.compile(r"(find|read|get|query|search|stream|count|exists|delete|remove)([A-Z]\w*?)??(?:By(\w*))?")
_ACTIONS = {"count": "count", "exists": "exists", "delete": "delete", "remove": "delete"}


def _call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def _contains(text: Expression, part: Expression) -> Expression:
    return operation(">", _call("locate", part, text), Literal("0"))


# Each keyword with the number of its arguments, and its condition on the property and those. Longer ones come first.
_KEYWORDS: dict[str, tuple[int, Callable[..., Expression]]] = {
    "NotNull": (0, partial(operation, "is not null")),
    "Null": (0, partial(operation, "is null")),
    "Between": (2, partial(operation, "between")),
    "LessThanEqual": (1, partial(operation, "<=")),
    "GreaterThanEqual": (1, partial(operation, ">=")),
    "LessThan|Before": (1, partial(operation, "<")),
    "GreaterThan|After": (1, partial(operation, ">")),
    "NotLike": (1, lambda text, pattern: negated(operation("like", text, pattern))),
    "Like": (1, partial(operation, "like")),
    "StartingWith|StartsWith": (1, partial(_call, "starts_with")),
    "EndingWith|EndsWith": (1, lambda text, end: operation("=", _call("right", text, _call("length", end)), end)),
    "NotEmpty": (0, lambda collection: negated(operation("is empty", collection))),
    "Empty": (0, partial(operation, "is empty")),
    "NotContaining|NotContains": (1, lambda text, part: negated(_contains(text, part))),
    "Containing|Contains": (1, _contains),
    "NotIn": (1, lambda value, values: negated(operation("in", value, values))),
    "In": (1, partial(operation, "in")),
    "True": (0, lambda value: operation("=", value, Literal("true"))),
    "False": (0, lambda value: operation("=", value, Literal("false"))),
    "Not": (1, partial(operation, "<>")),
    "Equals|": (1, partial(operation, "=")),
}
_WITH_NULL = {"Equals|": "is null", "Not": "is not null"}  # What a comparison turns into if its argument is null.


@dataclass(frozen=True)
class Derived:
    action: str  # "find", "count", "exists" or "delete".
    select: Select


class _NoPropertyError(Exception):
    pass


def everything(entity: Entity) -> Range:
    return Range(Path(entity.cls.qualified), "e")


def derive(mappings: Mappings, entity: Entity, name: str, nullable: Sequence[bool]) -> Derived | None:
    """`nullable` says of each argument whether it may be null."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    action, subject = _ACTIONS.get(match[1], "find"), match[2] or ""
    predicate, all_blind = re.subn(r"AllIgnor(?:ing|e)Case", "", match[3] or "")
    predicate, _, order = predicate.partition("OrderBy")
    reader = _Reader(mappings, entity, nullable, bool(all_blind))
    try:
        alternatives = [
            operation("and", *map(reader.condition, re.split(r"And(?=[A-Z])", alternative)))
            for alternative in filter(None, re.split(r"Or(?=[A-Z])", predicate))
        ]
        keys = tuple(reader.sort_keys(order))
    except _NoPropertyError:
        return None
    counted = Call("count", (Path("e"),), "Distinct" in subject and bool(reader.joins))
    selected = counted if action == "count" else Literal("1") if action == "exists" else Path("e")
    top = re.match(r"(?:Distinct)?(?:First|Top)(\d*)", subject)
    select = Select(
        (everything(entity), *reader.joins.values()),
        (Item(selected),),
        where=operation("or", *alternatives) if alternatives else None,
        order_by=keys,
        limit=Literal((top and top[1]) or "1") if top or action == "exists" else None,
    )
    return Derived(action, select)


class _Reader:
    def __init__(self, mappings: Mappings, entity: Entity, nullable: Sequence[bool], all_blind: bool) -> None:
        self._mappings, self._entity, self._nullable, self._all_blind = mappings, entity, nullable, all_blind
        self._positions = count(1)
        self.joins: dict[str, Range] = {}

    def condition(self, written: str) -> Expression:
        part, blind = re.subn(r"Ignor(?:ing|e)Case", "", written)
        for keywords in _KEYWORDS:
            match = re.fullmatch(rf"(\w+?)(?:Is)?(?:{keywords})", part)
            if steps := match and self._steps((*self._entity.id, *self._entity.attributes), match[1]):
                return self._compare(keywords, steps, bool(blind) or self._all_blind)
        raise _NoPropertyError

    def _compare(self, keywords: str, steps: Sequence[Attribute], blind: bool) -> Expression:
        (arity, build), last, path = _KEYWORDS[keywords], steps[-1], self._spell(steps)
        positions = [next(self._positions) for _ in range(arity)]
        given: list[Expression] = [Parameter(f"?{each}") for each in positions]
        is_collection = isinstance(last, Linked) and last.container
        if is_collection and "Containing" in keywords:
            return negated(operation("member of", given[0], Path(path)), "Not" in keywords)
        subject = Path(self._join(path) if isinstance(last, Linked) and "Empty" not in keywords else path)
        operands = [subject, *given]
        if blind and isinstance(last, Basic) and last.kind == "String":
            operands = [_call("upper", each) for each in operands]
        if keywords in _WITH_NULL and any(self._nullable[positions[0] - 1 : positions[0]]):
            without = operation("and", operation(_WITH_NULL[keywords], subject), operation("is null", given[0]))
            return operation("or", build(*operands), without)
        return build(*operands)

    def sort_keys(self, order: str) -> Iterator[Expression]:
        for part, direction in re.findall(r"(\w+?)(Asc(?=[A-Z]|$)|Desc(?=[A-Z]|$)|$)", order):
            if not (steps := self._steps((*self._entity.id, *self._entity.attributes), part)):
                raise _NoPropertyError
            key = Path(self._spell(steps))
            yield operation("desc", key) if direction == "Desc" else key

    def _steps(self, attributes: Sequence[Attribute], text: str) -> list[Attribute] | None:
        """The longest property that fits comes first."""
        for attribute in sorted(attributes, key=lambda each: -len(each.name)):
            name = attribute.name
            if not text.startswith((name, name[0].upper() + name[1:])):
                continue
            rest = text[len(name) :].removeprefix("_")
            inner = self._steps(self._within(attribute), rest) if rest else []
            if inner is not None:
                return [attribute, *inner]
        return None

    def _within(self, attribute: Attribute) -> Sequence[Attribute]:
        if isinstance(attribute, ToOne | Linked) and attribute.target:
            target = self._mappings.target(attribute)
            return (*target.id, *target.attributes)
        inner = attribute.element if isinstance(attribute, Linked) else attribute
        return inner.attributes if isinstance(inner, Embedded) else ()

    def _spell(self, steps: Sequence[Attribute]) -> str:
        """Associations on the way are outer joins, unless only the key that their column holds is wanted."""
        path = "e"
        for step, following in zip(steps, (*steps[1:], None), strict=True):
            path += f".{step.name}"
            only_key = isinstance(step, ToOne) and step.by_key and following in self._mappings.target(step).id
            if following and isinstance(step, ToOne | Linked) and not only_key:
                path = self._join(path)
        return path

    def _join(self, path: str) -> str:
        return self.joins.setdefault(path, Range(Path(path), f"e{len(self.joins) + 1}", outer=True)).alias
