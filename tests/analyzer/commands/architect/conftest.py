import json

import pytest

from support.commands import invcheck

__all__ = ["invcheck"]

HELPERS = """
    private Connection connection;

    private PreparedStatement prepare(String sql, int... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) statement.setInt(i + 1, values[i]);
        return statement;
    }

    private int read(String sql, int... values) throws SQLException {
        ResultSet rows = prepare(sql, values).executeQuery();
        rows.next();
        return rows.getInt(1);
    }

    private int write(String sql, int... values) throws SQLException {
        return prepare(sql, values).executeUpdate();
    }
"""


@pytest.fixture
def app(tmp_path):
    """Writes an application. Each method is "name(parameters) { body }", on a line of its own from line 3."""

    def write(schema, methods, services, rules=(), **settings):
        folder = tmp_path / "app"
        folder.mkdir(exist_ok=True)
        code = "".join(f"    public void {each.replace(') {', ') throws SQLException {', 1)}\n" for each in methods)
        (folder / "App.java").write_text(f"import java.sql.*;\npublic class App {{\n{code}{HELPERS}}}\n")
        (folder / "schema.sql").write_text(schema)
        manifest = {
            "services": {name: {"tables": tables} for name, tables in services.items()},
            "invariants": [{"name": name, "kind": kind, "rule": rule} for name, kind, rule in rules],
        }
        (folder / "invcheck.json").write_text(json.dumps(manifest | settings))
        return folder

    return write
