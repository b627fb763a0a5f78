"""Finds an application's files, and reads them."""

import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from invcheck_ir.source import Diagnostic, InputError, Span

MAX_FILE_BYTES = 20_000_000
MANIFEST = "invcheck.json"

_SUFFIXES = (
    ".java",
    ".sql",
    ".properties",
    ".yml",
    ".yaml",
    ".xml",
    ".gradle",
    ".kts",
    ".toml",
    ".kt",
    ".groovy",
    ".scala",
    ".proto",
)
_NEVER_READ = ("node_modules", "invcheck-report")
_BUILD_OUTPUT = ("target", "build", "out", "bin")
_TEST_FOLDERS = ("test", "tests")
_TEST_SOURCE_SETS = ("it", "testFixtures", "androidTest", "integrationTest", "integration-test", *_TEST_FOLDERS)
_SOURCE_ROOTS = ("src", "java")


def check_app(app: Path) -> None:
    if not os.path.isdir(app):
        hint = "pass the folder that holds the application's Java and SQL files"
        raise InputError(Diagnostic("no-such-folder", "this is not a folder", Span(str(app)), hint))


def find_files(app: Path, also: Collection[str] = ()) -> list[str]:
    """The path, relative to `app`, of each file that may be read, and of each whose name is in `also`."""
    paths = _walk(app, PurePosixPath(), set(), lambda file: file.suffix.lower() in _SUFFIXES or file.name in also)
    return list(paths)


def find_manifest(app: Path, config: Path | None) -> Path:
    if config is not None:
        return config
    if (app / MANIFEST).exists():
        return app / MANIFEST
    candidates = sorted(path for path in app.iterdir() if path.suffix.lower() == ".json" and path.is_file())
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        message = "several files could be the manifest: " + ", ".join(path.name for path in candidates)
        raise InputError(no_manifest(app, message, "ambiguous-manifest"))
    raise InputError(no_manifest(app, "the folder has no manifest"))


def no_manifest(app: Path, message: str, code: str = "no-manifest") -> Diagnostic:
    hint = f"run `{shlex.join(['invcheck', 'init', str(app)])}` to draft a manifest, or pass --config FILE"
    return Diagnostic(code, message, Span(str(app)), hint)


def read_text(file: Path, path: str) -> str:
    """`path` is how messages name the file."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            message = f"the file is larger than {MAX_FILE_BYTES // 1_000_000} MB"
            hint = 'dump the schema without its data, or leave the file out with "schema" or "sources"'
            raise InputError(Diagnostic("file-too-large", message, Span(path), hint))
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(Span(path, error.object.count(b"\n", 0, error.start) + 1)) from None
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise InputError(Diagnostic("unreadable-file", message, Span(path), "check its path and permissions")) from None
    if "\0" in text[:100]:
        raise _not_utf8(Span(path))
    return text


def read_all(app: Path, paths: Iterable[str], problems: list[Diagnostic]) -> dict[str, str]:
    """The text of each file that can be read; the others are added to `problems`."""
    texts = {}
    for path in paths:
        try:
            texts[path] = read_text(app / path, path)
        except InputError as error:
            problems += error.problems
    return texts


def has_suffix(path: str, suffix: str) -> bool:
    return path.lower().endswith(suffix)


def lies_under(path: str, folders: Iterable[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(folder) for folder in folders)


def _not_utf8(span: Span) -> InputError:
    return InputError(Diagnostic("file-encoding", "the file is not in UTF-8", span, "save it with the UTF-8 encoding"))


def _walk(app: Path, folder: PurePosixPath, seen: set[str], wanted: Callable[[Path], bool]) -> Iterator[str]:
    """`seen` has the real path of all that was visited, so that a link neither loops nor gives a file twice."""
    try:
        entries = sorted((app / folder).iterdir(), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        message = f"the folder cannot be read: {error.strerror}"
        raise InputError(Diagnostic("unreadable-file", message, Span(str(folder)), "check its permissions")) from None
    root = Path(os.path.realpath(app))
    for entry in entries:
        path, real = folder / entry.name, os.path.realpath(entry)
        if entry.name.startswith(".") or real in seen or root.is_relative_to(real):
            continue
        if os.path.isdir(entry) and not _is_left_out(path):
            seen.add(real)
            yield from _walk(app, path, seen, wanted)
        elif os.path.isfile(entry) and wanted(entry):
            seen.add(real)
            yield str(path)


def _is_left_out(folder: PurePosixPath) -> bool:
    """Below a source root, `build`, `out` and `test` are ordinary names of packages."""
    if folder.name in _NEVER_READ or (folder.parent.name == "src" and folder.name in _TEST_SOURCE_SETS):
        return True
    in_sources = any(part in _SOURCE_ROOTS for part in folder.parent.parts)
    return not in_sources and folder.name in (*_BUILD_OUTPUT, *_TEST_FOLDERS)
