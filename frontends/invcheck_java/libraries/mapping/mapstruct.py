"""MapStruct: what the implementation that it generates for a `@Mapper` does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_java.index.annotations import elements, flag, text
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Instance,
    Value,
    class_scope,
    default_value,
    string,
)
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.conversion import Converter
from invcheck_java.libraries.mapping.properties import Property, Typed
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse_expression

MODELS = Models()
_UNMODELLED = (
    *("BeforeMapping", "ObjectFactory", "Condition", "DecoratedWith", "InheritConfiguration"),
    *("ValueMapping", "ValueMappings", "SubclassMapping", "IterableMapping", "MapMapping", "EnumMapping"),
)
_KNOWN_OPTIONS = {
    *("target", "source", "ignore", "constant", "defaultValue", "expression", "qualifiedByName", "ignoreByDefault"),
    *("componentModel", "uses", "imports", "injectionStrategy", "implementationName", "implementationPackage"),
    *("nullValuePropertyMappingStrategy", "unmappedTargetPolicy", "unmappedSourcePolicy"),
}
_Source = tuple[Value, Typed]
_Rules = Mapping[str, "_Rule"]  # By the path of the target property.


@dataclass(frozen=True)
class _Rule:
    """One `@Mapping`."""

    source: str | None = None
    ignore: bool = False
    constant: str | None = None
    default: str | None = None
    expression: str | None = None
    qualifier: str | None = None


def is_mapper(kind: Kind) -> bool:
    """MyBatis has a `@Mapper` too."""
    marked = isinstance(kind, JavaClass) and kind.written.modifiers.annotation("Mapper")
    return bool(marked and isinstance(kind, JavaClass) and "org.mapstruct" in kind.index.files[kind.file.path])


@MODELS.static("Mappers", "getMapper")
def _get_mapper(call: Call) -> Value:
    wanted = call[0]
    if not isinstance(wanted, ClassObject) or not isinstance(wanted.named, JavaClass):
        raise UnmodelledError
    return java.component_of(call.m, wanted.named)


def implement(call: Call) -> Value | None:
    mapper = call.receiver
    if not isinstance(mapper, Instance) or not is_mapper(mapper.cls):
        return None
    method = overloads.pick(call.m, mapper.cls.methods_named(call.name), call.arguments)
    return _Implementation(call.m, mapper, method, call.arguments).run() if method else None


def _annotations(method: Method) -> list[tree.Annotation]:
    written = method.declaration.modifiers.annotations
    return [*written, *(inner for each in written for inner in elements(each) if isinstance(inner, tree.Annotation))]


def _rules(method: Method) -> dict[str, _Rule]:
    rules = {}
    for each in _annotations(method):
        if each.name == "Mapping":
            get = partial(text, each, method.owner)
            options = map(get, ("constant", "defaultValue", "expression", "qualifiedByName"))
            rules[get("target") or ""] = _Rule(get("source"), flag(each, method.owner, "ignore", False), *options)
    return rules


class _Implementation(Converter):
    def __init__(self, m: Machine, mapper: Instance, method: Method, arguments: Sequence[Value]) -> None:
        super().__init__(m)
        self._mapper, self._method, self._arguments = mapper, method, arguments
        self._methods = [each for cls in mapper.cls.lineage for each in cls.methods]
        self._settings = [
            *(each for each in _annotations(method) if each.name == "BeanMapping"),
            *(each for each in mapper.cls.written.modifiers.annotations if each.name == "Mapper"),
        ]

    def run(self) -> Value:
        m, method = self.m, self._method
        self._refuse_unmodelled()
        sources: dict[str, _Source] = {}
        existing: _Source | None = None
        for parameter, value in zip(method.declaration.parameters, self._arguments, strict=True):
            typed = self._typed(parameter.type, method)
            if parameter.modifiers.annotation("MappingTarget"):
                existing = value, typed
            elif not parameter.modifiers.annotation("Context"):
                sources[parameter.name] = value, typed
        holder, target = existing or (None, self._typed(method.declaration.result, method))
        if not target.bean:
            if holder or len(sources) != 1:
                m.unreadable(f"the mapping {method} is not modelled", "write this method by hand")
            return super().convert(*next(iter(sources.values())), target)
        absent = m.terms.and_(*(m.is_null(value) for value, _ in sources.values()))
        fill = partial(self._fill, sources, target.bean, self._own_rules(), holder)
        return m.when(absent, lambda: holder or NULL, lambda: self._after(fill(), target, list(sources.values())))

    def _typed(self, name: tree.TypeName, method: Method) -> Typed:
        return Typed(name, method.owner).seen_from(self._mapper.cls)

    def _setting(self, key: str) -> str | None:
        return next(filter(None, (text(each, self._mapper.cls, key) for each in self._settings)), None)

    def _refuse_unmodelled(self) -> None:
        own = [*_annotations(self._method), *self._mapper.cls.written.modifiers.annotations]
        others = (each for method in self._methods if method.declaration.body for each in _annotations(method))
        unread = [f"@{each.name}" for each in (*own, *others) if each.name in _UNMODELLED]
        for each in own:
            if each.name in ("Mapping", "BeanMapping", "Mapper"):
                unread += sorted(each.arguments.keys() - _KNOWN_OPTIONS)
        if unread:
            self.m.unreadable(f"MapStruct's {unread[0]} is not modelled", f"write {self._method} by hand")

    def _own_rules(self) -> _Rules:
        method, inherited = self._method, {}
        if method.declaration.modifiers.annotation("InheritInverseConfiguration"):
            source, result = (self._typed(each, method) for each in _signature(method))
            for target, rule in (
                pair for each in self._between(self._methods, result, source) for pair in _rules(each).items()
            ):
                if rule.source or rule.ignore:
                    inherited[rule.source or target] = _Rule(target, rule.ignore)
        return inherited | _rules(method)

    def _after(self, result: Value, target: Typed, sources: Sequence[_Source]) -> Value:
        """Call the `@AfterMapping` methods whose parameters can all be supplied."""
        for hook in (each for each in self._methods if each.declaration.modifiers.annotation("AfterMapping")):
            arguments: list[Value] = []
            for parameter in hook.declaration.parameters:
                wanted, is_target = self._typed(parameter.type, hook), parameter.modifiers.annotation("MappingTarget")
                if is_target and target.bean and _builder_method(target.bean):
                    self.m.unreadable("@AfterMapping with a builder is not modelled", f"write {self._method} by hand")
                offered = [(result, target)] if is_target else sources
                arguments += [value for value, typed in offered if typed.fits(self.m, wanted)][:1]
            if len(arguments) == len(hook.declaration.parameters):
                java.call_method(self.m, hook, self._mapper, arguments)
        return result

    # Objects.

    def bean(self, value: Value, source: Typed, target: JavaClass) -> Value:
        return self._fill({"": (value, source)}, target, {}, None)

    def _fill(self, sources: Mapping[str, _Source], cls: JavaClass, rules: _Rules, existing: Value | None) -> Value:
        m, builder = self.m, None if existing else _builder_method(cls)
        constructor = None if existing or builder else properties.needed_constructor(cls)
        given = properties.parameters(constructor) if constructor else {}
        arguments = []
        for name, wanted in given.items():
            value, zero = self._property(sources, rules, name, wanted) or NULL, default_value(wanted.name)
            arguments.append(m.select(m.is_null(value), zero, value))
        holder = existing or (java.call_method(m, builder, None, ()) if builder else java.construct(m, cls, arguments))
        filled = holder.cls if builder and isinstance(holder, Instance) else cls
        skip_null = existing is not None and self._setting("nullValuePropertyMappingStrategy") == "IGNORE"
        for name, setter in (properties.fields(filled, True) | properties.writable(filled, fluent=True)).items():
            if name not in given and (found := self._property(sources, rules, name, setter.type)):
                if existing and setter.type.bean and not self._is_shared(sources, name, setter):
                    m.unreadable(f"updating the nested object {name} is not modelled", f"write {self._method} by hand")
                # A new object keeps the collection that it was born with.
                keeps = not existing and "Iterable" in m.lineage(setter.type.kind)
                self.assign(holder, setter, found, skip_null or keeps)
        return java.invoke(m, holder, "build") if builder else holder

    def _is_shared(self, sources: Mapping[str, _Source], name: str, setter: Property) -> bool:
        found = self._find(sources, name)
        return found is not None and found[1].fits(self.m, setter.type)

    def _property(self, sources: Mapping[str, _Source], rules: _Rules, name: str, target: Typed) -> Value | None:
        """The value for one property, or None if it is not mapped."""
        m, rule = self.m, rules.get(name, _Rule(ignore=self._setting("ignoreByDefault") == "True"))
        nested = {path.partition(".")[2]: each for path, each in rules.items() if path.startswith(f"{name}.")}
        if nested and target.bean:
            return self._nested(sources, nested, name, target.bean)
        if "." in rules:
            m.unreadable('the target "." is not modelled', f"write {self._method} by hand")
        if rule.expression:
            return self._evaluate(rule.expression)
        if rule.constant is not None:
            return self._literal(rule.constant, target)
        found = None if rule.ignore else self._find(sources, rule.source or name)
        if found is None:
            if rule.source and not rule.ignore:
                m.unreadable(f"the source property {rule.source} was not found", "check that the code compiles")
            return None
        convert = partial(self.convert, *found, target, rule.qualifier)
        if rule.default is None:
            return convert()
        return m.when(m.is_null(found[0]), partial(self._literal, rule.default, target), convert)

    def _nested(self, sources: Mapping[str, _Source], rules: _Rules, name: str, cls: JavaClass) -> Value:
        """An object for targets such as "customer.id". Its other properties come from a source of the same name."""
        namesake = self._find(sources, name)
        others = properties.readable(namesake[1].bean) if namesake and namesake[1].bean else {}
        unmapped = {each: _Rule(f"{name}.{each}", each not in others) for each in properties.fields(cls)}
        own = {path: replace(rule, source=rule.source or f"{name}.{path}") for path, rule in rules.items()}
        return self._fill(sources, cls, unmapped | own, None)

    def _find(self, sources: Mapping[str, _Source], path: str) -> _Source | None:
        """A property of a parameter, or else a parameter."""
        first, *rest = steps = path.split(".")
        found = next(filter(None, (self._follow(each, steps) for each in sources.values())), None)
        return found or (self._follow(sources[first], rest) if first in sources else None)

    def _follow(self, source: _Source, steps: Sequence[str]) -> _Source | None:
        value, typed = source
        for step in steps:
            cls = typed.bean
            getter = (properties.fields(cls, True) | properties.readable(cls)).get(step) if cls else None
            if getter is None:
                return None
            value, typed = (
                self.m.when(self.m.is_null(value), lambda: NULL, partial(getter.read, self.m, value)),
                getter.type,
            )
        return value, typed

    def _literal(self, spelled: str, target: Typed) -> Value:
        return super().convert(string(spelled), Typed(tree.TypeName("String"), target.context), target)

    def _evaluate(self, expression: str) -> Value:
        declaration, scope = self._method.declaration, class_scope(self._method.owner, self._mapper)
        for parameter, value in zip(declaration.parameters, self._arguments, strict=True):
            java.declare(self.m, scope, parameter.name, parameter.type, value)
        return java.evaluate(self.m, parse_expression(expression.strip().removeprefix("java"), declaration.span), scope)

    # Values.

    def convert(self, value: Value, source: Typed, target: Typed, qualifier: str | None = None) -> Value:
        """A method of the mapper, or of one that it uses, comes before any built-in conversion."""
        cls = self._mapper.cls
        literals = (each for setting in self._settings for each in elements(setting, "uses"))
        used = (cls.resolve(each.type.name) for each in literals if isinstance(each, tree.ClassLiteral))
        for owner in (cls, *used):
            if not isinstance(owner, JavaClass):
                self.m.unreadable(
                    f"the source of {owner}, which {cls.name} uses, is missing", "add it to the app folder"
                )
            methods = [each for parent in owner.lineage for each in parent.methods if _name(each) == qualifier]
            for method in self._between(methods, source, target, owner):
                return java.invoke(
                    self.m, java.component_of(self.m, owner), method.declaration.name, value, declared=[source.kind]
                )
        if qualifier:
            self.m.unreadable(f"no method named {qualifier} maps {source.name}", f"write {self._method} by hand")
        return super().convert(value, source, target)

    def _between(
        self, methods: Sequence[Method], source: Typed, target: Typed, owner: JavaClass | None = None
    ) -> list[Method]:
        """Those of the methods that map one type to the other."""

        def maps(method: Method) -> bool:
            taken, given = (
                Typed(each, method.owner).seen_from(owner or self._mapper.cls) for each in _signature(method)
            )
            return source.fits(self.m, taken) and given.fits(self.m, target)

        unary = (each for each in methods if len(each.declaration.parameters) == 1)
        return [each for each in unary if "private" not in each.declaration.modifiers and maps(each)]


def _signature(method: Method) -> tuple[tree.TypeName, tree.TypeName]:
    return method.declaration.parameters[0].type, method.declaration.result


def _name(method: Method) -> str | None:
    named = method.declaration.modifiers.annotation("Named")
    return text(named, method.owner) if named else None


def _builder_method(cls: JavaClass) -> Method | None:
    return next((each for each in cls.methods if each.static and each.declaration.name == "builder"), None)
