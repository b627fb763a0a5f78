"""The anomalies for the terminal, as JSON, and as a page with their graphs."""

from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from invcheck.commands.anomalies import wording
from invcheck.commands.anomalies.graph import render_cycle
from invcheck.explain.places import Places
from invcheck.explain.terminal import Line, Styled, Tone, indented
from invcheck.explain.wording import header, unread
from invcheck.report.data import Json, diagnostic_data, dump, functionality_data, system_data, trace_data
from invcheck.report.drawing import draw_all
from invcheck.report.folder import DATA, PAGE
from invcheck.report.page.document import problem_list, render_document
from invcheck.report.page.markup import listed, picture, tag
from invcheck.report.page.stepper import stepper
from invcheck.report.text import brief_lines, header_lines, problem_lines, section
from invcheck.results import Report
from invcheck.search.anomalies import Anomaly, Site, Survey
from invcheck.search.cast import is_passable
from invcheck.search.relevance import may_write
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic


def survey_lines(survey: Survey, steps: bool) -> Iterator[Line]:
    """With `steps`, each anomaly's whole schedule."""
    places = wording.places_of(survey)
    yield from header_lines(survey.system)
    for sites, anomalies in survey.groups.items():
        yield []
        yield [Styled(wording.group_text(sites, places), Tone.STRONG)]
        for each in anomalies:
            facts = f"replayed on {each.trace.engine}; id {each.id}"
            yield ["  ", Styled(wording.headline(each), Tone.BAD), "  ", Styled(facts, Tone.FAINT)]
            yield from (
                [f"    {arc.link.value}  {wording.arc_text(arc, each.trace, places)}"] for arc in each.cycle.arcs
            )
            yield from ([Styled(f"    {wording.resting(each)}", Tone.CAUTION)] for _ in each.rests_on[:1])
            if steps:
                yield from indented(_schedule(each, survey), 4)
    named = {site.span.path for sites in survey.groups for site in sites} & places.short.keys()
    yield from section("Files", ([Styled(path, Tone.FAINT)] for path in sorted(named)))
    yield from section("What the names mean", ([each] for each in wording.meanings(survey)))
    yield from section("Not read whole", brief_lines(_unread(survey)))
    yield from section("Open questions", problem_lines(survey.open_questions, "unknown", survey.sources))
    yield []
    yield [f"Schedules: {wording.schedules(survey)}."]
    yield [Styled(wording.summary(survey), Tone.STRONG)]


def survey_json(survey: Survey) -> str:
    return dump({**system_data(survey.system), **survey_data(survey), "exit_status": survey.exit_status})


def survey_data(survey: Survey) -> Json:
    return {
        "functionalities": [_functionality_data(each, survey) for each in survey.functionalities],
        "anomalies": [_anomaly_data(each, survey) for each in survey.anomalies],
        "open_questions": [diagnostic_data(each) for each in survey.open_questions],
        "schedules": {"total": survey.schedules, "searched": survey.searched},
    }


def survey_files(survey: Survey) -> dict[str, str]:
    """Text by file name. The files that refer to others come last."""
    files = cycle_files(survey)
    sections = {
        "Anomalies": anomaly_list(survey, files),
        "Not read whole": problem_list(_unread(survey)),
        "Open questions": problem_list(survey.open_questions),
    }
    page = render_document(
        wording.summary(survey), header(survey.system) | {"Schedules": wording.schedules(survey)}, sections
    )
    return files | {PAGE: page, DATA: survey_json(survey)}


def cycle_files(survey: Survey) -> dict[str, str]:
    files: dict[str, str] = {}
    dots = list(map(render_cycle, survey.anomalies))
    for each, dot, svg in zip(survey.anomalies, dots, draw_all(dots), strict=True):
        files |= {f"{each.id}.dot": dot, f"{each.id}.svg": svg}
    return files


def anomaly_list(survey: Survey, files: Mapping[str, str], prefix: str = "") -> list[Element]:
    """`files` has each cycle's drawing. `prefix` keeps anchors apart on a page that has several lists."""
    places = wording.places_of(survey)
    return [
        tag(
            "div.group",
            tag("h3", wording.group_text(sites, places)),
            (_entry(each, survey, places, files[f"{each.id}.svg"], prefix) for each in anomalies),
        )
        for sites, anomalies in survey.groups.items()
    ]


def _schedule(anomaly: Anomaly, survey: Survey) -> Iterator[Line]:
    for scene in wording.story_of(anomaly, survey.system).scenes:
        yield [Styled(f"{scene.number}. ", Tone.STRONG), scene.title]
        for statement in scene.statements:
            yield [f"     {statement.sql}"]
            yield from indented(([Styled(note.text, note.tone)] for note in statement.notes), 7)


def _unread(survey: Survey) -> list[Diagnostic]:
    return unread(Report(survey.system, survey.functionalities, ()))


def _entry(anomaly: Anomaly, survey: Survey, places: Places, svg: str, prefix: str) -> Element:
    title = wording.headline(anomaly)
    return tag(
        "details.entry",
        tag("summary", tag("b", title), tag("span.faint", f"{anomaly.id}, replayed on {anomaly.trace.engine}")),
        picture(svg, f"{title}. The same cycle follows as text."),
        listed(f"{arc.link.value}: {wording.arc_text(arc, anomaly.trace, places)}" for arc in anomaly.cycle.arcs),
        [tag("p", wording.resting(anomaly))] if anomaly.rests_on else [],
        tag("h4", "Step by step"),
        stepper(wording.story_of(anomaly, survey.system), survey.sources),
        id=prefix + anomaly.id,
    )


def _functionality_data(functionality: Functionality, survey: Survey) -> Json:
    writes = bool(may_write(functionality, survey.system.schema))
    return {**functionality_data(functionality), "writes": writes, "searchable": is_passable(functionality)}


def _anomaly_data(anomaly: Anomaly, survey: Survey) -> Json:
    return {
        "id": anomaly.id,
        "anomaly": anomaly.cycle.name.value,
        "transactions": [_site_data(site) for site in anomaly.sites],
        "cycle": [
            {
                "dependency": arc.link.value,
                "from": {"step": arc.earlier[0], "statement": arc.earlier[1]},
                "to": {"step": arc.later[0], "statement": arc.later[1]},
                "row": arc.row,
                "columns": arc.columns,
            }
            for arc in anomaly.cycle.arcs
        ],
        "rests_on": [diagnostic_data(each) for each in anomaly.rests_on],
        "replay": "confirmed",
        "replayed_on": anomaly.trace.engine,
        **trace_data(anomaly.trace, survey.system.schema),
    }


def _site_data(site: Site) -> Json:
    return {
        "functionality": site.functionality,
        "handler": site.handler,
        "service": site.service,
        "source": str(site.span),
    }
