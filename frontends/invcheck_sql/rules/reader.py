"""The rule language: `[FOR table alias, ...] [WHERE condition THEN] condition`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from invcheck_ir.expr import TRUE, Expr, Moment, Output, Past, Source
from invcheck_ir.schema import Dialect, Schema
from invcheck_ir.source import InputError, Span
from invcheck_ir.system import Rule
from invcheck_ir.walk import aliases_in, find, outer_aliases
from invcheck_sql.catalog import Catalog, by_sql_name
from invcheck_sql.expressions import scalars
from invcheck_sql.expressions.scope import Context, Relation, Scope
from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.errors import SqlError, unknown
from invcheck_sql.syntax.tree import is_keyword, parse, too_complex
from invcheck_sql.syntax.words import Kind, Word, Words, beside_dot, outermost, split_words

_FORM = "a rule reads [FOR table alias, ...] [WHERE condition THEN] condition"
_CONDITION_STARTS = ("WHERE", "EXISTS", "NOT", "CASE")


def read_rule(
    text: str, span: Span, schema: Schema, dialect: Dialect, moments: frozenset[Moment] = frozenset(Moment)
) -> Rule:
    """`moments` says which of INITIAL and PREVIOUS the rule may use."""
    with _located(text, span):
        context = Context(Catalog(schema), dialect, in_rule=True)
        cursor = Cursor(_words(text))
        declared = list(_declared_ranges(cursor))
        where, condition = (parse(part, _quoting(dialect)) if part else None for part in _split(cursor.rest()))
        assert condition is not None
        aliases = {alias for _, _, alias in declared}
        mentioned = dict.fromkeys(each for part in (where, condition) if part for each in _named_tables(part))
        ranges, scope = [], Scope(context, moments=moments)
        for service, name, alias in (*declared, *((*each, "") for each in mentioned if each[1] not in aliases)):
            if not alias and name not in by_sql_name(schema):
                raise unknown("table", name, [*aliases, *by_sql_name(schema)])
            table = context.catalog.table(name, service)
            if service and service != table.service.lower():
                raise unknown("table", f"{service}.{name}", [f"{table.service}.{name}"])
            if alias or table.name not in context.aliases:
                ranges.append(Source(context.fresh_alias(alias or table.name), table.name))
                usual = table.name if by_sql_name(schema)[table.sql_name][1:] else table.sql_name
                scope = scope.including(Relation.of(table, alias or usual, ranges[-1].alias, context))
        tested = scalars.condition(where, scope) if where else TRUE
        rule = Rule(tuple(ranges), tested, scalars.condition(condition, scope), text, span)
        _check_keys(rule, schema)
        return rule


def read_condition(text: str, span: Span, variables: Mapping[str, Expr], dialect: Dialect) -> Expr:
    """A condition over `variables`, whose names may be paths such as `order.lines[0].price`."""
    with _located(text, span):
        words = list(_with_paths_joined(_words(text), variables))
        names = tuple(Output(_sql_name(name, variables), value) for name, value in variables.items())
        scope = Scope(Context(Catalog({}), dialect, in_rule=True), columns=names)
        node = parse(words, _quoting(dialect))
        if node.find(exp.Query):
            raise SqlError("invalid-assume", "this condition cannot have a subquery", "use only the inputs", "SELECT")
        for column in node.find_all(exp.Column):
            if column.name.lower() not in {each.name for each in names}:
                raise unknown("input", column.name, variables)
        return scalars.condition(node, scope)


def quote_name(name: str) -> str:
    """A table's or column's name as a rule must spell it."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and not is_keyword(name) and name.upper() not in _CONDITION_STARTS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


@contextmanager
def _located(text: str, span: Span) -> Iterator[None]:
    """Turn an error into bad input that points at its culprit, if `span` covers the text character by character."""
    try:
        yield
    except RecursionError:
        raise InputError(too_complex().at(span)) from None
    except SqlError as error:
        found = re.search(rf"(?<!\w){re.escape(error.culprit)}(?!\w)", text, re.IGNORECASE) if error.culprit else None
        if found and span.length == len(text):
            span = replace(span, column=span.column + found.start(), length=len(found[0]))
        raise InputError(error.at(span)) from None


def _words(text: str) -> Words:
    """A rule is spelled the same whatever the database."""
    words = split_words(text, Dialect.GENERIC)
    if not words:
        raise SqlError("rule-syntax", "the condition is empty", _FORM)
    return words


def _quoting(dialect: Dialect) -> Dialect:
    """In a rule, `||` joins texts on MySQL too."""
    return Dialect.GENERIC if dialect is Dialect.MYSQL else dialect


def _declared_ranges(cursor: Cursor) -> Iterator[tuple[str, str, str]]:
    """The service (or nothing), table and alias of each item after FOR."""
    more = cursor.take("FOR")
    while more:
        *qualifiers, name = cursor.qualified_name()
        cursor.take("AS")
        has_alias = cursor.peek().name and cursor.peek().key not in _CONDITION_STARTS and cursor.peek(1).key != "."
        yield "".join(qualifiers[-1:]), name, cursor.name() if has_alias else name
        more = cursor.take(",")


def _split(words: Words) -> tuple[Words, Words]:
    """The words after WHERE, and those of the condition."""
    then = next((at for at, word in outermost(words) if word.key == "THEN" and not beside_dot(words, at)), None)
    has_where = bool(words) and words[0].key == "WHERE"
    if has_where != (then is not None):
        present, absent = ("WHERE", "THEN") if has_where else ("THEN", "WHERE")
        raise SqlError("rule-syntax", f"the rule has {present} and no {absent}", _FORM, present)
    where, condition = ((), words) if then is None else (words[1:then], words[then + 1 :])
    if not condition or (has_where and not where):
        raise SqlError("rule-syntax", "a condition is missing from the rule", _FORM)
    return where, condition


def _named_tables(node: exp.Expr) -> Iterator[tuple[str, str]]:
    """The service (or nothing) and table of each column outside any subquery."""
    for each in node.dfs(prune=lambda part: isinstance(part, exp.Query)):
        if isinstance(each, exp.Column) and each.table:
            yield each.db.lower(), each.table.lower()


def _check_keys(rule: Rule, schema: Schema) -> None:
    tables = aliases_in(rule)
    for past in find(rule, Past):
        word = past.moment.value
        for alias in outer_aliases(past):
            if alias not in tables or not schema[tables[alias]].primary_key:
                message = f"{word} matches rows by primary key, and '{tables.get(alias, alias)}' has none"
                raise SqlError("no-primary-key", message, f"add one, or put a whole subquery inside {word}", word)


def _sql_name(name: str, variables: Mapping[str, Expr]) -> str:
    """SQL's names ignore case and Java's do not, so inputs that differ only in case are numbered."""
    twins = [each for each in variables if each.lower() == name.lower()]
    return f"{name.lower()}#{twins.index(name)}" if len(twins) > 1 and name in twins else name.lower()


def _with_paths_joined(words: Words, variables: Mapping[str, Expr]) -> Iterator[Word]:
    """Make one quoted name of each input, be it a path or a keyword of SQL."""
    cursor, known = Cursor(words), {name.lower() for name in variables}
    while not cursor.done:
        first = cursor.next()
        path = first.text
        while first.name:
            if cursor.peek().key == "." and cursor.peek(1).name:
                path += cursor.next().text + cursor.next().text
            elif (cursor.peek().key, cursor.peek(2).key) == ("[", "]"):
                path += cursor.next().text + cursor.next().text + cursor.next().text
            else:
                break
        is_input = first.name and (path in variables or (path.lower() in known and first.key not in ("END", "IN")))
        if path != first.text or (is_input and cursor.peek().key != "("):
            yield replace(first, kind=Kind.QUOTED, text=_sql_name(path, variables) if is_input else path)
        else:
            yield first
