import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from invcheck.runtime import companion, forks
from support.cases import CASES
from support.tasks import identify, whereabouts

pytestmark = pytest.mark.skipif(not forks.CAN_FORK, reason="needs to fork")
# Prints what the command's own process has imported.
WATCHED = """
import sys, invcheck.__main__, invcheck.cli, invcheck.forks
invcheck.forks.cores, invcheck.forks.WARM_UP = lambda: 2, 60
def run(run=invcheck.cli.run):
    try:
        run()
    finally:
        print(*sys.modules, file=sys.stderr)
invcheck.cli.run = run
invcheck.__main__.main()
"""


@pytest.fixture(autouse=True)
def no_companion_is_left():
    yield
    companion.dismiss()


def analyze(app, folder, *options):
    command = [sys.executable, "-c", WATCHED, "analyze", app, "--no-cache", *options]
    folder.mkdir()
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    *complaints, modules = done.stderr.splitlines()
    files = {file.name: file.read_bytes() for file in folder.glob("*/*")}
    return (done.returncode, done.stdout, files), "\n".join(complaints), set(modules.split())


@pytest.mark.parametrize("name", ["stock-count-fixed", "quizzes-race", "iso-lost-update"])
def test_the_report_is_the_same_without_it(name, tmp_path):
    alone, _, imported_alone = analyze(CASES / name, tmp_path / "alone", "--jobs", "1")
    helped, _, imported = analyze(CASES / name, tmp_path / "helped")
    assert helped == alone
    assert "index.html" in helped[2]
    assert {"sqlglot", "pygraphviz"} <= imported_alone - imported


def test_bad_input_that_it_meets_is_reported(tmp_path):
    app = shutil.copytree(CASES / "stock-count-fixed", tmp_path / "app")
    (app / "invcheck.json").write_text((app / "invcheck.json").read_text().replace("available", "avaliable"))
    (status, _, _), complaints, _ = analyze(app, tmp_path / "helped")
    assert (status, "invcheck.json:" in complaints, "Traceback" in complaints) == (2, True, False)


def test_calls_are_answered_there_until_one_fails():
    companion.start(list)
    assert whereabouts(1)[0] != os.getpid()
    with pytest.raises(ZeroDivisionError):
        whereabouts(0)
    assert whereabouts(2) == (os.getpid(), 0.5)
    assert not companion.dismiss()


def test_a_lost_companion_costs_no_answer():
    companion.start(list, list)
    child, _ = whereabouts(1)
    os.kill(child, signal.SIGKILL)
    companion.begin_next_chore()
    assert whereabouts(2) == (os.getpid(), 0.5)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_an_answer_that_comes_after_ctrl_c_is_not_taken_for_the_next():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        companion.start(lambda: (time.sleep(0.2), os.kill(os.getppid(), signal.SIGINT), time.sleep(0.2)))
        with pytest.raises(KeyboardInterrupt):
            whereabouts(1)
    finally:
        signal.signal(signal.SIGINT, before)
    assert whereabouts(2)[1] == 0.5


def test_an_argument_is_sent_once():
    companion.start(list)
    one, other = ["schema"], ["schema"]
    assert identify(one) == identify(one) != identify(other)
    assert identify(one) != id(one)


def test_chores_begin_when_asked(tmp_path):
    companion.start(list, (tmp_path / "done").touch)
    whereabouts(1)
    assert not (tmp_path / "done").exists()
    companion.begin_next_chore()
    whereabouts(1)
    assert (tmp_path / "done").exists()


def test_a_loop_on_all_cores_does_one_item_here_before_it_forks(monkeypatch):
    monkeypatch.setattr(forks, "WARM_UP", 0)
    companion.start(list)
    first, *others = (process for process, _ in forks.map_on_cores(whereabouts, [1, 2, 3], jobs=2))
    assert first == os.getpid() not in others
