"""Runs lowering, solving and drawing: here, on all cores or on a cluster, unless the cache has the answer."""

from invcheck.runtime.dispatch import Dispatcher, Task, Workspace, statements_in
from invcheck.runtime.executor import Executor, Pace

__all__ = ["Dispatcher", "Executor", "Pace", "Task", "Workspace", "statements_in"]
