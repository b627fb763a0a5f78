"""A JVM that runs `Driver.java`, and the messages to and from it."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from urllib.parse import quote_plus, unquote_plus

from harness.real.stacks import CACHE, DRIVER, QUICK_START, HarnessError, Stack, digest, run_tool

PATIENCE = 180  # Seconds of silence after which an application counts as hung. It allows for a very busy machine.
PAUSES = ("next", "commit", "rollback")  # The kinds of message whose thread then waits to be released.


@dataclass(frozen=True)
class Message:
    kind: str
    thread: str = ""
    fields: tuple[str, ...] = ()


class Jvm:
    def __init__(self, stack: Stack) -> None:
        self.messages: SimpleQueue[Message] = SimpleQueue()
        self._folder = tempfile.TemporaryDirectory(prefix="invcheck-harness-")
        class_path = os.pathsep.join([str(_driver_classes()), *stack.jars()])
        command = ["java", *QUICK_START, "-Xms256m", f"-Djava.io.tmpdir={self._folder.name}", "-cp", class_path]
        with (Path(self._folder.name) / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*command, "harness.Driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def start(self, files: Mapping[str, str], main_class: str, settings: Mapping[str, str]) -> None:
        """Compile and start an application, whose files are given by their path from the root of the class path."""
        folder = Path(tempfile.mkdtemp(dir=self._folder.name))
        write_files(folder, files)
        self.ask("start", str(folder), main_class, *(f"--{key}={value}" for key, value in settings.items()))

    def ask(self, *command: str) -> str:
        """Run a command of the driver. No thread is held meanwhile."""
        self._send(*command)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and (message := self.receive(PATIENCE)):
            if message.kind == "done":
                return message.fields[0]
            if message.kind == "failed":
                raise HarnessError(message.fields[0])
            if message.kind in PAUSES:
                self.release(message.thread)
        raise HarnessError(f"the JVM did not answer '{command[0]}'")

    def receive(self, seconds: float) -> Message | None:
        try:
            message = self.messages.get(timeout=seconds)
        except Empty:
            return None
        if message.kind == "exited":
            raise HarnessError("the JVM exited:\n" + (Path(self._folder.name) / "log").read_text()[-2000:])
        return message

    def release(self, thread: str) -> None:
        self._send("go", thread)

    def _send(self, *fields: str) -> None:
        print(*map(quote_plus, fields), file=self._process.stdin, flush=True)

    def _read(self) -> None:
        for line in self._process.stdout or ():
            kind, thread, *fields = map(unquote_plus, line.rstrip("\n").split(" "))
            self.messages.put(Message(kind, thread, tuple(fields)))
        self.messages.put(Message("exited"))


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _driver_classes() -> Path:
    sources = sorted(DRIVER.glob("*.java"))
    folder = CACHE / digest(*(source.read_text() for source in sources))
    if not (folder / "complete").exists():
        run_tool("javac", *(f"-J{flag}" for flag in QUICK_START), "-d", folder, *sources)
        (folder / "complete").touch()
    return folder
