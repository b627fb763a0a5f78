"""Runs DDL, and turns the tables that it leaves into a `Catalog`."""
