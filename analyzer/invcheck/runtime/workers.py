"""Other processes that run tasks: on this machine, or on a Dask cluster."""

from collections.abc import Iterator, Mapping
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

from invcheck.runtime.forks import Pool
from invcheck.runtime.tasks import Task, run_elsewhere
from invcheck_ir.source import Diagnostic, InputError, Span


class Workers(Protocol):
    def run(self, tasks: Mapping[int, Task[Any]]) -> Iterator[tuple[int, tuple[Any, bool]]]:
        """Answers as they come. A task whose worker was lost has none."""

    def close(self) -> None:
        """Stop at once, whatever is running."""


class Processes:
    def __init__(self, count: int, setting: bytes) -> None:
        self._count = count
        self._setting = setting
        self._pool: Pool | None = None

    def run(self, tasks: Mapping[int, Task[Any]]) -> Iterator[tuple[int, tuple[Any, bool]]]:
        self._pool = self._pool or Pool(self._count)
        submit = self._pool.executor.submit
        try:
            futures = {submit(run_elsewhere, self._setting, task): at for at, task in tasks.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool:
            self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None


class Cluster:
    def __init__(self, address: str, setting: bytes) -> None:
        self._setting = setting
        try:
            import distributed
        except ImportError:
            raise _unusable(
                "Dask is not installed", 'install invcheck with its cluster extra: pip install ".[cluster]"'
            ) from None
        try:
            self._client: Any = distributed.Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise _unusable(
                f"cannot use the cluster: {error}", "give the address of a running Dask scheduler"
            ) from None

    def run(self, tasks: Mapping[int, Task[Any]]) -> Iterator[tuple[int, tuple[Any, bool]]]:
        import distributed

        futures = {
            self._client.submit(run_elsewhere, self._setting, task, pure=False): at for at, task in tasks.items()
        }
        for future in distributed.as_completed(futures, loop=self._client.loop):  # type: ignore[no-untyped-call]
            # The scheduler has already tried other workers for a task that fails in this way.
            if future.status != "cancelled" and not isinstance(future.exception(), distributed.KilledWorker):
                yield futures[future], future.result()

    def close(self) -> None:
        self._client.close()


def _unusable(message: str, hint: str) -> InputError:
    return InputError(Diagnostic("no-cluster", message, Span("--cluster"), hint))
