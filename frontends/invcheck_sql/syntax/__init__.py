"""Splits SQL text into words, and parses it with sqlglot."""
