"""DDL, statements and invariant rules to the IR.

Text becomes words (`syntax`). DDL is read from those directly (`schema`). Statements and rules go through sqlglot, and
`expressions` lowers its tree.
"""

from invcheck_sql.catalog import Catalog, ImpliedTable
from invcheck_sql.rules.lint import rule_warnings
from invcheck_sql.rules.reader import quote_name, read_condition, read_rule
from invcheck_sql.schema.reader import read_schema
from invcheck_sql.statements.reader import Reader
from invcheck_sql.syntax.errors import SqlError
from invcheck_sql.syntax.spelling import suggest

__all__ = [
    "Catalog",
    "ImpliedTable",
    "Reader",
    "SqlError",
    "quote_name",
    "read_condition",
    "read_rule",
    "read_schema",
    "rule_warnings",
    "suggest",
]
