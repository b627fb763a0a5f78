import gc
import math
from uuid import uuid4

import pytest

from invcheck.runtime import executor
from support.servers import mysql_url, postgres_url, server

__all__ = ["mysql_url", "postgres_url", "server"]

gc.set_threshold(200_000, 50, 100)  # As the command does.


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test reads another's cache, or touches the user's."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid4().hex
    monkeypatch.setenv("INVCHECK_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    """The tests already fill the cores."""
    monkeypatch.setattr(executor, "WARM_UP", math.inf)
