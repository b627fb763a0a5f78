import json

from support.paths import EXAMPLES


def minimal_sets(result):
    return {
        invariant["name"]: sorted(
            "+".join(sorted(request["functionality"] for request in violation["requests"]))
            for violation in invariant["violations"]
        )
        for invariant in json.loads(result.out)["invariants"]
    }


def test_quizzes_tutor_has_the_bugs_that_its_readme_lists(invcheck):
    result = invcheck("analyze", EXAMPLES / "quizzes_tutor", "--format", "json")
    assert result.status == 1
    assert minimal_sets(result) == {
        "starts-before-it-ends": [],
        "creator-has-one-name": ["anonymize+enrol", "enrol+rename"],
        "course-execution-exists": [],
        "creator-is-a-student": [],
        "participant-is-a-student": ["enrol+removeStudent"],
        "creator-name-is-current": ["anonymize+rename", "rename+rename"],
        "participant-name-is-current": ["anonymize+enrol", "anonymize+rename", "enrol+rename", "rename+rename"],
        "quiz-has-the-same-dates": ["updateTournament+updateTournament"],
    }


def test_the_corrected_variant_holds_with_no_warning(invcheck):
    result = invcheck("analyze", EXAMPLES / "quizzes_tutor_fixed", "--format", "json")
    report = json.loads(result.out)
    assert (result.status, report["warnings"]) == (0, [])
    assert [each["analyzed"] for each in report["functionalities"]] == [True] * 6
