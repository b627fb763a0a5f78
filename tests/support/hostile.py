"""An application whose names and strings hold whatever could end a quote, a comment or a tag."""

import json

HOSTILE = 'a"b\'c`;""" */ \\u000a \\\' {x} ../ </script> é中😀 \n\t'
HOSTILE_TABLE = "a\"b';*/\\u000a{x}../</script>é"


def hostile_app(folder, database=None):
    def sql(text, quote):
        return quote + text.replace(quote, quote * 2) + quote

    table, value = sql(HOSTILE_TABLE, "`" if database == "mysql" else '"'), sql(HOSTILE, "'")
    update = json.dumps(f"UPDATE {table} SET n = n - 1, note = ? -- one less\nWHERE note = ? AND id > 0 -- any")
    app = folder / "hostile"
    app.mkdir()
    (app / "schema.sql").write_text(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT NOT NULL, note TEXT)", "utf-8")
    (app / "Desk.java").write_text(f"""
        public class Desk {{
            java.sql.Connection connect;
            public void take(String note) throws java.sql.SQLException {{
                java.sql.PreparedStatement update = connect.prepareStatement({update});
                update.setString(1, note);
                update.setString(2, note);
                update.executeUpdate();
            }}
        }}""")
    rule = f"FOR {table} t WHERE t.note = {value} THEN t.n >= PREVIOUS(t.n)"
    invariant = {"name": HOSTILE, "kind": "absolute", "description": HOSTILE, "rule": rule}
    manifest = {"services": {HOSTILE: {"tables": [HOSTILE_TABLE]}}, "invariants": [invariant]}
    (app / "invcheck.json").write_text(json.dumps(manifest | ({"database": database} if database else {})))
    return app
