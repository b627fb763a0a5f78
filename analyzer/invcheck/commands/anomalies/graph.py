"""An anomaly's cycle as a Graphviz graph: a box for each request, with the statements that the cycle runs through."""

import textwrap

import graphviz

from invcheck.commands.anomalies import wording
from invcheck.explain.cycles import Place
from invcheck.explain.terminal import Tone
from invcheck.explain.wording import ANOMALIES, shortened_sql
from invcheck.report.drawing import FONT, GREY, INK, label_text
from invcheck.search.anomalies import Anomaly
from invcheck_ir.trace import Trace
from invcheck_smt.questions.cycles import Link

_SQL_WIDTH = 48
_SQL_LINES = 4
_BREAK = '<BR ALIGN="LEFT"/>'
_LOOKS = {
    Link.OVERWRITTEN: ("overwritten by", Tone.CAUTION, "solid"),
    Link.SEEN: ("seen by", Tone.GOOD, "solid"),
    Link.MISSED: ("misses", Tone.BAD, "dashed"),
}
_LAYOUT = {
    "layout": "dot",
    "rankdir": "LR",
    "ranksep": "1.2",
    "nodesep": "0.5",
    "pad": "0.2",
    "labelloc": "t",
    "labeljust": "l",
}
_LEGEND = "A serial order would have to follow every arrow, and they form a cycle."


def render_cycle(anomaly: Anomaly) -> str:
    trace, cycle = anomaly.trace, anomaly.cycle
    title = [(wording.headline(anomaly), Tone.BAD), (ANOMALIES[cycle.name.value], Tone.PLAIN), (_LEGEND, Tone.FAINT)]
    font = {"fontname": FONT, "fontsize": "11"}
    label = "".join(label_text(*line) + _BREAK for line in title)
    graph = graphviz.Digraph(
        "anomaly",
        graph_attr={**_LAYOUT, "label": f"<{label}>", **font},
        node_attr={"shape": "plain", **font},
        edge_attr={"penwidth": "1.6", **font},
    )
    places = sorted({end for arc in cycle.arcs for end in (arc.earlier, arc.later)})
    owners = {place: trace.steps[place[0]].thread.request for place in places}
    for request in sorted(set(owners.values())):
        graph.node(f"request{request}", label=_box(trace, request, [p for p in places if owners[p] == request]))
    for arc in cycle.arcs:
        verb, tone, style = _LOOKS[arc.link]
        left, right = sorted((arc.earlier, arc.later), key=owners.__getitem__)
        graph.edge(
            f"request{owners[left]}:{_port(left)}:e",
            f"request{owners[right]}:{_port(right)}:w",
            label=f"<{label_text(f'{arc.link.value}: {verb}', tone)}<BR/>{label_text(wording.subject(arc))}>",
            dir="forward" if left == arc.earlier else "back",
            color=INK[tone],
            style=style,
        )
    source: str = graph.source
    return source


def _port(place: Place) -> str:
    return f"step{place[0]}_{place[1]}"


def _box(trace: Trace, request: int, places: list[Place]) -> str:
    heading = label_text(f"Request {request + 1}: {trace.requests[request].functionality.name}", Tone.STRONG)
    rows = [f'<TR><TD ALIGN="LEFT" BGCOLOR="#cfe3fa">{heading}</TD></TR>']
    for place in places:
        step = trace.steps[place[0]]
        event = step.events[place[1]]
        sql = shortened_sql(event.sql, _SQL_WIDTH * (_SQL_LINES - 1))
        lines = [
            label_text(f"step {place[0] + 1}, in service {step.service}", Tone.STRONG),
            label_text(str(event.span).rpartition("/")[2], Tone.FAINT),
            *map(label_text, textwrap.wrap(sql, _SQL_WIDTH, max_lines=_SQL_LINES, placeholder=" …")),
        ]
        rows.append(f'<TR><TD ALIGN="LEFT" PORT="{_port(place)}">{_BREAK.join(lines)}{_BREAK}</TD></TR>')
    frame = f'COLOR="{GREY}" BORDER="0" CELLBORDER="1" CELLSPACING="0" CELLPADDING="6"'
    return f"<<TABLE {frame}>{''.join(rows)}</TABLE>>"
