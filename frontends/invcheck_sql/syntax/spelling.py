"""Hints for a name that is not known."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 12


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name, or else a list of them."""
    spellings = {each.lower(): each for each in known}
    if close := get_close_matches(name.lower(), spellings, n=1):
        return f"did you mean '{spellings[close[0]]}'?"
    if not spellings:
        return "there are none to choose from here"
    listed = list(spellings.values())
    return "use one of: " + ", ".join(listed[:_MOST_LISTED]) + ", ..." * (len(listed) > _MOST_LISTED)
