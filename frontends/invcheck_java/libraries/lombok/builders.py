"""`@Builder` and `@SuperBuilder`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from invcheck_java.libraries.lombok.draft import Draft, capitalized, enabled, option
from invcheck_java.syntax import tree

_PLURALS = (("children$", "child"), ("ies$", "y"), ("(ss|us|x|ch|sh)es$", r"\1"), ("s$", ""))


def add_builders(draft: Draft) -> None:
    if annotation := draft.annotation("SuperBuilder"):
        _add_super_builder(draft, annotation)
    if annotation := draft.annotation("Builder"):
        _add_builder(draft, annotation, draft.assignable(), draft.name, f"new {draft.name}")
    for method in draft.methods:
        annotation = draft.marked(method.modifiers, "Builder")
        if annotation and method.name == tree.CONSTRUCTOR:
            _add_builder(draft, annotation, method.parameters, draft.name, f"new {draft.name}")
        elif annotation and "static" in method.modifiers:
            _add_builder(draft, annotation, method.parameters, method.result.simple, f"{draft.name}.{method.name}")


def _add_builder(
    draft: Draft, annotation: tree.Annotation, parts: Sequence[tree.Variable], result: str, target: str
) -> None:
    builder = _begin(draft, annotation, result, parts)
    call = f"{target}({', '.join(_value(draft, each, 'this') for each in parts)})"
    _finish(draft, builder, annotation, result, call)


def _add_super_builder(draft: Draft, annotation: tree.Annotation) -> None:
    """Each class's builder extends that of its parent, and each constructor takes its own fields from it."""
    parts, declaration = draft.assignable(), draft.declaration
    parent = declaration.supertypes[0] if declaration.extends else None
    builder = _begin(draft, annotation, draft.name, parts, parent)
    body = ["super(b);"] if parent else []
    for each in parts:
        body.append(f"this.{each.name} = {_value(draft, each, 'b')}; {draft.null_check(each, f'this.{each.name}')}")
    draft.add(f"protected {draft.name}({builder.name} b) {{ {' '.join(body)} }}", annotation.span)
    _finish(draft, builder, annotation, draft.name, f"new {draft.name}(this)")


def _begin(
    draft: Draft,
    annotation: tree.Annotation,
    result: str,
    parts: Sequence[tree.Variable],
    parent: tree.TypeName | None = None,
) -> Draft:
    """The builder's class with its setters, on top of whatever of it the application has written."""
    (name,) = option(annotation, "builderClassName") or [f"{capitalized(result)}Builder"]
    written = [each for each in draft.members if isinstance(each, tree.ClassDeclaration) and each.name == name]
    draft.members = [each for each in draft.members if each not in written]
    modifiers = tree.Modifiers(frozenset({"public", "static"}))
    declaration = written[0] if written else tree.ClassDeclaration("class", name, (), modifiers, span=annotation.span)
    if parent:
        inherited = tree.TypeName(f"{parent.name}.{parent.simple}Builder")
        declaration = replace(declaration, supertypes=(inherited,), extends=True)
    builder, copies = Draft(draft.cls, declaration), ["super.$fill(from);"] if parent else []
    for part in parts:
        setter = _setter(annotation, draft.property_name(part))
        if singular := draft.marked(part.modifiers, "Singular"):
            (one,) = option(singular) or [_singular(part.name)]
            builder.add(_collecting_setters(name, part, _setter(annotation, one), setter), part.span)
            copies.append(f"if (from.{part.name} != null) this.{setter}(from.{part.name});")
        else:
            builder.add(_plain_setter(draft, name, part, setter), part.span)
            copies.append(f"this.{setter}(from.{part.name});")
    builder.add(f"{name} $fill({result} from) {{ {' '.join(copies)} return this; }}", annotation.span)
    return builder


def _finish(draft: Draft, builder: Draft, annotation: tree.Annotation, result: str, call: str) -> None:
    name, span = builder.name, annotation.span
    (build,), (start,) = (option(annotation, f"{each}MethodName") or [each] for each in ("build", "builder"))
    builder.add(f"public {result} {build}() {{ return {call}; }}", span)
    draft.members.append(builder.finished())
    if start:
        draft.add(f"public static {name} {start}() {{ return new {name}(); }}", span)
    if enabled(annotation, "toBuilder"):
        draft.add(f"public {name} toBuilder() {{ return new {name}().$fill(this); }}", span)


def _setter(annotation: tree.Annotation, name: str) -> str:
    prefix = "".join(option(annotation, "setterPrefix"))
    return prefix + capitalized(name) if prefix else name


def _plain_setter(draft: Draft, builder: str, part: tree.Variable, setter: str) -> str:
    name = part.name
    fields, store = f"{part.type} {name};", f"this.{name} = {name};"
    if draft.has_default(part):
        fields, store = (
            f"{part.type} {name}$value; boolean {name}$set;",
            f"this.{name}$value = {name}; this.{name}$set = true;",
        )
    body = f"{draft.null_check(part)} {store} return this;"
    return f"{fields} public {builder} {setter}({part.type} {name}) {{ {body} }}"


def _collecting_setters(builder: str, part: tree.Variable, add_one: str, add_all: str) -> str:
    held, first = f"this.{part.name}", part.type.argument(0)
    parameters, one, many = f"{first} one", "add(one)", "addAll(all)"
    if _collection(part)[0] == "Map":
        parameters, one, many = f"{first} key, {part.type.argument(1)} one", "put(key, one)", "putAll(all)"
    return f"""
        {part.type} {part.name} = new java.util.{_collection(part)[1]}<>();
        public {builder} {add_one}({parameters}) {{ {held}.{one}; return this; }}
        public {builder} {add_all}({part.type} all) {{ {held}.{many}; return this; }}
        public {builder} clear{capitalized(part.name)}() {{ {held}.clear(); return this; }}"""


def _collection(part: tree.Variable) -> tuple[str, str]:
    """The interface and the class of a `@Singular` part."""
    for interface in ("Map", "Set"):
        if part.type.simple.endswith(interface):
            is_sorted = part.type.simple.startswith(("Sorted", "Navigable"))
            return interface, ("Tree" if is_sorted else "LinkedHash") + interface
    return "List", "ArrayList"


def _singular(plural: str) -> str:
    return next((re.sub(end, stem, plural) for end, stem in _PLURALS if re.search(end, plural)), plural)


def _value(draft: Draft, part: tree.Variable, builder: str) -> str:
    held = f"{builder}.{part.name}"
    if draft.marked(part.modifiers, "Singular"):
        interface, implementation = _collection(part)
        return f"java.util.Collections.unmodifiable{interface}(new java.util.{implementation}<>({held}))"
    return f"{held}$set ? {held}$value : {draft.name}.$default${part.name}()" if draft.has_default(part) else held
