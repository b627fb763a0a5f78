"""Where models find `looks_like_database`."""

from invcheck_java.accounting.guesses import looks_like_database

__all__ = ["looks_like_database"]
