"""The persistence context: what it loads, remembers and flushes."""
