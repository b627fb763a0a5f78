import pytest

from invcheck import Cause, analyze
from support.cases import CASES, NAMES, expected, minimal_sets


@pytest.mark.parametrize("name", NAMES)
def test_the_minimal_sets_are_those_of_a_real_run(name):
    """A violated invariant that the prover passed would lack its sets here."""
    report = analyze(CASES / name, jobs=1)
    assert minimal_sets(report) == expected(name)
    assert all(violation.conditions.checked for verdict in report.verdicts for violation in verdict.violations)


def causes(name, **options):
    verdicts = analyze(CASES / name, jobs=1, **options).verdicts
    return {(each.invariant.name, violation.cause) for each in verdicts for violation in each.violations}


def test_assuming_serial_correctness_keeps_the_races():
    found = causes("plan-sync-race", assume_serial_correct=True)
    assert found == causes("plan-sync-race")
    assert {cause for _, cause in found} == {Cause.INTERLEAVING}


def test_assuming_serial_correctness_hides_only_eventual_rules_that_break_in_sequence():
    assert {cause for _, cause in causes("self-transfer")} == {Cause.SEQUENTIAL}
    assert causes("self-transfer", assume_serial_correct=True) == set()
    assert causes("in-transit", assume_serial_correct=True) == {("always-accounted-for", Cause.SEQUENTIAL)}


def test_a_time_limit_ends_in_unknown():
    report = analyze(CASES / "quizzes-race", jobs=1, timeout=1e-9)
    broken = [verdict for verdict in report.verdicts if expected("quizzes-race")[verdict.invariant.name]]
    assert {verdict.status.value for verdict in broken} <= {"unknown", "violated"}
    assert "undecided" in {question.code for verdict in broken for question in verdict.open_questions}
