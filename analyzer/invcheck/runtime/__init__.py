"""Runs the search's tasks: here, on all cores or on a cluster, and not at all if the cache has their answers."""

from invcheck.runtime.dispatch import Dispatcher
from invcheck.runtime.tasks import Task, Workspace, statements_in

__all__ = ["Dispatcher", "Task", "Workspace", "statements_in"]
