"""Where a value comes from: through variables, fields, beans and helper methods, in whatever order they run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from invcheck_java.index import annotations
from invcheck_java.index.classes import Field, JavaClass, Kind, Method
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.syntax import tree

_DEEPEST = 24
_CUSTOMIZERS = {
    "RestClient.Builder": "RestClientCustomizer",
    "WebClient.Builder": "WebClientCustomizer",
    "RestTemplateBuilder": "RestTemplateCustomizer",
}


@dataclass(frozen=True, eq=False)
class Context:
    """The place where code is read."""

    app: Application
    cls: JavaClass
    method: tree.Method | None = None
    arguments: Mapping[str, "Code"] = field(default_factory=dict)  # What the caller passed, by parameter.
    this: JavaClass | None = None  # The class of the object, where it is a subclass of `cls`.

    def local(self, name: str) -> tree.Variable | None:
        return next((each for each in tree.find(self.method, tree.Variable) if each.name == name), None)

    def enclosing(self) -> Iterator[JavaClass]:
        """Yield the classes whose members can be named here with nothing before them."""
        yield from filter(None, [self.this])
        cls: JavaClass | None = self.cls
        while cls:
            yield cls
            cls = cls.outer
        imported = (self.cls.resolve(each.rpartition(".")[0]) for each in self.cls.file.static_imports)
        yield from (each for each in imported if isinstance(each, JavaClass))

    def entering(self, method: Method, given: tuple[tree.Expression, ...], this: JavaClass | None = None) -> "Context":
        names = (parameter.name for parameter in method.declaration.parameters)
        arguments = {name: Code(node, self) for name, node in zip(names, given, strict=False)}
        return Context(self.app, method.owner, method.declaration, arguments, this)


@dataclass(frozen=True, eq=False)
class Code:
    node: tree.Expression
    context: Context

    def at(self, node: tree.Expression) -> "Code":
        return Code(node, self.context)


@dataclass(frozen=True)
class Typed:
    written: tree.TypeName
    kind: Kind


def declaration(code: Code) -> tuple[tree.Variable, Context] | None:
    """Return the variable or field that an expression names, and the place where it is declared."""
    found: Field | None = None
    match code.node:
        case tree.Name(name) if local := code.context.local(name):
            return local, code.context
        case tree.Name(name) | tree.Member(tree.This(), name):
            found = next(filter(None, (cls.field(name) for cls in code.context.enclosing())), None)
        case tree.Member(target, name) if holder := class_of(code.at(target)):
            found = holder.field(name)
    return (found.declaration, Context(code.context.app, found.owner, this=code.context.this)) if found else None


def type_of(code: Code, depth: int = 0) -> Typed | None:
    """Return an expression's declared type. It is not known for the results of a library's methods."""
    cls = code.context.cls
    if declared := declaration(code):
        variable, context = declared
        if variable.type.name != tree.VAR.name:
            return Typed(variable.type, context.cls.resolve(variable.type.name))
        return type_of(Code(variable.value, context), depth + 1) if variable.value and depth < _DEEPEST else None
    match code.node:
        case tree.This() | tree.Super():
            return Typed(tree.TypeName(cls.name), code.context.this or cls)
        case tree.New(written) | tree.Cast(written):
            return Typed(written, cls.resolve(written.name))
        case tree.Invoke() if methods := called(code):
            result, owner = methods[0].declaration.result, methods[0].owner
            variable_type = result.name in (*owner.written.type_parameters, *methods[0].declaration.type_parameters)
            return None if variable_type else Typed(result, owner.resolve(result.name))
        case tree.Name() | tree.Member() if name := tree.dotted(code.node):
            return Typed(tree.TypeName(name), cls.resolve(name))
    return None


def class_of(code: Code) -> JavaClass | None:
    typed = type_of(code)
    return typed.kind if typed and isinstance(typed.kind, JavaClass) else None


def methods_for(cls: JavaClass, name: str, count: int) -> list[Method]:
    """Return the overloads that take so many arguments, without those that are overridden."""
    found: list[Method] = []
    for method in cls.methods_named(name):
        hidden = any(each.owner is not method.owner and each.overrides(method) for each in found)
        if method.declaration.accepts(count) and not hidden:
            found.append(method)
    return found


def called(code: Code) -> list[Method]:
    """Return the application's methods that a call may name."""
    call = code.node
    assert isinstance(call, tree.Invoke)
    if isinstance(call.target, tree.Super):
        holders = list(code.context.cls.lineage[1:])
    else:
        holders = list(filter(None, [class_of(code.at(call.target))]) if call.target else code.context.enclosing())
    return next(filter(None, (methods_for(cls, call.name, len(call.arguments)) for cls in holders)), [])


def returned(method: Method, context: Context) -> list[Code]:
    jumps = tree.find(method.declaration.body, tree.Jump)
    return [Code(jump.value, context) for jump in jumps if jump.kind == "return" and jump.value]


def beans(app: Application, *types: str) -> list[Method]:
    """Return the service's active @Bean methods that make one of these types."""
    made = (
        each for each in app.factories if f".{each.declaration.result.name}".endswith(tuple(f".{t}" for t in types))
    )
    return [each for each in made if app.enables(each.declaration.modifiers, each.owner)]


def bean_code(app: Application, factory: Method) -> list[Code]:
    return returned(factory, Context(app, factory.owner, factory.declaration))


def sources(code: Code) -> list[Code]:
    """Return the expressions that a variable, a field or a call of the application's may get its value from."""
    if isinstance(code.node, tree.Invoke):
        return [each for m in called(code) for each in returned(m, code.context.entering(m, code.node.arguments))]
    if (declared := declaration(code)) is None:
        return []
    variable, context = declared
    if variable.name in context.arguments:
        return [context.arguments[variable.name]]
    assigned = [Code(variable.value, context)] if variable.value else []
    for place in _places(context):
        assignments = tree.find(place.method, tree.Assign)
        assigned += [Code(each.value, place) for each in assignments if _names(Code(each.target, place), variable)]
    own = [
        each for each in assigned if each.context.method is None or tree.GENERATED not in each.context.method.modifiers
    ]
    return own or _injected(variable, context)


def construction(code: Code, seen: set[tree.Node] | None = None) -> Iterator[Code]:
    """Yield the calls and `new` expressions that go into making an object, so that later ones override earlier ones."""
    seen = set() if seen is None else seen
    if code.node in seen:
        return
    seen.add(code.node)
    match code.node:
        case tree.Invoke(target, _, arguments):
            parts = sources(code) or [code.at(each) for each in (target, *arguments) if each]
        case tree.New(_, arguments):
            parts = [code.at(each) for each in arguments]
        case tree.Lambda(_, body):
            parts = [code.at(each) for each in tree.find(body, tree.Invoke)]
        case tree.Cast(_, operand):
            parts = [code.at(operand)]
        case _:
            parts = [*sources(code), *_setters(code)]
    for part in parts:
        yield from construction(part, seen)
    if isinstance(code.node, tree.Invoke | tree.New):
        yield code


def _places(context: Context) -> list[Context]:
    """Return the methods in which a variable that is declared at this place can be assigned."""
    return (
        [context] if context.method else [Context(context.app, context.cls, m.declaration) for m in context.cls.methods]
    )


def _names(code: Code, variable: tree.Variable) -> bool:
    same_name = isinstance(code.node, tree.Name | tree.Member) and code.node.name == variable.name
    return same_name and (declared := declaration(code)) is not None and declared[0] is variable


def _setters(code: Code) -> list[Code]:
    """Return the statements that configure the object in a variable, as `factory.setReadTimeout(500);` does."""
    if (declared := declaration(code)) is None:
        return []
    found = []
    for place in _places(declared[1]):
        for statement in tree.find(place.method, tree.Evaluate):
            root, calls = chain(statement.expression)
            configures = calls and (declared[1].method or calls[0].name.startswith("set"))
            if root and configures and _names(Code(root, place), declared[0]):
                found.append(Code(statement.expression, place))
    return found


def chain(node: tree.Expression) -> tuple[tree.Expression | None, list[tree.Invoke]]:
    """Return what a chain of calls starts from, and the calls in the order that they run."""
    calls: list[tree.Invoke] = []
    root: tree.Expression | None = node
    while isinstance(root, tree.Invoke):
        calls.insert(0, root)
        root = root.target
    return root, calls


def _injected(variable: tree.Variable, context: Context) -> list[Code]:
    """Return what makes the bean that Spring injects: chosen by qualifier, as the primary one, or by name."""
    app, written = context.app, variable.type.name
    if variable.modifiers.annotation("Value"):
        return []
    factories = beans(app, written, written.replace("Operations", "Template"))
    if not factories and written in _CUSTOMIZERS:
        return [code for factory in beans(app, _CUSTOMIZERS[written]) for code in bean_code(app, factory)]
    mark = variable.modifiers.annotation("Qualifier", "Resource", "Named")
    qualifier = mark and annotations.text(mark, context.cls, "value", "name")

    def names(factory: Method) -> list[object]:
        marks = (each for each in factory.declaration.modifiers.annotations if each.name in ("Bean", "Qualifier"))
        given = (name for each in marks for name in annotations.constants(each, factory.owner, "value", "name"))
        return [factory.declaration.name, *given]

    def fit(factory: Method) -> tuple[bool, ...]:
        primary = factory.declaration.modifiers.annotation("Primary") is not None
        return qualifier in names(factory), primary, variable.name in names(factory)

    return bean_code(app, max(factories, key=fit)) if factories else []
