"""What a build file says of its module, whichever tool it is written for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    group: str
    artifact: str
    version: str | None = None  # None where it is left to a parent or a platform that is not in the folder.


@dataclass(frozen=True)
class Module:
    folder: str  # Relative to the app folder, which is ".".
    path: str  # Of its build file.
    modules: tuple[str, ...] = ()  # The folders of the modules that it depends on directly.
    libraries: tuple[Library, ...] = ()  # Those that it names or inherits, but for those that only its tests use.
    excluded: tuple[Library, ...] = ()  # What it keeps its libraries from bringing along.
    boot_version: str | None = None
