"""What a whole request may do: its own methods, what frameworks run around them, and whatever those start."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from invcheck_ir.schema import Schema
from invcheck_ir.source import Span, UnreadableError
from invcheck_ir.statements import SqlReader
from invcheck_java.accounting.account import Account
from invcheck_java.accounting.effects import Effects
from invcheck_java.accounting.summaries import Summaries
from invcheck_java.index.classes import Method

ANYTHING = Effects(unread=True, throws=True, sends=True, locks=True, calls_out=True)


class Requests:
    def __init__(
        self, summaries: Summaries, account: Account, entries: Sequence[Method], consumers: Sequence[Method]
    ) -> None:
        """The `consumers` are the entry points that a message can start."""
        self._summaries, self._account = summaries, account
        self._entries, self._consumers = entries, consumers

    def effects(self, parts: Sequence[Method]) -> Effects:
        effects = self._summaries.of_all(parts) | self._around
        if effects.sends or (effects.tables and self._publishes_on_saving):
            effects |= self._of_listeners
        if effects.calls_out:
            effects |= self._of_entries | self._of_listeners
        shared = any(each.static or self._summaries.program.is_bean(each.owner) for each in effects.fields)
        return replace(effects, locks=effects.locks or shared)

    @cached_property
    def _around(self) -> Effects:
        """The callbacks of an entity change only objects that are being written anyway."""
        methods = self._account.around
        of_entities = [
            each for each in methods if each.owner.written.modifiers.annotation("Entity", "MappedSuperclass")
        ]
        others = [each for each in methods if each not in of_entities]
        return self._summaries.of_all(others) | self._summaries.of_all(of_entities, fresh=True)

    @cached_property
    def _publishes_on_saving(self) -> bool:
        return bool(self._summaries.program.classes.naming("DomainEvents", "AbstractAggregateRoot"))

    @cached_property
    def _of_listeners(self) -> Effects:
        return self._summaries.of_all([*self._consumers, *self._account.listeners])

    @cached_property
    def _of_entries(self) -> Effects:
        return self._summaries.of_all(self._entries)


def in_schema(effects: Effects, schema: Schema, reader: SqlReader | None) -> Effects:
    """The same effects with the schema's names for tables, and with what the database itself may run."""
    tables = [table for table in schema.values() if table.sql_name.lower() in effects.tables]
    names, unread = {table.name for table in tables}, effects.unread
    probes = [*effects.statements, *(f"DELETE FROM {table.sql_name}" for table in tables)]
    for text in probes:
        if unread or not reader:
            break
        try:
            # With a parameter too many the statement is never read whole, and the error says what it might write.
            reader.prepare(f"{text.rstrip().rstrip(';')} ?", (), Span(""))
        except UnreadableError as error:
            unread |= error.writes is None
            names |= (error.writes or frozenset()) & schema.keys()
    return replace(effects, tables=frozenset(names), unread=unread)
