"""The benchmarks are too long to run here, so this keeps their command and their generator working."""

import subprocess
import sys
from collections import Counter

from benchmarks.generate import Shape, generate
from invcheck import analyze
from support.paths import ROOT


def test_the_command_has_the_options_that_the_docs_use():
    usage = subprocess.run([sys.executable, "-m", "benchmarks", "--help"], cwd=ROOT, capture_output=True, text=True)
    assert "--mad" in usage.stdout and "--plots" in usage.stdout, usage.stderr


def test_the_generated_application_has_every_verdict(tmp_path):
    verdicts = analyze(generate(tmp_path / "app", Shape())).verdicts
    assert Counter(each.status.value for each in verdicts) == {"proved": 5, "holds": 4, "violated": 1}
