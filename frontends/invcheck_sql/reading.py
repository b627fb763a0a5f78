"""The part of the package's interface that needs sqlglot."""

from invcheck_sql.lint import rule_warnings
from invcheck_sql.reader import Reader
from invcheck_sql.rules import quote_name, read_condition, read_rule
from invcheck_sql.schema import read_schema

__all__ = ["Reader", "quote_name", "read_condition", "read_rule", "read_schema", "rule_warnings"]
