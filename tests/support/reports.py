"""A small report built by hand, so that tests of its rendering do not depend on the values that a solver picks."""

from dataclasses import replace

from invcheck.explain.causes import stories_of
from invcheck.results import Cause, Report, Verdict, Violation
from invcheck_ir.expr import TRUE, Apply, ColumnRef, Const, Op, Source, Var
from invcheck_ir.program import Functionality, Input, Isolation
from invcheck_ir.schema import Column, Dialect, Table
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.system import Invariant, Kind, Rule, Service, System
from invcheck_ir.trace import Breach, Change, Conditions, Edge, Event, Outcome, Shown, Step, Trace
from invcheck_ir.values import Type, show_value
from invcheck_ir.witness import Request, Thread

HOSTILE = "</script><b>\"q\" 'q' &lt; &x; {a|b} \\N \\ ../ `` ``` [l](u) ]]> -->\x1b[31m\x07\x00\u202e\n名前"


def oversold(text=""):
    """Two orders both see the last item. `text` is added to every name and string that a user could choose."""
    table, path, service, level = f"stock{text}", f"Shop{text}.java", f"store{text}", Isolation.READ_COMMITTED
    label, item = f"label{text}", f"item{text}"
    columns = (Column("id", Type.INT), Column("qty", Type.INT), Column(label, Type.TEXT))
    condition = Apply(Op.GE, (ColumnRef(table, "qty", Type.INT), Const(0, Type.INT)), Type.BOOL)
    rule = Rule((Source(table, table),), TRUE, condition, f"{table}.qty >= 0", Span("invcheck.json", 3))
    invariant = Invariant(f"no-oversell{text}", Kind.ABSOLUTE, rule, f"We sell only what we have.{text}")
    system = System(
        {table: Table(table, columns, Span("schema.sql", 1), ("id",), service=service)},
        {service: Service(service, level, {f"Stock{text}": (table,)})},
        (invariant,),
        dialect=Dialect.POSTGRES,
    )
    inputs = (Input(Var(item, Type.INT), (item,)), Input(Var("note", Type.TEXT), ("note",)))
    order = Functionality(f"order{text}", f"order{text}", inputs, (), Span(path, 1))
    one, none, owed = ({"id": 7, "qty": qty, label: f"tea{text}"} for qty in (1, 0, -1))
    found = ((Shown("qty", 1, Type.INT),),)
    select = Event(Span(path, 2, 4), f"SELECT qty FROM {table} WHERE id = 7", (table,), False, 1, found)
    update = Event(Span(path, 3, 4), f"UPDATE {table} SET qty = qty - 1 WHERE id = 7", (table,), True)
    first, second = (replace(update, count=1, changes=(Change(table, *rows),)) for rows in ((one, none), (none, owed)))

    def step(request, events, outcome):
        span = events[0].span if events else Span(path, 4)
        return Step(Thread(request), order.handler, service, level, request, span, events, outcome)

    trace = Trace(
        {table: (one,)},
        (Request(order, {item: 7, "note": text}),) * 2,
        (
            step(0, (select, first), Outcome.OPEN),
            step(1, (select, replace(update, waits_for=Thread(0))), Outcome.WAITING),
            step(0, (), Outcome.COMMITTED),
            step(1, (second,), Outcome.COMMITTED),
        ),
        (Edge((0, 1), (1, 0), False, first.changes[0]), Edge((0, 1), (3, 0), True, first.changes[0])),
        {table: (owed,)},
        Breach(((table, table, owed),), (Shown(f"{table}.qty", -1, Type.INT),)),
        "SQLite",
    )
    conditions = Conditions(
        (f"{item} of request 1 = {item} of request 2 = {table}#1.id", f"{table}#1.qty = 1"),
        frozenset({(0, "note"), (1, "note")}),
        frozenset({(table, 0, label)}),
        f"{table}.qty <> 1 OR {table}.{label} = {show_value(text, Type.TEXT)}",
    )
    violation = Violation(f"oversell{text}-1", Cause.INTERLEAVING, trace, conditions, True, Isolation.REPEATABLE_READ)
    source = f"void order(int item) {{\n    int qty = read(item); // {text!r}\n    if (qty > 0) take(item);\n}}\n"
    assumed = Diagnostic("unknown-call", f"audit(){text} changes no table", Span(path, 1), f"declare it{text}")
    return Report(system, (order,), (Verdict(invariant, (violation,)),), (), (assumed,), {path: source})


def story_of(report):
    return stories_of(report)[0]


def with_violation(report, **changes):
    verdict = report.verdicts[0]
    return replace(report, verdicts=(replace(verdict, violations=(replace(verdict.violations[0], **changes),)),))


def with_trace(report, **changes):
    return with_violation(report, trace=replace(report.verdicts[0].violations[0].trace, **changes))


def repeated(report, count):
    """The same violation of `count` invariants."""
    verdict = report.verdicts[0]
    copies = (
        Verdict(replace(verdict.invariant, name=f"rule-{n}"), (replace(verdict.violations[0], id=f"rule-{n}-id"),))
        for n in range(count)
    )
    return replace(report, verdicts=tuple(copies))
