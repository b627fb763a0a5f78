import pytest
import tree_sitter
import tree_sitter_java

from invcheck_ir.source import UnreadableError
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse
from support.paths import TESTS

BODIES = [
    *(TESTS / "frontends/java/interpreter" / "snippets.txt").read_text().splitlines(),
    "x = (!ok) & (a.b().c()) | (xs[i]) > (i++) - Foo.<T>bar() + ((Foo) x).bar(); f(int[]::new, a < b, c > d);",
    "List<@Valid X> v = g(); return switch (o) { case P(int n, var s) when n > 0 -> h(n); default -> -1; };",
]
SOURCES = [f"class A {{ Object f() {{ {body} }} }}" for body in BODIES]
SOURCES += [path.read_text() for path in sorted(TESTS.glob("cases/*/*.java"))]
KINDS = {
    tree.Binary: "binary_expression",
    tree.Unary: "unary_expression",
    tree.Step: "update_expression",
    tree.Cast: "cast_expression",
    tree.Invoke: "method_invocation",
    tree.Conditional: "ternary_expression",
    tree.Assign: "assignment_expression",
    tree.Index: "array_access",
    tree.Lambda: "lambda_expression",
}


def our_shape(node):
    if isinstance(node, tuple):
        return [each for part in node for each in our_shape(part)]
    below = our_shape(tuple(vars(node).values())) if isinstance(node, tree.Node) else []
    if type(node) not in KINDS or getattr(node, "name", "") == tree.CONSTRUCTOR:
        return below
    return [(KINDS[type(node)], sorted(below))]


def their_shape(node):
    below = [each for child in node.children for each in their_shape(child)]
    return [(node.type, sorted(below))] if node.type in KINDS.values() else below


def test_expressions_nest_as_in_tree_sitter():
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_java.language()))
    for source in SOURCES:
        if "(a) - b" not in source:  # tree-sitter's grammar may take that for a cast; the JVM test covers it.
            theirs = their_shape(parser.parse(source.encode()).root_node)
            assert sorted(our_shape(parse("A.java", source).classes)) == sorted(theirs), source


def test_positions_survive_text_blocks_and_windows_files():
    source = '\ufeffclass A {\r\n  String s = """\r\n   x\r\n   """;\r\n  int n = f();\r\n}'
    classes = parse("A.java", source).classes
    call = next(tree.find(classes, tree.Invoke))
    assert (call.span.line, call.span.column) == (5, 10)
    assert next(tree.find(classes, tree.Literal)).value == "x\n"


@pytest.mark.parametrize("source", ["class A {", 'class A { String s = "x; }', "class A { int f() { a + ; } }", "#"])
def test_broken_source_names_its_place(source):
    with pytest.raises(UnreadableError) as caught:
        parse("A.java", source)
    assert str(caught.value.problem.span) == "A.java:1"


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        (r"// a \u000a f();" + "\n", 1),
        (r"// a \\u000a f();" + "\n", 0),
        (r"/* a \uu002a\u002f f(); /* */", 1),
        (r'g("\u0022); f(\u0022");', 2),
    ],
)
def test_unicode_escapes_are_decoded_before_comments_and_quotes_are_found(body, calls):
    classes = parse("A.java", f"class A {{ void m() {{ {body} }} }}").classes
    assert len(list(tree.find(classes, tree.Invoke))) == calls


def test_a_chain_of_ifs_past_the_limit_is_refused():
    chain = " else ".join(f"if (n == {each}) f();" for each in range(1500))
    with pytest.raises(UnreadableError, match="more than 300 branches"):
        parse("A.java", f"class A {{ void m(int n) {{ {chain} }} }}")
