"""Schedules that no serial order of their requests gives, found without any invariant."""
