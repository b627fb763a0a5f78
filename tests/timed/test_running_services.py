"""The example's finding on real Spring Boot: the storefront gives up, and the order is placed all the same, twice.

Both services run in one JVM, on loopback. The carrier is a socket that takes connections and never answers.
"""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/deadlines"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
LIST_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"


@pytest.mark.skipif(not (shutil.which("mvn") and shutil.which("javac")), reason="needs Maven and a JDK")
def test_an_impatient_storefront_places_the_order_twice(tmp_path):
    jars = tmp_path / "jars"
    maven = ["mvn", "-q", "-B", "-f", Path(__file__).with_name("pom.xml"), LIST_JARS, f"-Dmdep.outputFile={jars}"]
    subprocess.run(maven, check=True, timeout=900, env={"MAVEN_OPTS": " ".join(QUICK_START), **os.environ})
    class_path = os.pathsep.join([str(tmp_path), jars.read_text()])
    sources = [*EXAMPLE.rglob("*.java"), Path(__file__).with_name("Checkouts.java")]
    compiler = ["javac", *(f"-J{flag}" for flag in QUICK_START), "-proc:none", "-cp", class_path, "-d", tmp_path]
    subprocess.run([*compiler, *sources], check=True, timeout=300)
    with socket.create_server(("127.0.0.1", 0), backlog=16) as carrier:
        command = ["java", *QUICK_START, "-cp", class_path, "Checkouts", EXAMPLE, str(carrier.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    results = [line for line in done.stdout.splitlines() if line.startswith("basket")]
    assert results == ["basket 1: status 200, 1 orders", "basket 2: status 500, 2 orders"], done.stdout + done.stderr
