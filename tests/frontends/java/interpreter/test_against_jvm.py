"""Each line of snippets.txt is a method body. The JVM and our IR must agree on it for every input."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest

from support.java import IMPORTS, lower, run
from support.jvm import QUICK_START

SNIPPETS = (Path(__file__).parent / "snippets.txt").read_text().splitlines()
INPUTS = list(product((-3, 0, 1, 2, 5), (-1, 0, 1, 2), ("", "ab", "X y")))
HELPERS = r'''
static final int LIMIT = 2 * 21;
static final String BLOCK = """
    one\s
      two \
    three""";
record P(int n, String s) { P { if (n < -2) throw new IllegalArgumentException(); } }
enum Color {
    RED(3) { int twice() { return -1; } }, GREEN(4);
    final int weight;
    Color(int weight) { this.weight = weight; }
    int twice() { return weight * 2 + ordinal(); }
}
interface Shape { int area(); default String describe() { return "area " + area(); } }
record Square(int side) implements Shape { public int area() { return side * side; } }
static class Base { int v = 1; Base(int v) { this.v += v; } String show() { return name() + v; } String name() { return "base"; } }
static class Derived extends Base { int w = v * 2; Derived(int v) { super(v + 1); } String name() { return super.name() + w; } }
static class Oops extends RuntimeException { final int code; Oops(int code) { super("oops"); this.code = code; } }
record Res(List<String> log, String name) implements AutoCloseable { public void close() { log.add(name); } }
static String pick(int x) { return "i"; }
static String pick(long x) { return "l"; }
static String pick(String x) { return "s"; }
static String pick(Object x) { return "o"; }
static String pick(int... xs) { return "v" + xs.length; }
static int fact(int n) { return n < 2 ? 1 : n * fact(n - 1); }
'''  # noqa: E501


def wrapped(number):
    return f"""
    static Object snippet{number}(int a, int b, String s) {{ {SNIPPETS[number]} }}
    static String outcome{number}(int a, int b, String s) {{
        try {{ return String.valueOf(snippet{number}(a, b, s)); }}
        catch (RuntimeException e) {{ return e.getClass().getSimpleName(); }}
    }}"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    numbers = range(len(SNIPPETS))
    calls = "".join(f"System.out.println(outcome{number}(a, b, s));" for number in numbers)
    main = "".join(f'all({a}, {b}, "{s}");' for a, b, s in INPUTS)
    source = tmp_path_factory.mktemp("jvm") / "Main.java"
    source.write_text(
        f"{IMPORTS} public class Main {{ {HELPERS} {''.join(map(wrapped, numbers))}"
        f"static void all(int a, int b, String s) {{ {calls} }} public static void main(String[] x) {{ {main} }} }}"
    )
    lines = subprocess.run(
        ["java", *QUICK_START, source], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    return [lines[number :: len(SNIPPETS)] for number in numbers]


@pytest.mark.parametrize("number", range(len(SNIPPETS)))
def test_snippet(number, expected):
    functionality = lower(f"""{HELPERS} {wrapped(number)}
        public void f(int a, int b, String s) throws SQLException {{
            PreparedStatement p = c.prepareStatement("UPDATE t SET s = ?");
            p.setString(1, outcome{number}(a, b, s));
            p.executeUpdate();
        }}""")
    ours = [run(functionality, dict(zip("abs", values, strict=True)))[0][1] for values in INPUTS]
    assert ours == expected[number], SNIPPETS[number]
