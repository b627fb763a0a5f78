"""Where functionalities pass from one service to another, and a picture of the services with those cuts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import graphviz

from invcheck.explain.scope import scope_of
from invcheck.explain.terminal import Tone
from invcheck.explain.transactions import local_transactions
from invcheck.explain.wording import counted, shortened
from invcheck.report.drawing import FONT, INK, label_text
from invcheck.results import Finding
from invcheck_ir.program import Functionality
from invcheck_ir.system import System

_MOST_NAMES = 4  # In one label.
_NAME_WIDTH = 50
Cut = tuple[str, str]  # Two services, in the order of their names.


@dataclass(frozen=True)
class Crossing:
    cut: Cut
    by_message: bool


def crossings_of(functionality: Functionality, system: System) -> list[Crossing]:
    """Every branch counts, and the rounds of a loop count once."""
    return [
        Crossing(_cut(one.service, other.service), other.handler not in (one.handler, functionality.handler))
        for one, other in pairwise(local_transactions(functionality, system))
        if one.service != other.service
    ]


def crossings_text(crossings: Sequence[Crossing]) -> str:
    counts = Counter("message" if each.by_message else "call" for each in crossings)
    return " and ".join(counted(counts[noun], noun) for noun in ("call", "message") if counts[noun])


def breaking_cuts(findings: Iterable[Finding], system: System) -> dict[Cut, list[str]]:
    """The rules that each cut breaks: those whose violation crosses it, or else whose tables it parts."""
    broken: dict[Cut, list[str]] = defaultdict(list)
    for finding in findings:
        visits = defaultdict(list)
        for step in (step for step in finding.violation.trace.steps if step.service in system.services):
            visits[step.thread.request].append(step.service)
        crossed = [pair for services in visits.values() for pair in pairwise(services) if pair[0] != pair[1]]
        for pair in crossed or pairwise(scope_of(finding.invariant, system).services):
            broken[_cut(*pair)].append(finding.invariant.name)
    return {cut: list(dict.fromkeys(names)) for cut, names in broken.items()}


def render_cuts(system: System, crossings: Mapping[str, Sequence[Crossing]], broken: Mapping[Cut, list[str]]) -> str:
    graph = graphviz.Graph(
        "cuts",
        graph_attr={"layout": "dot", "rankdir": "LR", "pad": "0.15"},
        node_attr={"fontname": FONT, "fontsize": "11", "shape": "box", "style": "rounded"},
        edge_attr={"fontname": FONT, "fontsize": "10"},
    )
    nodes = {name: f"service{number}" for number, name in enumerate(system.services)}  # A user's name is not safe.
    for name, node in nodes.items():
        tables = [each.name for each in system.schema.values() if each.service == name]
        graph.node(node, label=_label([(name, Tone.STRONG), *((each, Tone.FAINT) for each in _some(tables))]))
    by_cut: dict[Cut, list[Crossing]] = {cut: [] for cut in broken}
    for each in (each for listed in crossings.values() for each in listed):
        by_cut.setdefault(each.cut, []).append(each)
    for cut, over in by_cut.items():
        lines = [(crossings_text(over) or "no call", Tone.PLAIN)]
        lines += [(name, Tone.BAD) for name in _some([f"breaks {name}" for name in broken.get(cut, ())])]
        colour, width = (INK[Tone.BAD], "2.4") if cut in broken else (INK[Tone.FAINT], "1")
        graph.edge(nodes[cut[0]], nodes[cut[1]], label=_label(lines), color=colour, penwidth=width)
    source: str = graph.source
    return source


def _cut(one: str, other: str) -> Cut:
    return min(one, other), max(one, other)


def _some(names: Sequence[str]) -> list[str]:
    more = len(names) - _MOST_NAMES
    return [*names[:_MOST_NAMES], f"and {more} more"] if more > 1 else list(names)


def _label(lines: Iterable[tuple[str, Tone]]) -> str:
    rows = (f"<TR><TD>{label_text(shortened(text, _NAME_WIDTH), tone)}</TD></TR>" for text, tone in lines)
    return f'<<TABLE BORDER="0" CELLSPACING="0">{"".join(rows)}</TABLE>>'
