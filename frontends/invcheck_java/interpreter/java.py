"""What a library's model can ask of the interpreter, beside the paths and state that the `Machine` itself keeps.

Each function takes the machine first: `java.invoke(m, receiver, "size")`.
"""

from invcheck_java.interpreter.calls import (
    call_method,
    construct,
    declare,
    invoke,
    invoke_static,
    note_lock,
    where_written,
)
from invcheck_java.interpreter.conversions import as_condition, as_scalar, class_object, coerce, is_a, require
from invcheck_java.interpreter.expressions import evaluate
from invcheck_java.interpreter.objects import (
    component_of,
    enum_named,
    field_cell,
    first_time,
    initialize,
    inject,
    provide,
    set_up,
)
from invcheck_java.interpreter.operations import apply, entries_of, equal, iterate, satisfies, text_of
from invcheck_java.interpreter.shortcuts import hands_over_work
from invcheck_java.interpreter.state.emit import complete, end_transaction, finish, release, run_sql, send
from invcheck_java.interpreter.state.loops import measure, new_round, pass_over, size_bound, visit_entries

__all__ = [
    "apply",
    "as_condition",
    "as_scalar",
    "call_method",
    "class_object",
    "coerce",
    "complete",
    "component_of",
    "construct",
    "declare",
    "end_transaction",
    "entries_of",
    "enum_named",
    "equal",
    "evaluate",
    "field_cell",
    "finish",
    "first_time",
    "hands_over_work",
    "initialize",
    "inject",
    "invoke",
    "invoke_static",
    "is_a",
    "iterate",
    "measure",
    "new_round",
    "note_lock",
    "pass_over",
    "provide",
    "release",
    "require",
    "run_sql",
    "satisfies",
    "send",
    "set_up",
    "size_bound",
    "text_of",
    "visit_entries",
    "where_written",
]
