"""Manifests as data: the same rules and settings, with the tables shared out in another way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from invcheck.commands.bench import Bench
from invcheck.project import Project
from invcheck.project.files import read_text
from invcheck.project.forms import parse_manifest
from invcheck.project.manifest import read_manifest
from invcheck.report.data import Json, dump
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, InputError
from invcheck_ir.system import System

MONOLITH = "monolith"
Groups = Mapping[str, Sequence[str]]  # The tables of each service.


def full_form(file: Path) -> Json:
    """Only the keys that the file sets."""
    problems: list[Diagnostic] = []
    try:
        path = str(file.absolute())
        manifest, _ = read_manifest(parse_manifest(read_text(file, path), path), problems)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    if problems:
        raise InputError(*problems)
    return manifest.written()


def is_split(manifest: Json) -> bool:
    """Its services have their own code, which calls across them whichever way the tables are shared out."""
    return len({frozenset(each["sources"]) for each in manifest["services"].values() if each.get("sources")}) > 1


def with_sources_of(base: Json, decomposition: Json) -> Json:
    """The decomposition of a monolith, over the code that the monolith's own manifest reads."""
    folders = [folder for each in base.get("services", {}).values() for folder in each.get("sources", ())]
    services = decomposition["services"]
    if not folders or any(each.get("sources") for each in services.values()):
        return decomposition
    first = next(iter(services))
    return {
        **decomposition,
        "services": {**services, first: {**services[first], "sources": list(dict.fromkeys(folders))}},
    }


def strongest(system: System, tables: Sequence[str]) -> Isolation:
    """The level of a service that takes these tables over."""
    levels = {system.services[system.schema[table].service].isolation for table in tables}
    return max(levels, key=list(Isolation).index, default=Isolation.SERIALIZABLE)


def regrouped(manifest: Json, system: System, groups: Groups) -> Json:
    """`system` is what the manifest describes. An aggregate moves with its root."""
    old = manifest["services"]
    folders = list(dict.fromkeys(folder for owner in old.values() for folder in owner.get("sources", ())))
    services: Json = {}
    for name, tables in groups.items():
        owners = [old.get(owner, {}) for owner in dict.fromkeys(system.schema[table].service for table in tables)]
        aggregates = (pair for owner in owners for pair in owner.get("aggregates", {}).items())
        service = {
            "tables": list(tables),
            "isolation": any(owner.get("isolation") for owner in owners) and strongest(system, tables).value,
            "aggregates": {key: members for key, members in aggregates if members[0].lower() in tables},
            # A monolith's code is not yet divided, and is read whichever service names it.
            "sources": not services and folders,
        }
        services[name] = {key: value for key, value in service.items() if value}
    kept = {
        key: value for key, value in manifest.items() if key not in ("cuts", "timing")
    }  # They name the old services.
    return {**kept, "services": services}


def monolith_of(manifest: Json, system: System) -> Json:
    return regrouped(manifest, system, {MONOLITH: list(system.schema)})


@contextmanager
def as_file(manifest: Json) -> Iterator[Path]:
    with TemporaryDirectory(prefix="invcheck-") as folder:
        (file := Path(folder, "invcheck.json")).write_text(dump(manifest), "utf-8")
        yield file


def load_with(bench: Bench, manifest: Json) -> Project:
    with as_file(manifest) as file:
        return bench.load(file)
