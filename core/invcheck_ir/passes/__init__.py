"""Passes over a lowered functionality or its witness, which spell out what the front end leaves implicit."""
