"""Locks, Redis, caches, replicas and global transactions: thin adapters to the IR's entries and earlier states."""
