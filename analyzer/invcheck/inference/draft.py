"""Puts a manifest together, with only such rules as `analyze` can read."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from invcheck.inference.copies import propose_copies
from invcheck.inference.counters import propose_counters
from invcheck.inference.database import BUILD_FILES, Database, commits_each_statement, find_database
from invcheck.inference.flows import Evidence
from invcheck.inference.modules import Layout, find_layout, find_owners
from invcheck.inference.proposal import Proposal
from invcheck.inference.quantities import propose_quantities
from invcheck.inference.references import find_references, propose_references
from invcheck.inference.uniqueness import propose_uniqueness
from invcheck.project import Overrides, Project
from invcheck.project.files import MANIFEST, check_app, find_files, read_all
from invcheck.project.inputs import Inputs, read_inputs
from invcheck_ir.expr import Select
from invcheck_ir.program import Functionality, executions
from invcheck_ir.schema import Schema
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import System
from invcheck_sql import read_rule

QUICK_STATEMENTS = 30  # Past about this many, a search with two rows a table takes minutes.
_SHORT_LIST = re.compile(r'\[\n\s*((?:"[^"\n]{1,60}",?\n\s*)+)\]')


@dataclass(frozen=True)
class Draft:
    manifest: Mapping[str, Any]
    databases: Mapping[str, Database]  # Of the services that say which they use.
    left_out: Mapping[str, str]  # Why, by module.
    proposals: tuple[Proposal, ...]
    functionalities: tuple[Functionality, ...]

    @property
    def text(self) -> str:
        """JSON, with each list of names on one line."""
        spread = json.dumps(self.manifest, indent=2, ensure_ascii=False)
        return _SHORT_LIST.sub(lambda match: "[" + re.sub(r"\n\s*", " ", match[1]).strip() + "]", spread) + "\n"


def draft_manifest(app: Path, progress: Callable[[str], None] = lambda _: None) -> Draft:
    """Raises `InputError` if the application cannot be read. Nothing in `app` is written."""
    check_app(app)
    progress("Finding the services")
    files = read_all(app, find_files(app, BUILD_FILES), [])  # What cannot be read is reported once it is needed.
    layout = find_layout(files, app.resolve().name or "app")
    found = {service: find_database(files, folders) for service, folders in layout.sources.items()}
    databases = {service: database for service, database in found.items() if database}
    manifest = _skeleton(layout, databases, commits_each_statement(files))
    with TemporaryDirectory() as folder:
        file = Path(folder, MANIFEST)
        declared = _read(app, file, manifest).catalog.tables
        owners = find_owners(declared, layout.sources, files)
        for service, spec in manifest["services"].items():
            spec["tables"] = [declared[name].sql_name for name, owner in owners.items() if owner == service]
        inputs = _read(app, file, manifest)
    progress("Reading the code")
    project = Project(inputs, [])  # Its problems are with names that only an edited manifest has.
    proposals = _distinct(each for each in _propose(project, inputs.declared) if _is_readable(each, inputs.system))
    manifest["invariants"] = [
        {"name": each.name, "kind": each.kind.value, "rule": each.rule, "description": each.description}
        for each in proposals
    ]
    if assumptions := list(dict.fromkeys(rule for each in proposals for rule in each.assumptions)):
        manifest["assume"] = assumptions
    if _writing_statements(project.functionalities) > QUICK_STATEMENTS:
        manifest["bounds"] = {"rows": 1}  # Each kind of proposal can be broken with one row a table.
    return Draft(manifest, databases, layout.left_out, proposals, project.functionalities)


def _skeleton(layout: Layout, databases: Mapping[str, Database], autocommit: bool) -> dict[str, Any]:
    """A manifest has one dialect, which is that of most services. Each keeps its own database's isolation."""
    manifest: dict[str, Any] = {}
    for dialect, _ in Counter(each.dialect for each in databases.values() if each.dialect).most_common(1):
        manifest["database"] = dialect
    for level, _ in Counter(each.isolation for each in databases.values()).most_common(1):
        manifest["isolation"] = level.value
    if autocommit:
        manifest["autocommit"] = True
    manifest["services"] = {name: {"sources": list(each)} if each else {} for name, each in layout.sources.items()}
    for service, database in databases.items():
        if database.isolation.value != manifest["isolation"]:
            manifest["services"][service]["isolation"] = database.isolation.value
    return manifest


def _read(app: Path, file: Path, manifest: Mapping[str, Any]) -> Inputs:
    file.write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    problems: list[Diagnostic] = []
    try:
        inputs = read_inputs(app, file, Overrides(), problems)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    if problems:
        raise InputError(*problems)
    return inputs


def _propose(project: Project, declared: Schema) -> Iterator[Proposal]:
    evidence = Evidence(project.system.schema, project.functionalities)
    references = find_references(evidence, declared)
    yield from propose_quantities(evidence)
    yield from propose_uniqueness(evidence)
    yield from propose_counters(evidence, references)
    yield from propose_copies(evidence, references)
    yield from propose_references(references)


def _writing_statements(functionalities: Iterable[Functionality]) -> int:
    """How many SQL statements there are in the functionalities that write."""
    bodies = ([execute.sql.statement for execute in executions(each.body)] for each in functionalities)
    return sum(len(body) for body in bodies if not all(isinstance(each, Select) for each in body))


def _is_readable(proposal: Proposal, system: System) -> bool:
    """A query's filter may use what a rule cannot, such as the clock."""
    try:
        for rule in (proposal.rule, *proposal.assumptions):
            read_rule(rule, Span(MANIFEST), system.schema, system.dialect)
    except InputError:
        return False
    return True


def _distinct(proposals: Iterator[Proposal]) -> tuple[Proposal, ...]:
    """Each rule once, and each under a name of its own."""
    by_rule: dict[str, Proposal] = {}
    uses: Counter[str] = Counter()
    for each in proposals:
        if each.rule not in by_rule:
            uses[each.name] += 1
            by_rule[each.rule] = replace(each, name=f"{each.name}.{uses[each.name]}") if uses[each.name] > 1 else each
    return tuple(by_rule.values())
