"""What a lowering depends on, and what plain JDBC code does not import."""

import pytest

from invcheck_ir.schema import Dialect
from invcheck_java import Codebase, Settings
from invcheck_java.libraries.frameworks import is_plain
from invcheck_sql import Reader, read_schema
from support.java import SCHEMA

FILES = {
    "Shop.java": """import java.sql.*; public class Shop { private Connection c; private Prices prices;
        public void sell() throws SQLException { c.createStatement().execute("UPDATE t SET n = " + prices.of()); } }""",
    "Prices.java": "interface Prices { int of(); }",
    "Flat.java": "class Flat implements Prices { public int of() { return Rates.FLAT; } }",
    "Rates.java": "class Rates { static final int FLAT = 3; }",
    "Other.java": "import java.sql.*; class Other { private Connection c; }",
}


def test_a_lowering_depends_on_what_it_names_and_what_implements_that():
    codebase, catalog = Codebase(FILES, Settings()), read_schema({"schema.sql": SCHEMA}, Dialect.GENERIC)
    entry = codebase.discover()["sell"]
    for _ in range(2):  # The second finds every lookup memoised.
        codebase.lower(entry, catalog.tables, Reader(catalog, Dialect.GENERIC), lambda _: 2)
        assert list(codebase.fingerprint(codebase.reading)) == ["Flat.java", "Prices.java", "Rates.java", "Shop.java"]
    edited = Codebase(FILES | {"Other.java": "class Other implements Prices { }"}, Settings())
    assert "Other.java" in edited.fingerprint(codebase.reading)


@pytest.mark.parametrize(
    "code", ["import lombok.Data;", "@Service class A {}", "class A { Thread t; }", "class A { java.net.URI u; }"]
)
def test_code_beyond_the_jdk_gets_the_frameworks(code):
    assert is_plain(FILES, Settings())
    assert not is_plain(FILES | {"A.java": code}, Settings())


def spring_files(tax="1", stock="1", more=""):
    head = "import org.springframework.jdbc.core.JdbcTemplate; import org.springframework.web.bind.annotation.*;"
    write = 'jdbc.update("UPDATE t SET n = ?", {})'
    return {
        "Shop.java": f"{head} @RestController class Shop {{ @Inject private JdbcTemplate jdbc; @Inject private Tax tax;"
        f" @PostMapping public void sell() {{ {write.format('tax.rate()')}; }} }}",
        "Tax.java": f"{head} @Service class Tax {{ int rate() {{ return {tax}; }} }}",
        "Stock.java": f"{head} @RestController class Stock {{ @Autowired JdbcTemplate jdbc; {more}"
        f" @PostMapping public void fill() {{ {write.format(stock)}; }} }}",
    }


@pytest.mark.parametrize(
    ("edit", "matters"), [({"stock": "2 + 2"}, False), ({"tax": "2"}, True), ({"more": "@Bean Tax t() { }"}, True)]
)
def test_an_edit_inside_a_bean_matters_only_to_what_runs_it(edit, matters):
    codebase, catalog = Codebase(spring_files(), Settings()), read_schema({"schema.sql": SCHEMA}, Dialect.GENERIC)
    codebase.lower(codebase.discover()["Shop.sell"], catalog.tables, Reader(catalog, Dialect.GENERIC), lambda _: 2)
    edited = Codebase(spring_files(**edit), Settings())
    assert (edited.fingerprint(codebase.reading) != codebase.fingerprint(codebase.reading)) == matters
