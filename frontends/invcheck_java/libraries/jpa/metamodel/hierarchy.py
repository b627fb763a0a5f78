"""Which classes an entity is made of, and which of their fields are stored."""

from collections.abc import Iterable, Iterator

from invcheck_java.index.classes import Field, JavaClass
from invcheck_java.libraries.jpa.metamodel.marks import class_marks, field_marks, getter_of, has_property_access
from invcheck_java.syntax import tree

ASSOCIATIONS = ("ManyToOne", "OneToOne", "OneToMany", "ManyToMany", "ElementCollection")


def is_entity(cls: object) -> bool:
    return isinstance(cls, JavaClass) and bool(class_marks(cls)("Entity"))


def entity_name(cls: JavaClass) -> str:
    return class_marks(cls)("Entity").text("name") or cls.name


def ancestry(cls: JavaClass) -> list[JavaClass]:
    """The classes whose fields it stores, the topmost first."""
    mapped = ("Entity", "MappedSuperclass", "Embeddable")
    return [each for each in reversed(cls.lineage) if each is cls or class_marks(each)(*mapped)]


def root_of(cls: JavaClass) -> JavaClass:
    return next(filter(is_entity, ancestry(cls)), cls)


def strategy_of(cls: JavaClass) -> str:
    return class_marks(root_of(cls))("Inheritance").text("strategy") or "SINGLE_TABLE"


def is_id(member: Field) -> bool:
    return bool(field_marks(member)("Id", "EmbeddedId"))


def is_unversioned(member: Field) -> bool:
    """Whether a change to it leaves the @Version as it is."""
    return field_marks(member)("OptimisticLock").flag("excluded", False)


def is_generated(member: Field) -> bool:
    """Whether the database fills its column in. Code generators have an annotation of the same name."""
    from_hibernate = any(each.startswith("org.hibernate") for each in member.owner.file.imports)
    mark = field_marks(member)("Generated", "GeneratedColumn")
    return mark.annotation is not None and (from_hibernate or "hibernate" in mark.annotation.qualifier)


def persistent_fields(cls: JavaClass) -> list[Field]:
    """The fields that a class itself declares and stores. A property with no field of its name is given one."""
    fields = [each for each in cls.fields.values() if not each.static and "transient" not in each.declaration.modifiers]
    if has_property_access(cls):
        fields = [*filter(_is_property, fields), *_computed_properties(cls)]
    return [each for each in fields if not field_marks(each)("Transient")]


def is_hidden(member: Field, later: Iterable[Field]) -> bool:
    """Whether one of the fields of its subclasses has its name, and is mapped in its place."""
    namesakes = (each for each in later if each.declaration.name == member.declaration.name)
    return any(is_id(each) or not is_id(member) for each in namesakes)


def accessors_of(member: Field) -> tuple[str, str] | None:
    """The getter and setter that Hibernate calls for a property, unless they only read and assign its field."""
    name, by_property = member.declaration.name, field_marks(member)("Access").text("value") == "PROPERTY"
    getter, setter = getter_of(member), _setter(member.owner, name)
    if not getter or not (by_property or has_property_access(member.owner)):
        return None
    plain = _only_returns(getter, name) and (setter is None or _only_assigns(setter, name))
    return None if plain else (getter.name, f"set{name[0].upper()}{name[1:]}")


def _is_property(member: Field) -> bool:
    generated = class_marks(member.owner)("Getter", "Data") or field_marks(member)("Getter", "Access")
    return bool(generated or getter_of(member))


def _computed_properties(cls: JavaClass) -> Iterator[Field]:
    for method in cls.written.members:
        if not isinstance(method, tree.Method) or method.parameters or "static" in method.modifiers:
            continue
        stem = method.name.removeprefix("get") if method.name.startswith("get") else method.name.removeprefix("is")
        name = stem[:1].lower() + stem[1:]
        if stem != method.name and _setter(cls, name) and not cls.field(name):
            yield Field(cls, tree.Variable(name, method.result, span=method.span))


def _setter(cls: JavaClass, name: str) -> tree.Method | None:
    methods = (each for each in cls.written.members if isinstance(each, tree.Method) and len(each.parameters) == 1)
    return next((each for each in methods if each.name.lower() == f"set{name.lower()}"), None)


def _only_returns(getter: tree.Method, name: str) -> bool:
    match getter.body.statements if getter.body else ():
        case [tree.Jump("return", tree.Name(returned) | tree.Member(tree.This(), returned))]:
            return returned == name
    return False


def _only_assigns(setter: tree.Method, name: str) -> bool:
    match setter.body.statements if setter.body else ():
        case [tree.Evaluate(tree.Assign("", tree.Name(target) | tree.Member(tree.This(), target), tree.Name(given)))]:
            return target == name and given == setter.parameters[0].name
    return False
