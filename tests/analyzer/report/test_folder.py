from pathlib import Path

import pytest

from invcheck.report.folder import check_folder, write_folder
from invcheck_ir.source import InputError


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".invcheck-files"}


def test_a_new_report_replaces_only_the_old_one(tmp_path):
    write_folder(tmp_path, {"old.svg": "1", "edited.txt": "1", "report.json": "1"})
    (tmp_path / "mine.svg").write_text("mine")
    (tmp_path / "edited.txt").write_text("mine too")
    write_folder(tmp_path, {"new.svg": "2", "report.json": "2"})
    assert contents(tmp_path) == {"new.svg": "2", "report.json": "2", "mine.svg": "mine", "edited.txt": "mine too"}


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, was_ours):
    if was_ours:
        write_folder(tmp_path, {"index.html": "1"})
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match=r"index\.html: would be overwritten"):
        write_folder(tmp_path, {"a.svg": "2", "index.html": "2"})
    assert contents(tmp_path) == {"index.html": "mine"}


def test_a_link_is_the_users_even_if_it_leads_nowhere(tmp_path):
    (tmp_path / "report.json").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="would be overwritten"):
        check_folder(tmp_path)


def test_the_ledger_reaches_nothing_outside_the_folder(tmp_path):
    folder = tmp_path / "out"
    write_folder(folder, {"a.txt": "same"})
    (tmp_path / "a.txt").write_text("same")
    ledger = folder / ".invcheck-files"
    ledger.write_text(ledger.read_text().replace("a.txt", "../a.txt"))
    write_folder(folder, {"b.txt": ""})
    assert (tmp_path / "a.txt").exists()


def test_a_file_cannot_be_the_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        check_folder(tmp_path / "out")


def interrupt(monkeypatch, method, after):
    real, calls = getattr(Path, method), iter(range(after))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Path, method, interrupted)


def test_an_interruption_while_writing_leaves_the_old_report_whole(tmp_path, monkeypatch):
    old = {"a.svg": "1", "report.json": "1"}
    write_folder(tmp_path, old)
    interrupt(monkeypatch, "write_bytes", after=1)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, {"a.svg": "2", "report.json": "2"})
    assert contents(tmp_path) == old


@pytest.mark.parametrize("renames", range(5))
def test_the_next_run_recovers_from_an_interruption_between_renames(tmp_path, monkeypatch, renames):
    write_folder(tmp_path, {"a.svg": "1", "gone.svg": "1", "report.json": "1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, "replace", after=renames)
        write_folder(tmp_path, {"a.svg": "2", "b.svg": "2", "report.json": "2"})
    write_folder(tmp_path, {"report.json": "3"})
    assert contents(tmp_path) == {"report.json": "3"}
