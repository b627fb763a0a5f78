"""Chooses the requests among which `invcheck anomalies` searches."""

import math
from collections.abc import Callable
from pathlib import Path

from invcheck.api import DEFAULT_BUDGET
from invcheck.commands.bench import Bench, Choices, open_bench, with_inferred
from invcheck.project import Project
from invcheck.project.files import check_app, locate_manifest
from invcheck.search.anomalies import Survey, find_anomalies, read_in_time
from invcheck.search.focus import Focus
from invcheck.search.relevance import Influence
from invcheck_ir.source import Diagnostic, InputError, Span


def survey_app(app: Path, config: Path | None, choices: Choices, progress: Callable[[str], None]) -> Survey:
    """Raises `InputError`."""
    check_app(app)
    budget = math.inf if locate_manifest(app, config, []) else DEFAULT_BUDGET
    with open_bench(app, choices, progress, budget) as bench:
        project = bench.load(config)
        if project.system.bounds.requests < 2:
            message, hint = "an anomaly needs at least 2 requests, and the bound is 1", "pass --requests 2"
            raise InputError(Diagnostic("bad-bound", message, Span("--requests"), hint))
        names = _bearing_on_rules(bench, project) if choices.invariants else bench.names(project)
        return find_anomalies(project, choices.timeout, bench.executor, names)


def _bearing_on_rules(bench: Bench, project: Project) -> list[str]:
    """The entry points that can matter to the chosen invariants."""
    system = (with_inferred(project, bench.infer(project)) if project.inputs.inferred else project).system
    focus = Focus(bench.names(project), tuple(bench.choices.invariants))
    if mistakes := focus.mistakes(system):
        raise InputError(*mistakes)
    influence = Influence(system, read_in_time(project, focus.names))
    return sorted({name for each in focus.rules(system) for name in influence.reach(each)})
