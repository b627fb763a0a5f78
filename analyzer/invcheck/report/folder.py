"""Puts a report's files in a folder that may also hold the user's.

A ledger there lists what invcheck wrote, with checksums. Only a file that it lists, and that nobody has edited since,
is ever replaced or removed. New files are written aside and then renamed, so an interrupted run spoils nothing.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from invcheck.ledger import LEDGER, entries_in, entry_for
from invcheck.results import Violation
from invcheck_ir.source import Diagnostic, InputError, Span

DEFAULT_FOLDER = Path("invcheck-report")
DATA = "report.json"
PAGE = "index.html"
COMMENT = "report.md"
LOG = "invcheck.log"


@dataclass(frozen=True)
class FileNames:
    dot: str
    svg: str
    skeleton: str
    junit: str
    script: str


def file_stem(violation: Violation) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", violation.id).strip("-")[-120:]


def class_name(violation: Violation) -> str:
    """Of its JUnit test."""
    words = re.findall(r"[A-Za-z0-9]+", file_stem(violation))
    return "".join(f"_{word}" if word[0].isdigit() else word.capitalize() for word in words) + "Test"


def file_names(violation: Violation) -> FileNames:
    stem = file_stem(violation)
    return FileNames(f"{stem}.dot", f"{stem}.svg", f"{stem}.test.txt", f"{class_name(violation)}.java", f"{stem}.sql")


def check_folder(folder: Path, names: Iterable[str] = (DATA, PAGE, COMMENT)) -> None:
    """Refuse a folder in which writing `names` would cost the user a file."""
    try:
        if folder.exists() and not folder.is_dir():
            raise InputError(_problem(folder, "is a file, so it cannot take the report"))
        own = _own_files(folder)
        taken = [
            name for name in names if name not in own and ((folder / name).exists() or (folder / name).is_symlink())
        ]
    except OSError as error:
        raise InputError(_problem(folder, f"cannot be read: {error.strerror}")) from error
    if taken:
        message = "would be overwritten, but invcheck did not write it or it has been edited since"
        raise InputError(*(_problem(folder / name, message) for name in taken))


def write_folder(folder: Path, files: Mapping[str, str]) -> None:
    """Replace the report in `folder`. The files appear in the order given."""
    check_folder(folder, files)
    contents = {name: text.encode() for name, text in files.items()}
    entries = [entry_for(name, content) for name, content in contents.items()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        old = _own_files(folder)
        with TemporaryDirectory(prefix=".invcheck-", dir=folder) as scratch:
            staged = Path(scratch)
            for name, content in contents.items():
                (staged / name).write_bytes(content)

            def record(lines: list[str]) -> None:
                (staged / LEDGER).write_text("".join(f"{line}\n" for line in lines), "utf-8")
                (staged / LEDGER).replace(folder / LEDGER)

            record([*old.values(), *entries])  # Until the last rename, either version of a file may be there.
            for name in contents:
                (staged / name).replace(folder / name)
            for name in old.keys() - contents.keys():
                (folder / name).unlink()
            record(entries)
    except OSError as error:
        raise InputError(_problem(folder, f"cannot take the report: {error.strerror}")) from error


def _own_files(folder: Path) -> dict[str, str]:
    """The ledger's entry for each file that is still as invcheck left it."""
    if not (ledger := entries_in(folder)):
        return {}
    listed = set(ledger.values())
    paths = (path for path in folder.iterdir() if path.name in listed and path.is_file() and not path.is_symlink())
    return {path.name: entry for path in paths if (entry := entry_for(path.name, path.read_bytes())) in ledger}


def _problem(path: Path, message: str) -> Diagnostic:
    return Diagnostic("report-folder", message, Span(str(path)), "move it, or choose another folder with --out")
