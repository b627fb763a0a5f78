"""The part of the package's interface that needs sqlglot."""

from invcheck_sql.rules.lint import rule_warnings
from invcheck_sql.rules.reader import quote_name, read_condition, read_rule
from invcheck_sql.schema.reader import read_schema
from invcheck_sql.statements.reader import Reader

__all__ = ["Reader", "quote_name", "read_condition", "read_rule", "read_schema", "rule_warnings"]
