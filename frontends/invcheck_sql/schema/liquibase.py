"""Liquibase's changelogs, as scripts in the order in which it would run them.

XML, YAML and JSON are read into one kind of tree. Includes are followed, properties filled in, and the change sets
for other databases left out. `changes` then writes each change as SQL, which is read like any other DDL.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from xml.parsers import expat

import yaml

from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, Span
from invcheck_sql.schema.changes import Node, as_sql
from invcheck_sql.schema.database import Script

_MOST_NODES = 500_000  # YAML's aliases can multiply without end.
_FORMATTED = re.compile(r"\W*--\s*liquibase\s+formatted", re.IGNORECASE)
_DIRECTIVE = re.compile(r"^--\s*(changeset|property)\s(.*)", re.IGNORECASE | re.MULTILINE)
_OPTION = re.compile(r'(\w+):("[^"]*"|\S+)')
_PROPERTY = re.compile(r"\$\{([^}]*)\}")
_PLAIN_LISTS = ("changes", "columns")  # In YAML these only hold the elements that XML nests directly.
_PRODUCTS = {Dialect.MYSQL: "mysql", Dialect.POSTGRES: "postgresql", Dialect.GENERIC: "postgresql"}


def is_changelog(path: str, text: str) -> bool:
    return path.lower().endswith((".xml", ".yaml", ".yml", ".json")) and "databaseChangeLog" in text


class Changelogs:
    """Those of one service."""

    def __init__(self, files: Mapping[str, str], service: str, dialect: Dialect, problems: list[Diagnostic]) -> None:
        self._files, self._service, self._dialect, self._problems = files, service, dialect, problems
        self._trees = {path: self._parse(path, text) for path, text in files.items() if is_changelog(path, text)}
        self._properties: dict[str, str] = {}
        self.used: set[str] = set(self._trees)  # The files that are not to be run again by themselves.
        self._included: set[str] = set()

    def scripts(self) -> list[Script]:
        """A changelog that nothing includes is run only where there is no master changelog."""
        includes = {path: [*self._all_included(path)] for path in sorted(self._trees)}
        roots = [
            path
            for path in includes
            if not any(path in each for each in includes.values() if each is not includes[path])
        ]
        masters = [path for path in roots if includes[path] or "master" in posixpath.basename(path).lower()]
        return [script for path in masters or roots for script in self._include(path)]

    def formatted(self, path: str) -> Script:
        """A SQL file. Each line stays where it is, so that messages can point at it."""
        text = self._files[path]
        if not _FORMATTED.match(text):
            return Script(path, self._filled(text), self._service)
        pieces = _DIRECTIVE.split(text)
        result = pieces[0]
        for kind, rest, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            options = Node(kind, {key: value.strip('"') for key, value in _OPTION.findall(rest)}, (), "", 0)
            if kind.lower() == "property":
                self._define(options)
            elif not self._applies(options):
                body = "\n" * body.count("\n")
            result += f"--{kind} {rest}{_with_semicolons(self._filled(body), options.get('endDelimiter'))}"
        return Script(path, result, self._service, repeats=bool(re.search(r"onFail:\s*(MARK_RAN|CONTINUE)", text)))

    def _include(self, path: str) -> Iterator[Script]:
        if path in self._included:
            return
        self._included.add(path)
        self.used.add(path)
        if path not in self._trees:
            yield self.formatted(path)
            return
        for written in self._trees[path].children:
            node = self._with_properties(written)
            if node.tag == "property":
                self._define(node)
            elif node.tag == "changeSet":
                yield from self._change_set(node, path)
            elif node.tag in ("include", "includeAll"):
                for each in self._named_by(node, path, required=True):
                    self.used.add(each)
                    yield from self._include(each) if self._applies(node) else ()

    def _change_set(self, node: Node, path: str) -> Iterator[Script]:
        conditions = node.named("preConditions")
        products = [each for condition in conditions for each in condition.named("dbms")]
        applies = self._applies(node) and all(self._is_ours(each.get("type")) for each in products)
        for change in node.children:
            origin, files = Span(path, change.line), []
            if change.tag in ("sqlFile", "createProcedure") and change.get("path"):
                files = self._named_by(change, path, required=applies)
                self.used.update(files)
            if not (applies and self._applies(change)):
                continue
            script = Script(path, "", self._service, origin, repeats=bool(conditions))
            delimiter = change.get("endDelimiter")
            for file in files:
                text = _with_semicolons(self._filled(self._files[file]), delimiter)
                yield replace(script, path=file, text=text, origin=None)
            if change.tag in ("sql", "createProcedure", "sqlFile"):
                text = change.text or change.get("sql") or change.get("procedureBody") or change.get("procedureText")
                yield replace(script, text=_with_semicolons(text, delimiter))
            elif change.tag != "modifySql":
                yield from (replace(script, text=self._modified(each, node)) for each in as_sql(change, self._dialect))

    def _modified(self, text: str, change_set: Node) -> str:
        for edit in (each for part in change_set.named("modifySql") if self._applies(part) for each in part.children):
            if edit.tag == "append":
                text += edit.get("value")
            elif edit.tag == "replace":
                text = text.replace(edit.get("replace"), edit.get("with"))
        return text

    def _all_included(self, path: str) -> Iterator[str]:
        for node in self._trees[path].children:
            if node.tag in ("include", "includeAll"):
                yield from self._named_by(node, path, required=False)

    def _named_by(self, node: Node, path: str, required: bool) -> list[str]:
        """A location is relative to the changelog or to the class path, whose root is not known."""
        written = (node.get("file") or node.get("path")).rpartition(":")[2].replace("\\", "/")
        folder = posixpath.dirname(path) if node.flag("relativeToChangelogFile") else ""
        wanted = "/" + posixpath.normpath(posixpath.join(folder, written.lstrip("/")))
        if node.tag == "includeAll":
            return sorted(each for each in self._files if f"{wanted}/" in f"/{each}" and each != path)
        found = [each for each in self._files if f"/{each}".endswith(wanted)]
        if not found and required and not written.lower().endswith(".csv"):
            hint = "correct the path, or add the file to the app folder"
            self._problems.append(
                Diagnostic("no-such-file", f"there is no file {written}", Span(path, node.line), hint)
            )
        return sorted(found, key=lambda each: -len(posixpath.commonprefix([each, path])))[:1]

    def _define(self, node: Node) -> None:
        if self._applies(node):
            self._properties.setdefault(node.get("name"), node.get("value"))

    def _filled(self, text: str) -> str:
        return _PROPERTY.sub(lambda match: self._properties.get(match[1], match[0]), text)

    def _with_properties(self, node: Node) -> Node:
        attributes = {key: self._filled(value) for key, value in node.attributes.items()}
        children = [self._with_properties(each) for each in node.children]
        return Node(node.tag, attributes, children, self._filled(node.text), node.line)

    def _applies(self, node: Node) -> bool:
        context = (node.get("context") or node.get("contextFilter")).strip().lower()
        return self._is_ours(node.get("dbms")) and context != "test" and not node.flag("ignore")

    def _is_ours(self, products: str) -> bool:
        listed, ours = {each.strip() for each in products.lower().split(",") if each.strip()}, _PRODUCTS[self._dialect]
        wanted = {each for each in listed if not each.startswith("!")}
        return f"!{ours}" not in listed and (not wanted or bool(wanted & {ours, "all"}))

    def _parse(self, path: str, text: str) -> Node:
        text = text.lstrip("\ufeff")
        try:
            return (
                _from_xml(text) if path.lower().endswith(".xml") else _from_yaml(text, path.lower().endswith(".json"))
            )
        except expat.ExpatError as error:
            line, cause = error.lineno, expat.ErrorString(error.code)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            line, cause = mark.line + 1 if mark else 1, str(getattr(error, "problem", error))
        message = f"this changelog cannot be parsed: {cause}"
        self._problems.append(Diagnostic("changelog-syntax", message, Span(path, line), "correct its syntax"))
        return Node("databaseChangeLog", {}, (), "", 1)


def _with_semicolons(text: str, delimiter: str) -> str:
    """A change set may end its statements with a mark of its own, at the end of a line."""
    mark = delimiter.replace("\\n", "").replace("\\", "").strip()
    return re.sub(rf"(?<!\*){re.escape(mark)}(?=[ \t\r]*$)", ";", text, flags=re.MULTILINE) if mark else text


def _from_xml(text: str) -> Node:
    parser = expat.ParserCreate()
    opened: list[tuple[dict[str, str], int, list[Node], list[str]]] = [({}, 0, [], [])]

    def end(tag: str) -> None:
        attributes, line, children, pieces = opened.pop()
        opened[-1][2].append(Node(tag.rpartition(":")[2], attributes, children, "".join(pieces).strip(), line))

    parser.StartElementHandler = lambda _, attributes: opened.append((attributes, parser.CurrentLineNumber, [], []))
    parser.CharacterDataHandler = lambda piece: opened[-1][3].append(piece)
    parser.EndElementHandler = end
    parser.Parse(text, True)
    return opened[0][2][0]


def _from_yaml(text: str, is_json: bool) -> Node:
    serial = count()

    def convert(tag: str, node: yaml.Node) -> Node:
        if next(serial) > _MOST_NODES:
            raise yaml.YAMLError(f"it has more than {_MOST_NODES:,} elements")
        line = node.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode):
            return Node(tag, {}, (), node.value, line)
        in_list = isinstance(node, yaml.SequenceNode)
        mappings = [each for each in node.value if isinstance(each, yaml.MappingNode)] if in_list else [node]
        attributes, children = {}, list[Node]()
        for key, value in (pair for mapping in mappings for pair in mapping.value):
            child = convert(str(key.value), value)
            if isinstance(value, yaml.ScalarNode):
                attributes[child.tag] = child.text
                children += [child] * (in_list and child.tag == "sql")
            else:
                children += child.children if child.tag in _PLAIN_LISTS else [child]
        return Node(tag, attributes, children, "", line)

    document = yaml.compose(text.expandtabs() if is_json else text, yaml.BaseLoader)
    logs = convert("", document).named("databaseChangeLog") if document else []
    return logs[0] if logs else Node("databaseChangeLog", {}, (), "", 1)
