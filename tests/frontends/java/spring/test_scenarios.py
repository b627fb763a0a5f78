"""Each folder has a bean whose methods are scenarios, and the notes that each is to leave committed.

tests/harness/test_scenarios.py holds those notes against real Spring Boot.
"""

from functools import cache

import pytest

from support.spring import FOLDER, Service, committed

SCENARIOS = [
    (path.parent.name, *line.split(": "))
    for path in sorted(FOLDER.glob("*/expected.txt"))
    for line in path.read_text().splitlines()
]
# A text from the configuration is hidden unless a rule spells it too.
SHOWN = frozenset({"b", "hello world", "south", "north, south"})


@cache
def service(folder):
    files = {path.name: path.read_text() for path in (FOLDER / folder).iterdir()}
    return Service(files=files, rule_texts=SHOWN)


@pytest.mark.parametrize(("folder", "method", "expected"), SCENARIOS, ids=[method for _, method, _ in SCENARIOS])
def test_scenario(folder, method, expected):
    notes = committed(service(folder)[f"{folder.title()}.{method}"])
    assert f"[{', '.join(notes)}]" == expected
