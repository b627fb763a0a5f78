"""The ledger in a report's folder, which lists the files that invcheck wrote there with their checksums."""

from hashlib import sha256
from pathlib import Path

LEDGER = ".invcheck-files"


def entry_for(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"


def entries_in(folder: Path) -> dict[str, str]:
    """The file that each line of the folder's ledger is about, by that line. Raises `OSError`."""
    if not (folder / LEDGER).is_file():
        return {}
    return {line: line.partition("  ")[2] for line in (folder / LEDGER).read_text("utf-8", "replace").splitlines()}
