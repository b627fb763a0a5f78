"""A sample of the sweep, on each version of Spring Boot and each database."""

from dataclasses import replace

import pytest

from harness.faults import FAULTS, caught
from harness.generator import generate
from harness.sweep import Agreement, compare, recorded_runs

SEEDS = (0, 1, 2, 4, 5, 6, 12, 15, 17)
# A program that shows each fault. `python -m harness faults` finds them anew after a change to the generator.
SHOWN_BY = {
    "REQUIRES_NEW joins the caller's transaction": (0, "p4"),
    "a checked exception rolls back": (4, "p3"),
    "a caught failure does not doom the transaction": (17, "p1"),
    "a read-only transaction can write": (2, "p3"),
    "transactional listeners never run": (2, "p1"),
    "the persistence context does not outlive a transaction": (1, "p2"),
    "a query does not flush first": (0, "p2"),
    "persist does not cascade": (5, "p8"),
    "orphans stay": (6, "p5"),
    "@PreUpdate is not called": (4, "p1"),
    "a write leaves MyBatis's cache as it is": (15, "p5"),
}


def test_the_sample_has_each_version_and_database():
    applications = [generate(seed).application for seed in SEEDS]
    assert {each.stack.boot[:3] for each in applications} == {"2.7", "3.5", "4.0"}
    assert {each.database for each in applications} == {"postgres", "mysql"}
    assert {each.stack.has("jpa") for each in applications} == {True, False}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_models_agree_with_spring_boot(host, seed):
    subject = generate(seed)
    comparisons = compare(subject, recorded_runs(host, subject))
    compared = [each for each in comparisons if each.agreement is not Agreement.CONFLICT]
    assert len(compared) > len(subject.requests) / 2
    assert {each.request.line: each.model for each in compared} == {each.request.line: each.real for each in compared}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(host, fault):
    seed, program = SHOWN_BY[fault]
    subject = generate(seed)
    runs = zip(subject.requests, recorded_runs(host, subject), strict=True)
    requests, logs = zip(*((request, log) for request, log in runs if request.path == f"/{program}"), strict=True)
    assert [name for name, _ in caught(replace(subject, requests=requests), logs, [fault])] == [fault]
