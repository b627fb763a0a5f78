"""Starts an application's folder on real Spring Boot, beside a scratch database.

The application's own settings hold, but for the addresses: those of its database, broker and Redis are replaced by the
throwaway servers'. One JVM for each stack is kept for as long as the `Host` is open.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.real.databases import Rows, scratch_database, server
from harness.real.jvm import Jvm
from harness.real.runs import Running
from harness.real.stacks import DRIVER, KAFKA, HarnessError, Stack, read_stack, run_tool

_RESOURCES = "src/main/resources/"
_QUIET = {
    "logging.level.root": "OFF",
    "spring.main.banner-mode": "off",
    "spring.main.register-shutdown-hook": "false",
}
_SETTINGS = {
    "server.address": "127.0.0.1",
    "server.port": "0",
    "server.shutdown": "immediate",
    "server.error.include-exception": "true",
    "spring.web.error.include-exception": "true",  # Its name from Spring Boot 4.
    "spring.datasource.driver-class-name": "harness.RecordingDriver",
    "spring.datasource.hikari.minimum-idle": "1",
    "spring.sql.init.mode": "never",
}
_KEPT_JVMS = 4


@dataclass(frozen=True)
class Application:
    files: Mapping[str, str]  # Text by path, laid out as a Maven project.

    @staticmethod
    def read(folder: Path) -> "Application":
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        return Application({path.relative_to(folder).as_posix(): path.read_text() for path in paths})

    @property
    def stack(self) -> Stack:
        return read_stack(self.files)

    @property
    def database(self) -> str:
        manifest = json.loads(self.files.get("invcheck.json", "{}"))
        return str(manifest.get("database", "mysql" if self.stack.has("mysql") else "postgres"))

    @property
    def ddl(self) -> str:
        return "\n".join(text for path, text in sorted(self.files.items()) if path.endswith(".sql"))

    @property
    def url_options(self) -> str:
        properties = self.files.get(_RESOURCES + "application.properties", "")
        found = re.search(r"^spring\.datasource\.url=.*\?(.*)", properties, re.MULTILINE)
        return found[1] if found else ""

    @property
    def main_class(self) -> str:
        for text in self.files.values():
            if found := re.search(r"package ([\w.]+);.*?@SpringBootApplication.*?\bclass (\w+)", text, re.DOTALL):
                return f"{found[1]}.{found[2]}"
        raise HarnessError("no class is a @SpringBootApplication")

    @property
    def class_path(self) -> dict[str, str]:
        """Its sources and resources, with the resources at the root."""
        wanted = (path for path in self.files if path.endswith(".java") or path.startswith(_RESOURCES))
        return {path.removeprefix(_RESOURCES): self.files[path] for path in wanted}


class Host:
    def __init__(self) -> None:
        self._jvms: dict[tuple[Stack, str], Jvm] = {}  # The one that was used last comes last.

    def close(self) -> None:
        while self._jvms:
            self._jvms.popitem()[1].close()

    @contextmanager
    def start(
        self, application: Application, rows: Rows | None = None, settings: Mapping[str, str] | None = None
    ) -> Iterator[Running]:
        """`rows` are in the database when it starts, and `settings` go before its own."""
        files, stack = application.class_path, application.stack
        with ExitStack() as cleanup:
            database = cleanup.enter_context(scratch_database(application.database, application.ddl))
            database.load(rows or {})
            addresses = database.settings(application.url_options)
            if stack.has("kafka"):
                files |= _kafka_source("RecordingProducer")
                addresses["spring.kafka.bootstrap-servers"] = cleanup.enter_context(self._broker())
                addresses["spring.kafka.producer.properties.interceptor.classes"] = "harness.RecordingProducer"
            if stack.has("redis"):
                addresses |= _login("spring.data.redis", "redis")
            if stack.has("amqp"):
                addresses |= _login("spring.rabbitmq", "rabbitmq")
            jvm = self._jvm(stack)
            jvm.start(files, application.main_class, {**_QUIET, **_SETTINGS, **(settings or {}), **addresses})
            cleanup.callback(jvm.ask, "stop")
            yield Running(jvm, database, int(jvm.ask("property", "local.server.port")))

    @contextmanager
    def _broker(self) -> Iterator[str]:
        jvm = self._jvm(KAFKA, "broker")
        jvm.start(_kafka_source("Broker"), "harness.Broker", _QUIET | {"spring.main.web-application-type": "none"})
        try:
            yield jvm.ask("property", "spring.embedded.kafka.brokers")
        finally:
            jvm.ask("stop")

    def _jvm(self, stack: Stack, role: str = "application") -> Jvm:
        self._jvms[stack, role] = self._jvms.pop((stack, role)) if (stack, role) in self._jvms else Jvm(stack)
        if len(self._jvms) > _KEPT_JVMS:
            self._jvms.pop(next(iter(self._jvms))).close()
        return self._jvms[stack, role]


def _kafka_source(name: str) -> dict[str, str]:
    return {f"{name}.java": (DRIVER / "kafka" / f"{name}.java").read_text()}


def _login(prefix: str, server_name: str) -> dict[str, str]:
    url = server(server_name)
    parts = {"host": url.hostname, "port": url.port, "username": url.username, "password": url.password}
    return {f"{prefix}.{name}": str(value) for name, value in parts.items() if value}


def empty_redis() -> None:
    url = server("redis")
    run_tool("redis-cli", "-e", "-h", str(url.hostname), "-p", str(url.port), "-a", str(url.password), "flushall")
