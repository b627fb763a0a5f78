"""Reads what an application waits for, and for how long: time-outs, retries, breakers, leases and periods.

The IR cannot tell this, since it unrolls loops and retries to the search's bounds and keeps no settings. So each entry
point is read again here, by declared types alone, into a tree of `Work`.
"""

from invcheck_java.timing.reader import read_operations

__all__ = ["read_operations"]
