"""What was understood of an application, before any search."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from invcheck.explain import wording
from invcheck.explain.terminal import Line, Styled, Tone, indented, source_line
from invcheck.explain.transactions import local_transactions
from invcheck.project import Project
from invcheck.report import data
from invcheck.report.text import brief_lines, header_lines, problem_lines, section
from invcheck.search.relevance import can_affect
from invcheck_ir.gaps import Gap
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import System
from invcheck_java.accounting.ledger import Item, Standing

Listing = Iterable[tuple[Span, str]]


@dataclass(frozen=True)
class Inspection:
    project: Project
    listings: Mapping[str, Mapping[str, Listing]]  # By language ("ir", "smt"), and then by functionality.

    @property
    def warnings(self) -> list[Diagnostic]:
        found = (warning for each in self.project.functionalities for warning in each.warnings)
        return list(dict.fromkeys([*self.project.warnings, *found]))

    @property
    def assumptions(self) -> list[Diagnostic]:
        return list(dict.fromkeys(one for each in self.project.functionalities for one in each.assumptions))

    @cached_property
    def account(self) -> list[Item]:
        return self.project.codebase.ledger(self.project.entries.values())

    @cached_property
    def loose_gaps(self) -> tuple[Gap, ...]:
        return self.project.loose_gaps()

    @property
    def causes(self) -> list[tuple[Diagnostic, list[str]]]:
        """Why functionalities were not analyzed, each cause at its first place, and the costliest first."""
        causes: dict[str, tuple[Diagnostic, dict[str, None]]] = {}
        for functionality in self.project.functionalities:
            for gap in functionality.gaps:
                causes.setdefault(gap.problem.message, (gap.problem, {}))[1][functionality.name] = None
        return sorted(((problem, list(names)) for problem, names in causes.values()), key=lambda each: -len(each[1]))


def inspection_lines(inspection: Inspection) -> Iterator[Line]:
    project = inspection.project
    system, functionalities = project.system, project.functionalities
    yield from header_lines(system)
    yield from section("Services and their aggregates", _services(system))
    yield from section("Invariants", _invariants(system))
    yield from section("Functionalities", (line for each in functionalities for line in _functionality(each, system)))
    for language, listings in inspection.listings.items():
        for name, listing in listings.items():
            yield from section(f"{name} as {language.upper()}", _listing(listing, project.sources))
    yield from section("Not read, by the functionalities that it costs", _causes(inspection))
    loose = [gap.problem for gap in inspection.loose_gaps]
    yield from section("Not read, outside every functionality", problem_lines(loose, "not read", project.sources))
    yield from section("Account", _account(inspection.account))
    yield from section("Warnings", problem_lines(inspection.warnings, "warning", project.sources))
    yield from section("Assumed of the initial rows", ([wording.one_line(rule.text)] for rule in system.assumptions))
    yield from section("Assumed", brief_lines(inspection.assumptions))
    total = wording.counted(len(functionalities), "functionality", "functionalities")
    yield from (
        [],
        [Styled(f"{sum(each.analyzed for each in functionalities)} of {total} can be analyzed.", Tone.STRONG)],
    )


def inspection_json(inspection: Inspection) -> str:
    system = inspection.project.system
    return data.dump(
        {
            **data.system_data(system),
            "invariants": [data.invariant_data(each, system) for each in system.invariants],
            "functionalities": [_functionality_data(each, inspection) for each in inspection.project.functionalities],
            "causes": [{**data.diagnostic_data(cause), "functionalities": names} for cause, names in inspection.causes],
            "loose_gaps": [_gap_data(gap) for gap in inspection.loose_gaps],
            "account": [
                {"kind": each.kind, "name": each.name, "standing": each.standing.value, "source": str(each.span)}
                for each in inspection.account
            ],
            "warnings": [data.diagnostic_data(each) for each in inspection.warnings],
            "assume": [rule.text for rule in system.assumptions],
            "assumptions": [data.diagnostic_data(each) for each in inspection.assumptions],
        }
    )


def _gap_data(gap: Gap) -> data.Json:
    return {**data.diagnostic_data(gap.problem), "may_write": None if gap.writes is None else sorted(gap.writes)}


def _account(items: list[Item]) -> Iterator[Line]:
    """How many of each kind have each standing. The gaps are named, and the JSON names all."""
    for kind in dict.fromkeys(each.kind for each in items):
        own = [each for each in items if each.kind == kind]
        counts = Counter(each.standing for each in own)
        shares = ", ".join(f"{counts[each]} {each.value}" for each in Standing if counts[each])
        yield [Styled(wording.counted(len(own), kind, f"{kind}s"), Tone.STRONG), f": {shares}"]
        for each in own:
            if each.standing is Standing.GAP:
                yield ["  ", Styled("gap", Tone.CAUTION), f": {each.name}"]


def _functionality_data(functionality: Functionality, inspection: Inspection) -> data.Json:
    system = inspection.project.system
    transactions = local_transactions(functionality, system)
    return {
        **data.functionality_data(functionality),
        "inputs": {each.variable.name: each.variable.type.value for each in functionality.inputs if not each.is_object},
        "reads": sorted({table for each in transactions for table in each.reads}),
        "writes": sorted({table for each in transactions for table in each.writes}),
        "local_transactions": [
            {
                "handler": each.handler,
                "service": each.service,
                "isolation": each.isolation.value,
                "source": str(each.span),
                "reads": each.reads,
                "writes": each.writes,
            }
            for each in transactions
        ],
        "can_affect": _affected(functionality, system),
        **{
            language: [{"source": str(span), "text": text} for span, text in listings.get(functionality.name, ())]
            for language, listings in inspection.listings.items()
        },
    }


def _affected(functionality: Functionality, system: System) -> list[str]:
    return [invariant.name for invariant in system.invariants if can_affect(system, functionality, invariant)]


def _services(system: System) -> Iterator[Line]:
    for service in system.services.values():
        yield [Styled(service.name, Tone.STRONG), Styled(f"  {service.isolation.value}", Tone.FAINT)]
        for name, tables in service.aggregates.items():
            yield [f"  {name}" if tables == (name,) else f"  {name}: {', '.join(tables)}"]


def _invariants(system: System) -> Iterator[Line]:
    for invariant in system.invariants:
        yield [Styled(invariant.name, Tone.STRONG), Styled(f"  {wording.nature(invariant, system)}", Tone.FAINT)]
        yield [f"  {wording.one_line(invariant.rule.text)}"]


def _functionality(functionality: Functionality, system: System) -> Iterator[Line]:
    parameters = ", ".join(dict.fromkeys(str(each.path[0]) for each in functionality.inputs))
    yield [Styled(functionality.name, Tone.STRONG), f"({parameters})", Styled(f"  {functionality.span}", Tone.FAINT)]
    for number, each in enumerate(local_transactions(functionality, system), 1):
        uses = (
            f"{verb} {', '.join(tables)}" for verb, tables in (("reads", each.reads), ("writes", each.writes)) if tables
        )
        level = f", {each.isolation.value}" * (each.isolation is not system.services[each.service].isolation)
        place = Styled(f"  {each.span}", Tone.FAINT)
        yield [f"  {number}. {each.handler}, in service {each.service}{level}: {'; '.join(uses)}", place]
    for gap in functionality.gaps:
        label = "not read" if gap.passable else "not analyzed"
        yield ["  ", Styled(label, Tone.CAUTION), f": {gap.problem.message} ({gap.problem.span})"]
        if gap.writes != frozenset():
            yield [Styled(f"    may write {', '.join(sorted(gap.writes)) if gap.writes else 'any table'}", Tone.FAINT)]
    yield [f"  can affect: {', '.join(_affected(functionality, system)) or 'no invariant'}"]


def _listing(listing: Listing, sources: Mapping[str, str]) -> Iterator[Line]:
    for place, group in groupby(listing, key=lambda entry: Span(entry[0].path, entry[0].line)):
        yield [Styled(f"{place}  ", Tone.FAINT), Styled(source_line(place, sources).strip(), Tone.CHANGE)]
        yield from indented(([line] for _, text in group for line in text.split("\n")), 4)


def _causes(inspection: Inspection) -> Iterator[Line]:
    for cause, names in inspection.causes:
        yield from problem_lines([cause], "not read", inspection.project.sources)
        yield [f"  costs {len(names)}: {', '.join(names)}"]
