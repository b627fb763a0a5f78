"""MapStruct: what the implementation that it generates for a `@Mapper` does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from invcheck_ir.expr import TRUE
from invcheck_java.accounting.account import harmless_hint
from invcheck_java.index.annotations import elements, flag, text
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Instance,
    Unknown,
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
_UNMODELLED = ("ObjectFactory", "Condition", "DecoratedWith", "ValueMapping", "ValueMappings", "SubclassMapping")
_KNOWN_OPTIONS = {
    *("target", "source", "ignore", "constant", "defaultValue", "expression", "qualifiedByName", "ignoreByDefault"),
    *("componentModel", "uses", "imports", "injectionStrategy", "implementationName", "implementationPackage"),
    *("nullValuePropertyMappingStrategy", "nullValueCheckStrategy", "unmappedTargetPolicy", "unmappedSourcePolicy"),
    *("defaultExpression", "conditionExpression", "builder", "config", "dependsOn", "typeConversionPolicy"),
    *("ignoreUnmappedSourceProperties", "suppressTimestampInGenerated"),
}
_ANY_VALUE = ("dateFormat", "numberFormat", "qualifiedBy", "resultType")  # With these, one property is unknown.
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
    default_expression: str | None = None
    condition: str | None = None
    unknown: bool = False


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
            rules[get("target") or ""] = _Rule(
                get("source"),
                flag(each, method.owner, "ignore", False),
                get("constant"),
                get("defaultValue"),
                get("expression"),
                get("qualifiedByName"),
                get("defaultExpression"),
                get("conditionExpression"),
                any(key in each.arguments for key in _ANY_VALUE),
            )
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
        shared = (
            each for setting in self._settings for each in tree.find(elements(setting, "config"), tree.ClassLiteral)
        )
        for config in [mapper.cls.resolve(each.type.name) for each in shared]:
            self._settings += config.written.modifiers.annotations if isinstance(config, JavaClass) else ()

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
                self._refuse(f"the mapping {method}")
            return super().convert(*next(iter(sources.values())), target)
        self._run_hooks("BeforeMapping", existing, list(sources.values()))
        absent = m.terms.and_(*(m.is_null(value) for value, _ in sources.values()))
        fill = partial(self._fill, sources, target.bean, self._own_rules(), holder)
        return m.when(absent, lambda: holder or NULL, lambda: self._after(fill(), target, list(sources.values())))

    def _refuse(self, what: str) -> NoReturn:
        self.m.unreadable(f"{what} is not modelled", harmless_hint(str(self._method)), writes=frozenset())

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
                unread += sorted(each.arguments.keys() - _KNOWN_OPTIONS - set(_ANY_VALUE))
        if unread:
            self._refuse(f"MapStruct's {unread[0]}")

    def _own_rules(self) -> _Rules:
        method, inherited = self._method, {}
        if method.declaration.modifiers.annotation("InheritInverseConfiguration"):
            source, result = (self._typed(each, method) for each in _signature(method))
            for target, rule in (
                pair for each in self._between(self._methods, result, source) for pair in _rules(each).items()
            ):
                if rule.source or rule.ignore:
                    inherited[rule.source or target] = _Rule(target, rule.ignore)
        if method.declaration.modifiers.annotation("InheritConfiguration"):
            types = {each.type for each in method.declaration.parameters} | {method.declaration.result}
            alike = (each for each in self._methods if each.declaration.parameters and set(_signature(each)) <= types)
            inherited |= {target: rule for each in alike for target, rule in _rules(each).items()}
        return inherited | _rules(method)

    def _after(self, result: Value, target: Typed, sources: Sequence[_Source]) -> Value:
        if target.bean and self._builder(target.bean) and any(map(_takes_builder, self._methods)):
            self._refuse("@AfterMapping with a builder")
        self._run_hooks("AfterMapping", (result, target), sources)
        return result

    def _run_hooks(self, mark: str, target: _Source | None, sources: Sequence[_Source]) -> None:
        """Call the methods with an annotation whose parameters can all be supplied."""
        for hook in (each for each in self._methods if each.declaration.modifiers.annotation(mark)):
            arguments: list[Value] = []
            for parameter in hook.declaration.parameters:
                wanted, is_target = self._typed(parameter.type, hook), parameter.modifiers.annotation("MappingTarget")
                if is_target and target is None:
                    self._refuse(f"the target of {hook}")
                offered = list(filter(None, [target])) if is_target else sources
                arguments += [value for value, typed in offered if typed.fits(self.m, wanted)][:1]
            if len(arguments) == len(hook.declaration.parameters):
                java.call_method(self.m, hook, self._mapper, arguments)

    def _builder(self, cls: JavaClass) -> Method | None:
        options = (each for setting in self._settings for each in elements(setting, "builder"))
        if any(isinstance(each, tree.Annotation) and flag(each, cls, "disableBuilder", False) for each in options):
            return None
        return next((each for each in cls.methods if each.static and each.declaration.name == "builder"), None)

    # Objects.

    def bean(self, value: Value, source: Typed, target: JavaClass) -> Value:
        return self._fill({"": (value, source)}, target, {}, None)

    def _fill(self, sources: Mapping[str, _Source], cls: JavaClass, rules: _Rules, existing: Value | None) -> Value:
        m, builder = self.m, None if existing else self._builder(cls)
        constructor = None if existing or builder else properties.needed_constructor(cls)
        given = properties.parameters(constructor) if constructor else {}
        arguments = []
        for name, wanted in given.items():
            value, zero = self._property(sources, rules, name, wanted) or NULL, default_value(wanted.name)
            arguments.append(m.select(m.is_null(value), zero, value))
        holder = existing or (java.call_method(m, builder, None, ()) if builder else java.construct(m, cls, arguments))
        filled = holder.cls if builder and isinstance(holder, Instance) else cls
        skip_null = existing is not None and self._setting("nullValuePropertyMappingStrategy") == "IGNORE"
        skip_null |= self._setting("nullValueCheckStrategy") == "ALWAYS" and existing is None
        for name, setter in (properties.fields(filled, True) | properties.writable(filled, fluent=True)).items():
            if name not in given and (found := self._property(sources, rules, name, setter.type)):
                if existing and setter.type.bean and not self._is_shared(sources, name, setter):
                    self._refuse(f"updating the nested object {name}")
                # A new object keeps the collection that it was born with.
                keeps = not existing and "Iterable" in m.lineage(setter.type.kind)
                condition = rules[name].condition if name in rules else None
                wanted_here = java.as_condition(m, self._evaluate(condition)) if condition else TRUE
                m.when(wanted_here, partial(self.assign, holder, setter, found, skip_null or keeps))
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
            self._refuse('the target "."')
        if rule.expression:
            return self._evaluate(rule.expression)
        if rule.constant is not None:
            return self._literal(rule.constant, target)
        found = None if rule.ignore else self._find(sources, rule.source or name)
        if found is None:
            return self.any_value(target) if rule.source and not rule.ignore else None
        convert = (
            partial(self.any_value, target) if rule.unknown else partial(self.convert, *found, target, rule.qualifier)
        )
        if rule.default_expression:
            return m.when(m.is_null(found[0]), partial(self._evaluate, rule.default_expression), convert)
        if rule.default is not None:
            return m.when(m.is_null(found[0]), partial(self._literal, rule.default, target), convert)
        return m.when(m.is_null(found[0]), lambda: NULL, convert) if rule.unknown else convert()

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
            if typed.opaque:  # Its class has no source, so it may have any property.
                return Unknown(f"{typed.name}.{step}", self.m.span), Typed(tree.OBJECT, typed.context)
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
                continue  # What it would have converted is then an unknown value.
            methods = [each for parent in owner.lineage for each in parent.methods if _name(each) == qualifier]
            for method in self._between(methods, source, target, owner):
                return java.invoke(
                    self.m, java.component_of(self.m, owner), method.declaration.name, value, declared=[source.kind]
                )
        if qualifier:
            return self.any_value(target)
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


def _takes_builder(hook: Method) -> bool:
    targets = (each for each in hook.declaration.parameters if each.modifiers.annotation("MappingTarget"))
    return hook.declaration.body is not None and any(each.type.simple.endswith("Builder") for each in targets)
