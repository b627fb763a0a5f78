"""Entries of stores outside SQL: which keys can meet, and how a lock is made of one.

A key is text, but it is kept as the parts that the code joins. Most keys are a constant prefix and an id, so two of
them can be told apart, or compared part by part, with no reasoning about characters.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from invcheck_ir.build import and_, apply, cast, const, if_, not_, null, or_
from invcheck_ir.expr import FALSE, Apply, Const, Expr, Op
from invcheck_ir.memo import remembered
from invcheck_ir.program import Functionality, Key, Touch, touches
from invcheck_ir.values import Type

HOLDER = "holder", Type.TEXT  # The fields of a lock: who has it, and how many times over.
HOLDS = "holds", Type.INT


def key_of(parts: Iterable[Expr]) -> Key:
    """The key that these parts spell. Constant text then alternates with single values."""
    key: list[Expr] = []
    for part in parts:
        if part == const(""):
            continue
        if key and isinstance(key[-1], Const) == isinstance(part, Const):
            key[-1] = key_text((key[-1], part))
        else:
            key.append(key_text((part,)) if isinstance(part, Const) else part)
    return tuple(key)


def pieces_of(text: Expr) -> tuple[Expr, ...]:
    """What one step of spelling a key has put together or converted; empty if the expression is no such step."""
    match text:
        case Apply(Op.CONCAT, operands):
            return operands
        case Apply(Op.CAST, (operand,), Type.TEXT) | Apply(Op.COALESCE, (operand, Const("null"))):
            return (operand,)
        case Apply(Op.IF, (_, Const("null"), operand) | (_, operand, Const("null"))):
            return (operand,)
        case _:
            return ()


def key_text(key: Key) -> Expr:
    """The key as one text, in which NULL is spelt as Java spells it."""
    texts = [apply(Op.COALESCE, cast(part, Type.TEXT), const("null")) for part in key]
    return reduce(lambda left, right: apply(Op.CONCAT, left, right), texts) if texts else const("")


def are_alike(one: Key, other: Key) -> bool:
    """Whether two keys have the same constants in the same places, and so are equal if their other parts are."""
    return [_shape(part) for part in one] == [_shape(part) for part in other]


def can_be_equal(one: Key, other: Key) -> bool:
    """False if the constants at either end show that two keys differ."""
    if all(isinstance(part, Const) for part in (*one, *other)):
        return key_text(one) == key_text(other)
    return _start_alike(one, other, 1) and _start_alike(one, other, -1)


def can_see(reader: Touch, writer: Touch) -> bool:
    """Whether what one instruction finds can be what another has written."""
    if reader.store != writer.store or not reader.reads or writer.writes == FALSE:
        return False
    members = writer.sweeps or (
        bool(reader.member) == bool(writer.member) and can_be_equal(reader.member, writer.member)
    )
    return members and can_be_equal(reader.key, writer.key)


@remembered
def shares_entries(reader: Functionality, writer: Functionality) -> bool:
    """Whether a request can find an entry that another request has written."""
    written = list(touches(writer.body))
    return any(can_see(read, write) for read in touches(reader.body) for write in written)


def acquiring(touch: Touch, holder: Expr, waits: bool) -> Touch:
    """Make a bare `Touch` take a reentrant lock. Its `writes` then says whether it got it."""
    free = or_(apply(Op.IS_NULL, touch.found(*HOLDER)), is_held_by(touch, holder))
    holds = apply(Op.ADD, apply(Op.COALESCE, touch.found(*HOLDS), const(0)), const(1))
    taking = replace(touch, reads=(HOLDER, HOLDS), writes=free, fields=((HOLDER[0], holder), (HOLDS[0], holds)))
    return replace(taking, owned=True, awaits=free if waits else touch.awaits)


def releasing(touch: Touch, holder: Expr) -> Touch:
    """Make a bare `Touch` give up one hold on a lock. Its `writes` then says whether it had one."""
    holds = touch.found(*HOLDS)
    keeps = and_(not_(apply(Op.IS_NULL, holds)), apply(Op.GT, holds, const(1)))
    fields = (
        (HOLDER[0], if_(keeps, holder, null(Type.TEXT))),
        (HOLDS[0], if_(keeps, apply(Op.SUB, holds, const(1)), null(Type.INT))),
    )
    return replace(touch, reads=(HOLDER, HOLDS), writes=is_held_by(touch, holder), fields=fields, owned=True)


def is_held_by(touch: Touch, holder: Expr) -> Expr:
    return apply(Op.SAME, touch.found(*HOLDER), holder)


def _shape(part: Expr) -> Const | Type:
    return part if isinstance(part, Const) else part.type


def _start_alike(one: Key, other: Key, direction: int) -> bool:
    """Whether two keys can agree at their start, or with -1 at their end."""
    (short, after), (long, _) = sorted(
        (_end(key[::direction], direction) for key in (one, other)), key=lambda e: len(e[0])
    )
    if not long.startswith(short):
        return False
    if long == short:
        return True
    following = long[len(short)]
    return after is not None and (after is not Type.INT or following.isdigit() or following == "-")


def _end(parts: Key, direction: int) -> tuple[str, Type | None]:
    """The constant text that the parts start with, and the type of what follows it."""
    text = ""
    for part in parts:
        if not isinstance(part, Const):
            return text, part.type
        text += str(part.value)[::direction]
    return text, None
