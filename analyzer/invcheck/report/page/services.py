"""The map: each service with its tables, and between them the invariants that no one service can keep."""

import graphviz

from invcheck.explain.scope import scope_of
from invcheck.explain.terminal import Tone
from invcheck.explain.wording import STATUS_TONES, shortened
from invcheck.report.drawing import FONT, GREY, INK, label_text
from invcheck.results import Report, Status
from invcheck_ir.system import Service

_NAME_WIDTH = 60


def render_map(report: Report) -> str:
    system = report.system
    graph = graphviz.Graph(
        "services",
        graph_attr={"layout": "dot", "rankdir": "LR", "nodesep": "0.12", "ranksep": "0.7", "pad": "0.15"},
        node_attr={"fontname": FONT, "fontsize": "11"},
    )
    ports: dict[str, tuple[int, str]] = {}  # Numbered, since a user's name is not safe as a node's.
    for number, service in enumerate(system.services.values()):
        tables = [table for members in service.aggregates.values() for table in members]
        ports |= {table: (number, f"service{number}:table{tables.index(table)}") for table in tables}
        graph.node(f"service{number}", label=_service(service, tables), shape="plain")
    for number, verdict in enumerate(report.verdicts):
        invariant, status = verdict.invariant, verdict.status
        scope = scope_of(invariant, system)
        if len(scope.services) > 1:
            node, tone = f"invariant{number}", STATUS_TONES[status]
            label = label_text(f"{shortened(invariant.name, _NAME_WIDTH)}: {status.value}", tone)
            graph.node(node, label=f"<{label}>", shape="box", style="rounded", height="0.3", color=INK[tone])
            first = min(ports[table][0] for table in scope.tables)
            for home, port in (ports[table] for table in scope.tables):
                ends = (f"{port}:e", f"{node}:w") if home == first else (f"{node}:e", f"{port}:w")
                graph.edge(*ends, color=INK[tone], penwidth="1.6" if status is Status.VIOLATED else "0.8")
    source: str = graph.source
    return source


def _service(service: Service, tables: list[str]) -> str:
    def row(text: str, tone: Tone, attributes: str = "") -> str:
        return f'<TR><TD ALIGN="LEFT" {attributes}>{label_text(shortened(text, _NAME_WIDTH), tone)}</TD></TR>'

    rows = [
        row(service.name, Tone.STRONG, 'BGCOLOR="#cfe3fa"'),
        row(service.isolation.value, Tone.FAINT, 'BGCOLOR="#cfe3fa"'),
    ]
    for aggregate, members in service.aggregates.items():
        named = members != (aggregate,)
        rows += [row(f"aggregate {aggregate}", Tone.FAINT)] * named
        rows += [row("  " * named + table, Tone.PLAIN, f'PORT="table{tables.index(table)}"') for table in members]
    return f'<<TABLE COLOR="{GREY}" CELLBORDER="0" CELLSPACING="0" CELLPADDING="4">{"".join(rows)}</TABLE>>'
