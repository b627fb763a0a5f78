"""The functionalities of a search as far as they have been read, and what follows from them with no solver."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from invcheck.runtime import statements_in
from invcheck.search.inquiry import Faults, Inquiry
from invcheck.search.relevance import Influence, Requests
from invcheck.search.slicing import sliced
from invcheck_ir.memo import remembered
from invcheck_ir.program import Choose, Cut, Functionality, Origin, Send, Touch, instructions
from invcheck_ir.system import Fault, System


class Cast:
    def __init__(
        self,
        system: System,
        functionalities: Sequence[Functionality],
        lockers: Collection[str] = (),
        widest: Sequence[Functionality] = (),
    ) -> None:
        """`widest` has some of the functionalities again, with the code that only more rows or rounds would show."""
        self.system = system
        self.members = {each.name: each for each in functionalities}
        self.lockers = lockers
        self._widest = self.members | {each.name: each for each in widest}
        self.widest = list(self._widest.values())

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.system, self.widest, self.lockers)

    def of(self, requests: Requests) -> tuple[Functionality, ...]:
        return tuple(self.members[name] for name in requests)

    def widest_of(self, requests: Requests) -> tuple[Functionality, ...]:
        return tuple(self._widest[name] for name in requests)

    def can_run(self, requests: Requests) -> bool:
        return all(is_passable(self.members[name]) for name in requests)

    def cost(self, requests: Requests) -> int:
        """A guess at the solver's work, beside other sets of the same size."""
        return sum(_statements_to_encode(self.members[name], self.system) for name in requests)

    def faults_of(self, requests: Requests) -> Faults:
        return frozenset().union(*(admitted_faults(self.members[name]) for name in requests))

    def sets(self, inquiry: Inquiry, faults: Faults, every: bool = False) -> Iterator[list[Requests]]:
        """For each size in turn, the sets that may be minimal ones that break the invariant.

        Each list is worked out when it is asked for, from what the inquiry then knows of the smaller sets.
        """
        frontier: list[Requests] = [()]
        for _ in range(self.system.bounds.requests):
            growing = [each for each in frontier if self.can_run(each)]
            if not every:
                growing = [each for each in growing if not inquiry.is_broken_by(each, faults)]
            grown = {larger for each in growing for larger in self.influence.extensions(inquiry.invariant, each)}
            frontier = sorted(each for each in grown if every or inquiry.is_minimal(each, faults))
            yield frontier


def is_passable(functionality: Functionality) -> bool:
    """Whether a run of its body is a real one, if the code that was not read does no harm."""
    return all(gap.passable for gap in functionality.gaps)


@remembered
def admitted_faults(functionality: Functionality) -> Faults:
    """The faults that have a place in its code."""
    faults = {Fault.DUPLICATE} if functionality.redeliverable else set()
    for step in instructions(functionality.body):
        match step:
            case Cut():
                faults.add(Fault.CRASH)
            case Send(durable=True):
                faults.add(Fault.DUPLICATE)
            case Choose(origin=Origin.TIMEOUT):
                faults.add(Fault.TIMEOUT)
            case Touch(leased=True):
                faults.add(Fault.EXPIRY)
    return frozenset(faults)


@remembered
def _statements_to_encode(functionality: Functionality, system: System) -> int:
    return statements_in(sliced(functionality, system))
