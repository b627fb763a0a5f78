"""Spells out what the database does by itself, so that later stages meet only ordinary instructions."""

from dataclasses import replace

from invcheck_ir.passes.named_locks import expand_locks
from invcheck_ir.program import Functionality
from invcheck_ir.schema import Schema
from invcheck_ir.width import Capacity


def expand(functionality: Functionality, schema: Schema, capacity: Capacity) -> Functionality:
    gaps = list(functionality.gaps)
    body = expand_locks(functionality.body, gaps)
    return replace(functionality, body=body, gaps=tuple(dict.fromkeys(gaps)))
