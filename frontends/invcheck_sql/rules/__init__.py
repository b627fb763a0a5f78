"""Reads invariants and assumptions."""
