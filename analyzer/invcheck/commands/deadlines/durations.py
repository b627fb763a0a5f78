"""The longest that some work can take, with the sum that gives it.

A service whose time the manifest does not state is seen in two ways. To its callers it may be slow without limit, so
only their time-outs bound a call. Its own code counts as taking no time, so that what it is shown to need is what it
waits for.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import assert_never

from invcheck_ir.source import Span
from invcheck_java.timing import work as w


@dataclass(frozen=True)
class Reason:
    text: str
    span: Span


@dataclass(frozen=True)
class Duration:
    once: float = 0  # In milliseconds, with one round of each loop that has no known count. It may be infinite.
    sum: str = ""
    reasons: tuple[Reason, ...] = ()  # The settings in the sum, and those that it lacks.
    loops: bool = False

    @property
    def longest(self) -> float:
        return math.inf if self.loops else self.once


def spell(milliseconds: float) -> str:
    if milliseconds == math.inf:
        return "no limit"
    if milliseconds >= 120_000 and milliseconds % 60_000 == 0:
        return f"{milliseconds // 60_000:.0f} min"
    return f"{milliseconds / 1000:.10g} s" if milliseconds >= 1000 else f"{milliseconds:g} ms"


def reason(setting: w.Setting, text: str) -> Reason:
    return Reason(text + " (the library's default)" * setting.default, setting.span)


@dataclass
class Timings:
    services: Mapping[str, tuple[int, int]]  # The least and greatest time of each service's own work on a request.
    loop: int | None = None  # The most rounds of a loop with no known count.
    _operations: dict[w.Operation, Duration] = field(default_factory=dict)

    def follows(self, call: w.Remote) -> w.Operation | None:
        """Return the callee, if its work bounds the call as well as the time-outs do."""
        return call.callee if call.callee and (call.callee.forwards or self.states(call.callee)) else None

    def states(self, operation: w.Operation | None) -> bool:
        """Tell whether a time is stated for an operation's service. That time includes connecting to it."""
        return operation is not None and operation.service in self.services

    def duration(self, work: w.Work) -> Duration:
        match work:
            case w.Steps(parts):
                return _total(*map(self.duration, parts))
            case w.Either(options):
                return max(map(self.duration, options), key=lambda each: (each.longest, each.once))
            case w.Pause(time, what):
                return _timed(time, what)
            case w.Remote():
                return self._call(work)
            case w.Repeated(body, rounds, span):
                return self._repeated(self.duration(body), rounds or self.loop, span)
            case w.Retried(body, attempts, waits):
                tries = _times(attempts.value, "attempts", self.duration(body))
                tries = replace(tries, reasons=(reason(attempts, f"{attempts.value} attempts"), *tries.reasons))
                return _total(tries, Duration(sum(waits), f"{spell(sum(waits))} between attempts"))
            case w.Limited(body, limit):
                return _capped(self.duration(body), _timed(limit, "time limit"))
            case w.Breaker(body) | w.Transaction(body) | w.Leased(body):
                return self.duration(body)
            case w.Operation():
                if work not in self._operations:
                    own = self.services.get(work.service, (0, 0))[1]
                    self._operations[work] = _total(
                        Duration(own, f"{spell(own)} in {work.service}"), self.duration(work.body)
                    )
                return self._operations[work]
            case w.Statement() | w.Lock() | w.Unread() | w.Detached():
                return Duration()
            case _:
                assert_never(work)

    def _call(self, call: w.Remote) -> Duration:
        def phase(timeout: w.Setting | None, verb: str) -> Duration:
            if timeout:
                return _timed(timeout, f"to {verb}")
            return Duration(
                math.inf, f"no limit to {verb}", (Reason(f"{call.label} has no {verb} time-out", call.span),)
            )

        reading = phase(call.read, "read")
        if callee := self.follows(call):
            reading = _capped(self.duration(callee), reading)
        return reading if self.states(call.callee) else _total(phase(call.connect, "connect"), reading)

    @staticmethod
    def _repeated(body: Duration, rounds: int | None, span: Span) -> Duration:
        if rounds or not body.once:
            return _times(rounds or 1, "rounds", body)
        reasons = (Reason("nothing bounds the rounds of this loop", span), *body.reasons)
        return Duration(body.once, body.sum, reasons, loops=True)


def _timed(setting: w.Setting, what: str) -> Duration:
    text = f"{spell(setting.value)} {what}"
    return Duration(setting.value, text, (reason(setting, text),))


def _total(*parts: Duration) -> Duration:
    counted = [part for part in parts if part.once]
    reasons = tuple(dict.fromkeys(each for part in counted for each in part.reasons))
    text = " + ".join(part.sum for part in counted)
    return Duration(sum(part.once for part in counted), text, reasons, any(part.loops for part in counted))


def _times(count: int, noun: str, each: Duration) -> Duration:
    return (
        replace(each, once=count * each.once, sum=f"{count} {noun} × ({each.sum})") if count > 1 and each.once else each
    )


def _capped(inner: Duration, limit: Duration) -> Duration:
    if inner.longest == limit.longest == math.inf:
        return replace(inner, reasons=(*limit.reasons, *inner.reasons))
    return inner if inner.longest < limit.longest else limit
