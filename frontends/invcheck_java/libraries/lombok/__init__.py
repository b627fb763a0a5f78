"""Lombok: the members that it generates are written out as Java, and then read like any others."""

from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter.state.models import Extension
from invcheck_java.libraries.lombok import builders, members, rewrites
from invcheck_java.libraries.lombok.draft import Draft
from invcheck_java.syntax import tree

_PASSES = (
    rewrites.apply_modifiers,
    rewrites.move_defaults,
    rewrites.rewrite_bodies,
    members.add_logger,
    members.add_accessors,
    members.add_constructors,
    members.add_exception_constructors,
    members.add_equals,
    builders.add_builders,
)


class _Lombok(Extension):
    def synthesize(self, cls: JavaClass, declaration: tree.ClassDeclaration) -> tree.ClassDeclaration:
        if "lombok" not in cls.index.files[cls.file.path]:
            return declaration
        draft = Draft(cls, declaration)
        for step in _PASSES:
            step(draft)
        return draft.finished()


EXTENSION = _Lombok()
