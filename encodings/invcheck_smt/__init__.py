"""The IR as Z3 formulas, and models as witnesses.

`Initial` is any valid initial database, a `Run` is every run of some requests from it, and a `Question` asks whether
one of those breaks an invariant.
"""

from invcheck_smt.contexts import prepare_solver
from invcheck_smt.initial import Initial
from invcheck_smt.keyed.induction import is_balance, preserved
from invcheck_smt.keyed.interference import Others
from invcheck_smt.keyed.runs import kept_with_any_rows
from invcheck_smt.listing import listing
from invcheck_smt.plan import inserts, interleaved_services
from invcheck_smt.run import Run
from invcheck_smt.solver import UndecidedError
from invcheck_smt.terms import Terms
from invcheck_smt.vacuity import Clash, Obstacle, obstacle, survey
from invcheck_smt.violations import Finding, NoRoomError, Question

__all__ = [
    "Clash",
    "Finding",
    "Initial",
    "NoRoomError",
    "Obstacle",
    "Others",
    "Question",
    "Run",
    "Terms",
    "UndecidedError",
    "inserts",
    "interleaved_services",
    "is_balance",
    "kept_with_any_rows",
    "listing",
    "obstacle",
    "prepare_solver",
    "preserved",
    "survey",
]
