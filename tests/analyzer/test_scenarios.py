"""Small Spring applications, each on one behaviour of a library, with the verdicts in its `expected.json`."""

import json

import pytest

from invcheck import Status, analyze
from support.paths import TESTS

SCENARIOS = sorted(each.parent for each in (TESTS / "scenarios").glob("*/expected.json"))
assert SCENARIOS, "no scenarios found"
STATUSES = {"violated": {Status.VIOLATED}, "not holds": {Status.VIOLATED, Status.UNKNOWN}}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_verdicts_are_the_expected_ones(scenario):
    expected = json.loads((scenario / "expected.json").read_text())
    verdicts = {each.invariant.name: each for each in analyze(scenario, jobs=1).verdicts}
    assert verdicts.keys() == expected.keys()
    for name, sets in expected.items():
        verdict = verdicts[name]
        if isinstance(sets, str):
            assert verdict.status in STATUSES[sets]
        else:
            assert verdict.status is not Status.UNKNOWN
            assert sorted(list(each.functionalities) for each in verdict.violations) == sorted(sets)
