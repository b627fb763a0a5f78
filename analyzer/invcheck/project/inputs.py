"""Reads an app folder as far as its `System`. The Java is found and read here, but not yet parsed."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath

from invcheck.project.document import Document, parse_document
from invcheck.project.files import (
    MANIFEST,
    check_app,
    find_files,
    find_manifest,
    has_suffix,
    lies_under,
    no_manifest,
    read_all,
    read_text,
)
from invcheck.project.invariants import read_rules, unowned, with_local_keys
from invcheck.project.manifest import BOUND_LIMITS, Manifest, out_of_bounds, read_manifest
from invcheck.project.services import share_tables
from invcheck.project.tables import gather_tables, schema_paths
from invcheck.runtime.cache import Cache, call
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Dialect, Schema
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Bounds, Fault, Service, System
from invcheck_sql import Catalog, rule_warnings, suggest

_USUAL_ISOLATION = {
    Dialect.GENERIC: Isolation.SERIALIZABLE,
    Dialect.POSTGRES: Isolation.READ_COMMITTED,
    Dialect.MYSQL: Isolation.REPEATABLE_READ,
}


@dataclass(frozen=True)
class Overrides:
    """What the command line or the API sets in place of the manifest."""

    requests: int | None = None
    rows: int | None = None
    loop: int | None = None
    isolation: Isolation | None = None
    faults: frozenset[Fault] | None = None


@dataclass(frozen=True)
class Inputs:
    manifest: Manifest
    document: Document
    system: System
    catalog: Catalog
    declared: Schema  # The tables with all their foreign keys, those between services too.
    folders: Mapping[str, tuple[str, ...]]  # The sources of each service that names some.
    code: Mapping[str, str]  # Java and its configuration, by path.
    texts: Mapping[str, str]  # Every file that was read, by path.
    warnings: tuple[Diagnostic, ...]


def read_inputs(
    app: Path, config: Path | None, overrides: Overrides, problems: list[Diagnostic], cache: Cache | None = None
) -> Inputs:
    """Add what is wrong to `problems`, and raise `InputError` only where nothing further can be checked."""
    check_app(app)
    file = find_manifest(app, config)
    name = _shown_path(file, app)
    text = read_text(file, name)
    try:
        manifest, document = read_manifest(parse_document(text, name), problems)
    except InputError as error:
        if config is None and name != MANIFEST:
            guess = no_manifest(app, f"{name} was taken for the manifest, since it is the only JSON file")
            raise InputError(*error.problems, guess) from None
        raise
    dialect, bounds = Dialect(manifest.database or "generic"), _bounds(manifest, overrides, problems)

    found, warnings = find_files(app), list[Diagnostic]()
    folders = _source_folders(app, manifest, document, problems)
    every_folder = [folder for each in folders.values() for folder in each] or ["."]
    java = [path for path in found if has_suffix(path, ".java") and lies_under(path, every_folder)]
    if not java:
        hint = 'test sources and build output are not read; check the folder and each service\'s "sources"'
        problems.append(Diagnostic("no-java", "no Java file was found", Span(str(app)), hint))
    # Any XML or properties file may lie in the folder, and few of them matter: one that cannot be read is no error.
    settings = [path for path in found if not has_suffix(path, ".java") and not has_suffix(path, ".sql")]
    code = read_all(app, java, problems) | read_all(app, settings, warnings)
    known = len(problems)
    scripts = read_all(app, schema_paths(app, found, manifest, document, problems), problems)
    if len(problems) > known:
        raise InputError  # Every table that is missing as a result would be reported too.

    catalog = gather_tables(scripts, code, folders, dialect, Span(str(app)), cache)
    sharing = share_tables(catalog, manifest, document, problems)
    invariants, assumptions, mistakes = call(cache, read_rules, manifest, document, sharing.tables, dialect)
    problems += mistakes
    tables = with_local_keys(sharing.tables)
    usual = manifest.isolation or _USUAL_ISOLATION[dialect]
    services = {
        name: Service(name, overrides.isolation or spec.isolation or usual, sharing.aggregates[name])
        for name, spec in manifest.services.items()
    }
    faults = frozenset(manifest.faults) if overrides.faults is None else overrides.faults
    owned = {name: table for name, table in tables.items() if table.service}
    system = System(owned, services, invariants, assumptions, dialect, faults, bounds)

    # In an application that is already split, a manifest may leave whole services out on purpose.
    left_out = [table for table in tables.values() if not table.service]
    warnings += [*catalog.warnings, *(unowned(each) for each in left_out if lies_under(each.span.path, every_folder))]
    warnings += rule_warnings([invariant.rule for invariant in invariants], tables, assumptions)
    catalog = replace(catalog, tables=tables, unowned=frozenset(table.name for table in left_out))
    texts = {name: text, **scripts, **code}
    return Inputs(manifest, document, system, catalog, sharing.tables, folders, code, texts, tuple(warnings))


def _shown_path(file: Path, app: Path) -> str:
    """Relative to the app folder; a manifest from elsewhere goes by its absolute path."""
    file, app = file.absolute(), app.absolute()
    return (file.relative_to(app) if file.is_relative_to(app) else file).as_posix()


def _bounds(manifest: Manifest, overrides: Overrides, problems: list[Diagnostic]) -> Bounds:
    values = asdict(manifest.bounds)
    for name, (least, most) in BOUND_LIMITS.items():
        value = getattr(overrides, name)
        if value is not None and least <= value <= most:
            values[name] = value
        elif value is not None:
            problems.append(out_of_bounds(name, Span(f"--{name}")))
    return Bounds(**values)


def _source_folders(
    app: Path, manifest: Manifest, document: Document, problems: list[Diagnostic]
) -> dict[str, tuple[str, ...]]:
    folders = {}
    for service, spec in manifest.services.items():
        paths = [PurePosixPath(folder.replace("\\", "/")) for folder in spec.sources]
        for index, path in enumerate(paths):
            if path.is_absolute() or ".." in path.parts or not os.path.exists(app / path):
                message = f"the app folder has no folder '{path}'"
                hint = suggest(str(path), sorted(each.name for each in app.iterdir() if each.is_dir()))
                span = document.value("services", service, "sources", index)
                problems.append(Diagnostic("no-such-folder", message, span, hint))
        if paths:
            folders[service] = tuple(map(str, paths))
    return folders
