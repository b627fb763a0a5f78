"""Puts runs and verdicts into words, once for every format."""
