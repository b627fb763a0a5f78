"""Moved to `invcheck_ir.passes.examples`."""

from invcheck_ir.passes.examples import with_valid_texts

__all__ = ["with_valid_texts"]
