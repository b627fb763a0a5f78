"""Runs that no serial order of their requests gives, found as cycles of dependencies among those requests."""

from invcheck_smt.questions.cycles.dependencies import Link, is_unserializable
from invcheck_smt.questions.cycles.question import FINISHED, CycleQuestion, Tangle
from invcheck_smt.questions.cycles.reads import Read, increments, reads_of

__all__ = ["FINISHED", "CycleQuestion", "Link", "Read", "Tangle", "increments", "is_unserializable", "reads_of"]
