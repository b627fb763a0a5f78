"""Locks, Redis, caches, replicas and global transactions: thin adapters to the IR's entries and earlier states."""

from invcheck_java.libraries.coordination.caches import Caches
from invcheck_java.libraries.coordination.locks import Locks
from invcheck_java.libraries.coordination.redis import Redis
from invcheck_java.libraries.coordination.replicas import Replicas
from invcheck_java.libraries.coordination.seata import Seata

EXTENSIONS = (Locks(), Seata(), Replicas(), Caches(), Redis())  # The first wraps a method outermost.
