"""Translates JPQL to SQL. Entities and paths become tables and columns; the rest is left for the SQL reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from invcheck_ir.values import Type, show_value
from invcheck_java.index.classes import JavaClass
from invcheck_java.libraries.jpa.context.statements import Database, Source
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Association,
    Attribute,
    Basic,
    Column,
    Embedded,
    Linked,
    ToOne,
    columns_of,
    named,
)
from invcheck_java.libraries.jpa.query.tokens import (
    Among,
    Parameter,
    Piece,
    QueryError,
    Token,
    Tokens,
    joined,
    split,
    tokenize,
)

_CLAUSES = ("select", "update", "delete", "from", "set", "where", "group", "having", "order", "limit", "offset")
_JOIN_WORDS = ("join", "left", "inner", "outer", "fetch")
_COMPARISONS = ("=", "<>", "!=", "<", ">", "<=", ">=", "member")
_LOCAL = {"date": "current_date", "time": "current_time", "datetime": "current_timestamp"}
_UNMODELLED = ("type", "treat", "key", "value", "index", "union", "intersect", "except", "insert")


@dataclass(frozen=True)
class Selected:
    """An item of the select list: an entity, an attribute, a new object, or else a plain value."""

    label: str = ""
    source: Source | None = None
    optional: bool = False  # The entity is on the far side of an outer join.
    attribute: Basic | Embedded | None = None
    constructed: JavaClass | None = None
    arguments: tuple[Selected, ...] = ()


@dataclass(frozen=True)
class Translation:
    pieces: Sequence[Piece]
    selected: Sequence[Selected] = ()  # Empty for native SQL and for writes.
    fetched: Sequence[Association] = ()
    repeats: bool = False  # One entity may be in several rows.
    outer: bool = False


@dataclass(frozen=True)
class _Path:
    columns: Sequence[str]
    source: Source | None = None  # The entity that it is, or that holds its attribute.
    attribute: Attribute | None = None
    table: str = ""  # The alias of a collection table.

    def spell(self, database: Database, column: Column) -> str:
        return self.source.spell(column) if self.source else f"{self.table}.{database.quoted(column.name)}"


@dataclass(eq=False)
class _Scope:
    parent: _Scope | None = None
    variables: dict[str, _Path] = field(default_factory=dict)
    sources: list[Piece] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    implied: dict[str, _Path] = field(default_factory=dict)
    outer: set[Source | None] = field(default_factory=set)


def translate(database: Database, text: str, context: JavaClass, native: bool, order: str = "") -> Translation:
    """`order` is a further ORDER BY list."""
    translator, tokens = _Translator(database, context, native), tokenize(text)
    if order:
        tokens = [*tokens, *tokenize(f", {order}" if any(t.word == "order" for t in tokens) else f" order by {order}")]
    if native:
        return Translation(translator.expression(tokens, _Scope()))
    scope = _Scope()
    pieces, selected = translator.statement(tokens, scope)
    return Translation(pieces, selected, translator.fetched, translator.repeats, bool(scope.outer))


class _Translator:
    def __init__(self, database: Database, context: JavaClass, native: bool) -> None:
        self._database, self._context, self._native = database, context, native
        self._aliases: set[str] = set()
        self._like: Basic | Embedded | None = None  # The attribute that was named last.
        self.fetched: list[Association] = []
        self.repeats = False

    def statement(self, tokens: Tokens, scope: _Scope) -> tuple[list[Piece], list[Selected]]:
        clauses: dict[str, list[Token]] = {}
        for token in tokens:
            if token.word in _CLAUSES and token.word not in clauses and not _names_entity(clauses):
                clauses[token.word] = []
            elif clauses:
                clauses[next(reversed(clauses))].append(token)
        used = {word.lower() for word in re.findall(r"(\w+)\.", repr(tokens))}
        if versioned := [each.word for each in clauses.get("update", ())[:1]] == ["versioned"]:
            del clauses["update"][0]
        self._from(clauses.get("from") or clauses.get("update") or clauses.get("delete") or (), scope, used, clauses)
        if not scope.variables:
            raise QueryError("a query without an entity")
        root = next(iter(scope.variables.values())).source
        if versioned and root and (version := root.entity.version):
            clauses["set"] += tokenize(f", {version.field.declaration.name} = {version.field.declaration.name} + 1")
        # An update or a delete has one table, so the joins of its condition go into a subquery.
        inner = _Scope(scope, dict(scope.variables)) if "update" in clauses or "delete" in clauses else scope
        rest = {name: self.expression(clauses.get(name, ()), inner) for name in _CLAUSES[5:]}
        if inner is not scope and inner.sources:
            links = " and ".join(inner.conditions)
            rest["where"] = [" exists (select 1 from ", *inner.sources, f" where {links} and (", *rest["where"], "))"]
        head, selected = self._head(clauses, scope)
        conditions: list[Sequence[Piece]] = [[each] for each in scope.conditions]
        if conditions:
            rest["where"] = [" ", *joined(" and ", conditions + [["(", *rest["where"], ")"]] * bool(rest["where"]))]
        return [*head, *(piece for name, part in rest.items() if part for piece in (f" {name}", *part))], selected

    def _head(self, clauses: dict[str, list[Token]], scope: _Scope) -> tuple[list[Piece], list[Selected]]:
        if "update" in clauses or "delete" in clauses:
            assignments = [self._assignment(each, scope) for each in split(clauses.get("set", ()))]
            if len(scope.sources) > 1 or " join " in str(scope.sources[0]):
                raise QueryError("an update or delete that joins tables")
            if "delete" in clauses:
                return ["delete from ", *scope.sources], []
            return ["update ", *scope.sources, " set ", *joined(", ", assignments)], []
        items: Tokens = clauses.get("select") or [Token(" ", next(iter(scope.variables)))]
        distinct = items[0].word == "distinct"
        outputs, selected = self._select(items[distinct:], scope)
        return ["select distinct " if distinct else "select ", *outputs, " from ", *scope.sources], selected

    def _assignment(self, tokens: Tokens, scope: _Scope) -> list[Piece]:
        path = self._path(tokens[0].text, scope)
        if not path or len(path.columns) != 1:
            raise QueryError(f"an assignment to '{tokens[0].text}'")
        self._like = path.attribute if isinstance(path.attribute, Basic) else None
        return [path.columns[0].partition(".")[2], *self.expression(tokens[1:], scope)]

    def _select(self, tokens: Tokens, scope: _Scope) -> tuple[list[Piece], list[Selected]]:
        outputs: list[Sequence[Piece]] = []
        selected = []
        for written in split(tokens):
            item, label = _labelled(written)
            path = self._path(item[0].text, scope) if len(item) == 1 else None
            if path and isinstance(path.attribute, ToOne | Linked) and not scope.parent:
                path = self._follow(path, scope)
            if [each.word for each in item[:2]] == ["new", "map"] and not scope.parent:
                return self._select(item[2].inner or (), scope)
            if item[0].word == "new" and len(item) == 3:
                cls = self._context.resolve(item[1].text)
                if not isinstance(cls, JavaClass):
                    raise QueryError(f"the class {item[1].text}, whose source is missing")
                pieces, arguments = self._select(item[2].inner or (), scope)
                outputs.append(pieces)
                selected.append(Selected(label, constructed=cls, arguments=tuple(arguments)))
            elif path and path.source and not path.attribute and not scope.parent:
                outputs.append([path.source.outputs])
                selected.append(Selected(label, path.source, path.source in scope.outer))
            else:
                outputs.append([*self.expression(item, scope), f" as {self._database.quoted(label)}" * bool(label)])
                attribute = path.attribute if path and isinstance(path.attribute, Basic | Embedded) else None
                selected.append(Selected(label or item[0].text.rpartition(".")[2], attribute=attribute))
        return joined(", ", outputs), selected

    # FROM.

    def _from(self, tokens: Tokens, scope: _Scope, used: set[str], clauses: dict[str, list[Token]]) -> None:
        if unmodelled := next((a.word for a, b in pairwise(tokens) if _is_other_join(a.word, b.word)), None):
            raise QueryError(f"a {unmodelled.upper()} JOIN")
        for written in split(tokens):
            part = [*(written[1].inner or ()), *written[2:]] if written[0].word == "in" else written
            starts = [
                at
                for at, t in enumerate(part)
                if not at or (t.word in _JOIN_WORDS and part[at - 1].word not in _JOIN_WORDS)
            ]
            for start, end in zip(starts, (*starts[1:], len(part)), strict=True):
                words = {each.word for each in part[start:end]}
                name, *rest = (each for each in part[start:end] if each.word not in _JOIN_WORDS)
                on = next((at for at, each in enumerate(rest) if each.word in ("on", "with")), len(rest))
                alias = next((each.word for each in rest[:on] if each.word != "as"), f"x{len(self._aliases)}")
                path = self._path(name.text, scope) if scope.variables or scope.parent else None
                if path and "." in name.text and isinstance(path.attribute, ToOne | Linked):
                    if "fetch" in words:
                        self.fetched.append(path.attribute)
                        if (
                            alias in used
                            and isinstance(path.attribute, Linked)
                            and f"'{alias}." in repr(clauses.get("where")).lower()
                        ):
                            raise QueryError("a fetched collection that is also filtered")
                    if not {"fetch", "left"} <= words or alias in used:
                        scope.variables[alias] = self._join(path, scope, alias, "left" in words)
                        scope.sources += [" and (", *self.expression(rest[on + 1 :], scope), ")"] * (on < len(rest))
                else:
                    self._range(name.text, alias, rest[on + 1 :], "left" in words, scope)

    def _range(self, name: str, alias: str, on: Tokens, outer: bool, scope: _Scope) -> None:
        entity = self._database.mappings.named(name, self._context)
        if not entity:
            raise QueryError(f"the entity '{name}', which was not found")
        source = self._source(entity.cls, alias)
        scope.variables[alias] = self._whole(source)
        self.repeats |= bool(scope.sources) and not scope.parent
        if on:
            condition = " and ".join(source.conditions or ["1 = 1"])
            scope.sources += [
                f" {'left ' * outer}join {source.clause(condition, outer)} and (",
                *self.expression(on, scope),
                ")",
            ]
            scope.outer |= {source} if outer else set()
        else:
            scope.sources.append(" cross join " * bool(scope.sources) + source.clause())
            scope.conditions += source.conditions

    def _source(self, cls: JavaClass, alias: str, restriction: str = "") -> Source:
        return Source(self._database, self._database.mappings.entity(cls), self._fresh(alias), restriction)

    def _fresh(self, alias: str) -> str:
        while alias in self._aliases or self._database.quoted(alias) != alias:
            alias += "1"
        self._aliases.add(alias)
        return alias

    def _whole(self, source: Source) -> _Path:
        return _Path([source.spell(each) for each in source.entity.key], source)

    def _join(self, path: _Path, scope: _Scope, alias: str, outer: bool) -> _Path:
        attribute, quoted = path.attribute, self._database.quoted
        assert isinstance(attribute, ToOne | Linked)

        def add(source: Source | None, table: str, ours: Sequence[str], theirs: Sequence[str]) -> None:
            conditions = [*map("{} = {}".format, ours, theirs), *(source.conditions if source else ())]
            if not scope.sources:  # A subquery that ranges over an association of the outer query.
                scope.sources.append(source.clause() if source else table)
                scope.conditions += conditions
            else:
                on = " and ".join(conditions)
                scope.sources.append(
                    f" {'left ' * outer}join {source.clause(on, outer) if source else f'{table} on {on}'}"
                )
            scope.outer |= {source} if outer else set()

        keys = path.columns
        pointing = attribute.referenced if isinstance(attribute, ToOne) else attribute.owner_columns
        self.repeats |= not scope.parent
        if isinstance(attribute, Linked) and (attribute.element or attribute.target_columns):
            link = self._fresh(f"{alias}_link")
            add(None, f"{quoted(attribute.table)} {link}", [f"{link}.{quoted(each.name)}" for each in pointing], keys)
            held = columns_of([attribute.element]) if attribute.element else attribute.target_columns
            keys, pointing = [f"{link}.{quoted(each.name)}" for each in held], ()
            if attribute.element:
                return _Path(keys, None, attribute.element, link)
        assert attribute.target
        source = self._source(attribute.target, alias, attribute.restriction if isinstance(attribute, Linked) else "")
        add(source, "", [source.spell(each) for each in pointing or source.entity.key], keys)
        return self._whole(source)

    # Paths.

    def _path(self, text: str, scope: _Scope) -> _Path | None:
        steps = text.split(".")
        holder: _Scope | None = scope
        while holder and steps[0].lower() not in holder.variables:
            holder = holder.parent
        root = next(iter(scope.variables.values()), None)
        if holder:
            path, steps = holder.variables[steps[0].lower()], steps[1:]
        elif root and root.source and root.source.entity.attribute(steps[0]):
            path = root
        else:
            return None
        for step in steps:
            path = self._step(path, step, scope)
        return path

    def _step(self, path: _Path, name: str, scope: _Scope) -> _Path:
        attribute = path.attribute
        if isinstance(attribute, ToOne):
            target = self._database.mappings.entity(attribute.target)
            key = target.attribute(name) or (target.id[0] if name == "id" else None)
            if isinstance(key, Basic) and (key.column,) == attribute.referenced:
                return _Path(path.columns, None, key)
        if isinstance(attribute, ToOne | Linked):
            return self._step(self._follow(path, scope), name, scope)
        found = named(attribute.attributes, name) if isinstance(attribute, Embedded) else None
        if path.source and not attribute:
            members = (each.attribute(name) for each in (path.source.entity, *path.source.family))
            found = next(filter(None, members), path.source.entity.id[0] if name == "id" else None)
        columns = (
            path.source.entity.key
            if path.source and isinstance(found, Linked)
            else columns_of([found] if found else [])
        )
        if not columns:
            raise QueryError(f"the attribute '{name}', which is not mapped")
        return _Path([path.spell(self._database, each) for each in columns], path.source, found, path.table)

    def _follow(self, path: _Path, scope: _Scope) -> _Path:
        """A path through an association is an inner join."""
        assert path.attribute
        name = f"{path.columns} {path.attribute.field.declaration.name}"
        if name not in scope.implied:
            scope.implied[name] = self._join(path, scope, path.attribute.field.declaration.name[0].lower(), False)
        return scope.implied[name]

    def _elements(self, path: _Path, scope: _Scope, output: str = "") -> str:
        """A subquery over a collection."""
        inner = _Scope(scope)
        element = self._join(path, inner, "m", False)
        sources, where = "".join(map(str, inner.sources)), " and ".join(inner.conditions)
        return f"(select {output or ', '.join(element.columns)} from {sources} where {where})"

    # Expressions.

    def expression(self, tokens: Tokens, scope: _Scope) -> list[Piece]:
        items: list[list[Piece]] = []  # Each is one operand or operator.
        pending = list(tokens)
        while pending:
            token = pending.pop(0)
            words = [each.word for each in pending[:3]]
            ahead = self._path(pending[1].text, scope) if pending[1:] and words[0] in _COMPARISONS else None
            if ahead and isinstance(ahead.attribute, Basic | Embedded):
                self._like = ahead.attribute
            listed = (pending[0].inner or pending[:1]) if token.word == "in" and pending else ()
            if len(listed) == 1 and listed[0].is_parameter and items:
                negated = items[-1][-1] in ("not", "NOT") and bool(items.pop())
                items[-1] = [" ", Among(tuple(items[-1]), Parameter(listed[0].text, self._like), negated)]
                pending.pop(0)
            elif token.word in ("like", "ilike") and (pattern := _pattern(pending)):
                items.append([token.space, token.text, " concat(", *joined(", ", pattern), ")"])
            elif token.word == "function" and pending and (called := pending[0].inner) and not self._native:
                pending[:1] = Token(token.space, called[0].text.strip("'")), Token("", "(", called[2:])
            elif token.word == "local" and words and words[0] in _LOCAL and not self._native:
                items.append([token.space, _LOCAL[pending.pop(0).word]])
            elif token.inner is not None and not token.space and items:
                items[-1] += self._operand(token, scope)
            elif self._native or not (special := self._on_collection(token, pending, scope)):
                neighbours = (*words[:1], *(str(each[-1]).lower() for each in items[-1:]))
                compared = any(each in (*_COMPARISONS, "in", "not") for each in neighbours)
                items.append([token.space, *self._operand(token, scope, words[:1] == ["("], compared)])
            else:
                items.append([" ", special])
        return [piece for item in items for piece in item]

    def _on_collection(self, token: Token, pending: list[Token], scope: _Scope) -> str:
        """SIZE, MEMBER OF and IS EMPTY. It takes the tokens that it uses."""
        words = [each.word for each in pending[:3]]
        if token.word == "member" and pending:
            subject, taken = pending[words[0] == "of"], 1 + (words[0] == "of")
            template, output = "in {}", ""
        elif token.word == "size" and pending and pending[0].inner:
            subject, taken, template, output = pending[0].inner[0], 1, "{}", "count(*)"
        elif words[:2] == ["is", "empty"] or words == ["is", "not", "empty"]:
            subject, taken, output = token, words.index("empty") + 1, "1"
            template = "exists {}" if words[1] == "not" else "not exists {}"
        else:
            return ""
        path = self._path(subject.text, scope)
        if not path or not isinstance(path.attribute, Linked):
            raise QueryError(f"'{subject.text}' as a collection")
        del pending[:taken]
        return template.format(self._elements(path, scope, output))

    def _operand(self, token: Token, scope: _Scope, called: bool = False, compared: bool = False) -> list[Piece]:
        if token.inner and token.inner[0].word in ("select", "from") and not self._native:
            return ["(", *self.statement(token.inner, _Scope(scope))[0], ")"]
        if token.inner is not None:
            return ["(", *self.expression(token.inner, scope), ")"]
        if token.is_parameter:
            return [Parameter(token.text, self._like)]
        if self._native:
            return [token.text]
        if token.word in ("and", "or", "then", "else"):
            self._like = None if token.word in ("and", "or") else self._like
        if path := None if called else self._path(token.text, scope):
            if isinstance(path.attribute, Linked):
                raise QueryError(f"the association '{token.text}' as a value")
            self._like = path.attribute if isinstance(path.attribute, Basic | Embedded) else None
            listed = ", ".join(path.columns)
            if compared and len(path.columns) > 1:
                return [f"({listed})"]
            return [listed if path.attribute or len(path.columns) == 1 else "*"]
        if token.word in _UNMODELLED:
            raise QueryError(f"{token.text.upper()}")
        return [self._literal(token.text)]

    def _literal(self, text: str) -> str:
        owner, _, name = text.strip("'").rpartition(".")
        if text[0].isdecimal():
            return re.sub(r"(?i)(bd|bi|[ldf])$", "", text)
        like = self._like if isinstance(self._like, Basic) else None
        constants = like.kind.constants if like and isinstance(like.kind, JavaClass) else ()
        if like and name in constants and (owner or "'" not in text or like.ordinal):
            if like.converter:
                raise QueryError("a constant of an enum that has a converter")
            return str(constants.index(name)) if like.ordinal else show_value(name, Type.TEXT)
        return text


def _is_other_join(word: str, following: str) -> bool:
    return word in ("right", "full", "cross") and following in ("join", "outer")


def _labelled(item: Tokens) -> tuple[Tokens, str]:
    """An item of the select list, and its label, which may go without AS."""
    if len(item) > 2 and item[-2].word == "as":
        return item[:-2], item[-1].text
    after_operand = len(item) > 1 and (item[-2].inner is not None or "." in item[-2].text or item[-2].word == "end")
    bare = after_operand and item[-1].text.isidentifier() and item[-1].word != "end"
    return (item[:-1], item[-1].text) if bare else (item, "")


def _names_entity(clauses: dict[str, list[Token]]) -> bool:
    """Whether the next word is the name of an entity, even if that is `Order` or `Group`."""
    last = next(reversed(clauses), "")
    return last in ("from", "update") and (not clauses[last] or clauses[last][-1].word in (",", "join"))


def _pattern(pending: list[Token]) -> list[Sequence[Piece]]:
    """Spring Data's `LIKE %:name%`. It takes the tokens that it uses."""
    shape = "".join("?" if each.is_parameter else each.text[0] for each in pending[:3])
    match = re.match(r"%\?%?|\?%", shape)
    taken = [pending.pop(0) for _ in (match[0] if match else "")]
    return [[Parameter(each.text)] if each.is_parameter else ["'%'"] for each in taken]
