"""Whether the violations of an earlier report still happen.

A saved schedule means little once the code has changed: a fix adds statements, moves commits and makes requests wait.
So the solver is given the saved requests, rows and inputs (`pins`) and every schedule of today's code. If none breaks
the invariant it is given any rows and inputs, and only when that finds nothing either is the violation fixed.
"""

from invcheck.commands.replay.check import Recheck, State, exit_status, recheck
from invcheck.commands.replay.saved import read_saved

__all__ = ["Recheck", "State", "exit_status", "read_saved", "recheck"]
