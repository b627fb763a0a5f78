"""Lowers a Spring service from its text, and tells what a run of it leaves committed."""

from collections import defaultdict

from invcheck_ir.evaluate import evaluate
from invcheck_ir.program import Assume, End, Execute, Let
from invcheck_ir.schema import Dialect
from invcheck_java import Codebase, Settings
from invcheck_sql import Reader, read_schema
from support.paths import TESTS

FOLDER = TESTS / "frontends/java/spring"
_SCHEMA = "CREATE TABLE note (id SERIAL PRIMARY KEY, v VARCHAR(99) UNIQUE);"
_IMPORTS = "package demo; import java.math.*; import java.util.*; import org.springframework.stereotype.*;"


def pom(version, *artifacts):
    """A Maven build on a version of Spring Boot."""
    parent = "<groupId>org.springframework.boot</groupId><artifactId>spring-boot-starter-parent</artifactId>"
    needed = "".join(
        f"<dependency><groupId>g</groupId><artifactId>{each}</artifactId></dependency>" for each in artifacts
    )
    text = f"<parent>{parent}<version>{version}</version></parent><dependencies>{needed}</dependencies>"
    return {"pom.xml": f"<project><artifactId>demo</artifactId>{text}</project>"}


class Service:
    """Its beans can inject `Notes`, which writes to the one table. A file is named by its path, or is App.java."""

    def __init__(self, java="", files=(), dialect=Dialect.GENERIC, sources=(), **settings):
        texts = {"Notes.java": (FOLDER / "Notes.java").read_text(), "App.java": _IMPORTS + java, **dict(files)}
        self.code = Codebase(texts, Settings(dialect=dialect, sources=dict(sources), **settings))
        self._catalog, self._dialect = read_schema({"schema.sql": _SCHEMA}, dialect), dialect

    def __getitem__(self, name):
        entry = self.code.entry(name, name, None)
        return self.code.lower(entry, self._catalog.tables, Reader(self._catalog, self._dialect), lambda _: 2)


def committed(functionality, inputs=(), failures=()):
    """The notes that stay, in the order of writing, or None if the run is left out. `failures` goes by the note."""
    assert functionality.gaps == ()
    variables, pending, kept = dict(inputs), defaultdict(list), []
    for position, each in enumerate(functionality.body):
        if isinstance(each, Let):
            variables[each.target.name] = evaluate(each.value, variables)
        elif isinstance(each, Assume) and not evaluate(each.condition, variables):
            return None
        elif isinstance(each, Execute):
            runs = evaluate(each.guard, variables)
            note = evaluate(each.arguments[0], variables) if each.arguments else each.sql.text.split("'")[1]
            failure = dict(failures).get(note, 0) if runs else 0
            variables |= {each.failure.name: int(failure), each.count.name: int(runs and not failure)}
            pending[each.connection] += [(position, note)] * (runs and not failure)
        elif isinstance(each, End) and evaluate(each.guard, variables):
            kept += pending.pop(each.connection, []) * each.commit
    assert not any(pending.values())
    return [note for _, note in sorted(kept)]
