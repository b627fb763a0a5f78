"""Each folder has a bean whose methods are scenarios, and the notes that each is to leave committed."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from support.spring import FOLDER, Service, committed

SCENARIOS = [
    (path.parent.name, *line.split(": "))
    for path in sorted(FOLDER.glob("*/expected.txt"))
    for line in path.read_text().splitlines()
]
_JARS = [
    Path("/usr/share/java") / f"{name}.jar"
    for name in (
        *(f"spring3-{part}" for part in ("core", "beans", "context", "aop", "expression", "jdbc", "transaction")),
        *("commons-logging", "aopalliance", "geronimo-jta-1.2-spec", "h2"),
    )
]


@cache
def service(folder):
    return Service(files={path.name: path.read_text() for path in (FOLDER / folder).iterdir()})


@pytest.mark.parametrize(("folder", "method", "expected"), SCENARIOS, ids=[method for _, method, _ in SCENARIOS])
def test_scenario(folder, method, expected):
    notes = committed(service(folder)[f"{folder.title()}.{method}"])
    assert f"[{', '.join(notes)}]" == expected


def test_real_spring_agrees_about_transactions(tmp_path):
    if missing := [str(jar) for jar in _JARS if not jar.exists()] + ["javac"] * (not shutil.which("javac")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{', '.join(missing)} not found: .ci/run installs them")
    class_path = os.pathsep.join(map(str, (tmp_path, *_JARS)))
    sources = [*FOLDER.glob("*.java"), *FOLDER.glob("transactions/*.java")]
    subprocess.run(["javac", "-cp", class_path, "-d", tmp_path, *sources], check=True)
    run = subprocess.run(["java", "-cp", class_path, "demo.Record"], check=True, capture_output=True, text=True)
    assert run.stdout == (FOLDER / "transactions/expected.txt").read_text()
