"""What every adapter is made of: reading and writing an entry outside SQL, taking a lock, and losing a reply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from invcheck_ir import build, entries
from invcheck_ir.expr import FALSE, TRUE, Apply, Const, Expr, Op, Var
from invcheck_ir.program import Key, Origin, Touch
from invcheck_ir.system import Fault
from invcheck_ir.values import Type
from invcheck_java.interpreter.state.machine import Machine


@dataclass(frozen=True)
class Entry:
    store: str
    key: Key
    member: Key = ()


def key_parts(m: Machine, *texts: Expr) -> Key:
    """The key that these terms spell together, with each concatenation taken apart again."""
    return entries.key_of(part for text in texts for part in _parts(m, text))


def _parts(m: Machine, text: Expr) -> Iterator[Expr]:
    match m.terms.definition(text):
        case Apply(Op.CONCAT, operands):
            for operand in operands:
                yield from _parts(m, operand)
        case Apply(Op.CAST, (operand,), Type.TEXT) | Apply(Op.COALESCE, (operand, Const("null"))):
            yield from _parts(m, operand)
        case Apply(Op.IF, (_, Const("null"), operand) | (_, operand, Const("null"))):  # A key spells NULL so too.
            yield from _parts(m, operand)
        case _:
            yield text


def draft(m: Machine, entry: Entry, label: str, *reads: tuple[str, Type]) -> Touch:
    """An instruction that only reads, to be completed and handed to `emit`."""
    name = f"entry{next(m.serial)}"
    return Touch(name, m.guard, entry.store, entry.key, label, m.span, reads, member=entry.member)


def emit(m: Machine, touch: Touch) -> Touch:
    if not m.setting_up:  # What start-up code does to a store is over before any request.
        m.terms.body.append(touch)
    return touch


def is_unset(touch: Touch, field: tuple[str, Type]) -> Expr:
    """A condition for use inside the instruction itself, where no `Let` can come first."""
    return build.apply(Op.IS_NULL, touch.found(*field))


def shared(m: Machine, term: Expr) -> Expr:
    """An expression from inside an instruction, as a term that the code after it can use."""
    if not isinstance(term, Apply):
        return term
    operands = [shared(m, operand) for operand in term.operands]
    if term.op is Op.CAST:
        return m.terms.cast(operands[0], term.type)
    if term.op is Op.IF:
        return m.terms.if_(*operands)
    junctions = {Op.AND: m.terms.and_, Op.OR: m.terms.or_}
    return junctions[term.op](*operands) if term.op in junctions else m.terms.apply(term.op, *operands)


def read(m: Machine, entry: Entry, label: str, *fields: tuple[str, Type]) -> list[Var]:
    """The values of some fields, each NULL unless it has been written."""
    touch = emit(m, draft(m, entry, label, *fields))
    return [touch.found(*each) for each in fields]


def write(m: Machine, entry: Entry, label: str, /, **fields: Expr) -> None:
    """Replace the whole entry. Reports leave out the fields whose names start with an underscore."""
    emit(m, replace(draft(m, entry, label), writes=TRUE, fields=tuple(fields.items())))


def instance_of(m: Machine) -> Expr:
    """Which of the service's processes runs this request or message."""
    label = "the instance that serves it"
    return m.local(("instance", m.service), lambda: m.choose(Type.INT, Origin.RANDOM, label, TRUE))


def holder_of(m: Machine) -> Expr:
    """A name for the running thread, which no other has."""
    return m.local("lock holder", lambda: m.choose(Type.TEXT, Origin.FRESH, entries.HOLDER[0], TRUE))


def lock(m: Machine, entry: Entry, label: str, waits: bool = True, leased: bool = False) -> Expr:
    """Take a reentrant lock, and return whether that worked. One that does not wait fails while another holds it."""
    holder = holder_of(m)
    touch = emit(m, replace(entries.acquiring(draft(m, entry, label), holder, waits), leased=leased))
    return TRUE if waits else shared(m, touch.writes)


def unlock(m: Machine, entry: Entry, label: str) -> Expr:
    """Give up one hold on a lock, and return whether the thread had one."""
    holder = holder_of(m)
    return shared(m, emit(m, entries.releasing(draft(m, entry, label), holder)).writes)


def times_out(m: Machine, label: str) -> Expr:
    """Whether this is where the run's one fault happens: the reply that `label` names is lost or late."""
    if Fault.TIMEOUT not in m.settings.faults:
        return FALSE
    earlier: list[Expr] = m.local("lost replies", list)
    first = m.terms.not_(m.terms.or_(*earlier))
    if not m.terms.possible(m.guard, first):
        return FALSE
    choice = m.choose(Type.BOOL, Origin.TIMEOUT, label, m.terms.and_(m.guard, first))
    lost = m.terms.and_(m.guard, first, choice)
    earlier.append(lost)
    return lost
