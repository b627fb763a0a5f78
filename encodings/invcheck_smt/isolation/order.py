"""The schedule, as a time for each point at which a request meets the database.

A lane is a sequence of points that run one after the other. The solver picks the times, so each statement is encoded
once, whatever the number of interleavings. Points of equal time run lane by lane: giving a transaction's points one
time makes it atomic.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from invcheck_smt.solver.terms import Sort, Term, Terms


@dataclass(eq=False)
class Lane:
    rank: int
    fork: Point | None = None  # Where the message that starts it is sent.
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Point:
    lane: Lane
    index: int
    time: Term

    def follows(self, other: Point) -> Term:
        terms = self.time.terms
        if self.lane is other.lane:
            return terms.const(other.index < self.index)
        if self._descends_from(other) or other._descends_from(self):
            return terms.const(self._descends_from(other))
        return other.time.le(self.time) if other.lane.rank < self.lane.rank else other.time.lt(self.time)

    def _descends_from(self, other: Point) -> bool:
        fork = self.lane.fork
        while fork and fork.lane is not other.lane:
            fork = fork.lane.fork
        return fork is not None and other.index <= fork.index


Instant = Callable[[Point], Term]  # A moment in the run, known by which points it follows.


class Order:
    def __init__(self, terms: Terms, whole_lane: int | None = None) -> None:
        self.terms = terms
        self._whole_lane = whole_lane  # All its points have one time.
        self.times: list[Term] = []
        self.rules: list[Term] = []
        self.unbroken: list[Term] = []  # Each says that nobody runs between two points of a lane.

    def extend(self, lane: Lane, glued: Term) -> Point:
        """The lane's next point. Where `glued` holds, nothing comes between it and the one before."""
        moment = 0 if lane.rank == self._whole_lane else len(lane.points)
        point = Point(lane, len(lane.points), self.terms.var(f"time {lane.rank}.{moment}", Sort.INT))
        if lane.points:
            last = lane.points[-1].time
            self.rules += [last.le(point.time), glued.implies(point.time.le(last))]
            self.unbroken.append(point.time.le(last))
        elif lane.fork:
            self.rules.append(lane.fork.time.lt(point.time))
        lane.points.append(point)
        self.times.append(point.time)
        return point

    def observer(self, name: str) -> Point:
        """A point anywhere in the run, but not inside an atomic transaction."""
        return Point(Lane(rank=-1), 0, self.terms.var(f"time {name}", Sort.INT))
