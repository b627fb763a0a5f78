"""Proposes invariants, and facts about the initial rows, for an application that has no manifest.

`flows` follows values from statement to statement of the lowered functionalities. Each kind of invariant then has a
module that looks for its evidence there. No solver runs.
"""

from invcheck.inference.draft import Draft, draft_manifest
from invcheck.inference.inferred import Inferred, infer

__all__ = ["Draft", "Inferred", "draft_manifest", "infer"]
