"""Locks, Redis, caches, replicas and global transactions: thin adapters to the IR's entries and earlier states."""

from invcheck_java.libraries.coordination.caches import Caches
from invcheck_java.libraries.coordination.locks import Locks
from invcheck_java.libraries.coordination.redis import Redis

EXTENSIONS = (Locks(), Caches(), Redis())  # A lock is taken outside everything else that wraps its method.
