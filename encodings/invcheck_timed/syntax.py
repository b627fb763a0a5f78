"""The parser for UPPAAL's declarations, labels and queries.

It descends recursively, and reads expressions by precedence. Words that belong to the rest of UPPAAL's language are
refused by name, so that the user learns that the model is outside the subset and not that it is misspelt.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from invcheck_ir.source import InputError, Span
from invcheck_timed.model import SUBSET, Text, mistake, unsupported

T = TypeVar("T")


@dataclass(frozen=True)
class Number:
    value: int
    span: Span


@dataclass(frozen=True)
class Name:
    """A name with its indices. In a query it may belong to a process: `P(1).x[2]`."""

    name: str
    span: Span
    indices: tuple["Expr", ...] = ()
    process: str | None = None
    process_arguments: tuple["Expr", ...] = ()


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple["Expr", ...]
    span: Span


@dataclass(frozen=True)
class Quantified:
    quantifier: str
    bound: "Declaration"
    body: "Expr"
    span: Span


Expr = Number | Name | Operation | Quantified


@dataclass(frozen=True)
class Type:
    name: str  # "int", "bool", "clock", "chan" or the name of a typedef.
    span: Span
    prefixes: frozenset[str] = frozenset()
    bounds: tuple[Expr, Expr] | None = None


Initialiser = Expr | tuple["Initialiser", ...]


@dataclass(frozen=True)
class Declaration:
    type: Type
    name: str
    span: Span
    sizes: tuple[Expr, ...] = ()
    initialiser: Initialiser | None = None
    reference: bool = False


@dataclass(frozen=True)
class Instance:
    name: str
    template: str
    arguments: tuple[Expr, ...]
    span: Span


_TOKEN = re.compile(
    r"(?P<blank>\s+|//[^\n]*|/\*.*?\*/)|\d+(\.\d+)?|[A-Za-z_]\w*|-->|\+\+|--|&&|\|\||<<|>>|[<>]\?|[-+*/%<>=!:&|^]=|.",
    re.DOTALL | re.ASCII,
)
_QUANTIFIER = re.compile(r"\s*([AE])\s*(\[\s*\]|<\s*>)")
_SYNONYMS = {"and": "&&", "or": "||", ":=": "="}
_LEVELS = "imply", "||", "&&", "not", "|", "^", "&", "== !=", "< <= > >=", "<? >?", "<< >>", "+ -", "* / %"
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_PREFIXES = ("typedef", "const", "urgent", "broadcast")
_OUTSIDE = {
    "void": "functions",
    "struct": "records",
    "double": "real numbers",
    "scalar": "scalar sets",
    "meta": "meta variables",
    "hybrid": "hybrid clocks",
    "priority": "priorities",
    "progress": "progress measures",
    "gantt": "Gantt charts",
    "import": "external functions",
    "'": "clock rates",
}
_LARGEST = 2**31 - 1
_DEEPEST = 100


class Parser:
    """Reads one piece of text. Each public method reads one kind of label, and all of it."""

    def __init__(self, source: Text) -> None:
        self._tokens: list[tuple[str, Span]] = []
        line = source.span.line
        for match in _TOKEN.finditer(source.text):
            word, span = match.group(), Span(source.span.path, line)
            if word in _OUTSIDE or match.group(2):
                raise unsupported(span, _OUTSIDE.get(word, "real numbers"))
            if not match["blank"]:
                self._tokens.append((_SYNONYMS.get(word, word), span))
            line += word.count("\n")
        self._tokens.append(("", self._tokens[-1][1] if self._tokens else source.span))
        self._position = 0
        self._depth = 0

    @property
    def empty(self) -> bool:
        return len(self._tokens) == 1

    def condition(self) -> Expr:
        return Number(1, self._span) if self.empty else self._whole(self._expression())

    def assignments(self) -> tuple[tuple[Name, Expr], ...]:
        return self._list(self._assignment, "")

    def parameters(self) -> tuple[Declaration, ...]:
        return self._list(lambda: self._declarator(self._type()), "")

    def selections(self) -> tuple[Declaration, ...]:
        return self._list(self._bound_name, "")

    def synchronisation(self) -> tuple[Name, bool]:
        """Return the channel, and whether this side sends."""
        channel = self._name()
        return self._whole((channel, self._expect("!", "?") == "!"))

    def declarations(self) -> list[Declaration]:
        found: list[Declaration] = []
        while self._word:
            found += self._declaration()
        return found

    def system(self) -> tuple[list[Declaration | Instance], list[Name]]:
        """Return what is declared before the `system` line, and the names on it."""
        declared: list[Declaration | Instance] = []
        while not self._accept("system"):
            if not self._word:
                raise self._expected("a line such as `system P, Q;`")
            following = self._tokens[self._position + 1][0]
            if following == "(":
                raise unsupported(self._span, "partial instantiation")
            declared += [self._instance()] if following == "=" else self._declaration()
        return declared, self._whole(list(self._list(self._listed_process, ";")))

    def query(self) -> tuple[str, tuple[Expr, ...]]:
        """Return the query's operator (`A[]`, `E<>`, `A<>`, `E[]` or `-->`) and its operands."""
        words = [word for word, _ in self._tokens]
        if _QUANTIFIER.fullmatch("".join(words[:3])):
            self._position = 3
            return "".join(words[:3]), (self._whole(self._expression()),)
        if "-->" not in words:
            raise mistake(self._span, "this is no query", "start it with A[], E<>, A<> or E[], or write `p --> q`")
        cause = self._expression()
        self._expect("-->")
        return "-->", (cause, self._whole(self._expression()))

    def _listed_process(self) -> Name:
        name = Name(span=self._span, name=self._identifier())
        if self._word == "<":
            raise unsupported(self._span, "priorities")
        return name

    def _instance(self) -> Instance:
        span, name = self._span, self._identifier()
        self._expect("=")
        template = self._identifier()
        self._expect("(")
        arguments = self._list(self._expression, ")")
        self._expect(";")
        return Instance(name, template, arguments, span)

    def _declaration(self) -> tuple[Declaration, ...]:
        declared = self._type()
        return self._list(lambda: self._declarator(declared), ";")

    def _type(self) -> Type:
        prefixes = set()
        while prefix := self._accept(*_PREFIXES):
            prefixes.add(prefix)
        span, name, bounds = self._span, self._identifier(), None
        if name == "int" and self._accept("["):
            low = self._expression()
            self._expect(",")
            bounds = low, self._expression()
            self._expect("]")
        return Type(name, span, frozenset(prefixes), bounds)

    def _declarator(self, declared: Type) -> Declaration:
        reference = bool(self._accept("&"))
        span, name = self._span, self._identifier()
        if self._word == "(":
            raise unsupported(span, "functions")
        sizes = self._indices()
        return Declaration(declared, name, span, sizes, self._initialiser() if self._accept("=") else None, reference)

    def _initialiser(self) -> Initialiser:
        return self._nested(lambda: self._list(self._initialiser, "}")) if self._accept("{") else self._expression()

    def _bound_name(self) -> Declaration:
        span, name = self._span, self._identifier()
        self._expect(":")
        return Declaration(self._type(), name, span)

    def _assignment(self) -> tuple[Name, Expr]:
        prefix = self._accept("++", "--")
        target = self._name()
        operator = prefix or self._expect("=", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=")
        value = Number(1, target.span) if operator in ("++", "--") else self._expression()
        return target, value if operator == "=" else Operation(operator[0], (target, value), target.span)

    def _expression(self) -> Expr:
        test = self._binary(0)
        if not self._accept("?"):
            return test
        chosen = self._nested(self._expression)
        self._expect(":")
        return Operation("?", (test, chosen, self._nested(self._expression)), test.span)

    def _binary(self, least: int) -> Expr:
        left = self._nested(self._unary)
        while self._word != "not" and (level := _PRECEDENCE.get(self._word, -1)) >= least:
            operator = self._expect(self._word)
            operands = [left, self._binary(level + 1)]
            while operator in ("&&", "||") and self._accept(operator):  # Long chains stay flat.
                operands.append(self._binary(level + 1))
            left = Operation(operator, tuple(operands), left.span)
        return left

    def _unary(self) -> Expr:
        span = self._span
        if self._accept("not"):
            return Operation("!", (self._binary(_PRECEDENCE["not"]),), span)
        if self._accept("!"):
            return Operation("!", (self._nested(self._unary),), span)
        if sign := self._accept("-", "+"):
            return Operation(sign, (Number(0, span), self._nested(self._unary)), span)
        if self._word in ("forall", "exists", "sum") and self._tokens[self._position + 1][0] == "(":
            quantifier = self._identifier()
            self._expect("(")
            bound = self._bound_name()
            self._expect(")")
            return Quantified(quantifier, bound, self._expression(), span)
        if self._accept("("):
            inner = self._expression()
            self._expect(")")
            return inner
        if truth := self._accept("true", "false"):
            return Number(int(truth == "true"), span)
        if self._word.isascii() and self._word.isdigit():
            digits = self._expect(self._word)
            if len(digits) > 20 or int(digits) > _LARGEST:
                raise mistake(span, f"this number is above {_LARGEST}", "measure time in a larger unit")
            return Number(int(digits), span)
        return self._name()

    def _name(self) -> Name:
        name = Name(span=self._span, name=self._identifier())
        arguments = self._list(self._expression, ")") if self._accept("(") else None
        if self._accept("."):
            name = Name(self._identifier(), name.span, process=name.name, process_arguments=arguments or ())
        elif arguments is not None:
            raise unsupported(name.span, "functions")
        return replace(name, indices=self._indices())

    def _indices(self) -> tuple[Expr, ...]:
        found = []
        while self._accept("["):
            found.append(self._expression())
            self._expect("]")
        return tuple(found)

    def _list(self, item: Callable[[], T], closer: str) -> tuple[T, ...]:
        items = [] if self._word == closer else [item()]
        while self._accept(","):
            items.append(item())
        if not closer:
            return self._whole(tuple(items))
        self._expect(closer)
        return tuple(items)

    def _nested(self, part: Callable[[], T]) -> T:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise unsupported(self._span, f"nesting more than {_DEEPEST} deep")
        found = part()
        self._depth -= 1
        return found

    def _whole(self, found: T) -> T:
        if self._word:
            raise self._expected("the end")
        return found

    @property
    def _word(self) -> str:
        return self._tokens[self._position][0]

    @property
    def _span(self) -> Span:
        return self._tokens[self._position][1]

    def _identifier(self) -> str:
        if not self._word.isidentifier():
            raise self._expected("a name")
        return self._expect(self._word)

    def _accept(self, *words: str) -> str | None:
        return self._expect(*words) if self._word in words else None

    def _expect(self, *words: str) -> str:
        word = self._word
        if word not in words:
            raise self._expected(" or ".join(f"`{each}`" for each in words[:2]))
        self._position += 1
        return word

    def _expected(self, what: str) -> InputError:
        found = f"`{self._word}`" if self._word else "the end"
        return mistake(self._span, f"expected {what}, but found {found}", SUBSET)
