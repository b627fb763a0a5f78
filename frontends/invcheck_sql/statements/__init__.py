"""Lowers the statements that an application runs."""
