"""Anomalies in words, shared by every format."""

from collections import Counter
from collections.abc import Sequence

from invcheck.explain.cycles import Arc, Name, Place
from invcheck.explain.places import Places
from invcheck.explain.story import Story, tell
from invcheck.explain.wording import ANOMALIES, counted, shortened
from invcheck.results import Cause, Violation
from invcheck.search.anomalies import Anomaly, Site, Survey
from invcheck_ir.system import System
from invcheck_ir.trace import Conditions, Trace
from invcheck_smt.questions.cycles import FINISHED, Link

_PLACES_WIDTH = 200
_COLUMNS = 3  # The most that are named.


def summary(survey: Survey) -> str:
    doubt = "" if survey.is_complete else " Not everything was searched."
    if not survey.anomalies:
        return f"No anomaly within the bounds.{doubt}"
    groups = counted(len(survey.groups), "group")
    return f"{tally(survey)}, in {groups} of local transactions: {kinds(survey)}.{doubt}"


def schedules(survey: Survey) -> str:
    rest = "; the others can hold no further anomaly" * (survey.is_complete and survey.searched < survey.schedules)
    return f"{survey.schedules:,} in all, {survey.searched:,} searched{rest}"


def resting(anomaly: Anomaly) -> str:
    places = dict.fromkeys(str(each.span) for each in anomaly.rests_on)
    return f"It takes the code that was not read to do no harm: {shortened(', '.join(places), _PLACES_WIDTH)}"


def tally(survey: Survey) -> str:
    return counted(len(survey.anomalies), "anomaly", "anomalies")


def kinds(survey: Survey) -> str:
    counts = Counter(each.cycle.name for each in survey.anomalies)
    return ", ".join(f"{counts[name]} {name.value}" for name in Name if counts[name])


def meanings(survey: Survey) -> list[str]:
    """Of the names that it uses."""
    used = {each.cycle.name for each in survey.anomalies}
    return [f"{name.value.capitalize()}: {ANOMALIES[name.value]}" for name in Name if name in used]


def headline(anomaly: Anomaly) -> str:
    return f"{anomaly.cycle.name.value.capitalize()} in {' + '.join(anomaly.functionalities)}"


def places_of(survey: Survey) -> Places:
    return Places.of(step for each in survey.anomalies for step in each.trace.steps)


def group_text(sites: Sequence[Site], places: Places) -> str:
    by_handler: dict[str, list[str]] = {}
    for site in sites:
        by_handler.setdefault(site.handler, []).append(f"{site.service} ({places.name(site.span)})")
    return "; ".join(f"{handler} in {' and '.join(where)}" for handler, where in by_handler.items())


def subject(arc: Arc) -> str:
    """What the dependency is about: `stock#1.qty`."""
    columns = [*arc.columns[:_COLUMNS], *["…"] * (len(arc.columns) > _COLUMNS)]
    return f"{arc.row}.{', '.join(columns)}" if columns else arc.row


def arc_text(arc: Arc, trace: Trace, places: Places) -> str:
    earlier, later = _step_text(trace, arc.earlier, places), _step_text(trace, arc.later, places)
    match arc.link:
        case Link.OVERWRITTEN:
            return f"{earlier} writes {subject(arc)}, and {later} overwrites it"
        case Link.SEEN:
            return f"{earlier} writes {subject(arc)}, and {later} sees it"
        case Link.MISSED:
            return f"{earlier} misses what {later} writes to {subject(arc)}"


def story_of(anomaly: Anomaly, system: System) -> Story:
    """Its run, told as that of a violation is."""
    return tell(Violation(anomaly.id, Cause.INTERLEAVING, anomaly.trace, Conditions(())), FINISHED, system)


def _step_text(trace: Trace, place: Place, places: Places) -> str:
    step = trace.steps[place[0]]
    return f"request {step.thread.request + 1} (step {place[0] + 1}, {places.name(step.events[place[1]].span)})"
