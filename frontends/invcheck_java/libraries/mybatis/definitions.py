"""Finds a mapper's statements and result maps. Those in annotations are turned into the XML that means the same."""

import re
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring

from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.index.annotations import constants, elements, text
from invcheck_java.index.classes import Classes, JavaClass, Method
from invcheck_java.libraries.spring.context.application import application
from invcheck_java.syntax import tree

Found = tuple[Element, str]  # With the namespace that it is in.
STATEMENTS = ("select", "insert", "update", "delete")
PLACEHOLDER = re.compile(r"([#$])\{([^}]*)\}")
_NAMESPACE = re.compile(r"""<mapper\s[^>]*?namespace\s*=\s*["']([^"']+)""")
_PREFIXES = ("mybatis", "mybatis-plus")
_VENDORS = {Dialect.MYSQL: ("mysql", "mariadb"), Dialect.POSTGRES: ("postgres", "pg")}


@lru_cache(maxsize=64)
def definitions_of(classes: Classes, service: str | None) -> "Definitions":
    return Definitions(classes, service)


class Definitions:
    """Those of one service."""

    def __init__(self, classes: Classes, service: str | None) -> None:
        self.classes, self.application = classes, application(classes, service)
        self._files = {
            path: text for path, text in classes.files.items() if {None, service} & {*classes.services_of(path)}
        }
        self._roots: dict[str, list[Element]] = {}

    def setting(self, name: str) -> str:
        """One of MyBatis's settings, from the properties, the configuration's XML or a setter's call; in lower case."""
        values = [self.application.properties.get(f"{prefix}.configuration.{name}") for prefix in _PREFIXES]
        values += [each.get("value") for each in self.configured("setting") if each.get("name") == name]
        setter = f"set{name[0].upper()}{name[1:]}"
        for call in (each for cls in self.naming(setter) for each in tree.find(cls.written, tree.Invoke)):
            if call.name == setter and call.arguments:
                given = call.arguments[0]
                named = given.type.name if isinstance(given, tree.ClassLiteral) else tree.dotted(given)
                values.append(str(given.value) if isinstance(given, tree.Literal) else named)
        return next(filter(None, values), "").rpartition(".")[2].lower()

    def configured(self, tag: str) -> list[Element]:
        """The elements with this tag in MyBatis's own configuration file."""
        return [each for root in self._configurations for each in root.iter(tag)]

    def mentions(self, *words: str) -> bool:
        """Whether any file of the service holds one of these texts."""
        return any(word in text for text in self._files.values() for word in words)

    def naming(self, *words: str) -> list[JavaClass]:
        """The service's classes whose files hold one of these words."""
        return [cls for cls in self.classes.naming(*words) if cls.file.path in self._files]

    @cached_property
    def _configurations(self) -> list[Element]:
        documents = ((path, text) for path, text in self._files.items() if path.endswith(".xml"))
        marks = ("mybatis-3-config", "<settings>", "<typeHandlers>", "<typeAliases>")
        return [
            _parse(path, text, 1)
            for path, text in documents
            if "<configuration" in text and any(each in text for each in marks)
        ]

    @cached_property
    def uses_plus(self) -> bool:
        return self.mentions("com.baomidou.mybatisplus")

    @cached_property
    def maps_underscores(self) -> bool:
        return (self.setting("mapUnderscoreToCamelCase") or str(self.uses_plus).lower()) == "true"

    @cached_property
    def generates_keys(self) -> bool:
        return self.setting("useGeneratedKeys") == "true"

    @cached_property
    def caches_in_session(self) -> bool:
        return self.setting("localCacheScope") != "statement"

    @cached_property
    def caches_in_namespaces(self) -> bool:
        return self.setting("cacheEnabled") != "false"

    @cached_property
    def enum_handler(self) -> str:
        return self.setting("defaultEnumTypeHandler")

    @cached_property
    def paginates(self) -> bool:
        """Whether MyBatis-Plus has the plugin without which a page holds every row."""
        return bool(self.naming("PaginationInnerInterceptor", "PaginationInterceptor"))

    @cached_property
    def locks_optimistically(self) -> bool:
        """Whether MyBatis-Plus has the plugin without which `@Version` does nothing."""
        plugins = ("OptimisticLockerInnerInterceptor", "OptimisticLockerInterceptor")
        made = (each.type.simple for cls in self.naming(*plugins) for each in tree.find(cls.written, tree.New))
        in_xml = (text for path, text in self._files.items() if path.endswith(".xml"))
        return any(each in plugins for each in made) or any(each in text for text in in_xml for each in plugins)

    @cached_property
    def _documents(self) -> dict[str, list[str]]:
        """The paths of the XML files of each namespace."""
        paths: dict[str, list[str]] = {}
        for path, document in self._files.items():
            for namespace in _NAMESPACE.findall(document)[:1] if path.endswith(".xml") else ():
                paths.setdefault(namespace, []).append(path)
        return paths

    @cached_property
    def _classes_by_alias(self) -> dict[str, str]:
        """The simple name behind each alias."""
        stems = (PurePosixPath(path).stem for path in self._files if path.endswith(".java"))
        aliases = {stem.lower(): stem for stem in stems}
        for each in self.configured("typeAlias"):
            aliases[each.get("alias", "").lower()] = each.get("type", "").rpartition(".")[2]
        for cls in self.naming("Alias"):
            if mark := cls.written.modifiers.annotation("Alias"):
                aliases[(text(mark, cls) or "").lower()] = cls.name
        return aliases

    def roots(self, namespace: str) -> list[Element]:
        """A `<mapper>` for each XML file of a namespace, and one for the annotations of its interface."""
        if namespace not in self._roots:
            roots = [_parse(path, self._files[path], 1) for path in self._documents.get(namespace, ())]
            interface = self.class_named(namespace) if namespace else None
            self._roots[namespace] = [*roots, *([_from_annotations(interface)] if interface else [])]
        return self._roots[namespace]

    def find(self, namespace: str, reference: str, *tags: str, dialect: Dialect = Dialect.GENERIC) -> Found | None:
        """An element by its id, which may start with another namespace. One for this database comes first."""
        for space, name in ((namespace, reference), reference.rpartition(".")[::2]):
            named = [e for root in self.roots(space) for e in root if e.tag in tags and e.get("id") == name]
            ours = [each for each in named if each.get("databaseId", "").lower().startswith(_VENDORS.get(dialect, ()))]
            if found := ours or [each for each in named if not each.get("databaseId")] or named:
                return found[0], space
        return None

    def statement(self, mapper: JavaClass, name: str, dialect: Dialect = Dialect.GENERIC) -> Found | None:
        """The statement behind a method of an interface."""
        if mapper.kind != "interface":
            return None
        found = (self.find(each.qualified, name, *STATEMENTS, dialect=dialect) for each in mapper.lineage)
        return next(filter(None, found), None)

    def class_named(self, name: str) -> JavaClass | None:
        """By its qualified name, or by an alias in any letter case."""
        name = name.replace("$", ".")
        simple = name.rpartition(".")[2] if "." in name else self._classes_by_alias.get(name.lower(), name)
        visible = (cls for cls in self.classes.declared_as([simple]) if cls.file.path in self._files)
        return next((cls for cls in visible if "." not in name or cls.qualified == name), None)


def _parse(path: str, document: str, line: int) -> Element:
    try:
        return fromstring(document.lstrip("\ufeff \t\r\n"))
    except ParseError as error:
        span = Span(path, line + error.position[0] - 1)
        message = f"this mapper is not well-formed XML: {str(error).partition(':')[0]}"
        raise UnreadableError(
            Diagnostic("xml-syntax", message, span, "MyBatis would refuse it too; a < in SQL is &lt;")
        ) from None


def _from_annotations(interface: JavaClass) -> Element:
    root = Element("mapper")
    if interface.written.modifiers.annotation("CacheNamespace", "CacheNamespaceRef"):
        SubElement(root, "cache")
    for method in interface.methods if "ibatis" in interface.index.files[interface.file.path] else ():
        names = [name for each in STATEMENTS for name in (each.capitalize(), f"{each.capitalize()}Provider")]
        if annotation := method.declaration.modifiers.annotation(*names):
            if annotation.name.endswith("Provider"):
                provider = interface.resolve(text(annotation, interface, "type", "value") or "")
                statement = Element(
                    annotation.name.removesuffix("Provider").lower(), _attributes(annotation, interface)
                )
                statement.attrib.pop("type", "")
                statement.set("provider", provider.qualified if isinstance(provider, JavaClass) else provider)
            else:
                statement = _sql(annotation, interface, annotation.name.lower(), "value")
            statement.set("id", method.declaration.name)
            root.append(statement)
            _add_options(root, statement, method)
    return root


def _sql(annotation: tree.Annotation, owner: JavaClass, tag: str, key: str) -> Element:
    element = parse_script(" ".join(map(str, constants(annotation, owner, key))), annotation.span)
    element.tag = tag
    return element


def parse_script(sql: str, span: Span) -> Element:
    """SQL from Java, which is XML if it begins with `<script>`."""
    if sql.strip().startswith("<script>"):
        return _parse(span.path, sql, span.line)
    element = Element("script")
    element.text = sql
    return element


def _attributes(annotation: tree.Annotation, owner: JavaClass) -> dict[str, str]:
    values = {key: constants(annotation, owner, key) for key in annotation.arguments}
    return {
        key: str(each[0]).lower() if isinstance(each[0], bool) else str(each[0]) for key, each in values.items() if each
    }


def _add_options(root: Element, statement: Element, method: Method) -> None:
    marks, owner = method.declaration.modifiers, method.owner
    if options := marks.annotation("Options"):
        statement.attrib |= _attributes(options, owner)
    if key := marks.annotation("SelectKey"):
        query = _sql(key, owner, "selectKey", "statement")
        query.attrib = _attributes(key, owner)
        query.set("order", "BEFORE" if query.get("before") == "true" else "AFTER")
        statement.append(query)
    if named := marks.annotation("ResultMap"):
        statement.set("resultMap", text(named, owner) or "")
    elif results := marks.annotation("Results", "Result", "ConstructorArgs", "Arg", "TypeDiscriminator"):
        name = (results.name == "Results" and text(results, owner, "id")) or f"{method.declaration.name}-results"
        statement.set("resultMap", name)
        _add_mappings(SubElement(root, "resultMap", id=name), method)


def _add_mappings(result_map: Element, method: Method) -> None:
    written, owner = method.declaration.modifiers.annotations, method.owner
    for each in (
        *written,
        *(inner for outer in written for inner in elements(outer) if isinstance(inner, tree.Annotation)),
    ):
        attributes = _attributes(each, owner)
        if each.name == "TypeDiscriminator":
            SubElement(result_map, "discriminator")
        elif each.name == "Arg":
            constructor = result_map.find("constructor")
            SubElement(SubElement(result_map, "constructor") if constructor is None else constructor, "arg", attributes)
        elif each.name == "Result":
            tag = "id" if attributes.pop("id", "") == "true" else "result"
            for key, nested_tag in (("one", "association"), ("many", "collection")):
                if isinstance(nested := each.arguments.get(key), tree.Annotation):
                    tag, attributes = nested_tag, attributes | _attributes(nested, owner)
            SubElement(result_map, tag, attributes)
