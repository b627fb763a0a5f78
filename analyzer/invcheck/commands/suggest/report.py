"""Remedies and proposed decompositions, for the terminal and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from invcheck.commands.suggest.decomposition import Proposals
from invcheck.commands.suggest.judge import Checked
from invcheck.commands.suggest.search import Advice, Suggestions
from invcheck.commands.suggest.splits import Bond, groups_of
from invcheck.explain import wording
from invcheck.explain.story import tell
from invcheck.explain.terminal import Line, Styled, Tone, indented, source_line
from invcheck.report.data import Json, diagnostic_data, dump, system_data
from invcheck.report.text import brief_lines, header_lines, section
from invcheck.results import Report, Status

_SOURCE_WIDTH = 110


def remedy_lines(suggestions: Suggestions) -> Iterator[Line]:
    report = suggestions.report
    yield from header_lines(report.system)
    for advice in suggestions.advice:
        violation = advice.violation
        facts = "; ".join(filter(None, [violation.anomaly, f"id {violation.id}"]))
        yield []
        yield [Styled(tell(violation, advice.invariant, report.system).headline, Tone.BAD)]
        yield [Styled(f"  {facts}", Tone.FAINT)]
        for number, each in enumerate(advice.remedies, 1):
            yield [f"  {number}. ", Styled(each.remedy.title, Tone.GOOD)]
            yield from indented(_edit_lines(each, violation.id, report.sources), 5)
        if advice.cut_short:
            yield ["  ", Styled("The budget ended the search for remedies", Tone.CAUTION), f" ({advice.tried} tried)."]
        elif not advice.remedies:
            tried = (
                f"{advice.tried} tried; each leaves the violation or does other harm"
                if advice.tried
                else "none applies"
            )
            yield ["  ", Styled("No remedy works", Tone.CAUTION), f" ({tried})."]
    yield from _doubts(report)
    yield []
    yield [Styled(_remedy_summary(suggestions), Tone.STRONG)]


def remedy_json(suggestions: Suggestions) -> str:
    report = suggestions.report
    violations = [_advice_data(each) for each in suggestions.advice]
    return dump({**_common_data(report), "violations": violations, "exit_status": report.exit_status})


def proposal_lines(found: Proposals, files: Sequence[Path]) -> Iterator[Line]:
    yield from header_lines(found.monolith.system)
    for each, file in zip(found.proposals, files, strict=True):
        yield []
        yield [Styled(f"{wording.counted(len(each.split.partition), 'service')}", Tone.GOOD), f", in {file}"]
        yield from ([f"  {', '.join(tables)}"] for tables in each.split.partition)
        yield from indented(section("Kept together", ([_bond_text(bond, found)] for bond in each.split.bonds)), 2)
    yield from section("The pins keep apart what must stay together", ([_bond_text(b, found)] for b in found.dead_ends))
    yield from section("Left out, since the monolith is not known to keep them", ([name] for name in found.excused))
    yield from _doubts(found.monolith)
    yield []
    if found.cut_short:
        yield [Styled("The budget ended the search before it found a decomposition.", Tone.STRONG)]
        return
    number = len(found.proposals)
    outcome = f"{wording.counted(number, 'decomposition')} that {'breaks' if number == 1 else 'break'}"
    summary = f"{outcome if number else 'Found no decomposition that honours the pins and breaks'} no invariant"
    yield [Styled(f"{summary} that the monolith keeps, within the bounds.", Tone.STRONG)]


def proposal_json(found: Proposals, files: Sequence[Path]) -> str:
    proposals = [
        {
            "manifest": str(file),
            "services": groups_of(each.split.partition),
            "together": [_bond_data(bond, found) for bond in each.split.bonds],
        }
        for each, file in zip(found.proposals, files, strict=True)
    ]
    return dump(
        {
            **_common_data(found.monolith),
            "decompositions": proposals,
            "against_pins": [_bond_data(bond, found) for bond in found.dead_ends],
            "left_out": found.excused,
            "exit_status": found.exit_status,
        }
    )


def _edit_lines(checked: Checked, own: str, sources: Mapping[str, str]) -> Iterator[Line]:
    for edit in checked.remedy.edits:
        yield [Styled(f"{edit.span}: ", Tone.STRONG), edit.text]
        if line := source_line(edit.span, sources).strip():
            yield [Styled(f"  | {wording.shortened(line, _SOURCE_WIDTH)}", Tone.FAINT)]
    if checked.rests_on:
        places = wording.shortened(", ".join(dict.fromkeys(str(e.span) for e in checked.rests_on)), _SOURCE_WIDTH)
        yield [Styled(f"It was checked as if the code that was not read does no harm: {places}", Tone.CAUTION)]
    if not checked.is_harmless:
        yield [Styled("The budget ended before it was checked that it breaks nothing else.", Tone.CAUTION)]
    if others := [each for each in checked.removes if each != own]:
        yield [Styled(f"It also removes {', '.join(others)}.", Tone.FAINT)]


def _remedy_summary(suggestions: Suggestions) -> str:
    advice = suggestions.advice
    if not suggestions.report.verdicts and not advice:
        return "No invariant was inferred." if suggestions.report.inferred else wording.NO_INVARIANTS
    if not advice:
        return "No violation was found, so there is nothing to remedy."
    return (
        f"{wording.counted(len(advice), 'violation')}, {sum(bool(e.remedies) for e in advice)} with a checked remedy."
    )


def _doubts(report: Report) -> Iterator[Line]:
    yield from section("Not read whole; no check covers the code named here", brief_lines(wording.unread(report)))
    yield from section("Unknown; `invcheck analyze` says why", ([name] for name in _unknown(report)))


def _unknown(report: Report) -> list[str]:
    return [each.invariant.name for each in report.verdicts if each.status is Status.UNKNOWN]


def _common_data(report: Report) -> Json:
    system = system_data(report.system)
    return {
        **{key: system[key] for key in ("format", "bounds", "database", "faults")},
        "not_analyzed": [each.name for each in report.functionalities if not each.analyzed],
        "unknown": _unknown(report),
    }


def _advice_data(advice: Advice) -> Json:
    violation = advice.violation
    return {
        "id": violation.id,
        "invariant": advice.invariant.name,
        "requests": violation.functionalities,
        "cause": violation.cause.value,
        "anomaly": violation.anomaly,
        "tried": advice.tried,
        "cut_short": advice.cut_short,
        "remedies": [
            {
                "kind": each.remedy.measure.value,
                "parts": [part.value for part in each.remedy.parts],
                "title": each.remedy.title,
                "edits": [{"source": str(edit.span), "change": edit.text} for edit in each.remedy.edits],
                "removes": each.removes,
                "rests_on": [diagnostic_data(problem) for problem in each.rests_on],
                "checked_for_harm": each.is_harmless,
            }
            for each in advice.remedies
        ],
    }


def _reason(bond: Bond, found: Proposals) -> str:
    if story := found.stories.get(bond):
        return f"otherwise {story.headline} ({story.culprit})"
    if bond.breakage:
        return f"otherwise {bond.breakage.invariant} is unknown for {' + '.join(bond.breakage.requests)}"
    return bond.reason + f" ({bond.span})" * bool(bond.span)


def _bond_text(bond: Bond, found: Proposals) -> str:
    return f"{' and '.join(bond.tables)}: {_reason(bond, found)}"


def _bond_data(bond: Bond, found: Proposals) -> Json:
    story = found.stories.get(bond)
    return {
        "tables": bond.tables,
        "reason": _reason(bond, found),
        "invariant": bond.breakage and bond.breakage.invariant,
        "requests": bond.breakage and bond.breakage.requests,
        "violation": story and story.violation.id,
    }
