"""Reads Maven's files into modules.

A module inherits properties, dependencies and managed versions from its parents, as far as they lie in the folder.
A dependency whose coordinates are those of another file in the folder is a dependency on that module.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from invcheck_java.index.build_module import Library, Module

_PROPERTY = re.compile(r"\$\{([^{}]+)\}")
_DEEPEST_PROPERTY = 8
_LONGEST_VALUE = 1000  # Properties that refer to each other can multiply without end.
_BOOT_PROPERTY = re.compile(r"(?:org\.)?spring(?:framework)?[-._]?boot[-._]?version", re.IGNORECASE)


@dataclass(frozen=True)
class _Pom:
    path: str
    root: ElementTree.Element

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path) or "."

    def text(self, place: str) -> str:
        return _text(self.root, place)

    def coordinate(self, name: str) -> str:
        """Its group or version, which it takes from its parent unless it has its own."""
        return self.text(name) or self.text(f"parent/{name}")

    def find(self, place: str) -> Iterator[ElementTree.Element]:
        """The elements at a place in the project, and in the profiles that are active by default."""
        profiles = self.root.iterfind("profiles/profile")
        active = (each for each in profiles if _text(each, "activation/activeByDefault") == "true")
        return (element for part in (self.root, *active) for element in part.iterfind(place))


def maven_modules(files: Mapping[str, str]) -> Iterator[Module]:
    parsed = (_parse(path, text) for path, text in files.items() if posixpath.basename(path) == "pom.xml")
    poms = [pom for pom in parsed if pom]
    return (_module(_lineage(pom, poms), poms) for pom in poms)


def _parse(path: str, text: str) -> _Pom | None:
    """None if it is not XML, in which case Maven builds nothing from it either."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError):
        return None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # The namespace is optional.
    return _Pom(path, root)


def _text(element: ElementTree.Element, place: str) -> str:
    return element.findtext(place, "").strip()


def _lineage(pom: _Pom, poms: Sequence[_Pom]) -> list[_Pom]:
    """The file, then its parent, and so on."""
    lineage = [pom]
    for child in lineage:
        parent = _nearest(child.text("parent/groupId"), child.text("parent/artifactId"), child, poms)
        if parent and parent not in lineage:
            lineage.append(parent)
    return lineage


def _nearest(group: str, artifact: str, user: _Pom, poms: Sequence[_Pom]) -> _Pom | None:
    """The file with these coordinates. A folder may hold several copies of a project."""
    named = (pom for pom in poms if pom is not user and pom.text("artifactId") == artifact)
    matches = [pom for pom in named if pom.coordinate("groupId") == group or "${" in pom.coordinate("groupId")]
    return max(matches, key=lambda pom: len(posixpath.commonpath([pom.path, user.path])), default=None)


def _module(lineage: Sequence[_Pom], poms: Sequence[_Pom]) -> Module:
    own, properties = lineage[0], _properties(lineage)

    def library(element: ElementTree.Element) -> Library:
        group, artifact, version = (
            _fill(_text(element, name), properties) for name in ("groupId", "artifactId", "version")
        )
        return Library(group, artifact, version if version and "${" not in version else None)

    def inherited(place: str) -> list[ElementTree.Element]:
        return [element for pom in lineage for element in pom.find(place)]

    managed = [library(each) for each in inherited("dependencyManagement/dependencies/dependency")]
    versions = {(each.group, each.artifact): each.version for each in reversed(managed)}
    needed = [each for each in inherited("dependencies/dependency") if _text(each, "scope") != "test"]
    modules, libraries = [], []
    for each in map(library, needed):
        if sibling := _nearest(each.group, each.artifact, own, poms):
            modules.append(sibling.folder)
        else:
            libraries.append(
                Library(each.group, each.artifact, each.version or versions.get((each.group, each.artifact)))
            )
    excluded = [library(element) for each in needed for element in each.iterfind("exclusions/exclusion")]

    # An imported platform wins over the parent's.
    clues = [*managed, *map(library, inherited("parent")), *libraries, *map(library, inherited("build//plugin"))]
    stated = [each.version for each in clues if each.group == "org.springframework.boot"]
    named = [_fill(value, properties) for name, value in properties.items() if _BOOT_PROPERTY.fullmatch(name)]
    boot = next(filter(None, (*stated, *named)), None)
    return Module(own.folder, own.path, tuple(modules), tuple(libraries), tuple(excluded), boot)


def _properties(lineage: Sequence[_Pom]) -> dict[str, str]:
    properties = {each.tag: (each.text or "").strip() for pom in lineage[::-1] for each in pom.find("properties/*")}
    for name in ("groupId", "artifactId", "version"):
        properties[f"project.{name}"] = properties[f"pom.{name}"] = lineage[0].coordinate(name)
        properties[f"project.parent.{name}"] = properties[f"parent.{name}"] = lineage[0].text(f"parent/{name}")
    return properties


def _fill(text: str, properties: Mapping[str, str]) -> str:
    """The text with each property that is known in place of its name."""
    for _ in range(_DEEPEST_PROPERTY):
        text = _PROPERTY.sub(lambda match: properties.get(match[1], match[0]), text)[:_LONGEST_VALUE]
    return text
