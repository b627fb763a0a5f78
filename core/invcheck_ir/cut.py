"""Moved to `invcheck_ir.passes.cut`."""

from invcheck_ir.passes.cut import cut_transactions

__all__ = ["cut_transactions"]
