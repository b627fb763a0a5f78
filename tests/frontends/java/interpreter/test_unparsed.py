"""A file that does not parse costs the functionalities that reach it, and no others.

Each case has `¦` where its one broken file lacks a semicolon.
"""

import pytest

from support.java import lower_all

PLAIN = """import java.sql.*; public class Shop { Connection c; %s
    private void set(int n) throws SQLException { c.createStatement().execute("UPDATE t SET n = " + n); }
    public void apart() throws SQLException { set(1); }
    public void near(int a) throws SQLException { %s } }"""
SPRING = """import org.springframework.jdbc.core.*; @RestController public class Shop { @Autowired JdbcTemplate j; %s
    @PostMapping("/apart") public void apart() { j.update("UPDATE t SET n = 1"); }
    @PostMapping("/near") public void near() { %s } }"""
UTIL = "public class Util { public static int of(int a) { return a¦ } }"
GO = '{ @Autowired JdbcTemplate j; public void go() { j.update("DELETE FROM t")¦ } }'
STEP = "interface Step { void go(); }"
IDLE = "@Service class Idle implements Step { public void go() { } }"
WIRED = SPRING % ("@Autowired Step s;", "s.go();")
ALONE = SPRING % ("", "")
CASES = {
    "helper": ("near", PLAIN % ("", "set(Util.of(a));"), UTIL),
    "injected": ("near", PLAIN % ("Util u; Shop(Util u) { this.u = u; }", "set(u.of(a));"), UTIL),
    "unrelated": ("", PLAIN % ("", "set(a);"), UTIL),
    "caller": ("go", PLAIN % ("", "set(a);"), "public class Api { public void go() { new Shop().apart()¦ } }"),
    "constructor": ("near", SPRING % ("Step s; Shop(Step s) { this.s = s; }", "s.go();"), f"@Service class Step {GO}"),
    "primary": ("near", WIRED, STEP, IDLE, f"@Primary @Service class Real implements Step {GO}"),
    "list": (
        "near",
        SPRING % ("@Autowired List<Step> all;", "for (Step s : all) s.go();"),
        *(STEP, IDLE, f"@Service class Real implements Step {GO}"),
    ),
    "factory": ("near", WIRED, STEP, "@Configuration class Beans { @Bean Step step() { return () -> { }¦ } }"),
    "product": ("", ALONE, UTIL, "@Configuration class Beans { @Bean Util util() { return new Util(); } }"),
    "aspect": ("apart near", ALONE, f"@Aspect @Component class Audit {GO}"),
    "filter": ("apart near", ALONE, f"@Component class Audit extends OncePerRequestFilter {GO}"),
    "job": ("go", ALONE, f"class Nightly implements Job {GO}"),
    "superclass": ("", ALONE, UTIL, "@Service class Tools extends Util { }"),
    "constant": (
        "go",
        ALONE,
        'class Paths { static final String GO = "/go"¦ }',
        "@RestController class Api { @PostMapping(Paths.GO) public void go() { } }",
    ),
}


def not_analyzed(texts, semicolon):
    files = {f"F{number}.java": text.replace("¦", semicolon) for number, text in enumerate(texts)}
    gaps = {name.rpartition(".")[2]: each.gaps for name, each in lower_all(files).items()}
    assert {"apart", "near"} <= set(gaps)
    return {name for name, found in gaps.items() if any(gap.problem.code == "java-syntax" for gap in found)}


@pytest.mark.parametrize("name", CASES)
def test_what_a_broken_file_costs(name):
    lost, *texts = CASES[name]
    assert not_analyzed(texts, "") == set(lost.split())
    assert not_analyzed(texts, ";") == set()
