"""What reading an application asks of the SQL front end. The companion answers, which spares importing sqlglot here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import invcheck_sql
from invcheck.runtime.companion import delegated
from invcheck_ir.expr import Expr, Moment
from invcheck_ir.memo import remembered
from invcheck_ir.schema import Dialect, Schema
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.statements import Sql, SqlReader
from invcheck_ir.system import Rule
from invcheck_ir.values import Type
from invcheck_sql import Catalog, ImpliedTable, count_parameters


@delegated
def read_schema(
    files: Mapping[str, str], dialect: Dialect, owners: Mapping[str, str], implied: Sequence[ImpliedTable]
) -> Catalog:
    return invcheck_sql.read_schema(files, dialect, owners, implied)


@delegated
def read_rule(text: str, span: Span, schema: Schema, dialect: Dialect, moments: frozenset[Moment]) -> Rule:
    return invcheck_sql.read_rule(text, span, schema, dialect, moments)


@delegated
def read_condition(text: str, span: Span, variables: Mapping[str, Expr], dialect: Dialect) -> Expr:
    return invcheck_sql.read_condition(text, span, variables, dialect)


@delegated
def rule_warnings(invariants: Sequence[Rule], schema: Schema, assumptions: Sequence[Rule]) -> list[Diagnostic]:
    return list(invcheck_sql.rule_warnings(invariants, schema, assumptions))


@dataclass(frozen=True)
class Reader:
    """Implements `SqlReader`."""

    catalog: Catalog
    dialect: Dialect

    @delegated
    def prepare(
        self,
        text: str,
        parameters: Sequence[Type | None],
        span: Span,
        *,
        service: str | None = None,
        keys: Sequence[str] | None = None,
    ) -> Sql:
        return _real(self).prepare(text, parameters, span, service=service, keys=keys)

    def count_parameters(self, text: str) -> int:
        return count_parameters(text, self.dialect)


@remembered
def _real(reader: Reader) -> SqlReader:
    return invcheck_sql.Reader(reader.catalog, reader.dialect)
