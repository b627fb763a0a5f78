"""The acceptance cases: small applications, each with the minimal sets of requests that break its invariants."""

import json

from support.paths import CASES

NAMES = sorted(each.parent.name for each in CASES.glob("*/expected.json"))
assert NAMES, "no cases found"


def expected(name):
    sets = json.loads((CASES / name / "expected.json").read_text())
    return {invariant: sorted(map(tuple, each)) for invariant, each in sets.items()}


def minimal_sets(report):
    assert not [question for verdict in report.verdicts for question in verdict.open_questions]
    return {
        verdict.invariant.name: sorted(violation.functionalities for violation in verdict.violations)
        for verdict in report.verdicts
    }
