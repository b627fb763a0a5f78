"""Damaged copies of the examples get a result or a diagnostic, never a traceback or a hang.

Every mutant goes through the reader of its kind of file. Some of those that it accepts, and some that it refuses, then
go through the whole of `invcheck analyze`, which is too slow to run on all.
"""

import json
import shutil
import signal
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from random import Random

import pytest

from invcheck.project import Overrides
from invcheck.project.document import parse_document
from invcheck.project.inputs import read_inputs
from invcheck.project.manifest import read_manifest
from invcheck_ir.source import InputError, Span
from invcheck_java import Codebase, Settings, parse
from invcheck_sql import Reader, read_rule, read_schema, rule_warnings
from robustness.mutations import mutate_json, mutate_text
from support.paths import EXAMPLES

MANIFEST = "invcheck.json"
WHOLE_RUNS = {"accepted": 2, "refused": 4}  # For each example and kind of file.
HANG = 60  # CPU seconds for one mutant, which takes hundredths.


class Example:
    """Each method makes a mutant, and returns its path, its text, and a call that says whether it is accepted."""

    def __init__(self, folder, random):
        self.random = random
        self.inputs = read_inputs(folder, None, Overrides(), [])
        self.system, self.texts = self.inputs.system, self.inputs.texts
        self.parse = cache(parse)
        self.reader = Reader(self.inputs.catalog, self.system.dialect)

    def _damaged(self, suffix):
        paths = [path for path in self.texts if path.endswith(suffix)]
        (path,) = self.random.choices(paths, [len(self.texts[each]) for each in paths])
        return path, mutate_text(self.texts[path], self.random)

    def java(self):
        path, text = self._damaged(".java")

        def read():
            settings = Settings(dialect=self.system.dialect, sources=self.inputs.folders)
            code = Codebase({**self.inputs.code, path: text}, settings, parse=self.parse)
            entries = list(code.discover().values())
            near = [each for each in entries if each.span.path.split("/")[0] == path.split("/")[0]]
            return near and code.lower(self.random.choice(near), self.system.schema, self.reader, lambda _: 1).analyzed

        return path, text, read

    def sql(self):
        path, text = self._damaged(".sql")
        return path, text, lambda: read_schema({path: text}, self.system.dialect).tables

    def rules(self):
        manifest = json.loads(self.texts[MANIFEST])
        invariant = self.random.choice(manifest["invariants"])
        invariant["rule"] = mutate_text(invariant["rule"], self.random)

        def read():
            rule = read_rule(invariant["rule"], Span(MANIFEST), self.system.schema, self.system.dialect)
            return [rule, *rule_warnings([rule], self.system.schema)]

        return MANIFEST, json.dumps(manifest, indent=1), read

    def manifests(self):
        text = mutate_json(self.texts[MANIFEST], self.random)
        return MANIFEST, text, lambda: read_manifest(parse_document(text, MANIFEST), [])


@contextmanager
def watched(path, text):
    """Ends a hang, and shows the mutant behind any failure."""
    previous = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("it hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG)
    try:
        yield
    except BaseException as error:
        error.add_note(f"with {path} as:\n{text!a}")
        raise
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def fate_of(read):
    try:
        return "accepted" if read() else "refused"
    except InputError as error:
        assert all(each.message and each.hint and each.span.path for each in error.problems)
        return "refused"


@pytest.mark.parametrize(("kind", "count"), [("java", 100), ("sql", 250), ("rules", 300), ("manifests", 350)])
@pytest.mark.parametrize("name", ["quizzes_tutor", "spring_shop", "ticket_office"])
def test_mutants(invcheck, tmp_path, name, kind, count):
    app = Path(shutil.copytree(EXAMPLES / name, tmp_path / name))
    example, fates = Example(app, Random(f"{name} {kind}")), Counter()
    for _ in range(count):
        path, text, read = getattr(example, kind)()
        with watched(path, text):
            fates[fate := fate_of(read)] += 1
            if fates[fate] <= WHOLE_RUNS[fate] and (fate == "accepted" or kind != "java"):
                (app / path).write_text(text, "utf-8")
                result = invcheck("analyze", app, "--requests", 1, "--rows", 1, "--timeout", 5, "--jobs", 1)
                assert result.status in (0, 1, 2, 3), result.err
                (app / path).write_text(example.texts[path], "utf-8")
    assert min(fates["accepted"], fates["refused"]) > count / 30
