"""A comparison for the terminal, as JSON, and as a page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from invcheck.commands.anomalies import wording as anomalies
from invcheck.commands.anomalies.report import anomaly_list, cycle_files, survey_data
from invcheck.commands.compare.comparison import Comparison, Design
from invcheck.commands.compare.crossings import breaking_cuts, crossings_text, render_cuts
from invcheck.explain.story import tell
from invcheck.explain.terminal import Line, Styled, Tone, columns_filled
from invcheck.explain.wording import counted, header, initial_rules, unread
from invcheck.report.data import Json, diagnostic_data, dump, system_data
from invcheck.report.drawing import draw_svg
from invcheck.report.folder import DATA, PAGE
from invcheck.report.graph import render_dot
from invcheck.report.page.document import render_document
from invcheck.report.page.markup import picture, table, tag
from invcheck.report.page.services import render_map
from invcheck.report.text import section
from invcheck.results import Status, Verdict

_FEW = 4  # In the page's table, a longer list starts folded.
_MOST_LINES = 12  # Of one list, in the terminal.


@dataclass(frozen=True)
class _Fact:
    """A cell of the table, and the items behind its number."""

    number: int
    items: list[str]


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    """The details first, so that the table is what stays on the screen."""
    for name, value in _settings(comparison).items():
        yield [Styled(f"{name}:".ljust(11), Tone.FAINT), value]
    facts = _table(comparison)
    for at, design in enumerate(comparison.designs):
        details: list[Line] = []
        for aspect, items in ((aspect, cells[at].items) for aspect, cells in facts.items() if cells[at].items):
            details += [[Styled(aspect, Tone.FAINT)], *([f"  {item}"] for item in items[:_MOST_LINES])]
            details += [[f"  and {len(items) - _MOST_LINES} more, on the page"]] * (len(items) > _MOST_LINES)
        yield from section(design.name, details)
    rows = [["", *(design.name for design in comparison.designs)]]
    rows += [[aspect, *(f"{each.number:,}" for each in cells)] for aspect, cells in facts.items()]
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
    monoliths = [_design_data(each) for each in comparison.designs if each.monolith is None]
    return dump(
        {
            "format": system_data(comparison.designs[0].report.system)["format"],
            "bounds": monoliths[0]["bounds"],
            "inferred": comparison.inferred,
            "monolith": monoliths[0],
            "other_monoliths": monoliths[1:],
            "decompositions": [_design_data(each) for each in comparison.decompositions],
            "exit_status": comparison.exit_status,
        }
    )


def comparison_files(comparison: Comparison) -> dict[str, str]:
    rows = (
        tag("tr", tag("th", aspect, scope="row"), map(_cell, cells)) for aspect, cells in _table(comparison).items()
    )
    sections = {"Comparison": [table(["", *(design.name for design in comparison.designs)], rows)]}
    sections |= {design.name: list(_details(design, f"{at}-")) for at, design in enumerate(comparison.designs)}
    page = render_document(_summary(comparison), _settings(comparison), sections)
    return {PAGE: page, DATA: comparison_json(comparison)}


def _settings(comparison: Comparison) -> dict[str, str]:
    """Those that were used. Where the designs differ, each value is followed by those that have it."""
    headers = {design.name: header(design.report.system) for design in comparison.designs}
    settings = {}
    for setting in next(iter(headers.values())):
        users: dict[str, list[str]] = {}
        for name, values in headers.items():
            users.setdefault(values[setting], []).append(name)
        each_one = (f"{value} for {' and '.join(names)}" for value, names in users.items())
        settings[setting] = next(iter(users)) if len(users) == 1 else "; ".join(each_one)
    if comparison.inferred:
        settings["Rules"] = "inferred from the monolith, since no manifest states any"
    return settings


def _summary(comparison: Comparison) -> str:
    verdicts = []
    for design in comparison.decompositions:
        losses = design.losses
        harm = counted(len(losses.broken), "invariant") if losses.broken else "no invariant"
        harm += f" ({len(losses.unknown)} unknown)" * bool(losses.unknown)
        harm += f", and cannot run {counted(len(losses.joins), 'join')}" * bool(losses.joins)
        verdicts.append(f"{design.name} breaks {harm}")
    return f"Of what the monolith keeps, {'; '.join(verdicts)}."


def _table(comparison: Comparison) -> dict[str, list[_Fact]]:
    """For each aspect, a fact about each design."""
    columns = [_facts(design) for design in comparison.designs]
    rows = {aspect: [each[aspect] for each in columns] for aspect in columns[0]}
    optional = ("What-ifs", "Assumed of the initial rows", "Warnings")
    return {aspect: cells for aspect, cells in rows.items() if aspect not in optional or any(c.number for c in cells)}


def _facts(design: Design) -> dict[str, _Fact]:
    losses, report, survey = design.losses, design.report, design.survey
    places = anomalies.places_of(survey)
    inherited = (each for each in report.verdicts if each.status is Status.VIOLATED and each not in losses.broken)
    unknown = (each for each in report.verdicts if each.status is Status.UNKNOWN)
    told = {
        each.id: f"{anomalies.headline(each)}: {', '.join(places.name(site.span) for site in each.sites)}"
        for each in survey.anomalies
    }
    before = design.monolith.survey if design.monolith else survey
    doubt = "" if before.is_complete else " (the monolith was not searched in full)"
    new = {each.id: told[each.id] + doubt * (each.functionalities not in before.settled) for each in losses.anomalies}
    lists = {
        "Services": [f"{name}: {', '.join(tables)}" for name, tables in _services(design).items()],
        "What-ifs": list(design.what_ifs),
        "Invariants broken by the split": [_breakers(each, design) for each in losses.broken],
        "Invariants broken in the monolith too": [_breakers(each, design) for each in inherited],
        "Invariants left unknown": [f"{each.invariant.name}: {each.open_questions[0].message}" for each in unknown],
        "New violations": [tell(e.violation, e.invariant, report.system).headline for e in losses.violations],
        "Functionalities cut": [f"{name}, into {number} local transactions" for name, number in losses.cuts.items()],
        "Calls and messages": [f"{name}: {crossings_text(each)}" for name, each in design.crossings.items()],
        "Foreign keys lost": [f"{each.name}: {each.description}" for each in losses.foreign_keys],
        "Joins lost": [f"{span}: {', '.join(tables) or 'read on each side'}" for span, tables in losses.joins.items()],
        "New anomalies": list(new.values()),
        "Anomalies not due to the split": [text for identity, text in told.items() if identity not in new],
        "Not searched in full for anomalies": [
            each.message
            for each in (*survey.open_questions, *unread(replace(report, functionalities=survey.functionalities)))
        ],
        "Assumed of the initial rows": initial_rules(report),
        "Warnings": [each.message for each in design.warnings],
    }
    facts = {aspect: _Fact(len(items), items) for aspect, items in lists.items()}
    facts["Calls and messages"] = _Fact(sum(map(len, design.crossings.values())), lists["Calls and messages"])
    return facts | {"Schedules in all": _Fact(survey.schedules, []), "Schedules searched": _Fact(survey.searched, [])}


def _services(design: Design) -> dict[str, list[str]]:
    system = design.report.system
    return {name: [each.name for each in system.schema.values() if each.service == name] for name in system.services}


def _breakers(verdict: Verdict, design: Design) -> str:
    name = verdict.invariant.name
    sets = (" + ".join(each.functionalities) + f" ({each.anomaly or each.cause.value})" for each in verdict.violations)
    before = design.monolith.report.verdicts if design.monolith else ()
    unsure = any(each.invariant.name == name and each.status is Status.UNKNOWN for each in before)
    return f"{name}, by {'; '.join(sets)}" + " (it is unknown in the monolith)" * unsure


def _cell(fact: _Fact) -> Element:
    if not fact.items:
        return tag("td" if fact.number else "td.faint", f"{fact.number:,}")
    state = {"open": ""} if len(fact.items) <= _FEW else {}
    count = tag("summary", tag("b", f"{fact.number:,}"))
    return tag("td", tag("details", count, (tag("div", each) for each in fact.items), **state))


def _details(design: Design, prefix: str) -> Iterator[Element]:
    report, system = design.report, design.report.system
    if design.monolith:
        cuts = render_cuts(system, design.crossings, breaking_cuts(design.losses.violations, system))
        yield picture(draw_svg(cuts), "The services and the calls between them; cuts that break a rule are marked")
    tables = picture(draw_svg(render_map(report)), "The services, their tables and the invariants across them")
    yield tag("details", tag("summary", "Tables and invariants"), tables)
    for finding in design.losses.violations:
        story = tell(finding.violation, finding.invariant, system)
        graph = picture(draw_svg(render_dot(story)), story.headline)
        yield tag(
            "details.entry", tag("summary", tag("b.bad", story.headline)), graph, id=prefix + finding.violation.id
        )
    yield tag("p", anomalies.summary(design.survey))
    yield from anomaly_list(design.survey, cycle_files(design.survey), prefix)


def _design_data(design: Design) -> Json:
    losses, system = design.losses, design.report.system
    settings = system_data(system)
    return {
        "name": design.name,
        "against": design.monolith and design.monolith.name,
        **{key: settings[key] for key in ("bounds", "database", "faults")},
        "isolation": {name: each.isolation.value for name, each in system.services.items()},
        "services": _services(design),
        "what_ifs": design.what_ifs,
        "assume": initial_rules(design.report),
        "invariants": [_verdict_data(each) for each in design.report.verdicts],
        "breaks": [each.invariant.name for each in losses.broken],
        "leaves_unknown": [each.invariant.name for each in losses.unknown],
        "new_violations": [each.violation.id for each in losses.violations],
        "new_anomalies": [each.id for each in losses.anomalies],
        "cuts": dict(losses.cuts),
        "calls": {name: sum(not e.by_message for e in each) for name, each in design.crossings.items()},
        "messages": {name: sum(e.by_message for e in each) for name, each in design.crossings.items()},
        "breaking_cuts": [
            {"services": cut, "breaks": names} for cut, names in breaking_cuts(losses.violations, system).items()
        ],
        "lost_foreign_keys": [each.name for each in losses.foreign_keys],
        "lost_joins": [{"source": str(span), "tables": tables} for span, tables in losses.joins.items()],
        "warnings": [{"code": each.code, "message": each.message, "hint": each.hint} for each in design.warnings],
        **survey_data(design.survey),
    }


def _verdict_data(verdict: Verdict) -> Json:
    violations = [
        {
            "id": each.id,
            "requests": each.functionalities,
            "cause": each.cause.value,
            "anomaly": each.anomaly,
            "rests_on": [diagnostic_data(problem) for problem in each.rests_on],
        }
        for each in verdict.violations
    ]
    return {"name": verdict.invariant.name, "status": verdict.status.value, "violations": violations}
