"""An application that is ready for analysis: its `System`, and its functionalities on demand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from invcheck.project.inputs import Inputs, Overrides, read_inputs
from invcheck.project.lowerings import Lowerings
from invcheck.runtime.cache import Cache, call
from invcheck_ir.build import and_
from invcheck_ir.program import Functionality, Send, instructions
from invcheck_ir.source import Diagnostic, InputError
from invcheck_ir.width import Capacity
from invcheck_java import Codebase, Entry, Settings, parse
from invcheck_sql import read_condition, suggest

_NO_OVERRIDES = Overrides()


class Project:
    def __init__(
        self, inputs: Inputs, problems: list[Diagnostic], cache: Cache | None = None, jobs: int | None = None
    ) -> None:
        self.system = inputs.system
        self.sources = inputs.texts  # The text behind the path of each span.
        self._inputs = inputs
        settings = _settings(inputs)
        codebase = Codebase(inputs.code, settings, parse=partial(call, cache, parse))
        problems += _check_names(codebase, inputs)
        self._entries = _entries(codebase, inputs, problems)
        self.inputs, self.codebase, self.entries = inputs, codebase, self._entries
        if not self._entries and not problems:
            hint = 'check the "sources" of each service, or name methods under "functionalities"'
            span = inputs.document.value()
            problems.append(Diagnostic("no-functionalities", "no functionality was found", span, hint))
        self._lowerings = Lowerings(codebase, inputs, settings, cache, jobs)
        self._assumed: dict[int, Functionality] = {}  # By the id of a lowering. One object keeps what is memoised.
        self.prepare(self._entries, lambda _: self.system.bounds.rows)
        functionalities = []
        for name in self._entries:
            try:
                functionalities.append(self.lower(name, lambda _: self.system.bounds.rows))
            except InputError as error:
                problems += error.problems
        discovered = inputs.manifest.functionalities is None
        self.functionalities = _from_outside(functionalities) if discovered else tuple(functionalities)
        self.warnings = (*inputs.warnings, *codebase.warnings)

    def prepare(self, names: Iterable[str], capacity: Capacity) -> None:
        """Makes `lower` quick for these, by doing its work on all cores."""
        self._lowerings.prepare((self._entries[name], capacity) for name in dict.fromkeys(names))

    def lower(self, name: str, capacity: Capacity) -> Functionality:
        """A functionality, cut into local transactions, with room for that many rows in each table."""
        functionality = self._lowerings.get(self._entries[name], capacity)
        if id(functionality) not in self._assumed:
            self._assumed[id(functionality)] = self._with_assume(name, functionality)
        return self._assumed[id(functionality)]

    def _with_assume(self, name: str, functionality: Functionality) -> Functionality:
        spec = (self._inputs.manifest.functionalities or {}).get(name)
        if spec is None or spec.assume is None:
            return functionality
        span = self._inputs.document.value("functionalities", name, "assume")
        variables = {each.variable.name: each.variable for each in functionality.inputs}
        try:
            assumed = read_condition(spec.assume, span, variables, self.system.dialect)
        except InputError as error:
            # Code that was not read may have inputs that were not found, and gets no verdict anyway.
            if functionality.gaps and error.problems[0].code == "unknown-input":
                return functionality
            raise
        return replace(functionality, precondition=and_(functionality.precondition, assumed))


def load(
    app: Path,
    config: Path | None = None,
    overrides: Overrides = _NO_OVERRIDES,
    cache: Cache | None = None,
    jobs: int | None = None,
) -> Project:
    """Read an app folder, or raise `InputError` with every problem that was found."""
    problems: list[Diagnostic] = []
    try:
        project = Project(read_inputs(app, config, overrides, problems, cache), problems, cache, jobs)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    if problems:
        raise InputError(*problems)
    return project


def _settings(inputs: Inputs) -> Settings:
    manifest, system = inputs.manifest, inputs.system
    links = {name: tuple(handlers) for name, handlers in manifest.links.items()}
    harmless = frozenset(manifest.harmless)
    return Settings(system.bounds.loop, manifest.autocommit, system.dialect, inputs.folders, links, harmless)


def _check_names(codebase: Codebase, inputs: Inputs) -> Iterator[Diagnostic]:
    """A name that is misspelled in `links` or `harmless` would otherwise do nothing."""
    manifest, document = inputs.manifest, inputs.document
    for source, handlers in manifest.links.items():
        for handler in handlers:
            try:
                if handler not in codebase.discover():
                    codebase.entry(handler, handler, document.value("links", source))
            except InputError as error:
                yield from (problem for problem in error.problems if problem.code != "ambiguous-entry")
    for index, name in enumerate(manifest.harmless):
        words = [word for word in name.split(".")[-2:] if word not in ("*", "new")]
        if "." not in name or not any(all(word in text for word in words) for text in inputs.code.values()):
            message, span = f"the sources never mention a method {name}", document.value("harmless", index)
            yield Diagnostic("unknown-method", message, span, "write it as Class.method, or Class.* for all")


def _from_outside(functionalities: Sequence[Functionality]) -> tuple[Functionality, ...]:
    """Without the listeners that run as a part of others. Those that only start each other all stay."""
    starts = {
        each.name: {step.handler for step in instructions(each.body) if isinstance(step, Send) and step.durable}
        for each in functionalities
    }

    def is_internal(name: str) -> bool:
        return any(name in started and sender not in starts[name] for sender, started in starts.items())

    return tuple(each for each in functionalities if not (each.redeliverable and is_internal(each.name)))


def _entries(codebase: Codebase, inputs: Inputs, problems: list[Diagnostic]) -> Mapping[str, Entry]:
    """Those that the manifest lists, or else all that are discovered."""
    listed, document = inputs.manifest.functionalities, inputs.document
    if listed is None:
        return codebase.discover()
    discovered = codebase.discover() if any(spec.entry is None for spec in listed.values()) else {}
    entries = {}
    for name, spec in listed.items():
        if spec.entry is not None:
            try:
                entries[name] = codebase.entry(name, spec.entry, document.value("functionalities", name, "entry"))
            except InputError as error:
                problems += error.problems
        elif name in discovered:
            entries[name] = discovered[name]
        else:
            message, span = f"no functionality '{name}' was found", document.key("functionalities", name)
            hint = suggest(name, discovered) if discovered else 'name its method: {"entry": "Class.method"}'
            problems.append(Diagnostic("unknown-functionality", message, span, hint))
    return entries
