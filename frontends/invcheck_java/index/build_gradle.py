"""Reads Gradle's files into modules, in Groovy or Kotlin.

A build script is a program, and is never run. What is read is its declarative part: the projects in the settings,
plugins, dependencies, plain variables and the version catalog. A project's script is its own file, the blocks of its
ancestors that configure it, and the convention plugins that it applies.
"""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from invcheck_java.index.build_module import Library, Module

_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_INCLUDE = re.compile(r"""\binclude\s*\(?((?:\s*["'][^"'\n]+["']\s*,?)+)""")
_MOVED = re.compile(r"""project\(\s*["']([^"']+)["']\s*\)\.projectDir\s*=[^"'\n]*["'](?:\$\{?\w+\}?/)?([^"']+)["']""")
_FOR_OTHERS = re.compile(r"""\b(?:(subprojects|allprojects|configure\([^{]*)|project\(\s*["'](\S+?)["']\s*\))\s*\{""")
_VARIABLE = re.compile(r"""\b(\w+)(?:["']\]?)?\s*(?:[=:,]|by extra\()\s*["'](\d[\w.-]*)["']""")
_PROPERTY = re.compile(r"^\s*([\w.]+)\s*=\s*(\S+)", re.MULTILINE)
_PLACEHOLDER = re.compile(r"""\$\{(?:[\w.]*property\(["'])?(?:\w+\.)*(\w+)(?:["']\))?\}|\$(\w+)""")
# A configuration of the main code, with what follows it: its line, and further lines while a list goes on.
_DEPENDENCY = re.compile(
    r"""\b(?:implementation|api|compile|compileOnly|runtime|runtimeOnly|annotationProcessor|kapt|provided\w+)"?"""
    r"(?:[ \t]*\(\s*|[ \t]+)((?:,\s*|[^\n;])+)"
)
_COORDINATES = re.compile(r"""["']([\w.-]+):([\w.-]+)(?::([^"':@]+))?[^"'\n]*["']""")
_PARTS = re.compile(r"""\b(group|name|module|version)\s*[:=]\s*["']([^"']+)["']""")
_PROJECT = re.compile(r"""\bproject\(\s*(?:path\s*[:=]\s*)?["']([^"']+)["']|\bprojects\.([\w.]+)""")
_ALIAS = re.compile(r"\b\w*[lL]ibs\.([\w.]+)")
_PLUGIN = re.compile(r"""\b(?:id|plugin\s*[:=])\s*\(?\s*["']([\w.-]+)["']""")
_BOOT_PLUGIN = re.compile(r"""["']org\.springframework\.boot["']\s*\)?\s*\.?version\s*\(?\s*["']?([\w.-]+)""")
_BOOT_LIBRARY = re.compile(r"org\.springframework\.boot:[\w.-]+:(\d[\w.-]*)")
_BOOT = "org.springframework.boot"


def gradle_modules(files: Mapping[str, str]) -> Iterator[Module]:
    scripts = {
        path.removesuffix(".kts"): _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)
        for path, text in files.items()
        if path.endswith((".gradle", ".gradle.kts"))
    }
    roots = [_folder(path) for path in scripts if posixpath.basename(path) == "settings.gradle"]
    builds = [_folder(path) for path in scripts if posixpath.basename(path) == "build.gradle"]
    members: dict[str, list[str]] = {root: [root] for root in roots}
    for folder in builds:
        above = map(str, (folder, *PurePosixPath(folder).parents))
        root = next((each for each in above if each in roots), "." if "." in builds else folder)
        members.setdefault(root, []).append(folder)
    for root, folders in members.items():
        yield from _Build(root, folders, scripts, files).modules()


class _Build:
    """The projects under one settings file."""

    def __init__(self, root: str, folders: list[str], scripts: Mapping[str, str], files: Mapping[str, str]) -> None:
        self._root, self._scripts, self._files = root, scripts, files
        self._settings = scripts.get(_join(root, "settings.gradle"), "")
        included = (name for match in _INCLUDE.findall(self._settings) for name in _QUOTED.findall(match))
        self._projects = {_key(posixpath.relpath(each, root)): each for each in folders}
        self._projects |= {_key(name): _join(root, name.strip(":").replace(":", "/")) for name in included}
        self._projects |= {_key(name): _join(root, folder) for name, folder in _MOVED.findall(self._settings)}
        self._catalog = _catalog(files.get(_join(root, "gradle/libs.versions.toml"), ""))
        self._shared = "\n".join(text for path, text in scripts.items() if PurePosixPath(path).is_relative_to(root))
        properties = _PROPERTY.findall(files.get(_join(root, "gradle.properties"), ""))
        self._variables = dict(properties) | dict(_VARIABLE.findall(self._shared))

    def modules(self) -> Iterator[Module]:
        return (self._module(folder) for folder in dict.fromkeys(self._projects.values()))

    def _module(self, folder: str) -> Module:
        script = self._filled(self._script(folder))
        modules: list[str] = []
        libraries: list[Library] = []
        for declared in _DEPENDENCY.findall(script):
            names = (_key(path or accessor) for path, accessor in _PROJECT.findall(declared))
            modules += [self._projects[name] for name in names if name in self._projects]
            libraries += self._libraries(declared.partition("exclude")[0])
        exclusions = (dict(_PARTS.findall(line)) for line in re.findall(r"\bexclude\b.*", script))
        excluded = [Library(each.get("group", "*"), each.get("module", "*")) for each in exclusions if each]
        candidates = (_join(place, name) for place, name in ((folder, "build.gradle"), (self._root, "settings.gradle")))
        path = next((each + end for each in candidates for end in ("", ".kts") if each + end in self._files), folder)
        boot = self._boot_version(script) or self._boot_version(self._filled(self._shared))
        return Module(folder, path, tuple(modules), tuple(libraries), tuple(excluded), boot)

    def _script(self, folder: str) -> str:
        parts = []
        for ancestor in map(str, (folder, *PurePosixPath(folder).parents)):
            rest = self._scripts.get(_join(ancestor, "build.gradle"), "")
            while match := _FOR_OTHERS.search(rest):
                end = _block_end(rest, match.end())
                if match[2]:
                    applies = self._projects.get(_key(match[2])) == folder
                else:
                    applies = ancestor != folder or match[1] == "allprojects"
                parts += [rest[match.end() : end]] if applies else []
                rest = rest[: match.start()] + rest[end:]
            parts += [rest] if ancestor == folder else []
            if ancestor == self._root:
                break
        conventions = {posixpath.basename(path): text for path, text in self._scripts.items() if "src/main/" in path}
        for part in parts:
            parts += [conventions.pop(f"{name}.gradle", "") for name in _PLUGIN.findall(part)]
        return "\n".join(parts)

    def _filled(self, script: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._variables.get(match[1] or match[2], match[0]), script)

    def _libraries(self, declared: str) -> Iterator[Library]:
        for group, artifact, version in _COORDINATES.findall(declared):
            yield Library(group, artifact, version if version[:1].isdigit() else None)
        if (parts := dict(_PARTS.findall(declared))).keys() >= {"group", "name"}:
            yield Library(parts["group"], parts["name"], parts.get("version"))
        for alias in _ALIAS.findall(declared):
            yield from self._catalog.get(_key(alias.removesuffix(".get")), ())

    def _boot_version(self, script: str) -> str | None:
        written = (self._variables.get(each, each) for each in _BOOT_PLUGIN.findall(script))
        aliased = (each for alias in _ALIAS.findall(script) for each in self._catalog.get(_key(alias), ()))
        versions = (
            *written,
            *_BOOT_LIBRARY.findall(script),
            *(each.version for each in aliased if each.group == _BOOT),
        )
        return next((each for each in versions if each and each[0].isdigit()), None)


def _catalog(text: str) -> dict[str, list[Library]]:
    """The libraries behind each alias of a version catalog. A plugin's id stands as its group."""
    try:
        tables = tomllib.loads(text)
        versions = tables.get("versions", {})
        catalog = {_key(name): [_entry(each, versions)] for name, each in tables.get("libraries", {}).items()}
        for name, each in tables.get("plugins", {}).items():
            catalog[_key(f"plugins.{name}")] = [
                _entry(each.replace(":", "::") if isinstance(each, str) else each, versions)
            ]
        for name, members in tables.get("bundles", {}).items():
            catalog[_key(f"bundles.{name}")] = [each for member in members for each in catalog[_key(member)]]
    except (ValueError, TypeError, AttributeError, KeyError):
        return {}  # Gradle refuses it too.
    return catalog


def _entry(written: Any, versions: Mapping[str, Any]) -> Library:
    if isinstance(written, str):
        return Library(*written.split(":")[:3])
    group, _, artifact = written.get("module", written.get("id", "")).partition(":")
    version = written.get("version")
    if isinstance(version, dict) and "ref" in version:
        version = versions[version["ref"]]
    if isinstance(version, dict):
        version = version.get("strictly") or version.get("require") or version.get("prefer")
    return Library(written.get("group", group), written.get("name", artifact), version and str(version))


def _block_end(text: str, start: int) -> int:
    """The position after the brace that closes the block whose content begins at `start`."""
    depth = 1
    for brace in re.finditer("[{}]", text[start:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return start + brace.end()
    return len(text)


def _key(name: str) -> str:
    """Equal for the spellings of one project or alias: `:order-api`, `order-api` and `orderApi`."""
    return re.sub(r"[\W_]", "", name).lower()


def _folder(path: str) -> str:
    return posixpath.dirname(path) or "."


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
