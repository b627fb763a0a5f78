"""What replay needs of one kind of server: connections, transactions, and a view of who waits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from invcheck.replay.servers.address import Address
from invcheck.replay.servers.spelling import Spelling
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Failure


class Connection(Protocol):
    """The part of a DB-API connection that is used. It is in autocommit mode: transactions are begun in SQL."""

    def cursor(self) -> Any: ...

    def close(self) -> None: ...


class Server(ABC):
    errors: ClassVar[type[Exception]]  # What the driver raises.
    spelling: ClassVar[type[Spelling]]
    poll_interval = 0.002  # In seconds.

    def __init__(self, address: Address, scratch: str, schema: Schema) -> None:
        self.address = address
        self.scratch = scratch
        self.schema = schema
        self.sql = self.spelling(scratch, schema)

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def product(self, connection: Connection) -> str:
        """Its name and version."""

    @abstractmethod
    def create(self, connection: Connection) -> None:
        """Create the scratch schema."""

    @abstractmethod
    def drop(self, connection: Connection) -> None: ...

    @abstractmethod
    def enter(self, connection: Connection) -> int:
        """Confine a connection to the scratch schema. Returns the number by which the server knows it."""

    @abstractmethod
    def load(self, connection: Connection, inserts: Sequence[str]) -> None:
        """Empty the tables and run these, in which rows may refer to each other in any order."""

    @abstractmethod
    def begin(self, connection: Connection, isolation: Isolation) -> None: ...

    @abstractmethod
    def accepts(self, connection: Connection, sql: str) -> bool:
        """Whether a statement could run, found out without running it."""

    @abstractmethod
    def is_waiting(self, connection: Connection, session: int) -> bool: ...

    @abstractmethod
    def cancel(self, connection: Connection, session: int) -> None: ...

    @abstractmethod
    def steer_deadlock(self, connection: Connection, loses: bool) -> None:
        """Called before a statement that is about to wait, to make it the victim of a deadlock or a survivor."""

    @abstractmethod
    def failure(self, error: Exception) -> Failure | None:
        """None for an error that an application's statement should never cause."""


def run(connection: Connection, sql: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []
