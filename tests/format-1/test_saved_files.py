"""Manifests, baselines and reports that version 0.1.0 saved still open, and mean what they meant."""

import shlex
import shutil
from pathlib import Path

import pytest

from support.commands import invcheck

__all__ = ["invcheck"]


@pytest.mark.parametrize("name", ["quizzes_tutor", "spring_shop"])
def test_each_command_ends_as_it_did(name, invcheck):
    shutil.copytree(Path(__file__).with_name(name), ".", dirs_exist_ok=True)
    lines = [line.split("\t") for line in Path("commands.txt").read_text().splitlines() if not line.startswith("#")]
    assert lines
    for status, command in lines:
        program, *arguments = shlex.split(command)
        if program == "cmp":
            assert Path(arguments[0]).read_bytes() == Path(arguments[1]).read_bytes()
        else:
            assert (command, invcheck(*arguments).status) == (command, int(status))
