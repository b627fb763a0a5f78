"""The statements of an application, as its front end hands them over."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from sqlglot import exp

from invcheck_ir.footprint import EXISTENCE, statement_footprint
from invcheck_ir.schema import Dialect, references_to
from invcheck_ir.source import Span, UnreadableError
from invcheck_ir.statements import Delete, Sql, Statement
from invcheck_ir.values import Type
from invcheck_sql.catalog import Catalog
from invcheck_sql.expressions import queries, sources
from invcheck_sql.expressions.calls import FUNCTION_NAMES
from invcheck_sql.expressions.scope import Context, Scope
from invcheck_sql.statements import inserts, writes
from invcheck_sql.syntax.errors import SqlError, invalid, unsupported
from invcheck_sql.syntax.tree import PARAMETER, parse, too_complex
from invcheck_sql.syntax.words import Word, Words, count_parameters, split_words

_QUERIES = ("SELECT", "WITH", "(")
_WRITES = ("INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "TRUNCATE")
# Words that may stand before a bracket without being a function of the user's, which could write anywhere.
_HARMLESS = FUNCTION_NAMES.union(
    """select from join on using where and or not in exists any some all as by having union except intersect distinct
    case when then else between like limit offset values value set conflict key row filter over group lateral returning
    interval cast extract position convert decimal numeric char varchar index update rand random row_number rank
    dense_rank lag lead string_agg group_concat array_agg date_format to_char to_date str_to_date ltrim rtrim lpad rpad
    md5 sqrt exp ln log age last_insert_id currval lastval match against json_extract rollup cube""".split()  # noqa: SIM905
)


class Reader:
    """Implements `SqlReader` for one schema."""

    def __init__(self, catalog: Catalog, dialect: Dialect = Dialect.GENERIC) -> None:
        self._catalog = catalog
        self._dialect = dialect
        self._prepared: dict[object, Sql] = {}  # A statement in a loop or a helper comes many times.

    def prepare(
        self,
        text: str,
        parameters: Sequence[Type | None],
        span: Span,
        *,
        service: str | None = None,
        keys: Sequence[str] | None = None,
    ) -> Sql:
        request = (text, tuple(parameters), service, None if keys is None else tuple(keys))
        if request not in self._prepared:
            words: Words = ()
            try:
                words = split_words(text, self._dialect)
                statement = self._read(words, parameters, service, keys)
            except (SqlError, RecursionError) as error:
                problem = error if isinstance(error, SqlError) else too_complex()
                raise UnreadableError(problem.at(span), self._might_write(words)) from None
            self._check_obstacles(statement, span)
            self._prepared[request] = Sql(statement, _fragments(text, words))
        return self._prepared[request]

    def count_parameters(self, text: str) -> int:
        return count_parameters(text, self._dialect)

    def _read(
        self, words: Words, parameters: Sequence[Type | None], service: str | None, keys: Sequence[str] | None
    ) -> Statement:
        if not words or words[0].key not in (*_QUERIES, "INSERT", "REPLACE", "UPDATE", "DELETE"):
            raise unsupported(f"a statement that starts with '{words[0].text}'" if words else "an empty statement")
        if len(_marks(words)) != len(parameters):
            raise invalid(f"the statement has {len(_marks(words))} parameters, and {len(parameters)} are bound")
        replaces = words[0].key == "REPLACE"
        node = parse([replace(words[0], text="INSERT"), *words[1:]] if replaces else words, self._dialect)
        # MySQL gives NULL for a division by zero in a query; its strict mode fails only a write.
        raises = self._dialect is not Dialect.MYSQL or not isinstance(node, exp.Query)
        scope = Scope(Context(self._catalog, self._dialect, parameters, service, raises))
        match node:
            case exp.Insert():
                insert = inserts.insert(node, sources.with_definitions(node, scope), keys)
                return inserts.replacing(insert, scope.context) if replaces else insert
            case exp.Update():
                return writes.update(node, sources.with_definitions(node, scope))
            case exp.Delete():
                return writes.delete(node, sources.with_definitions(node, scope))
            case _:
                return queries.query(node, scope)

    def _check_obstacles(self, statement: Statement, span: Span) -> None:
        if not self._catalog.obstacles:
            return
        written = statement_footprint(statement, self._catalog.tables).writes
        for obstacle in self._catalog.obstacles:
            columns = {column for table, column in written if table == obstacle.table}
            inserts_rows = EXISTENCE in columns and not isinstance(statement, Delete)
            if columns and (not obstacle.columns or inserts_rows or columns & obstacle.columns):
                message = f"the statement writes '{obstacle.table}', which has {obstacle.what} ({obstacle.span})"
                problem = SqlError("unsupported-table", message, "this is not modelled; docs/sql.md lists what is")
                raise UnreadableError(problem.at(span), self._unless_code_runs({table for table, _ in written}))

    def _might_write(self, words: Words) -> frozenset[str] | None:
        """What a statement that was not read might write, going by its words alone."""
        if not words or any(word.key == ";" for word in words[:-1]):
            return None
        head = list(takewhile(lambda word: word.key not in ("SET", "VALUES", "SELECT", "WHERE", "("), words))
        writing = words[0].key in _WRITES
        # The last word of an INSERT's head is its table, before the list of columns.
        rest = words[len(head) :] if writing else words
        if any(word.name and word.name not in _HARMLESS and after.key == "(" for word, after in pairwise(rest)):
            return None
        if not writing:
            return frozenset() if words[0].key in _QUERIES and not _hides_write(words) else None
        # After a derived table, a joined write may name more tables.
        joins_more = words[0].key in ("UPDATE", "DELETE") and bool(rest) and rest[0].key == "("
        names = {word.name for word in (words if joins_more else head)}
        if not names.isdisjoint(self._catalog.views) or any(word.key == "CASCADE" for word in words):
            return None
        return self._unless_code_runs({name for name, table in self._catalog.tables.items() if table.sql_name in names})

    def _unless_code_runs(self, tables: set[str]) -> frozenset[str] | None:
        """`tables`, or None if a write to them might set off a trigger, even by a cascade."""
        reached, pending = set(tables), list(tables)
        while pending:
            children = {child.name for child, _ in references_to(self._catalog.tables, pending.pop())} - reached
            reached |= children
            pending += children
        triggered = any(each.runs_code and each.table in reached for each in self._catalog.obstacles)
        return None if triggered else frozenset(tables)


def _hides_write(words: Words) -> bool:
    return any(
        word.key in ("INSERT", "DELETE", "MERGE", "INTO") or (word.key == "UPDATE" and before.key not in ("FOR", "KEY"))
        for before, word in pairwise(words)
    )


def _marks(words: Words) -> list[Word]:
    return [word for word in words if word.key == PARAMETER]


def _fragments(text: str, words: Words) -> tuple[str, ...]:
    cuts = [-1, *(mark.start for mark in _marks(words)), len(text)]
    return tuple(text[start + 1 : end] for start, end in pairwise(cuts))
