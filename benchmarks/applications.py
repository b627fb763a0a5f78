"""A first run on other people's code: `invcheck analyze` with no manifest on each folder of a folder of checkouts.

    python -m benchmarks.applications CHECKOUTS --reports DIR

It prints a Markdown table that counts verdicts, not what was read. An entry point that writes has a verdict if it is in
a finding, or if no question about it was left open. Whether a finding is a real bug is for a reader of the reports.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import LIMIT
from invcheck.report.folder import DATA

_INTERVAL = 0.2  # Seconds between looks at the running process.


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # The most that the process and its workers held at once.
    first_finding: float | None  # The seconds until one was on the screen.
    status: int


@dataclass(frozen=True)
class Tally:
    writers: int
    with_verdict: int
    findings: int
    causes: int


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.applications", description=__doc__)
    parser.add_argument("checkouts", type=Path, help="a folder with one application in each of its folders")
    parser.add_argument("--reports", type=Path, required=True, metavar="DIR", help="where the reports are kept")
    arguments = parser.parse_args()
    arguments.reports.mkdir(parents=True, exist_ok=True)

    print("| Application | Java files | Writers | With a verdict | Findings | Causes | First | Time | Memory |")
    print("| --- " * 9 + "|")
    tallies, failed = [], 0
    for app in sorted(each for each in arguments.checkouts.iterdir() if each.is_dir()):
        out = arguments.reports / app.name
        run = analyze(app, out)
        if run.status in (0, 1, 3):
            tallies.append(tally(json.loads((out / DATA).read_bytes())))
            counts = " | ".join(map(str, vars(tallies[-1]).values()))
        else:
            failed += 1
            counts = f"no report (status {run.status}) | | |"
        files = sum("src/test" not in each.as_posix() for each in app.rglob("*.java"))
        first = "none" if run.first_finding is None else f"{run.first_finding:.0f} s"
        print(
            f"| {app.name} | {files} | {counts} | {first} | {run.seconds:.0f} s | {run.megabytes:.0f} MB |", flush=True
        )
    writers, settled = sum(each.writers for each in tallies), sum(each.with_verdict for each in tallies)
    print(f"\n{settled} of {writers} writers have a verdict; {failed} applications gave no report.")
    return int(failed > 0)


def analyze(app: Path, out: Path) -> Run:
    """What the terminal would show goes to a file beside `out`."""
    command = [sys.executable, "-m", "invcheck", "analyze", str(app), "--no-cache", "--out", str(out)]
    screen = out.with_name(f"{out.name}.txt")
    start, most, first = time.monotonic(), 0, None
    with screen.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        while process.poll() is None:
            if time.monotonic() - start > LIMIT:
                process.kill()
            most = max(most, _memory(process.pid))
            if first is None and b"Found: " in screen.read_bytes():
                first = time.monotonic() - start
            time.sleep(_INTERVAL)
    return Run(time.monotonic() - start, most / 2**20, first, process.returncode)


def _memory(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for each in (parent, *parent.children(recursive=True)):
            total += each.memory_info().rss
    return total


def tally(report: Mapping[str, Any]) -> Tally:
    findings = [each for invariant in report["invariants"] for each in invariant["violations"]] + report["anomalies"]
    blamed = {request["functionality"] for each in findings for request in each["requests"]}
    writers = [each for each in report["functionalities"] if each["writes"]]
    with_verdict = sum(each["settled"] or each["name"] in blamed for each in writers)
    return Tally(len(writers), with_verdict, len(findings), sum(not each["repeats"] for each in findings))


if __name__ == "__main__":
    sys.exit(main())
