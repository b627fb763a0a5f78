"""The acceptance cases, run as real Java on H2 and PostgreSQL. Nothing here trusts the Java front end."""

import re

import pytest

from invcheck import analyze
from invcheck.report.executable import render_tests
from invcheck.report.folder import class_name
from invcheck_ir.schema import Dialect
from support.cases import CASES, NAMES, expected, minimal_sets
from support.jvm import Job, require_java, run_junit
from support.servers import server_url

BUGGY = [name for name in NAMES if any(expected(name).values())]


def same_setting(one, other):
    return all(
        (CASES / one / name).read_text() == (CASES / other / name).read_text()
        for name in ("schema.sql", "invcheck.json")
    )


TWINS = {
    name: twin
    for name in BUGGY
    if (twin := {"iso-lost-update": "iso-for-update"}.get(name, re.sub("-(race|halffix)$", "-fixed", name))) != name
    and same_setting(name, twin)
}


def report_of(name):
    """Of the invariants that it breaks, with every violation that it should have."""
    broken = {invariant: sets for invariant, sets in expected(name).items() if sets}
    report = analyze(CASES / name, invariants=broken, jobs=1)
    assert minimal_sets(report) == broken
    return report


def outcomes(names, url, folder):
    """For each case its report, and its tests' results on its own code and on its fixed twin."""
    require_java()
    reports = {name: report_of(name) for name in names}
    tests = {name: render_tests(report, CASES / name) for name, report in reports.items()}
    pairs = [(name, code) for name in names for code in (name, TWINS.get(name)) if code]
    return reports, run_junit({(name, code): Job(CASES / code, tests[name], url) for name, code in pairs}, folder)


def check_failures(report, results):
    found = [(verdict.invariant.name, violation) for verdict in report.verdicts for violation in verdict.violations]
    assert found
    for invariant, violation in found:
        result = results.get(f"{class_name(violation)}.java") or results["javac.java"]
        assert result.breaks(invariant), result.message
        assert statements_run(result) == statements_expected(violation.trace), result.message


def statements_run(result):
    """Who ran which kind of statement, in order."""
    return re.findall(r"^  request (\d)(?: again)?: (SELECT|INSERT|UPDATE|DELETE|COMMIT)", result.message, re.M | re.I)


def statements_expected(trace):
    statements, waiting = [], set()
    for step in trace.steps:
        request = str(step.thread.request + 1)
        for event in step.events:
            if step.transaction not in waiting:
                statements.append((request, event.sql.split()[0]))
            waiting = waiting | {step.transaction} if event.waits_for else waiting - {step.transaction}
        statements += [(request, "COMMIT")] * (step.outcome.value == "committed")
    return statements


@pytest.mark.parametrize("server", ["h2", "postgres"])
def test_each_test_fails_on_its_invariant_and_passes_on_the_fixed_twin(server, tmp_path):
    """One test for each database, so that parallel workers do not each start a JVM for all cases."""
    names = [name for name in BUGGY if name.startswith("iso-") == (server == "postgres")]
    reports, results = outcomes(names, server_url(Dialect.POSTGRES) if server == "postgres" else "", tmp_path)
    for name in names:
        check_failures(reports[name], results[name, name])
    fixed = [(key, result) for key, each in results.items() if key[0] != key[1] for result in each.values()]
    assert len(fixed) >= 6
    assert [(key, result) for key, result in fixed if result.status != "SUCCESSFUL"] == []
