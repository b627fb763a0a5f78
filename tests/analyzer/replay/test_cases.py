"""Every violation in the cases about isolation levels is confirmed on the real server that the case names."""

import json

import pytest

from invcheck import analyze
from invcheck_ir.schema import Dialect
from support.paths import TESTS
from support.servers import server_url

CASES = {
    case: expected
    for case in sorted(TESTS.glob("cases/iso-*"))
    if any((expected := json.loads((case / "expected.json").read_text())).values())
}
assert CASES, "no cases found"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_violations_are_confirmed_on_a_server(case):
    database = json.loads((case / "invcheck.json").read_text()).get("database", "postgres")
    verdicts = analyze(case, jobs=1, replay_on=server_url(Dialect(database))).verdicts
    assert not [question for verdict in verdicts for question in verdict.open_questions]
    for verdict in verdicts:
        found = sorted(list(violation.functionalities) for violation in verdict.violations)
        assert found == sorted(CASES[case][verdict.invariant.name])
        assert all(violation.trace.engine != "SQLite" for violation in verdict.violations)
