"""The figures that must not get worse, each with its target."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import invcheck as api
from benchmarks.generate import Shape, generate
from benchmarks.measure import ROOT, Measure, analyze, in_turn, invcheck, once, typical
from invcheck_ir.program import Isolation

_MAD = ("tpcc", "jpabook", "jpetstore", "petclinic", "myweb", "spring_mvc_react", "find_sport_mates")
_PROGRAMS = {"quizzes": ROOT / "examples/quizzes_tutor_fixed", "stock": ROOT / "benchmarks/stock"}
_SIZES = ((2, 2), (3, 2), (2, 3))  # Requests and rows.
_SPIN_LIMIT = 15  # Seconds, which is enough to tell who is ahead.


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    target: str
    met: bool


def _under(name: str, measure: Measure, seconds: int) -> Figure:
    return Figure(name, f"{measure.seconds:.1f} s", f"under {seconds} s", measure.seconds < seconds)


def example() -> Iterator[Figure]:
    yield _under("Quizzes Tutor, with its graphs", analyze(ROOT / "examples/quizzes_tutor"), 2)


def beside_spin() -> Iterator[Figure]:
    for name, app in _PROGRAMS.items():
        if "errors: 1" not in _spin(name, 2, 2, "-DBUG").output:
            raise RuntimeError(f"Spin misses the bug planted in {name}.pml")
        for requests, rows in _SIZES:
            bounds = "--requests", requests, "--rows", rows
            ours, theirs = in_turn(partial(analyze, app, *bounds), partial(_spin, name, requests, rows))
            if ours.statuses["violated"] or (theirs.finished and "errors: 0" not in theirs.output):
                raise RuntimeError(f"{name} should hold:\n{theirs.output}")
            over = "" if theirs.finished and "Search not completed" not in theirs.output else "over "
            ratio = theirs.seconds / ours.seconds
            measured = f"{ours.seconds:.2f} s; Spin {over}{theirs.seconds:.1f} s; {over}{ratio:.1f} times"
            yield Figure(f"{name}, {requests} requests, {rows} rows", measured, "ahead", ratio > 1)


def _spin(name: str, requests: int, rows: int, *options: str) -> Measure:
    with TemporaryDirectory() as folder:
        model = shutil.copy(ROOT / f"benchmarks/spin/{name}.pml", folder)
        sizes = f"-DREQUESTS={requests}", f"-DROWS={rows}"
        return once(
            ["spin", *sizes, *options, "-run", "-safety", "-DMEMLIM=7000", model], Path(folder), limit=_SPIN_LIMIT
        )


def large() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        app = generate(folder / "large", Shape(services=50))
        whole, tenth = analyze(app), analyze(generate(folder / "small", Shape(services=5)))
        yield _under("50 services, 150 functionalities, 100 invariants", whole, 30)
        megabytes = analyze(app, "--jobs", 1).megabytes
        yield Figure("Its memory, in one process", f"{megabytes:.0f} MB", "under 1 GB", megabytes < 1000)
        ratio = whole.seconds / tenth.seconds
        yield Figure("Its time over that of 5 services", f"{ratio:.1f} times", "at most 12 times", ratio <= 12)

        command, cache = invcheck("analyze", app), {"INVCHECK_CACHE": str(folder / "cache")}
        before = once(command, folder, cache)
        source = app / "Service7.java"
        source.write_text(source.read_text().replace("if (count > 0)", "if (count != 0)"))
        after = once(command, folder, cache)
        if after.statuses["violated"] != before.statuses["violated"] + 1:
            raise RuntimeError("the edit should break one more invariant")
        yield _under("The same with the cache on, after an edit to one method", after, 3)


def proofs() -> Iterator[Figure]:
    verdicts: list[api.Verdict] = []
    for case in sorted((ROOT / "tests/cases").glob("*/expected.json")):
        report, expected = api.analyze(case.parent), json.loads(case.read_text())
        if all(each.isolation is Isolation.SERIALIZABLE for each in report.system.services.values()):
            verdicts += (each for each in report.verdicts if not expected[each.invariant.name])
    proved = sum(each.proved for each in verdicts)
    name = "Proved, of the invariants that hold in the serializable test cases"
    yield Figure(name, f"{proved} of {len(verdicts)}", "half", 2 * proved >= len(verdicts))


def mad(benchmarks: Path) -> Iterator[Figure]:
    """They have no invariants but the foreign keys that a split loses, so their anomalies are searched too."""
    for name in _MAD:
        app = benchmarks.resolve() / name
        finest = next(file for kind in ("full", "best") if (file := app / f"{kind}_decomposition.json").exists())
        with TemporaryDirectory() as folder:
            first, second = (
                typical(invcheck(*command, app, "--config", finest), Path(folder))
                for command in (("analyze", "--no-cache"), ("anomalies",))
            )
        if not (first.output and second.output):
            raise RuntimeError(f"{name} gave no report")
        measured = f"`analyze` {first.seconds:.1f} s, `anomalies` {second.seconds:.1f} s"
        yield Figure(f"MAD's {name}", measured, "under 10 s", max(first.seconds, second.seconds) < 10)
