import json
import re
from pathlib import Path

import pytest

from invcheck import analyze
from support.paths import ROOT

OFFICE = ROOT / "examples" / "ticket_office"
SCHEMA = "".join(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT NOT NULL);" for name in "abcd")
ALL = {"all": list("abcd")}


def bump(tables):
    updates = " ".join(f'write("UPDATE {table} SET v = v + 1 WHERE id = ?", id);' for table in tables)
    return f"bump{tables}(int id) {{ {updates} }}"


def equal(one, other, kind="absolute"):
    return f"{one}-is-{other}", kind, f"WHERE {one}.id = {other}.id THEN {one}.v = {other}.v"


def splits(result):
    return [sorted("".join(tables) for tables in each["services"].values()) for each in result.data["decompositions"]]


@pytest.fixture
def decompose(invcheck):
    return lambda folder, *options: invcheck("suggest", folder, "--decomposition", "--format", "json", *options)


def test_a_violation_forces_a_pair_together_and_the_manifest_holds(app, decompose):
    folder = app(SCHEMA, [bump("ab"), bump("cd")], ALL, [equal("a", "b"), equal("c", "d", "eventual")])
    result = decompose(folder)
    assert (result.status, splits(result)) == (0, [["ab", "c", "d"]])
    (bond,) = result.data["decompositions"][0]["together"]
    assert (bond["tables"], bond["invariant"], bond["requests"]) == (["a", "b"], "a-is-b", ["bumpab"])
    assert bond["violation"].startswith("a-is-b-")
    assert analyze(folder, config=result.data["decompositions"][0]["manifest"]).exit_status == 0
    assert splits(decompose(folder, "--faults", "crash")) == [["ab", "cd"]]


def test_a_table_between_two_others_must_join_them(app, decompose):
    assert splits(decompose(app(SCHEMA, [bump("acb")], ALL, [equal("a", "b")]))) == [["abc", "d"]]


def test_there_may_be_several_and_a_pin_chooses(app, decompose):
    """The rule needs both of the states between the three writes, and either merger removes one."""
    rules = [("no-step", "absolute", "FOR a, b, c NOT (PREVIOUS(a.v) > PREVIOUS(b.v) AND b.v > c.v)")]
    settings = {"assume": [f"{name}.v = 0" for name in "abc"], "bounds": {"requests": 1, "rows": 1}}
    settings["assume"] += ["a.id = b.id", "b.id = c.id"]
    folder = app(SCHEMA, [bump("abc")], ALL, rules, **settings)
    assert splits(decompose(folder)) == [["ab", "c", "d"], ["a", "bc", "d"]]
    assert splits(decompose(folder, "--apart", "a,b")) == [["a", "bc", "d"]]
    assert len(splits(decompose(folder, "--limit", "1"))) == 1


def test_pins_are_honoured(app, decompose):
    folder = app(SCHEMA, [bump("ab")], ALL, [equal("a", "b")])
    assert splits(decompose(folder, "--together", "C, d", "--apart", "a,c")) == [["ab", "cd"]]
    result = decompose(folder, "--together", "b,c", "--apart", "a,c")
    assert (result.status, splits(result)) == (1, [])
    assert [bond["invariant"] for bond in result.data["against_pins"]] == ["a-is-b"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--decomposition", "--together", "a,z"], "no service has a table 'z'"),
        (["--decomposition", "--apart", "a"], "at least two tables"),
        (["--apart", "a,b"], "needs --decomposition"),
    ],
)
def test_a_bad_pin_is_bad_input(options, words, app, invcheck):
    result = invcheck("suggest", app(SCHEMA, [bump("ab")], ALL), *options)
    assert result.status == 2 and words in result.err


def test_joins_aggregates_and_foreign_keys_bind_tables(app, decompose):
    schema = f"{SCHEMA}CREATE TABLE e (id INT PRIMARY KEY, d INT NOT NULL REFERENCES d (id));"
    methods = [
        'see() { read("SELECT a.v FROM a, b"); }',
        'link(int id) { write("INSERT INTO e VALUES (?, ?)", id, id); }',
    ]
    folder = app(schema, methods, {})
    (folder / "invcheck.json").write_text(json.dumps({"services": {"all": {"aggregates": {"B": ["b", "c"]}}}}))
    result = decompose(folder)
    assert splits(result) == [["abc", "de"]]
    assert [bond["invariant"] for bond in result.data["decompositions"][0]["together"]] == [None, None, "fk:e.d"]
    written = analyze(folder, config=result.data["decompositions"][0]["manifest"]).system
    assert written.aggregate_of("c") == "B"


def test_what_the_monolith_breaks_forces_nothing(app, decompose):
    result = decompose(app(SCHEMA, [bump("a")], ALL, [equal("a", "b")]))
    assert (splits(result), result.data["left_out"]) == ([list("abcd")], ["a-is-b"])


def test_no_file_is_overwritten(app, decompose):
    folder = app(SCHEMA, [bump("ab")], ALL, [equal("a", "b")])
    Path("mine").mkdir()
    Path("mine/decomposition-1.json").write_text("mine")
    for _ in range(2):
        decompose(folder, "--out", "mine")
    assert sorted(each.name for each in Path("mine").iterdir()) == ["decomposition-1.json", "decomposition-2.json"]
    assert Path("mine/decomposition-1.json").read_text() == "mine"


def test_compare_shows_what_each_split_loses(invcheck):
    result = invcheck("compare", OFFICE, "by_team.json", "by_table.json", "--format", "json")
    monolith, team, table = result.data["monolith"], *result.data["decompositions"]
    assert result.status == 1
    assert [each["breaks"] for each in (monolith, team, table)] == [[], [], ["seats-add-up"]]
    assert [each["name"] for each in team["invariants"]] == ["seats-add-up", "no-negative-points"]
    assert (monolith["cuts"], team["cuts"]) == ({}, {"buy": 2, "standing": 2})
    assert (table["cuts"]["buy"], table["cuts"]["redeem"]) == (4, 2)
    assert (team["lost_foreign_keys"], team["lost_joins"]) == ([], [])
    assert table["lost_foreign_keys"] == ["fk:tickets.concert_id", "fk:vouchers.customer_id"]
    assert [each["tables"] for each in table["lost_joins"]] == [["customers", "vouchers"]]
    assert monolith["anomalies"] == []
    assert "lost update" in {each["anomaly"] for each in table["anomalies"]} - {e["anomaly"] for e in team["anomalies"]}
    page = Path("invcheck-report/compare/index.html").read_text()
    assert all(
        words in page for words in ("by_team.json", "buy, into 4 local transactions", "Lost update in buy + buy")
    )


def test_compare_does_not_blame_a_split_for_the_monolith(app, invcheck):
    folder = app(SCHEMA, [bump("a")], ALL, [equal("a", "b")])
    Path("split.json").write_text(json.dumps({name: [name] for name in "abcd"}))
    result = invcheck("compare", folder, "split.json")
    assert result.status == 0
    assert re.search(r"Invariants broken in the monolith too +1 +1\n", result.out)


def test_compare_points_into_the_users_own_manifest(app, invcheck):
    Path("split.json").write_text('{"A": ["a", "b"],\n "B": ["c", "dd"]}')
    result = invcheck("compare", app(SCHEMA, [bump("a")], ALL), "split.json")
    assert result.status == 2 and "split.json:2:" in result.err
    assert "nothing.json: error: the file cannot be read" in invcheck("compare", "app", "nothing.json").err


def test_services_with_their_own_code_are_not_regrouped(invcheck):
    shop = ROOT / "examples" / "spring_shop"
    for command in (["compare", shop, "invcheck.json"], ["suggest", shop, "--decomposition"]):
        result = invcheck(*command)
        assert result.status == 2 and "already-split" in result.err
