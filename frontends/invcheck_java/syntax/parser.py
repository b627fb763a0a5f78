"""Parses Java 21 by recursive descent. Each rule is a function over the `Tokens`."""

from functools import lru_cache

from invcheck_ir.source import Span
from invcheck_java.syntax import declarations, tree, typenames
from invcheck_java.syntax.tokens import Tokens, syntax_error


@lru_cache(maxsize=4096)  # The schema's entities and the functionalities are read from the same files.
def parse(path: str, text: str) -> tree.SourceFile:
    """Read one file, or raise `UnreadableError`."""
    try:
        return _file(Tokens(path, text), path)
    except RecursionError:
        raise syntax_error("it is nested too deeply", Span(path)) from None


def parse_members(text: str, span: Span) -> tuple[tree.ClassMember, ...]:
    """Read the members that an annotation processor would write. Every node gets the one span."""
    return declarations.members(Tokens(span.path, f"{text} }}", everywhere=span))


def parse_expression(text: str, span: Span) -> tree.Expression:
    """Read an expression that the application has written in a text."""
    match parse_members(f"Object value = {text};", span):
        case (tree.Variable(value=tree.Expression() as expression),):
            return expression
    raise syntax_error("expected one expression", span)


def _file(tokens: Tokens, path: str) -> tree.SourceFile:
    package = ""
    imports: list[str] = []
    static_imports: list[str] = []
    classes = []
    while tokens.peek():
        modifiers = typenames.modifiers(tokens)
        if tokens.accept("package"):
            package = ".".join(tokens.separated(Tokens.name, "."))
        elif tokens.accept("import"):
            listed = static_imports if tokens.accept("static") else imports
            listed.append(".".join(tokens.separated(Tokens.take, ".")))
        elif not tokens.accept(";"):
            classes.append(declarations.class_declaration(tokens, modifiers))
    return tree.SourceFile(path, package, tuple(imports), tuple(static_imports), tuple(classes))
