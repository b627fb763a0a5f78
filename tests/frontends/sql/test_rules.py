import pytest

from invcheck_ir.expr import Moment, Var
from invcheck_ir.schema import Dialect
from invcheck_ir.show import show
from invcheck_ir.source import InputError, Span
from invcheck_ir.values import Type
from invcheck_sql import read_condition, read_rule, read_schema, rule_warnings

DDL = """CREATE TABLE account (id INT PRIMARY KEY, balance INT NOT NULL, tier TEXT);
CREATE TABLE entry (account_id INT NOT NULL, amount INT NOT NULL);
CREATE TABLE "order" (id INT PRIMARY KEY, "end" DATE);"""
SCHEMA = read_schema({"a.sql": DDL}, Dialect.GENERIC).tables
SUM = "(SELECT SUM(e.amount) FROM entry e WHERE e.account_id = account.id)"


def rule(text, **options):
    return read_rule(text, Span("m.json", 1, 10, len(text)), SCHEMA, Dialect.GENERIC, **options)


@pytest.mark.parametrize(
    ("text", "ranges", "where", "condition"),
    [
        ("Account.Balance == 0", "account", "TRUE", "account.balance = 0"),
        ("for account a, account AS b where a.id <> b.id then FALSE", "a b", "a.id <> b.id", "FALSE"),
        ("FOR account a (a.id > 0)", "a", "TRUE", "a.id > 0"),
        ("FOR account a a.id > entry.amount", "a entry", "TRUE", "a.id > entry.amount"),
        ("FOR account WHERE id > 1 THEN balance > 0", "account", "account.id > 1", "account.balance > 0"),
        ("order.end > '2024-01-01'", "order", "TRUE", "order.end > '2024-01-01'"),
        (f"account.balance = INITIAL({SUM})", "account", "TRUE", f"account.balance = INITIAL({SUM})"),
        ("(SELECT COUNT(*) FROM entry) < 3", "", "TRUE", "(SELECT COUNT(*) FROM entry) < 3"),
        ("account.id / 0 > 0", "account", "TRUE", "NULL > 0"),
        (
            "WHERE CASE WHEN account.id > 0 THEN TRUE END THEN PREVIOUS(account.id) > 0",
            "account",
            "CASE WHEN account.id > 0 THEN TRUE ELSE NULL END",
            "PREVIOUS(account.id) > 0",
        ),
    ],
)
def test_rules(text, ranges, where, condition):
    read = rule(text)
    assert [source.alias for source in read.ranges] == ranges.split()
    assert show(read.where) == where
    assert show(read.condition) == condition.replace("NULL > 0", "NULL")


@pytest.mark.parametrize(
    ("text", "culprit", "said"),
    [
        ("account.balanse > 0", "balanse", "did you mean 'balance'?"),
        ("acount.balance > 0", "acount", "did you mean 'account'?"),
        ("balance > 0", "balance", "did you mean 'account.balance'?"),
        (f"{SUM} > 0", "account", "add FOR"),
        ("WHERE account.id > 0", "WHERE", "no THEN"),
        ("SUM(entry.amount) > 0", "SUM", "subquery of its own"),
        ("entry.amount = INITIAL(entry.amount)", "INITIAL", "primary key"),
        ("account.id = INITIAL(INITIAL(account.id))", "INITIAL", "inside the other"),
        ("account.id = PREVIOUS(account.id)", "PREVIOUS", "absolute"),
        ("order.end < NOW()", "NOW", "clock"),
        ("account.tier > 3", "account.tier > 3", "is text"),
        ("", "", "empty"),
    ],
)
def test_mistakes(text, culprit, said):
    with pytest.raises(InputError) as caught:
        rule(text, moments=frozenset({Moment.INITIAL}))
    (problem,) = caught.value.problems
    assert said in f"{problem.message} {problem.hint}"
    assert text[problem.span.column - 10 :][: problem.span.length] == culprit


@pytest.mark.parametrize(
    ("doubtful", "code", "mended"),
    [
        ("account.tier = 'a'", "null-rule", "COALESCE(account.tier, '') = 'a'"),
        (f"account.balance = {SUM}", "null-rule", f"account.balance = COALESCE({SUM}, 0)"),
        (
            "account.balance > (SELECT e.amount FROM entry e WHERE e.account_id = account.id)",
            "several-rows",
            "entry.amount < (SELECT a.balance FROM account a WHERE entry.account_id = a.id)",
        ),
    ],
)
def test_warnings(doubtful, code, mended):
    assert [each.code for each in rule_warnings([rule(doubtful)], SCHEMA)] == [code]
    assert not list(rule_warnings([rule(mended)], SCHEMA))


def test_conditions_over_inputs():
    variables = {name: Var(name, Type.INT) for name in ("from", "n", "N", "order.lines[0].unitPrice", "ids.length")}
    text = "from > 0 AND N > n AND order.lines[0].unitPrice = ids.length"
    assert show(read_condition(text, Span("m.json"), variables, Dialect.GENERIC)) == text
    with pytest.raises(InputError) as caught:
        read_condition("ids.size > 0", Span("m.json"), variables, Dialect.GENERIC)
    assert caught.value.problems[0].code == "unknown-input"
