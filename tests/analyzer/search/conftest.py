import json

import pytest

DDL = """CREATE TABLE stock (id INT PRIMARY KEY, qty INT NOT NULL, state VARCHAR(9) NOT NULL, note VARCHAR(9));
CREATE TABLE line (id SERIAL PRIMARY KEY, item INT NOT NULL, buyer INT NOT NULL, qty INT NOT NULL);
CREATE TABLE page (id INT PRIMARY KEY, title VARCHAR(9));
"""
JAVA = """package shop;
import com.acme.Ledger;
import java.util.*;
import org.springframework.beans.factory.annotation.*; import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.*; import org.springframework.web.bind.annotation.*;
@RestController class Shop {
    @Autowired JdbcTemplate db;
    int count(String sql, Object... values) { return db.queryForObject(sql, Integer.class, values); }
%s
}
"""


@pytest.fixture
def shop(tmp_path):
    """Writes a Spring application with an endpoint for each keyword. With no rule, it has no manifest."""

    def write(rule=None, manifest=(), **bodies):
        methods = [
            f'@PostMapping("/{name}") @Transactional public void {name}(int id, int n) {{ {body} }}'
            for name, body in bodies.items()
        ]
        (tmp_path / "Shop.java").write_text(JAVA % "\n".join(methods))
        (tmp_path / "schema.sql").write_text(DDL)
        (tmp_path / "application.properties").write_text("spring.datasource.url=jdbc:postgresql://localhost/shop")
        if rule:
            invariants = [{"name": "rule", "kind": "absolute", "rule": rule}]
            whole = {"services": {"shop": {}}, "invariants": invariants, **dict(manifest)}
            (tmp_path / "invcheck.json").write_text(json.dumps(whole))
        return tmp_path

    return write
