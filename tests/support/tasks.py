"""Work for tests of other processes. It is here so that they can import it."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fatal:
    """Ends its process the first few times that it is run."""

    tally: Path
    deaths: int
    label = "Dying"
    size = 1

    def run(self, workspace):
        with self.tally.open("a") as file:
            runs = file.tell()
            file.write("x")
        if runs < self.deaths:
            os._exit(1)
        return self.tally.name

    def undecided(self, reason):
        return reason
