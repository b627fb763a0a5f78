"""DDL, statements and invariant rules to the IR.

Text becomes words (`words`). DDL is read from those directly (`schema`, `ddl`, `definitions`, `tables`). Statements
(`reader`) and rules (`rules`) go through sqlglot (`syntax`), and its tree is lowered by `queries`, `expressions` and
their neighbours, which call each other as SQL nests.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from invcheck_sql.catalog import Catalog, ImpliedTable
from invcheck_sql.syntax.errors import SqlError
from invcheck_sql.syntax.spelling import suggest
from invcheck_sql.syntax.words import count_parameters

if TYPE_CHECKING:
    from invcheck_sql.reading import Reader, quote_name, read_condition, read_rule, read_schema, rule_warnings

__all__ = [
    "Catalog",
    "ImpliedTable",
    "Reader",
    "SqlError",
    "count_parameters",
    "quote_name",
    "read_condition",
    "read_rule",
    "read_schema",
    "rule_warnings",
    "suggest",
]


def __getattr__(name: str) -> object:
    """sqlglot is slow to import."""
    if name in __all__:
        return getattr(import_module("invcheck_sql.reading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
