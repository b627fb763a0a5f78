"""Turns a statement's XML into a script: its text, its parameters, and the conditions of its optional parts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from xml.etree.ElementTree import Element

from invcheck_ir.expr import FALSE, Expr
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Scalar, Single, Value, boolean, integer
from invcheck_java.libraries.jdk.collections import Collection, by_position
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.mybatis import handlers
from invcheck_java.libraries.mybatis.definitions import PLACEHOLDER, Definitions
from invcheck_java.libraries.mybatis.ognl import Names
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Part, Script, Trim, When, spliced


@dataclass(frozen=True)
class Template:
    definitions: Definitions
    namespace: str
    names: Names
    properties: Mapping[str, str]  # Those of the enclosing `<include>`s.

    @property
    def m(self) -> Machine:
        return self.names.m

    def script(self, element: Element) -> Script:
        template, parts = self, [*self._text(element.text)]
        for child in element:
            if child.tag == "bind":
                value = template.names.value(template._attribute(child, "value"))
                template = replace(template, names=template.names.plus({child.attrib["name"]: value}))
            elif child.tag != "selectKey":
                parts += " ", *template._element(child), " "
            parts += template._text(child.tail)
        return parts

    def _attribute(self, element: Element, name: str) -> str:
        return self._with_properties(element.get(name, ""))

    def _with_properties(self, text: str) -> str:
        return PLACEHOLDER.sub(
            lambda match: self.properties.get(match[2], match[0]) if match[1] == "$" else match[0], text
        )

    def _text(self, text: str | None) -> Iterator[Part]:
        m, pieces = self.m, PLACEHOLDER.split(self._with_properties(text or ""))
        yield pieces[0]
        for mark, inside, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if mark == "#":
                path, *options = inside.split(",")
                named = [each.partition("=")[2].strip() for each in options if each.strip().startswith("typeHandler")]
                yield Bound(handlers.to_column(m, self.definitions, self.names.value(path.partition(":")[0]), *named))
            else:
                yield from self._spliced(self.names.value(inside))
            yield after

    def _spliced(self, value: Value) -> Script:
        """Null is spliced in as nothing."""
        m, parts = self.m, list[Part]()

        def add(one: Single) -> None:
            parts.append(When(m.guard, spliced(m, one)))

        m.when(m.terms.not_(m.is_null(value)), lambda: m.each(java.require(m, value), add))
        return parts

    def _element(self, element: Element) -> Script:
        get = partial(self._attribute, element)
        match element.tag:
            case "if":
                return [self.when(self.names.test(get("test")), element)]
            case "choose":
                return list(self._choose(element))
            case "where":
                return [Trim(self.script(element), "WHERE", leading=("AND", "OR"))]
            case "set":
                return [Trim(self.script(element), "SET", "", [","], [","], needed=True)]
            case "trim":
                leading, trailing = ([*filter(None, get(f"{end}Overrides").split("|"))] for end in ("prefix", "suffix"))
                return [Trim(self.script(element), get("prefix"), get("suffix"), leading, trailing, needed=True)]
            case "foreach":
                return [self._for_each(element)]
            case "include":
                return self._include(element)
        return self.m.unreadable(f"<{element.tag}> in a statement is not modelled", "docs/sql.md lists what is")

    def when(self, condition: Expr, element: Element) -> When:
        parts: list[Part] = []
        self.m.when(condition, lambda: parts.extend(self.script(element)))
        return When(condition, parts)

    def _choose(self, element: Element) -> Iterator[When]:
        m = self.m
        taken: Expr = FALSE
        for arm in element:
            test = partial(self.names.value, self._attribute(arm, "test") if arm.tag == "when" else "true")
            condition = self.names.truth(m.when(taken, lambda: boolean(FALSE), test))
            taken = m.terms.or_(taken, condition)
            yield self.when(condition, arm)

    def _for_each(self, element: Element) -> Trim:
        m, get = self.m, partial(self._attribute, element)
        source, separator = self.names.value(get("collection")), get("separator")
        if element.get("nullable") == "true":
            source = m.select(m.is_null(source), Collection("ArrayList"), source)
        m.fail("MyBatisSystemException", m.is_null(source))
        entries, rounds = java.entries_of(m, source), list[Part]()
        if all(
            isinstance(each, Scalar) for _, each in entries
        ):  # Objects that shared a place would lose their own SQL.
            entries = by_position(m, entries)
        for number, (present, item) in enumerate(entries):
            index: Value = integer(m.terms.count(when for when, _ in entries[:number]) if get("index") else number)
            if any(isinstance(one, Map) for _, one in m.options(source)):
                index, item = java.invoke(m, item, "getKey"), java.invoke(m, item, "getValue")
            inner = replace(self, names=self.names.plus({get("index"): index, get("item"): item}))
            part = inner.when(present, element)
            rounds += [Trim([part], separator)] if separator.strip() else [" ", part]
        return Trim(rounds, get("open"), get("close"), [separator] if separator.strip() else [], needed=True)

    def _include(self, element: Element) -> Script:
        reference = self._attribute(element, "refid")
        found = self.definitions.find(self.namespace, reference, "sql", dialect=self.m.settings.dialect)
        if found is None:
            self.m.unreadable(f"there is no <sql> with the id {reference}", "include its mapper in the app folder")
        own = {each.attrib["name"]: self._attribute(each, "value") for each in element}
        return replace(self, namespace=found[1], properties={**self.properties, **own}).script(found[0])
