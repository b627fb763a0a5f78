"""Transactions, and the exceptions of data access."""
