"""Decompositions of one application, set against its monolith."""
