"""Parses statements."""

from invcheck_ir.source import Span
from invcheck_java.limits import LONGEST_IF_CHAIN
from invcheck_java.syntax import declarations, expressions, tree, typenames
from invcheck_java.syntax.tokens import Tokens, too_large


def block(tokens: Tokens) -> tree.Block:
    span = tokens.here
    tokens.expect("{")
    statements = _statements_until(tokens, "}")
    tokens.take()
    return tree.Block(statements, span=span)


def _statements_until(tokens: Tokens, *ends: str) -> tuple[tree.Statement, ...]:
    statements: list[tree.Statement] = []
    while tokens.peek() not in ends:
        if not _at_yield(tokens) and _at_variable(tokens):
            statements += _variables(tokens)
            tokens.expect(";")
        elif tokens.looks_like(_starts_class):
            statements.append(declarations.class_declaration(tokens, typenames.modifiers(tokens)))
        else:
            statements.append(_statement(tokens))
    return tuple(statements)


def _starts_class(tokens: Tokens) -> bool:
    typenames.modifiers(tokens)
    return declarations.at_class(tokens)


def _at_variable(tokens: Tokens) -> bool:
    plainly_not = tokens.peek() in ("return", "if", "this", "throw") or tokens.peek(1) in ("(", "=")
    return not plainly_not and tokens.looks_like(_starts_variable)


def _starts_variable(tokens: Tokens) -> bool:
    typenames.modifiers(tokens)
    typenames.type_name(tokens)
    return tokens.at_name() and tokens.peek(1) in ("=", ";", ",", "[", ":")


def _variables(tokens: Tokens) -> tuple[tree.Variable, ...]:
    return declarations.declarators(tokens, typenames.modifiers(tokens), typenames.type_name(tokens))


def _at_yield(tokens: Tokens) -> bool:
    return tokens.peek() == "yield" and tokens.peek(1) not in ("=", ".", "[", "+=", "-=", "*=", "/=")


def _statement(tokens: Tokens) -> tree.Statement:
    span, word = tokens.here, tokens.peek()
    if word == "{":
        return block(tokens)
    if word == "switch":
        return switch(tokens, yields=False)
    if word == "if":
        return _if(tokens)
    if tokens.accept(";"):
        return tree.Block((), span=span)
    if tokens.accept("while"):
        return tree.Loop(expressions.parenthesized(tokens), _statement(tokens), span=span)
    if tokens.accept("for"):
        return _for(tokens, span)
    if tokens.accept("try"):
        return _try(tokens, span)
    if tokens.accept("synchronized"):
        return tree.Synchronized(expressions.parenthesized(tokens), block(tokens), span=span)
    if tokens.at_name() and tokens.accept(word, ":"):
        return tree.Labelled(word, _statement(tokens), span=span)
    statement = _terminated(tokens, span, word)
    tokens.expect(";")
    return statement


def _if(tokens: Tokens) -> tree.Statement:
    """An `if` with all the `else if` that follow it."""
    arms: list[tuple[Span, tree.Expression, tree.Statement]] = []
    while not arms or (tokens.peek(1) == "if" and tokens.accept("else")):
        span = tokens.here
        if len(arms) == LONGEST_IF_CHAIN:
            raise too_large(f"an `if` has more than {LONGEST_IF_CHAIN} branches", span)
        tokens.expect("if")
        arms.append((span, expressions.parenthesized(tokens), _statement(tokens)))
    rest = _statement(tokens) if tokens.accept("else") else None
    for span, condition, then in reversed(arms):
        rest = whole = tree.If(condition, then, rest, span=span)
    return whole


def _terminated(tokens: Tokens, span: Span, word: str) -> tree.Statement:
    """A statement that ends in a semicolon, without it."""
    if tokens.accept("do"):
        body = _statement(tokens)
        tokens.expect("while")
        return tree.Loop(expressions.parenthesized(tokens), body, tests_first=False, span=span)
    if word in ("break", "continue"):
        return tree.Jump(tokens.take(), None, tokens.name() if tokens.at_name() else None, span=span)
    if word in ("return", "throw") or _at_yield(tokens):
        return tree.Jump(tokens.take(), None if tokens.peek() == ";" else expressions.expression(tokens), span=span)
    if tokens.accept("assert"):
        return tree.Assert(tokens.separated(expressions.expression, ":"), span=span)
    return _evaluation(tokens)


def _evaluation(tokens: Tokens) -> tree.Statement:
    span = tokens.here
    return tree.Evaluate(expressions.expression(tokens), span=span)


def _for(tokens: Tokens, span: Span) -> tree.Statement:
    tokens.expect("(")
    start: tuple[tree.Statement, ...] = ()
    if _at_variable(tokens):
        start = variables = _variables(tokens)
        if tokens.accept(":"):
            source = expressions.expression(tokens)
            tokens.expect(")")
            return tree.ForEach(variables[0], source, _statement(tokens), span=span)
    elif tokens.peek() != ";":
        start = tokens.separated(_evaluation)
    tokens.expect(";")
    condition = None if tokens.peek() == ";" else expressions.expression(tokens)
    tokens.expect(";")
    update = () if tokens.peek() == ")" else tokens.separated(_evaluation)
    tokens.expect(")")
    return tree.Loop(condition, _statement(tokens), start, update, span=span)


def _try(tokens: Tokens, span: Span) -> tree.Try:
    resources = tokens.enclosed("()", _resource, ";") if tokens.peek() == "(" else ()
    body = block(tokens)
    catches = []
    while tokens.accept("catch", "("):
        typenames.modifiers(tokens)
        at, caught, name = tokens.here, tokens.separated(typenames.type_name, "|"), tokens.name()
        tokens.expect(")")
        catches.append(tree.Catch(caught, name, block(tokens), span=at))
    return tree.Try(resources, body, tuple(catches), block(tokens) if tokens.accept("finally") else None, span=span)


def _resource(tokens: Tokens) -> tree.Variable | tree.Expression:
    return _variables(tokens)[0] if _at_variable(tokens) else expressions.expression(tokens)


def switch(tokens: Tokens, yields: bool) -> tree.Switch:
    span = tokens.here
    tokens.expect("switch")
    subject = expressions.parenthesized(tokens)
    tokens.expect("{")
    cases = []
    while not tokens.accept("}"):
        cases.append(_case(tokens, yields))
    return tree.Switch(subject, tuple(cases), span=span)


def _case(tokens: Tokens, yields: bool) -> tree.Case:
    span = tokens.here
    if tokens.peek() != "default":
        tokens.expect("case")
    labels = tokens.separated(_label)
    condition = expressions.conditional(tokens) if tokens.accept("when") else None
    body: tuple[tree.Statement, ...]
    if not tokens.accept("->"):
        tokens.expect(":")
        body = _statements_until(tokens, "case", "default", "}")
    elif yields and tokens.peek() not in ("{", "throw"):
        body = (tree.Jump("yield", expressions.expression(tokens), span=span),)
        tokens.expect(";")
    else:
        body = (_statement(tokens), tree.Jump("break", span=span))
    return tree.Case(tuple(filter(None, labels)), None in labels, condition, body, span=span)


def _label(tokens: Tokens) -> tree.Expression | None:
    """None stands for `default`."""
    if tokens.accept("default"):
        return None
    return typenames.pattern(tokens) if tokens.looks_like(typenames.starts_pattern) else expressions.conditional(tokens)
