"""Parses expressions, by precedence climbing."""

from invcheck_ir.source import Span
from invcheck_java.syntax import declarations, statements, tree, typenames
from invcheck_java.syntax.literals import is_literal, read_literal
from invcheck_java.syntax.tokens import PRIMITIVES, Tokens

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >= instanceof", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", ">>>="}
_STARTS_OPERAND = PRIMITIVES | {"(", "!", "~", "new", "this", "super", "switch"}


def initializer(tokens: Tokens) -> tree.Expression:
    """An expression, or what may stand in its place in a declaration or an annotation."""
    if tokens.peek() == "{":
        span = tokens.here
        return tree.NewArray(None, (), tokens.enclosed("{}", initializer), span=span)
    return typenames.annotation(tokens) if tokens.peek() == "@" else expression(tokens)


def arguments(tokens: Tokens) -> tuple[tree.Expression, ...]:
    return tokens.enclosed("()", expression)


def parenthesized(tokens: Tokens) -> tree.Expression:
    tokens.expect("(")
    inner = expression(tokens)
    tokens.expect(")")
    return inner


def expression(tokens: Tokens) -> tree.Expression:
    if _at_lambda(tokens):
        return _lambda(tokens)
    left = conditional(tokens)
    if tokens.peek() not in _ASSIGNMENTS:
        return left
    span, operator = tokens.here, tokens.take()
    return tree.Assign(operator[:-1], left, expression(tokens), span=span)


def conditional(tokens: Tokens) -> tree.Expression:
    condition = _binary(tokens, 0)
    if tokens.peek() != "?":
        return condition
    span = tokens.here
    tokens.take()
    then = expression(tokens)
    tokens.expect(":")
    return tree.Conditional(condition, then, _lambda(tokens) if _at_lambda(tokens) else conditional(tokens), span=span)


def _at_lambda(tokens: Tokens) -> bool:
    if tokens.peek() != "(":
        return tokens.peek(1) == "->" and tokens.at_name()
    depth = ahead = 1
    while depth and tokens.peek(ahead):
        depth += {"(": 1, ")": -1}.get(tokens.peek(ahead), 0)
        ahead += 1
    return tokens.peek(ahead) == "->"


def _lambda(tokens: Tokens) -> tree.Lambda:
    parameters = tokens.enclosed("()", _lambda_parameter) if tokens.peek() == "(" else (_lambda_parameter(tokens),)
    span = tokens.here
    tokens.expect("->")
    return tree.Lambda(parameters, statements.block(tokens) if tokens.peek() == "{" else expression(tokens), span=span)


def _lambda_parameter(tokens: Tokens) -> tree.Variable:
    span, untyped = tokens.here, tokens.peek(1) in (",", ")", "->")
    return tree.Variable(tokens.name(), tree.VAR, span=span) if untyped else typenames.parameter(tokens)


def _binary(tokens: Tokens, lowest: int) -> tree.Expression:
    left = _unary(tokens)
    while True:
        operator, length = tokens.peek(), 1
        while operator in (">", ">>") and tokens.peek(length) == ">":  # A shift comes in pieces.
            operator, length = operator + ">", length + 1
        if _PRECEDENCE.get(operator, -1) < lowest:
            return left
        span = tokens.here
        tokens.at += length
        if operator == "instanceof":
            left = tree.InstanceOf(left, typenames.pattern(tokens), span=span)
        else:
            left = tree.Binary(operator, left, _binary(tokens, _PRECEDENCE[operator] + 1), span=span)


def _unary(tokens: Tokens) -> tree.Expression:
    span, word = tokens.here, tokens.peek()
    if word in ("++", "--"):
        return tree.Step(tokens.take()[0], _unary(tokens), True, span=span)
    if word in ("+", "-", "!", "~"):
        return tree.Unary(tokens.take(), _unary(tokens), span=span)
    if word == "(" and tokens.looks_like(_is_cast):
        declared = tokens.enclosed("()", typenames.type_name, "&")[0]
        return tree.Cast(declared, _lambda(tokens) if _at_lambda(tokens) else _unary(tokens), span=span)
    result = _selectors(tokens, _primary(tokens, span))
    while tokens.peek() in ("++", "--"):
        result = tree.Step(tokens.take()[0], result, False, span=span)
    return result


def _is_cast(tokens: Tokens) -> bool:
    """Only a primitive type can be cast before a sign: `(a) - b` is a subtraction."""
    primitive = tokens.peek(1) in PRIMITIVES
    if not tokens.enclosed("()", typenames.type_name, "&"):
        return False
    return primitive or tokens.at_name() or is_literal(tokens.peek()) or tokens.peek() in _STARTS_OPERAND


def _primary(tokens: Tokens, span: Span) -> tree.Expression:
    word = tokens.peek()
    if tokens.at_name() or word in PRIMITIVES:
        return _named(tokens, span)
    if is_literal(word):
        return read_literal(tokens.take(), span)
    if word == "(":
        return parenthesized(tokens)
    if word == "new":
        return _creation(tokens, None)
    if word == "switch":
        return statements.switch(tokens, yields=True)
    if word not in ("this", "super"):
        tokens.illegal("expected an expression")
    target = tree.This(span=span) if tokens.take() == "this" else tree.Super(span=span)
    return tree.Invoke(target, tree.CONSTRUCTOR, arguments(tokens), span=span) if tokens.peek() == "(" else target


def _named(tokens: Tokens, span: Span) -> tree.Expression:
    """A variable, a call, a class literal, or the type before `::`."""
    if tokens.peek(1) == "(":
        return tree.Invoke(None, tokens.name(), arguments(tokens), span=span)
    if tokens.peek(1) in (".", "<", "[") and tokens.peek(3) != "(" and tokens.looks_like(_is_type_operand):
        declared = typenames.type_name(tokens)
        literal = tokens.accept(".", "class")
        return tree.ClassLiteral(declared, span=span) if literal else tree.TypeExpression(declared, span=span)
    return tree.Name(tokens.name(), span=span)


def _is_type_operand(tokens: Tokens) -> bool:
    declared = typenames.type_name(tokens)
    return tokens.accept(".", "class") or (tokens.peek() == "::" and bool(declared.arguments or declared.dimensions))


def _selectors(tokens: Tokens, target: tree.Expression) -> tree.Expression:
    while tokens.peek() in (".", "[", "::"):
        if tokens.peek() == "[":
            span = tokens.here
            tokens.take()
            target = tree.Index(target, expression(tokens), span=span)
            tokens.expect("]")
            continue
        selector = tokens.take()
        typenames.type_arguments(tokens)
        span = tokens.here
        if selector == "::":
            target = tree.MethodReference(target, tokens.take(), span=span)
        elif tokens.peek() == "new":
            target = _creation(tokens, target)
        elif tokens.accept("this"):
            target = tree.This(tree.dotted(target), span=span)
        elif tokens.accept("super"):
            target = tree.Super(tree.dotted(target), span=span)
        elif tokens.peek(1) == "(":
            target = tree.Invoke(target, tokens.name(), arguments(tokens), span=span)
        else:
            target = tree.Member(target, tokens.name(), span=span)
    return target


def _creation(tokens: Tokens, outer: tree.Expression | None) -> tree.Expression:
    span = tokens.here
    tokens.expect("new")
    typenames.type_arguments(tokens)
    declared = typenames.type_name(tokens)
    if declared.dimensions:
        return tree.NewArray(declared, (), tokens.enclosed("{}", initializer), span=span)
    sizes: list[tree.Expression] = []
    while tokens.peek() == "[" and tokens.peek(1) != "]":
        sizes += tokens.enclosed("[]", expression)
    if sizes:
        return tree.NewArray(declared.array(len(sizes) + typenames.dimensions(tokens)), tuple(sizes), (), span=span)
    return tree.New(declared, arguments(tokens), declarations.anonymous_class(tokens, declared), outer, span=span)
