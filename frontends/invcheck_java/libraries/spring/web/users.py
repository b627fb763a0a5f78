"""The logged-in user exists.

However the code gets hold of the user, the values that describe it are the columns of one row of the table of users,
as that is when the request arrives. So a request that uses any of them starts with a query for that row, and the runs
that find none are left out. A request that may itself insert a user is left alone: its caller may be new.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from invcheck_ir import build
from invcheck_ir.expr import TRUE, Apply, ColumnRef, Expr, Op, Output, Parameter, Select, Source, Var
from invcheck_ir.program import Assume, Choose, End, Execute, Functionality, executions
from invcheck_ir.schema import Column, Table
from invcheck_ir.source import Diagnostic
from invcheck_ir.statements import Insert, Sql
from invcheck_ir.values import Type
from invcheck_ir.walk import aliases_in, find
from invcheck_java.entries.entry import request_of
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.spring.context.application import application
from invcheck_java.syntax import tree

_USER_WORDS = re.compile(r"(?i)user|member|login|auth|principal|account|customer|admin|employee|\buid\b")
_USER_TABLES = re.compile(r"(^|_)(user|member)s?$")
_PASSWORDS = re.compile(r"passw|pwd")
_LOGIN_NAMES = ("username", "login", "loginname", "email")
_CONNECTION = 9  # One that neither the code's own connections nor Spring's have.


def remember(m: Machine, label: str) -> None:
    """Learn that the inputs or unknowns at and below a label describe the user."""
    request_of(m).users.append(label)


def remember_if_named(m: Machine, label: str, more: str = "") -> None:
    """The same for an attribute or a thread's variable, if its name or `more` says that it is about a user."""
    if _USER_WORDS.search(f"{label} {more}"):
        remember(m, label)


def with_existing_user(m: Machine, functionality: Functionality) -> Functionality:
    """The functionality with the query for its user in front."""
    described = dict(_described(request_of(m).users, functionality))
    table = _table_of_users(m, functionality, described) if described else None
    inserts = (each.sql.statement for each in executions(functionality.body))
    if table is None or any(isinstance(each, Insert) and each.table == table.name for each in inserts):
        return functionality
    matched = {
        each: column for each, name in described.items() if (column := _column(m, functionality, table, each, name))
    }
    if not matched:
        return functionality
    query = _query(table, matched, functionality)
    choices = tuple(each for each in functionality.body if isinstance(each, Choose) and each.target in matched)
    found = Assume(build.apply(Op.GT, query.count, build.const(0)), query.span)
    rest = (each for each in functionality.body if not (isinstance(each, Choose) and each.target in matched))
    message = f"the logged-in user is taken to be a row of {table.sql_name} when the request arrives"
    note = Diagnostic(
        "current-user", message, query.span, "a user who was deleted or changed since logging in is left out"
    )
    body = (*choices, query, End(TRUE, True, query.span, _CONNECTION), found, *rest)
    return replace(functionality, body=body, assumptions=(*functionality.assumptions, note))


def _described(labels: Sequence[str], functionality: Functionality) -> Iterator[tuple[Var, str]]:
    """Each variable of the user that the body uses, with the property that it is, in lower case."""
    if not labels:
        return
    used = set(find(functionality.body, Var))
    named = [(each.variable, each.variable.name) for each in functionality.inputs if each.variable in used]
    named += (
        (each.target, each.label) for each in functionality.body if isinstance(each, Choose) and each.guard == TRUE
    )
    for variable, name in named:
        for label in labels:
            if name == label:
                yield variable, "id" if variable.type is Type.INT or name.lower().endswith("id") else "name"
            elif name.startswith(f"{label}."):
                *holders, last = name.removeprefix(f"{label}.").split(".")
                if all(map(_USER_WORDS.match, holders)):
                    yield variable, "own name" if last == "name" and "principal" in holders else last.lower()


def _plain(name: str) -> str:
    return name.replace("_", "")


def _table_of_users(m: Machine, functionality: Functionality, described: dict[Var, str]) -> Table | None:
    """The one table of the service that has passwords or is named for users. Of several, the one that fits best."""
    services = m.environment.classes.services_of(functionality.span.path)
    own = [each for each in m.environment.schema.values() if None in services or each.service in services]
    secured = [each for each in own if any(_PASSWORDS.search(column.name) for column in each.columns)]
    candidates = secured or [each for each in own if _USER_TABLES.search(each.sql_name)]

    def fit(table: Table) -> tuple[int, bool]:
        shared = sum(_plain(column.name) in described.values() for column in table.columns)
        return shared, bool(re.fullmatch(r"(\w{1,3}_)?users?", table.sql_name))

    best = [each for each in candidates if fit(each) == max(map(fit, candidates))]
    return best[0] if len(best) == 1 else None


def _column(m: Machine, functionality: Functionality, table: Table, variable: Var, name: str) -> Column | None:
    """A value that is never null is matched with a column that may be only if that identifies the user."""
    columns = {_plain(each.name): each for each in table.columns if each.type is variable.type}
    if name in ("id", "userid", "uid") and len(table.primary_key) == 1:
        return columns.get(name) or columns.get(_plain(table.primary_key[0]))
    if name == "name":
        wanted = (*_looked_up_by(functionality, table, variable), *_login_names(m, functionality))
        return next((columns[each] for each in wanted if each in columns), None)
    column = columns.get(name.removeprefix("own "))
    return column if column and (not column.nullable or name in _LOGIN_NAMES) else None


def _looked_up_by(functionality: Functionality, table: Table, variable: Var) -> Iterator[str]:
    """The columns of the table that the request itself compares with a variable."""
    for execute in executions(functionality.body):
        aliases = aliases_in(execute.sql.statement)
        for comparison in find(execute.sql.statement, Apply):
            match comparison:
                case Apply(Op.EQ, (ColumnRef(alias, column), Parameter(index))):
                    if aliases.get(alias) == table.name and execute.arguments[index] == variable:
                        yield _plain(column)


def _login_names(m: Machine, functionality: Functionality) -> Iterator[str]:
    """The columns by which the application's `UserDetailsService` may find a user."""
    classes = m.environment.classes
    for cls in application(classes, classes.service_of(functionality.span.path)).mentioning("UserDetailsService"):
        for call in tree.find(cls.declaration, tree.Invoke):
            if finder := re.search(r"By([A-Z][a-z]+(?:[nN]ame)?)", call.name):
                yield finder[1].lower()
        yield from _LOGIN_NAMES


def _query(table: Table, matched: dict[Var, Column], functionality: Functionality) -> Execute:
    cells = [ColumnRef("me", column.name, column.type) for column in matched.values()]
    tests: list[Expr] = [build.apply(Op.EQ, cell, Parameter(index, cell.type)) for index, cell in enumerate(cells)]
    select = Select(
        (Output("found", build.const(1)),), (Source("me", table.name),), build.and_(*tests), limit=build.const(1)
    )
    first, *others = (f"{cell.column} = " for cell in cells)
    fragments = (f"SELECT 1 FROM {table.sql_name} me WHERE {first}", *(f" AND {each}" for each in others), " LIMIT 1")
    return Execute("user", TRUE, Sql(select, fragments), tuple(matched), 1, functionality.span, _CONNECTION)
