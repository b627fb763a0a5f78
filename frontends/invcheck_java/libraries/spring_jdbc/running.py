"""Turns a script into JDBC statements in Spring's current transaction."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, pairwise

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Cell, Value
from invcheck_java.libraries.jdbc.statements import Statement
from invcheck_java.libraries.jdk.strings import concat
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring_jdbc.merging import everything, merged
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Flat, Missing, Script, Spliced, cut, plain, spell, tokens
from invcheck_java.limits import MOST_SPELLINGS

_MOST_KEPT_APART = 2  # Up to so many spellings stay as the application writes them.
_MOST_THAT_LOCK = 32  # A test that is made conditional uses no index, and on MySQL it would then lock more rows.


def prepared(m: Machine, text: Expr, values: Sequence[Value] = (), keys: Sequence[str] | None = None) -> Statement:
    statement = Statement(transactions.connection(m), text, keys)
    statement.parameters = {index: Cell(value) for index, value in enumerate(values, 1)}
    return statement


def each_statement(m: Machine, script: Script, keys: Sequence[str] | None, use: Callable[[Statement], Value]) -> Value:
    """Run an action on whichever statement a script comes to."""
    found = _spellings(m, script, _MOST_KEPT_APART)
    if len(found) > _MOST_KEPT_APART:
        keys_used = {word.key for word in tokens(m, found[0][1])}
        most = _MOST_KEPT_APART if keys_used.isdisjoint(("UPDATE", "DELETE", "SHARE")) else _MOST_THAT_LOCK
        found = _spellings(m, merged(m, script, tests=False), most)
        if len(found) > most:
            found = _spellings(m, merged(m, script, tests=True), MOST_SPELLINGS)
    if len(found) > MOST_SPELLINGS:
        statement = prepared(m, const(plain(tuple(everything(script)))), (), keys)
        message = f"this SQL has more than {MOST_SPELLINGS} possible texts"
        statement.unread = Diagnostic("dynamic-sql", message, m.span, "docs/sql.md lists the SQL that is read")
        return use(statement)

    def run_all(flat: Flat) -> Value:
        results = [run(each) for each in _separated(m, flat)]
        return results[0]  # That is what the drivers give.

    def run(flat: Flat) -> Value:
        values = [each.value for each in flat if isinstance(each, Bound)]
        if Missing() in flat and _is_malformed(m, plain(flat)):
            m.fail("BadSqlGrammarException")
        line = _on_one_line(m, flat)
        if any(isinstance(each, Spliced) for each in line):
            text = concat(m, *(each.text if isinstance(each, Spliced) else const(plain((each,))) for each in line))
            return use(prepared(m, text, values, keys))
        return use(prepared(m, const(plain(line)), values, keys))

    return m.branch((when, partial(run_all, flat)) for when, flat in found)


def _spellings(m: Machine, script: Script, most: int) -> list[tuple[Expr, Flat]]:
    """All of them, or one more than `most`."""
    return list(islice(spell(m, script, TRUE), most + 1))


def _separated(m: Machine, flat: Flat) -> list[Flat]:
    """The statements between its semicolons, as a `<foreach>` around an UPDATE makes them."""
    ends = [word.end for word in tokens(m, flat) if word.key == ";"]
    parts = (cut(flat, start, end - 1) for start, end in pairwise([0, *ends, len(plain(flat)) + 1]))
    return [each for each in parts if tokens(m, each)] or [flat]


def _on_one_line(m: Machine, flat: Flat) -> Flat:
    """Without its comments, and with one space wherever it had any."""
    runs: list[list[int]] = []
    for word in tokens(m, flat):
        if runs and runs[-1][1] == word.start:
            runs[-1][1] = word.end
        else:
            runs.append([word.start, word.end])
    text = plain(flat)
    if not any(isinstance(each, Spliced) for each in flat):
        return (" ".join(text[start:end] for start, end in runs) or text,)
    return tuple(part for start, end in runs for part in (" ", *cut(flat, start, end)))[1:] or flat


def _is_malformed(m: Machine, text: str) -> bool:
    reader = m.environment.reader
    try:
        reader.prepare(text, [None] * reader.count_parameters(text), m.span, service=m.service)
    except UnreadableError as error:
        return error.problem.code in ("sql-syntax", "invalid-sql") or reader.might_write(text) != frozenset()
    return False
