import json
import os
import re
import subprocess
import sys

import pytest

from invcheck.cli import cli

UNREAD = """
import java.sql.*;

public class Extra {
    private Connection connection;

    public void first(String sql) throws SQLException { run(sql); }
    public void second(String sql) throws SQLException { run(sql); }
    public void third() throws SQLException { connection.createStatement().execute("DELETE FROM nowhere"); }

    private void run(String sql) throws SQLException { connection.createStatement().execute(sql); }
}
"""


def test_inspect_lists_local_transactions_with_their_tables(invcheck, case):
    found = json.loads(invcheck("inspect", case("quizzes-race"), "--format", "json").out)
    rename = next(each for each in found["functionalities"] if each["name"] == "update_name")
    assert [(each["handler"], each["service"], each["writes"]) for each in rename["local_transactions"]] == [
        ("update_name_1", "students", ["students"]),
        ("update_name_2", "tournaments", ["participants", "tournaments"]),
    ]
    assert "creator-name-current" in rename["can_affect"]
    assert "starts-before-it-ends" not in rename["can_affect"]


@pytest.mark.parametrize(
    ("name", "functionality", "services"),
    [
        ("check-abort", "tapIn", ["cards", "rides", "cards"]),
        ("iso-lost-update", "spend", ["payments"]),
    ],
)
def test_inspect_splits_a_whole_method_only_where_it_commits(invcheck, case, name, functionality, services):
    found = json.loads(invcheck("inspect", case(name), "--format", "json").out)["functionalities"]
    transactions = next(each for each in found if each["name"] == functionality)["local_transactions"]
    assert [each["service"] for each in transactions] == services


def test_inspect_shows_what_each_line_became(invcheck, case):
    text = invcheck("inspect", case("quizzes-race"), "--ir", "--smt").out
    ir, smt = text.split("update_name as IR")[1].split("update_name as SMT")
    assert re.search(r"Quizzes\.java:\d+ .*\n(.*\n)*? +.* = UPDATE students SET name", ir)
    assert re.search(r"Quizzes\.java:\d+ .*\n +\(", smt)


def test_inspect_ranks_the_causes_of_unread_code(invcheck, case):
    app = case("quizzes-race")
    (app / "Extra.java").write_text(UNREAD)
    causes = json.loads(invcheck("inspect", app, "--format", "json").out)["causes"]
    assert [each["functionalities"] for each in causes] == [["first", "second"], ["third"]]
    result = invcheck("inspect", app)
    assert (result.status, result.out.splitlines()[-1]) == (0, "2 of 5 functionalities can be analyzed.")


def test_schema_describes_the_manifest(invcheck):
    result = invcheck("schema")
    assert (result.status, "invariants" in json.dumps(json.loads(result.out))) == (0, True)


def test_version(invcheck):
    assert re.fullmatch(r"invcheck \d+\.\d+\S*\n", invcheck("--version").out)


@pytest.mark.parametrize("command", [each.callback.__name__ for each in cli.registered_commands])
def test_help_has_examples(invcheck, command):
    assert f"Examples:\n    invcheck {command}" in invcheck(command, "--help").out


def test_the_shell_completes_options(invcheck, monkeypatch):
    monkeypatch.setenv("_INVCHECK_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "invcheck analyze app --iso")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert invcheck().out.split() == ["--isolation"]


def test_completion_installs_itself(tmp_path):
    command = ["bash", "-c", '"$0" -m invcheck --install-completion; exit $?', sys.executable]
    subprocess.run(command, env={**os.environ, "HOME": str(tmp_path)}, check=True)
    assert "invcheck" in (tmp_path / ".bashrc").read_text()


def test_starting_imports_no_solver_parser_or_graphviz():
    code = "import sys, invcheck.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"z3", "sqlglot", "pydantic", "graphviz", "pygraphviz"} & set(loaded)
