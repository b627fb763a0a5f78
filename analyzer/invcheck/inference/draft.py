"""Puts a manifest together from what `analyze` works out when it has none."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from invcheck.inference.inferred import infer
from invcheck.inference.proposal import Proposal
from invcheck.project import Overrides, Project
from invcheck.project.entities import mapped_tables
from invcheck.project.files import has_suffix, package_of
from invcheck.project.inputs import Inputs, read_inputs
from invcheck.project.layout import STARTS
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, InputError
from invcheck_java.index.builds import Builds

_SHORT_LIST = re.compile(r'\[\n\s*((?:"[^"\n]{1,60}",?\n\s*)+)\]')


@dataclass(frozen=True)
class Draft:
    manifest: Mapping[str, Any]
    notes: tuple[Diagnostic, ...]  # Where the database, the tables and the services were taken from.
    proposals: tuple[Proposal, ...]
    functionalities: tuple[Functionality, ...]

    @property
    def text(self) -> str:
        """JSON, with each list of names on one line."""
        spread = json.dumps(self.manifest, indent=2, ensure_ascii=False)
        return _SHORT_LIST.sub(lambda match: "[" + re.sub(r"\n\s*", " ", match[1]).strip() + "]", spread) + "\n"


def draft_manifest(app: Path, progress: Callable[[str], None] = lambda _: None) -> Draft:
    """Raises `InputError` if the application cannot be read. Nothing in `app` is written."""
    progress("Finding the services")
    problems: list[Diagnostic] = []
    try:
        inputs = read_inputs(app, None, Overrides(), problems, unaided=True)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    if problems:
        raise InputError(*problems)
    progress("Reading the code")
    functionalities = Project(inputs, []).functionalities  # Its problems are with names that only an edit can bring.
    inferred = infer(inputs, functionalities)

    manifest = inputs.manifest.written()
    if modules := _modulith_modules(inputs):
        manifest["services"] = {package.rpartition(".")[2]: {"packages": [package]} for package in modules}
    manifest["invariants"] = [
        {"name": each.name, "kind": each.kind.value, "rule": each.rule, "description": each.description}
        | ({"except": list(each.exempt)} if each.exempt else {})
        for each in inferred.proposals
    ]
    if inferred.facts:
        manifest["assume"] = [each.text for each in inferred.facts]
    return Draft(manifest, inputs.assumptions, inferred.proposals, functionalities)


def _modulith_modules(inputs: Inputs) -> list[str]:
    """Spring Modulith makes a module of each package right below the main class. Those with entities are listed."""
    java = {path: text for path, text in inputs.code.items() if has_suffix(path, ".java")}
    imported = any("org.springframework.modulith" in text for text in java.values())
    if len(inputs.manifest.services) > 1 or not (imported or Builds(inputs.code).class_path(java).has("*modulith*")):
        return []
    root = next((package_of(text) for text in java.values() if STARTS.search(text)), "")
    classes = (name for each in mapped_tables(inputs.declared, inputs.entities) for name in each.classes)
    below = (name.removeprefix(f"{root}.").split(".") for name in classes if name.startswith(f"{root}."))
    modules = sorted({f"{root}.{steps[0]}" for steps in below if len(steps) > 1})
    return modules if len(modules) > 1 else []
