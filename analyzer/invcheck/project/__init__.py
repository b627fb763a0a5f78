"""An app folder and its manifest, read into a `System` and functionalities.

`files` finds what counts, `application` reads what the folder says of itself, `manifest` what the user says, and
`inputs` joins the two. `project` then lowers the code on demand. The names here are imported on first use, since the
front ends are slow to import and `--help` does not need them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from invcheck.project.inputs import Overrides
    from invcheck.project.project import Project, load
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("invcheck.project.project"), name)


__all__ = ["Overrides", "Project", "load"]
