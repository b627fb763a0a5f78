"""The collections of loaded entities, which read their elements when those are first needed.

Two records may be of one row, and then their collections are one object. Each still has its own list of elements. The
two agree because they merge the same reads, and because each takes over the other's changes before it is used.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Entries, Instance, Object, Single, Slot, Value, boxed
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jpa.contents import Watch
from invcheck_java.libraries.jpa.context import loading, paths
from invcheck_java.libraries.jpa.context.session import (
    Handle,
    Member,
    Record,
    Session,
    about,
    is_same,
    mark_changed,
    records_of,
    set_flag,
)
from invcheck_java.libraries.jpa.metamodel.mapping import Embedded, Linked


@dataclass(frozen=True)
class Link:
    """An element of an association."""

    present: Expr
    value: Value
    terms: tuple[Expr, ...]  # The entity's key, or the columns of a value.


class LazyCollection(Collection):
    def __init__(
        self,
        session: Session,
        record: Record,
        attribute: Linked,
        element_of: Callable[[Member], Value],
        topic: Hashable,
    ) -> None:
        super().__init__("LinkedHashSet" if attribute.container == "Set" else "ArrayList")
        self.session, self.record, self.attribute = session, record, attribute
        self._element_of, self._topic = element_of, topic
        self.loaded = Slot[Expr](FALSE)  # Where it has the elements of the database.
        self.links = Slot[tuple[Link, ...]](())  # The elements that the database has.
        self.watch = Watch()  # On elements that are embedded values.
        self._edited = Slot[Expr](FALSE)  # Where it has been changed or written.
        self._edits_seen = Slot(0)
        self._ensured = Slot(frozenset[Expr]())

    @property
    def held(self) -> Slot[Entries]:
        self.load()
        return self.so_far

    @held.setter
    def held(self, held: Slot[Entries]) -> None:
        self.so_far = held

    def parts(self) -> Iterable[Value]:
        return (element for _, element in self.so_far.content)

    def is_same(self, m: Machine, other: Single) -> Expr:
        if isinstance(other, LazyCollection) and other.session is self.session and other._topic == self._topic:
            return is_same(self.session, self.record, other.record)
        return FALSE

    def add(self, m: Machine, element: Value) -> Expr:
        """The inverse side of a list is not loaded for this. That of a set is, but cannot hold an unsaved object."""
        is_set = self.attribute.container == "Set"
        if self.attribute.owned or (is_set and not self._is_unsaved(element)):
            return super().add(m, element)
        self.catch_up()
        new = m.terms.not_(is_among(m, element, self.so_far.content)) if is_set else TRUE
        if not self.attribute.eager:
            unloaded = self._load_members if is_set else self._require_open
            paths.when(m, m.terms.not_(self.loaded.content), unloaded)
        m.store(self.so_far, (*self.so_far.content, (m.terms.and_(m.guard, new), boxed(element))))
        self.note_edit()
        return new

    def _require_open(self) -> None:
        """Unless a fetch join has read its elements, it needs its context."""
        m = self.session.m
        paths.when(m, m.terms.not_(self._is_read()), partial(loading.require_open, self.session, self.record))

    def _is_read(self) -> Expr:
        read = about(self.session, self.record, self.session.members.facts(self.record.entity, self._topic))
        return paths.any_of(self.session.m, [when for when, _ in read])

    def list_if_read(self) -> None:
        """List its elements where Hibernate has them already. A fetch join or a set's `add` reads them unlisted."""
        is_eager = loading.is_eager(self.session, self.record.entity, self.attribute)
        paths.when(self.session.m, TRUE if is_eager else self._is_read(), self.load)

    def _is_unsaved(self, element: Value) -> bool:
        """Whether it is an object of the application's that no row stands for, and that equals only itself."""
        if not isinstance(element, Instance) or isinstance(element, Handle) or element.cls.methods_named("equals"):
            return False
        return not records_of(self.session, element)

    def remove(self, m: Machine, which: Sequence[Expr]) -> Expr:
        """`which` is about the elements as they were just listed, so this must not load them again."""
        kept = (m.terms.not_(m.terms.and_(m.guard, each)) for each in which)
        pairs = zip(self.so_far.content, kept, strict=True)
        self.replace(m, [(m.terms.and_(when, stays), each) for (when, each), stays in pairs])
        return m.terms.or_(*which)

    def replace(self, m: Machine, entries: Entries) -> None:
        entries = tuple(each for each in entries if each[0] != FALSE)
        if entries != self.so_far.content:
            m.store(self.so_far, entries)
            self.note_edit()

    def note_edit(self) -> None:
        session, m = self.session, self.session.m
        m.store(self._edited, m.terms.or_(self._edited.content, m.guard))
        session.edited.note(m, self.record, self._topic, self)
        m.store(self._edits_seen, len(session.edited.facts(self.record.entity, self._topic)))
        mark_changed(session, self.record, self.attribute)
        if not self.attribute.owned:
            set_flag(session, self.record, "inverse edited")

    def catch_up(self) -> None:
        """Take over the state of the collections that were changed since, where they are this one."""
        m, edits = self.session.m, self.session.edited.facts(self.record.entity, self._topic)
        if len(edits) == self._edits_seen.content:
            return
        latest_last = reversed(dict.fromkeys(each.content for each in reversed(edits[self._edits_seen.content :])))
        m.store(self._edits_seen, len(edits))
        for other in latest_last:
            assert isinstance(other, LazyCollection)
            with m.under(self.record.guard):
                if (same := paths.both(m, other._edited.content, self.is_same(m, other))) != FALSE:
                    self._take_over(other, same)

    def _take_over(self, other: "LazyCollection", same: Expr) -> None:
        m, terms = self.session.m, self.session.terms
        theirs, ours = ([Link(when, each, ()) for when, each in one.so_far.content] for one in (other, self))
        m.store(self.so_far, tuple((each.present, each.value) for each in _either(m, same, theirs, ours)))
        m.store(self.links, _either(m, same, other.links.content, self.links.content))
        m.store(self.loaded, terms.if_(same, other.loaded.content, self.loaded.content))
        m.store(self._edited, terms.or_(same, self._edited.content))

    def load(self) -> None:
        session, m, terms = self.session, self.session.m, self.session.terms
        self.catch_up()
        # The guard is remembered, since a condition too large to simplify would have it load again and again.
        if m.guard in self._ensured.content or terms.implies(m.guard, self.loaded.content):
            return
        if self._topic == self.attribute.field and loading.is_eager(session, self.record.entity, self.attribute):
            loading.load_members(session, self.record, self.attribute, self._topic)
            everywhere = loading.has_state_everywhere(self.record)
            region = self.record.guard if everywhere else m.guard
        else:
            paths.when(m, terms.not_(self.loaded.content), self._load_members)
            region = m.guard
        self._fill(region)
        m.store(self._ensured, self._ensured.content | {m.guard})

    def _load_members(self) -> None:
        loading.load_members(self.session, self.record, self.attribute, self._topic)

    def _fill(self, region: Expr) -> None:
        """While nothing has changed it, one list of elements serves for all the places where it was loaded."""
        m, terms, before = self.session.m, self.session.terms, self.loaded.content
        unchanged, now = self._edited.content == FALSE and not self.watch.changed, terms.or_(before, region)
        region = now if unchanged else terms.and_(region, terms.not_(before))
        kept, links = ((), ()) if unchanged else (self.so_far.content, self.links.content)
        with m.under(region):
            members = loading.members_of(self.session, self.record, self.attribute, self._topic)
        found = []
        for member in members:
            if (present := terms.and_(region, member.present)) != FALSE:
                with m.under(present):
                    found.append(Link(present, self._element_of(member), member.terms))
        with m.under(region):  # What was added before the load may have been written since.
            queued = [
                (when, each)
                for when, each in kept
                if terms.possible(region, when) and _may_have_row(self.session, each)
            ]
            entries = [(terms.and_(e.present, terms.not_(is_among(m, e.value, queued))), e.value) for e in found]
        m.store(self.so_far, (*entries, *kept))
        m.store(self.links, (*found, *links))
        m.store(self.loaded, now)
        if isinstance(self.attribute.element, Embedded):
            self.watch.add(*(each.value for each in found))
            mark_changed(self.session, self.record, self.attribute)


def _may_have_row(session: Session, value: Value) -> bool:
    return not isinstance(value, Instance) or bool(records_of(session, value))


def _either(m: Machine, condition: Expr, first: Sequence[Link], second: Sequence[Link]) -> tuple[Link, ...]:
    """The first elements where a condition holds, and else the second. Those that both have in order come once."""
    terms, result, rest = m.terms, list[Link](), list(second)

    def take(links: Sequence[Link], when: Expr) -> None:
        result.extend(replace(each, present=terms.and_(when, each.present)) for each in links)

    for link in first:
        at = next((at for at, each in enumerate(rest) if (each.value, each.terms) == (link.value, link.terms)), None)
        if at is None:
            take([link], condition)
            continue
        take(rest[:at], terms.not_(condition))
        result.append(replace(link, present=terms.if_(condition, link.present, rest[at].present)))
        del rest[: at + 1]
    take(rest, terms.not_(condition))
    return tuple(each for each in result if each.present != FALSE)


def identical(m: Machine, first: Value, second: Value) -> Expr:
    """Java's `==` on references."""
    if first == second:
        return TRUE

    def test(one: Single) -> Expr:
        return m.holds(
            second, lambda other: TRUE if other is one else one.is_same(m, other) if isinstance(one, Object) else FALSE
        )

    return m.holds(first, test)


def is_among(m: Machine, value: Value, entries: Entries) -> Expr:
    possible = ((when, each) for when, each in entries if m.terms.possible(m.guard, when))
    return m.terms.or_(*(m.terms.and_(when, identical(m, value, each)) for when, each in possible))
