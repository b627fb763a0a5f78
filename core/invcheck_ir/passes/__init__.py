"""Passes over a lowered functionality, which spell out what the database and the decomposition add to it."""
