"""Reads annotations as Spring does: by qualified name, through supertypes, and through the application's own.

Callers ask by simple name. An annotation answers to that name only if it may come from a package that declares a
modelled one, so the application's own `@Transactional` starts no transaction.
"""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from invcheck_ir.source import UnreadableError
from invcheck_java.index.classes import Field, JavaClass, Kind, Method
from invcheck_java.syntax import tree

Constant = str | int | bool | Fraction
Found = tuple[tree.Annotation, JavaClass]  # With the class where its arguments are to be resolved.
_DEEPEST_CONSTANT = 20
LOWEST_PRECEDENCE = 2**31 - 1
_PRECEDENCES = {"LOWEST_PRECEDENCE": LOWEST_PRECEDENCE, "HIGHEST_PRECEDENCE": -(2**31)}
_STANDARD = ("org.springframework.", "jakarta.", "javax.")
_RESILIENCE = ("io.github.resilience4j.",)
# The names that other libraries have too, with the packages of the ones that are modelled.
_HOMES = {
    **dict.fromkeys(("Transactional", "Retryable", "Recover", "Async", "Scheduled", "Cacheable", "Order"), _STANDARD),
    **dict.fromkeys(("Value", "Profile", "Primary", "Qualifier", "EventListener", "Valid", "Validated"), _STANDARD),
    **dict.fromkeys(("Retry", "CircuitBreaker", "RateLimiter", "Bulkhead", "TimeLimiter"), _RESILIENCE),
    **dict.fromkeys(("Aspect", "Around", "Before", "After", "AfterReturning", "AfterThrowing"), ("org.aspectj.",)),
    "Subscribe": ("com.google.common.",),
}


def qualified_name(annotation: tree.Annotation, owner: JavaClass) -> str | None:
    """None if the file has no import of it by name, and the application does not declare it."""
    written = annotation.written
    with suppress(UnreadableError):
        if isinstance(kind := owner.resolve(written), JavaClass) and kind.kind == "interface":
            return kind.qualified
    if "." in written:
        return written
    return next((each for each in owner.file.imports if each.endswith(f".{annotation.name}")), None)


def _is_namesake(annotation: tree.Annotation, owner: JavaClass) -> bool:
    """Whether it only shares its simple name with the library's annotation."""
    qualified = qualified_name(annotation, owner)
    if qualified is None or qualified.startswith(_HOMES.get(annotation.name, _STANDARD)):
        return False
    with suppress(UnreadableError):
        return annotation.name in _HOMES or isinstance(owner.resolve(qualified), JavaClass)
    return True


def find(modifiers: tree.Modifiers, owner: JavaClass, *names: str) -> tree.Annotation | None:
    found = _find(modifiers, owner, names)
    return found[0] if found else None


def spelt(modifiers: tree.Modifiers, simple_name: str) -> tree.Annotation | None:
    """The annotation that is written with a simple name, whichever package it comes from."""
    return next((each for each in modifiers.annotations if each.name.rpartition(".")[2] == simple_name), None)


def on_class(cls: JavaClass, *names: str) -> Found | None:
    return next(filter(None, (_find(each.written.modifiers, each, names) for each in cls.lineage)), None)


def on_method(method: Method, *names: str, cls: JavaClass | None = None) -> Found | None:
    places = (_find(each.declaration.modifiers, each.owner, names) for each in overridden(method, cls))
    return next(filter(None, places), None)


def overridden(method: Method, cls: JavaClass | None = None) -> list[Method]:
    """A method, and those that it overrides in the supertypes of `cls`, which defaults to its own class."""
    others = (cls or method.owner).methods_named(method.declaration.name)
    return [method, *(other for other in others if other.owner is not method.owner and method.overrides(other))]


def _find(modifiers: tree.Modifiers, owner: JavaClass, names: tuple[str, ...]) -> Found | None:
    pending, seen = [(modifiers, owner)], set()
    for written, context in pending:
        for each in written.annotations:
            if each.name in names and not _is_namesake(each, context):
                return each, context
        for each in written.annotations:
            with suppress(UnreadableError):
                kind = context.resolve(each.name)
                if isinstance(kind, JavaClass) and kind.kind == "interface" and kind not in seen:
                    seen.add(kind)
                    pending.append((kind.written.modifiers, kind))
    return None


def elements(annotation: tree.Annotation, *keys: str) -> tuple[tree.Expression, ...]:
    """The expressions given for the first of these keys that is there; by default "value"."""
    given = next((annotation.arguments[key] for key in keys or ("value",) if key in annotation.arguments), None)
    return given.elements if isinstance(given, tree.NewArray) else (given,) if given else ()


def constants(annotation: tree.Annotation, owner: JavaClass, *keys: str) -> list[Constant]:
    """An enum's constant, a class, and a constant whose source is missing each give their simple name."""
    values = (_evaluate(each, owner, 0) for each in elements(annotation, *keys))
    return [value for value in values if value is not None]


def text(annotation: tree.Annotation, owner: JavaClass, *keys: str) -> str | None:
    return next(map(str, constants(annotation, owner, *keys)), None)


def flag(annotation: tree.Annotation, owner: JavaClass, key: str, default: bool) -> bool:
    return bool(next(iter(constants(annotation, owner, key)), default))


def number(annotation: tree.Annotation, owner: JavaClass, *keys: str) -> int | None:
    return next((each for each in constants(annotation, owner, *keys) if isinstance(each, int)), None)


def classes(annotation: tree.Annotation, owner: JavaClass, *keys: str) -> list[Kind]:
    """What the class literals under a key name."""
    literals = (each for each in elements(annotation, *keys) if isinstance(each, tree.ClassLiteral))
    return [owner.resolve(each.type.name) for each in literals]


def _evaluate(node: tree.Expression, owner: JavaClass, depth: int) -> Constant | None:
    match node:
        case tree.Literal(value):
            return value
        case tree.ClassLiteral(declared):
            return declared.simple
        case tree.Unary("-", operand):
            value = _evaluate(operand, owner, depth)
            return -value if isinstance(value, int | Fraction) else None
        case tree.Binary(operator, left, right):
            return _combine(operator, _evaluate(left, owner, depth), _evaluate(right, owner, depth))
        case tree.Name(name) | tree.Member(_, name):
            field = next(_fields(node, name, owner), None)
            if field and field.declaration.value and depth < _DEEPEST_CONSTANT:
                return _evaluate(field.declaration.value, field.owner, depth + 1)
            return _PRECEDENCES.get(name, name)
    return None


def _combine(operator: str, left: Constant | None, right: Constant | None) -> Constant | None:
    if left is None or right is None:
        return None
    if isinstance(left, str) or isinstance(right, str):
        return f"{left}{right}" if operator == "+" else None
    return {"+": left + right, "-": left - right, "*": left * right}.get(operator)


def _fields(node: tree.Expression, name: str, owner: JavaClass) -> Iterator[Field]:
    if isinstance(node, tree.Member):
        holders = [owner.resolve(tree.dotted(node.target) or "Object")]
    else:
        imported = (each.rpartition(".") for each in owner.file.static_imports)
        holders = [owner, *(owner.resolve(cls) for cls, _, member in imported if member in (name, "*"))]
    for holder in holders:
        cls = holder if isinstance(holder, JavaClass) else None
        while cls:
            if field := cls.field(name):
                yield field
            cls = cls.outer
