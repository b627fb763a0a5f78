"""Loops over rows are unrolled, so a functionality is lowered for the most rows that its tables can hold."""

from collections import Counter
from collections.abc import Mapping, Sequence

from invcheck.project import Project
from invcheck_ir.program import Functionality
from invcheck_smt import inserts


def for_requests(project: Project, requests: Sequence[str], extra_rounds: int = 0) -> tuple[Functionality, ...]:
    """With room for the initial rows and for those that the requests insert.

    More room can mean more inserts, where they are made in such a loop. Each extra round makes room for those.
    """
    added: Mapping[str, int] = {}
    for _ in range(extra_rounds + 1):
        added = inserts(project.system, _lowered(project, requests, added))
    return _lowered(project, requests, added)


def for_any_requests(project: Project, among: Sequence[Functionality] | None = None) -> tuple[Functionality, ...]:
    """Every functionality, with room for any set of requests. With less, code that needs more rows would not show."""
    functionalities = project.functionalities if among is None else among
    most: Counter[str] = Counter()
    for each in functionalities:
        most |= Counter(inserts(project.system, [each]))
    added = {table: count * project.system.bounds.requests for table, count in most.items()}
    return _lowered(project, [each.name for each in functionalities], added)


def _lowered(project: Project, names: Sequence[str], added: Mapping[str, int]) -> tuple[Functionality, ...]:
    def capacity(table: str) -> int:
        return project.system.bounds.rows + added.get(table, 0)

    project.prepare(names, capacity)
    return tuple(project.lower(name, capacity) for name in names)
