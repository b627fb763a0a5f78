"""Java values as the fields of an entry, so that an object that one request stores is the one that another finds.

Requests are lowered one by one, so writer and reader agree on nothing but a type. Each scalar that can be reached in
that type gets a field, named by its path. What cannot be laid out, such as an entity's associations, is left out by the
writer and is an unknown value to the reader.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.build import null
from invcheck_ir.expr import FALSE, TRUE, Expr, Op, Var
from invcheck_ir.program import Touch
from invcheck_ir.values import Type
from invcheck_java.index.classes import Field, JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import BOXES, NULL, Cell, Instance, Scalar, Unknown, Value, scalar_type
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.collections import Collection, by_position
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.syntax.tree import TypeName

Fields = dict[tuple[str, Type], Expr]
_MOST_ELEMENTS = 4
_DEEPEST = 3
_COLLECTIONS = {"List": "ArrayList", "Collection": "ArrayList", "Iterable": "ArrayList", "Set": "LinkedHashSet"}
_ASSOCIATIONS = ("OneToOne", "OneToMany", "ManyToOne", "ManyToMany", "ElementCollection")


class Finder:
    """Hands out what a `Touch` finds, and remembers which fields were asked for."""

    def __init__(self, touch: Touch) -> None:
        self.touch = touch

    def __call__(self, name: str, kind: Type) -> Var:
        self.touch = replace(self.touch, reads=tuple(dict.fromkeys((*self.touch.reads, (name, kind)))))
        return self.touch.found(name, kind)


@contextmanager
def finding(m: Machine, touch: Touch) -> Iterator[Finder]:
    """Emit an instruction whose `reads` are known only once the code inside has asked for them."""
    body, position, finder = m.terms.body, len(m.terms.body), Finder(touch)
    body.append(touch)
    try:
        yield finder
    finally:
        body[position] = finder.touch


@dataclass(frozen=True)
class Layout:
    """Where the values of one type are kept in an entry."""

    m: Machine
    declared: TypeName
    context: JavaClass
    path: str = "value"
    depth: int = 0

    @property
    def _kind(self) -> Kind:
        return "array" if self.declared.dimensions else self.context.resolve(self.declared.name)

    @property
    def _exists(self) -> tuple[str, Type]:
        return f"_{self.path} exists", Type.BOOL

    def store(self, value: Value, fields: Fields) -> None:
        """Add the fields for a value. Each is NULL on the paths that do not get here."""
        m, kind = self.m, self._kind
        value = java.coerce(m, value, self.declared, self.context)
        present = m.terms.not_(m.is_null(value))
        if held := scalar_type(kind):
            m.when(present, lambda: self._put(fields, (self.path, held), java.as_scalar(m, value, kind).term))
        elif kind == "Optional":
            m.when(present, lambda: self._element().store(java.invoke(m, value, "orElse", NULL), fields))
        elif kind in _COLLECTIONS and self.depth < _DEEPEST:
            m.when(present, partial(self._store_elements, value, fields))
        else:
            m.when(present, partial(self._put, fields, self._exists, TRUE))
            m.each_of(value, Instance, partial(self._store_members, fields))

    def load(self, find: Finder) -> Value:
        """A copy of the value that was stored."""
        m, kind = self.m, self._kind
        if held := scalar_type(kind):
            term = find(self.path, held)
            return Scalar(term, kind, FALSE if kind in BOXES else m.terms.apply(Op.IS_NULL, term))
        if kind == "Optional":
            return Optional(self._element().load(find))
        return m.select(m.terms.truth(find(*self._exists)), self._load_object(find), NULL)

    def _load_object(self, find: Finder) -> Value:
        m, kind = self.m, self._kind
        if isinstance(kind, str) and kind in _COLLECTIONS and self.depth < _DEEPEST:
            places = [self._element(index) for index in range(_MOST_ELEMENTS)]
            listed = [(m.terms.truth(find(f"_{each.path} listed", Type.BOOL)), each.load(find)) for each in places]
            return Collection(_COLLECTIONS[kind], listed)
        if not isinstance(kind, JavaClass) or not self._is_laid_out(kind):
            return Unknown(f"the stored {self.path}", m.span, self.declared, nullable=False)
        instance, members = Instance(kind, shared=False), dict(self._members())
        for field in kind.instance_fields:
            missing = Unknown(f"the stored {self.path}.{field.declaration.name}", m.span)
            instance.fields[field] = Cell(members[field].load(find) if field in members else missing)
        return instance

    def _store_members(self, fields: Fields, instance: Instance) -> None:
        for field, layout in self._members():
            if field.owner in instance.cls.lineage:
                layout.store(self.m.read(java.field_cell(self.m, instance, field)), fields)

    def _store_elements(self, collection: Value, fields: Fields) -> None:
        m = self.m
        self._put(fields, self._exists, TRUE)
        entries = by_position(m, java.entries_of(m, collection))
        if len(entries) > _MOST_ELEMENTS:
            m.assume(m.terms.not_(entries[_MOST_ELEMENTS][0]), loop=True)
            message = f"runs that store a collection of more than {_MOST_ELEMENTS} elements outside SQL are left out"
            m.note("stored-collection", message, "a violation that needs a longer one is not found")
        for index, (listed, element) in enumerate(entries[:_MOST_ELEMENTS]):
            place = self._element(index)
            m.when(listed, partial(self._put, fields, (f"_{place.path} listed", Type.BOOL), TRUE))
            m.when(listed, partial(place.store, element, fields))

    def _put(self, fields: Fields, name: tuple[str, Type], term: Expr) -> None:
        terms = self.m.terms
        stored = terms.cast(documents.for_storing(self.m, term), name[1])
        fields[name] = terms.if_(self.m.guard, stored, fields.get(name, null(name[1])))

    def _element(self, index: int | None = None) -> "Layout":
        if index is None:
            return replace(self, declared=self.declared.argument(0))
        return replace(self, declared=self.declared.argument(0), path=f"{self.path}[{index}]", depth=self.depth + 1)

    def _is_laid_out(self, cls: JavaClass) -> bool:
        return cls.concrete and self.depth < _DEEPEST

    def _members(self) -> Iterator[tuple[Field, "Layout"]]:
        cls = self._kind
        if not isinstance(cls, JavaClass) or not self._is_laid_out(cls):
            return
        bound = dict(zip(cls.written.type_parameters, self.declared.arguments, strict=False))
        for field in cls.instance_fields:
            declaration = field.declaration
            if not declaration.modifiers.annotation(*_ASSOCIATIONS):
                path = f"{self.path}.{declaration.name}"
                yield field, Layout(self.m, declaration.type.substituted(bound), field.owner, path, self.depth + 1)


def as_written(fields: Fields) -> tuple[tuple[str, Expr], ...]:
    return tuple((name, value) for (name, _), value in fields.items())
