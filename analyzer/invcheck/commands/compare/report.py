"""A comparison for the terminal, as JSON, and as a page."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from invcheck.commands.anomalies import wording as anomalies
from invcheck.commands.anomalies.report import anomaly_list, cycle_files, survey_data
from invcheck.commands.compare.comparison import Comparison, Design
from invcheck.explain.story import tell
from invcheck.explain.terminal import Line, Styled, Tone, columns_filled
from invcheck.explain.wording import counted, header, unread
from invcheck.report.data import Json, dump, system_data
from invcheck.report.drawing import draw_svg
from invcheck.report.folder import DATA, PAGE
from invcheck.report.graph import render_dot
from invcheck.report.page.document import render_document
from invcheck.report.page.markup import picture, table, tag
from invcheck.report.page.services import render_map
from invcheck.report.text import header_lines, section
from invcheck.results import Status, Verdict

_FEW = 4  # In the page's table, a longer list starts folded.


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    """The details first, so that the table is what stays on the screen."""
    yield from header_lines(comparison.monolith.report.system)
    facts = [_facts(comparison, design) for design in comparison.designs]
    for design, aspects in zip(comparison.designs, facts, strict=True):
        details: list[Line] = []
        for aspect in filter(aspects.get, aspects):
            details += [[Styled(aspect, Tone.FAINT)], *([f"  {item}"] for item in aspects[aspect])]
        yield from section(design.name, details)
    rows = [["", *(design.name for design in comparison.designs)]]
    rows += [[aspect, *(str(len(each[aspect])) for each in facts)] for aspect in facts[0]]
    widths = [max(map(columns_filled, column)) for column in zip(*rows, strict=True)]
    yield []
    for row in rows:
        cells = (
            " " * (width + 3 - columns_filled(cell)) + cell for cell, width in zip(row[1:], widths[1:], strict=True)
        )
        yield [row[0].ljust(widths[0]), Styled("".join(cells), Tone.STRONG if row is rows[0] else Tone.PLAIN)]
    yield []
    yield [Styled(_summary(comparison), Tone.STRONG)]


def comparison_json(comparison: Comparison) -> str:
    system = system_data(comparison.monolith.report.system)
    return dump(
        {
            "format": system["format"],
            "bounds": system["bounds"],
            "monolith": _design_data(comparison, comparison.monolith),
            "decompositions": [_design_data(comparison, each) for each in comparison.decompositions],
            "exit_status": comparison.exit_status,
        }
    )


def comparison_files(comparison: Comparison) -> dict[str, str]:
    facts = [_facts(comparison, design) for design in comparison.designs]
    rows = (tag("tr", tag("th", aspect, scope="row"), (_cell(each[aspect]) for each in facts)) for aspect in facts[0])
    sections = {"Comparison": [table(["", *(design.name for design in comparison.designs)], rows)]}
    sections |= {design.name: list(_details(comparison, design)) for design in comparison.designs}
    page = render_document(_summary(comparison), header(comparison.monolith.report.system), sections)
    return {PAGE: page, DATA: comparison_json(comparison)}


def _summary(comparison: Comparison) -> str:
    verdicts = []
    for design in comparison.decompositions:
        losses = comparison.losses(design)
        harm = counted(len(losses.broken), "invariant") if losses.broken else "no invariant"
        harm += f" ({len(losses.unknown)} unknown)" * bool(losses.unknown)
        harm += f", and cannot run {counted(len(losses.joins), 'join')}" * bool(losses.joins)
        verdicts.append(f"{design.name} breaks {harm}")
    return f"Of what the monolith keeps, {'; '.join(verdicts)}."


def _facts(comparison: Comparison, design: Design) -> dict[str, list[str]]:
    losses, report = comparison.losses(design), design.report
    places = anomalies.places_of(design.survey)
    inherited = (each for each in report.verdicts if each.status is Status.VIOLATED and each not in losses.broken)
    return {
        "Services": [f"{name}: {', '.join(tables)}" for name, tables in _services(design).items()],
        "Invariants broken by the split": [_breakers(each) for each in losses.broken],
        "Invariants broken in the monolith too": [_breakers(each) for each in inherited],
        "Invariants left unknown": [
            f"{each.invariant.name}: {each.open_questions[0].message}"
            for each in report.verdicts
            if each.status is Status.UNKNOWN
        ],
        "Functionalities cut": [f"{name}, into {number} local transactions" for name, number in losses.cuts.items()],
        "Foreign keys lost": [f"{each.name}: {each.description}" for each in losses.foreign_keys],
        "Joins lost": [f"{span}: {', '.join(tables)}" for span, tables in losses.joins.items()],
        "Anomalies": [
            f"{anomalies.headline(each)}: {', '.join(places.name(site.span) for site in each.sites)}"
            for each in design.survey.anomalies
        ],
        "Not searched for anomalies": [
            *(each.message for each in unread(report)),
            *(each.message for each in design.survey.open_questions),
        ],
    }


def _services(design: Design) -> dict[str, list[str]]:
    system = design.report.system
    return {name: [each.name for each in system.schema.values() if each.service == name] for name in system.services}


def _breakers(verdict: Verdict) -> str:
    sets = (" + ".join(each.functionalities) + f" ({each.anomaly or each.cause.value})" for each in verdict.violations)
    return f"{verdict.invariant.name}, by {'; '.join(sets)}"


def _cell(items: list[str]) -> Element:
    if not items:
        return tag("td.faint", "0")
    state = {"open": ""} if len(items) <= _FEW else {}
    count = tag("summary", tag("b", str(len(items))))
    return tag("td", tag("details", count, (tag("div", each) for each in items), **state))


def _details(comparison: Comparison, design: Design) -> Iterator[Element]:
    prefix = f"{comparison.designs.index(design)}-"
    yield picture(draw_svg(render_map(design.report)), "The services, their tables and the invariants across them")
    for verdict in comparison.losses(design).broken:
        for violation in verdict.violations:
            story = tell(violation, verdict.invariant, design.report.system)
            graph = picture(draw_svg(render_dot(story)), story.headline)
            yield tag("details.entry", tag("summary", tag("b.bad", story.headline)), graph, id=prefix + violation.id)
    yield tag("p", anomalies.summary(design.survey))
    yield from anomaly_list(design.survey, cycle_files(design.survey), prefix)


def _design_data(comparison: Comparison, design: Design) -> Json:
    losses = comparison.losses(design)
    return {
        "name": design.name,
        "services": _services(design),
        "invariants": [
            {
                "name": each.invariant.name,
                "status": each.status.value,
                "violations": [
                    {"id": one.id, "requests": one.functionalities, "cause": one.cause.value, "anomaly": one.anomaly}
                    for one in each.violations
                ],
            }
            for each in design.report.verdicts
        ],
        "breaks": [each.invariant.name for each in losses.broken],
        "leaves_unknown": [each.invariant.name for each in losses.unknown],
        "cuts": dict(losses.cuts),
        "lost_foreign_keys": [each.name for each in losses.foreign_keys],
        "lost_joins": [{"source": str(span), "tables": tables} for span, tables in losses.joins.items()],
        **survey_data(design.survey),
    }
