"""Parses types, and what is written around them: modifiers, annotations, parameters and patterns."""

from invcheck_java.syntax import expressions, tree
from invcheck_java.syntax.tokens import MODIFIERS, PRIMITIVES, Tokens

_NO_MODIFIERS = tree.Modifiers()
_AFTER_SEALED = MODIFIERS | {"class", "interface"}


def modifiers(tokens: Tokens) -> tree.Modifiers:
    words, annotations = set(), []
    while True:
        word = tokens.peek()
        if word == "@" and tokens.peek(1) != "interface":
            annotations.append(annotation(tokens))
        elif word in MODIFIERS or (word == "sealed" and tokens.peek(1) in _AFTER_SEALED):
            words.add(tokens.take())
        elif word == "non" and tokens.accept("non", "-", "sealed"):
            words.add("non-sealed")
        else:
            return tree.Modifiers(frozenset(words), tuple(annotations)) if words or annotations else _NO_MODIFIERS


def annotation(tokens: Tokens) -> tree.Annotation:
    span = tokens.here
    tokens.expect("@")
    *qualifier, name = tokens.separated(Tokens.name, ".")
    arguments = dict(tokens.enclosed("()", _annotation_argument)) if tokens.peek() == "(" else {}
    return tree.Annotation(name, arguments, ".".join(qualifier), span=span)


def _annotation_argument(tokens: Tokens) -> tuple[str, tree.Expression]:
    key = "value"
    if tokens.peek(1) == "=":
        key = tokens.name()
        tokens.take()
    return key, expressions.initializer(tokens)


def _skip_annotations(tokens: Tokens) -> None:
    while tokens.peek() == "@":
        annotation(tokens)


def type_name(tokens: Tokens) -> tree.TypeName:
    _skip_annotations(tokens)
    if tokens.peek() in PRIMITIVES:
        return tree.TypeName(tokens.take(), (), dimensions(tokens))
    name, arguments = tokens.name(), type_arguments(tokens)
    while tokens.peek() == "." and (tokens.at_name(1) or tokens.peek(1) == "@"):
        tokens.take()
        _skip_annotations(tokens)
        name, arguments = f"{name}.{tokens.name()}", type_arguments(tokens)
    return tree.VAR if name == "val" else tree.TypeName(name, arguments, dimensions(tokens))  # `val` is Lombok's.


def type_arguments(tokens: Tokens) -> tuple[tree.TypeName, ...]:
    return tokens.enclosed("<>", _type_argument) if tokens.peek() == "<" else ()


def _type_argument(tokens: Tokens) -> tree.TypeName:
    annotations = modifiers(tokens).annotations
    if not tokens.accept("?") or tokens.accept("extends"):
        declared = type_name(tokens)
        return tree.TypeName(declared.name, declared.arguments, declared.dimensions, annotations)
    if tokens.accept("super"):
        type_name(tokens)
    return tree.OBJECT


def type_parameters(tokens: Tokens) -> tuple[str, ...]:
    return tokens.enclosed("<>", _type_parameter) if tokens.peek() == "<" else ()


def _type_parameter(tokens: Tokens) -> str:
    modifiers(tokens)
    name = tokens.name()
    if tokens.accept("extends"):
        tokens.separated(type_name, "&")
    return name


def dimensions(tokens: Tokens) -> int:
    count = 0
    _skip_annotations(tokens)
    while tokens.accept("[", "]"):
        count += 1
    return count


def parameter(tokens: Tokens) -> tree.Variable:
    written, declared = modifiers(tokens), type_name(tokens)
    if tokens.accept("..."):
        declared, written = declared.array(), written.plus("...")
    span, name = tokens.here, tokens.name()
    return tree.Variable(name, declared.array(dimensions(tokens)), None, written, span=span)


def starts_pattern(tokens: Tokens) -> bool:
    modifiers(tokens)
    type_name(tokens)
    return tokens.at_name() or tokens.peek() == "("


def pattern(tokens: Tokens) -> tree.Pattern:
    modifiers(tokens)
    span, declared = tokens.here, type_name(tokens)
    if tokens.peek() == "(":
        return tree.Pattern(declared, None, tokens.enclosed("()", pattern), span=span)
    return tree.Pattern(declared, tokens.name() if tokens.at_name() else None, span=span)
