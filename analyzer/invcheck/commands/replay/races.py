"""Asks again for a lost update or a duplicate insert, which has no rule to be checked against."""

from collections.abc import Sequence

from invcheck.project import Project
from invcheck.results import Finding
from invcheck.runtime import Executor
from invcheck.runtime.executor import UNHURRIED
from invcheck.search.cast import Cast
from invcheck.search.confirm import Confirmer
from invcheck.search.races import Races
from invcheck.search.rounds import Options, Rounds
from invcheck_ir.source import Diagnostic


def race_again(
    project: Project, name: str, requests: Sequence[str], confirmer: Confirmer, timeout: float
) -> Finding | list[Diagnostic]:
    """A replayed race of the named kind between these requests, on any column of its table; or else what is open.

    The gaps of the requests are taken to be harmless, and are left to the caller.
    """
    involved = [each for each in project.functionalities if each.name in requests]
    cast = Cast(project.system, involved, project.outline)
    rounds = Rounds(project, cast, [], confirmer, Executor(), Options(timeout), lambda _: None)
    races = Races(lambda _: None)
    races.update(rounds)
    races.weights = {
        each: weight
        for each, weight in races.weights.items()
        if each.name.rpartition(".")[0] == name.rpartition(".")[0] and sorted(each.requests) == sorted(requests)
    }
    for narrow in (True, False):
        races.hunt(rounds, UNHURRIED, narrow)
    if races.findings:
        return next(iter(races.findings.values()))
    problem = Diagnostic("undecided", "the solver could not settle the race", involved[0].span, "raise --timeout")
    return [problem] if races.unsettled else []
