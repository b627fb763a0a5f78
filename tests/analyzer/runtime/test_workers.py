import json
import os
import shutil
import signal
import subprocess
import sys

import distributed
import pytest

from invcheck import analyze
from invcheck.project import load
from invcheck.project.baseline import Review
from invcheck.report.data import render_json
from invcheck.runtime import Dispatcher, forks
from support.cases import CASES
from support.tasks import Fatal

APP = CASES / "quizzes-race"


def report(**options):
    return render_json(Review(analyze(APP, **options)))


@pytest.fixture(autouse=True)
def workers_at_once(monkeypatch):
    monkeypatch.setattr(forks, "WARM_UP", 0)


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as local,
    ):
        yield local.scheduler_address


def test_the_report_is_the_same_wherever_the_work_is_done(cluster):
    assert report(jobs=1) == report(jobs=3) == report(cluster=cluster)


def test_code_that_does_not_parse_is_reported_alike_whichever_process_meets_it(tmp_path):
    app = shutil.copytree(APP, tmp_path / "app")
    manifest = json.loads((app / "invcheck.json").read_text()) | {"functionalities": {}}
    for name in "ABCD":
        (app / f"Broken{name}.java").write_text(f"class Broken{name} {{ static void go( }}")
        (app / f"{name}.java").write_text(f"public class {name} {{ public void run() {{ Broken{name}.go(); }} }}")
    (app / "invcheck.json").write_text(
        json.dumps(manifest | {"functionalities": {n: {"entry": f"{n}.run"} for n in "DCBA"}})
    )
    alone, shared = (load(app, jobs=jobs) for jobs in (1, 3))
    assert len(alone.warnings) == 4
    assert (alone.warnings, alone.functionalities) == (shared.warnings, shared.functionalities)


def test_a_loop_on_all_cores_gives_what_a_plain_one_does():
    parent = os.getpid()
    found = forks.map_on_cores(lambda n: (n * n, os.getpid() == parent), range(6), jobs=2)
    assert [square for square, _ in found] == [0, 1, 4, 9, 16, 25]
    assert not found[-1][1]
    assert forks.map_on_cores(lambda n: n if os.getpid() == parent else os._exit(1), range(4), jobs=2) == [0, 1, 2, 3]
    with pytest.raises(ZeroDivisionError):
        forks.map_on_cores(lambda n: 1 / n, [3, 2, 1, 0], jobs=2)


def test_a_lost_process_costs_a_retry_or_an_unknown(tmp_path):
    tasks = [Fatal(tmp_path / "never", 0), Fatal(tmp_path / "once", 1), Fatal(tmp_path / "always", 99)]
    with Dispatcher(load(APP).system, 60, jobs=2) as dispatcher:
        assert list(dispatcher.run(tasks)) == ["never", "once", "its worker was lost"]


def test_a_lost_cluster_worker_costs_a_retry(cluster, tmp_path):
    with Dispatcher(load(APP).system, 60, cluster=cluster) as dispatcher:
        assert list(dispatcher.run([Fatal(tmp_path / "never", 0), Fatal(tmp_path / "once", 1)])) == ["never", "once"]


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_reports_what_is_settled_and_leaves_no_worker(jobs, tmp_path):
    command = [sys.executable, "-m", "invcheck", "analyze", APP, "--requests", "6", "--all", "--jobs", jobs]
    with subprocess.Popen(
        [*command, "--format", "json", "--out", tmp_path / "out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        next(line for line in process.stderr if line.count(" + ") >= 2)  # The rounds of one and two are over.
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        out, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)
    statuses = {each["status"] for each in json.loads(out)["invariants"]}
    assert "violated" in statuses
    assert "holds" not in statuses
    assert not (tmp_path / "out").exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
