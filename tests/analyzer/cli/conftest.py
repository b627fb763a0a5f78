import shutil
from pathlib import Path

import pytest

from support.cases import CASES
from support.commands import invcheck

__all__ = ["invcheck"]


@pytest.fixture
def case(tmp_path):
    """Copies an acceptance case to where it can be edited."""
    return lambda name: Path(shutil.copytree(CASES / name, tmp_path / name))
