"""Gathers what is proposed for an application into rules that the search can take."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from invcheck.inference.copies import propose_copies
from invcheck.inference.counters import propose_counters
from invcheck.inference.flows import Evidence
from invcheck.inference.proposal import Proposal
from invcheck.inference.quantities import propose_quantities
from invcheck.inference.references import find_references, propose_references
from invcheck.inference.uniqueness import propose_uniqueness
from invcheck.project.inputs import Inputs
from invcheck_ir.program import Functionality
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Invariant, Rule, System
from invcheck_sql import read_rule


@dataclass(frozen=True)
class Inferred:
    proposals: tuple[Proposal, ...]  # The likeliest first.
    invariants: tuple[Invariant, ...]  # One for each proposal.
    weights: Mapping[str, float]  # How likely a developer is to agree with each invariant, from 0 to 1.
    facts: tuple[Rule, ...]  # What is true of every initial database that the application can have made.
    notes: tuple[Diagnostic, ...]


def infer(inputs: Inputs, functionalities: Iterable[Functionality], *, complete: bool = True) -> Inferred:
    """`complete` says that no entry point that writes is missing from `functionalities`."""
    system = inputs.system
    evidence = Evidence(system.schema, tuple(functionalities))
    proposals, invariants = [], []
    for each in _distinct(_propose(evidence, inputs)):
        if rule := _read(each.rule, system):
            proposals.append(each)
            invariants.append(Invariant(each.name, each.kind, rule, each.description))
    assumed = dict.fromkeys(text for each in proposals for text in each.assumptions)
    facts = tuple(filter(None, (_read(text, system) for text in assumed)))
    return Inferred(tuple(proposals), tuple(invariants), {each.name: 0.5 for each in proposals}, facts, ())


def _propose(evidence: Evidence, inputs: Inputs) -> Iterator[Proposal]:
    references = find_references(evidence, inputs.declared)
    yield from propose_quantities(evidence)
    yield from propose_uniqueness(evidence)
    yield from propose_counters(evidence, references)
    yield from propose_copies(evidence, references)
    yield from propose_references(references)


def _read(text: str, system: System) -> Rule | None:
    """None if a rule cannot say it: a query's filter may use the clock, for one."""
    try:
        return read_rule(text, Span("."), system.schema, system.dialect)
    except InputError:
        return None


def _distinct(proposals: Iterable[Proposal]) -> tuple[Proposal, ...]:
    """Each rule once, and each under a name of its own."""
    by_rule: dict[str, Proposal] = {}
    uses: Counter[str] = Counter()
    for each in proposals:
        if each.rule not in by_rule:
            uses[each.name] += 1
            by_rule[each.rule] = replace(each, name=f"{each.name}.{uses[each.name]}") if uses[each.name] > 1 else each
    return tuple(by_rule.values())
