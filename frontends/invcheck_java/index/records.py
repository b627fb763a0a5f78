"""The members that the compiler adds to a record."""

from dataclasses import replace

from invcheck_java.syntax import tree


def _getter(name: str, field: tree.Variable) -> tree.Method:
    """A public method that returns a field."""
    span = field.span
    body = tree.Block((tree.Jump("return", tree.Name(field.name, span=span), span=span),), span=span)
    return tree.Method(name, (), field.type, body, tree.Modifiers(frozenset({"public"})), span=span)


def _assignment(field: tree.Variable) -> tree.Statement:
    """The statement `this.x = x`."""
    span = field.span
    target = tree.Member(tree.This(span=span), field.name, span=span)
    return tree.Evaluate(tree.Assign("", target, tree.Name(field.name, span=span), span=span), span=span)


def with_record_members(record: tree.ClassDeclaration) -> tree.ClassDeclaration:
    if record.kind != "record":
        return record
    components, span = record.components, record.span
    methods = [member for member in record.members if isinstance(member, tree.Method)]
    signatures = {(each.name, tuple(parameter.type for parameter in each.parameters)) for each in methods}
    members: list[tree.Variable | tree.Method] = [
        *components,
        *(_getter(each.name, each) for each in components if (each.name, ()) not in signatures),
    ]
    compact = next((each for each in methods if each.compact), None)
    if compact or (tree.CONSTRUCTOR, tuple(each.type for each in components)) not in signatures:
        checks = (compact.body,) if compact and compact.body else ()
        body = tree.Block((*checks, *map(_assignment, components)), span=span)
        varargs = any("..." in each.modifiers for each in components)
        members.append(tree.Method(tree.CONSTRUCTOR, components, tree.OBJECT, body, varargs=varargs, span=span))
    return replace(record, members=(*members, *(member for member in record.members if member is not compact)))
