"""Tells which methods an AspectJ pointcut certainly selects, and which it may."""

import re
from collections.abc import Iterable

from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method

_TOKEN = re.compile(r"(@?[\w.]+)\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)|&&|\|\||[!()]")
_DEEPEST_REFERENCE = 8
_Answer = tuple[bool, bool]  # Whether it certainly holds, and whether it may.
_UNDECIDED = (False, True)


def match(pointcut: str, advice: Method, cls: JavaClass, method: Method) -> _Answer:
    return _Matcher(pointcut, advice, cls, method, 0).either()


class _Matcher:
    def __init__(self, text: str, declaring: Method, cls: JavaClass, method: Method, depth: int) -> None:
        spaced = re.sub(r"\b(and|or|not)\s+", lambda word: {"and": "&&", "or": "||", "not": "!"}[word[1]], text)
        self._tokens = list(_TOKEN.finditer(spaced))
        self._declaring, self._cls, self._method, self._depth = declaring, cls, method, depth

    def _accept(self, text: str) -> bool:
        return bool(self._tokens and self._tokens[0][0] == text and self._tokens.pop(0))

    def either(self) -> _Answer:
        answers = [self._both()]
        while self._accept("||"):
            answers.append(self._both())
        return any(sure for sure, _ in answers), any(may for _, may in answers)

    def _both(self) -> _Answer:
        answers = [self._single()]
        while self._accept("&&"):
            answers.append(self._single())
        return all(sure for sure, _ in answers), all(may for _, may in answers)

    def _single(self) -> _Answer:
        if self._accept("!"):
            sure, may = self._single()
            return not may, not sure
        if self._accept("("):
            answer = self.either()
            self._accept(")")
            return answer
        token = self._tokens.pop(0) if self._tokens else None
        return self._designator(token[1], token[2].strip()) if token and token[1] else _UNDECIDED

    def _designator(self, name: str, argument: str) -> _Answer:
        cls, method = self._cls, self._method
        if name in ("@annotation", "@within", "@target"):
            bound = {each.name: each.type.simple for each in self._declaring.declaration.parameters}
            mark = bound.get(argument, argument.rpartition(".")[2])
            found = annotations.on_method(method, mark) if name == "@annotation" else annotations.on_class(cls, mark)
            return bool(found), bool(found)
        if name == "within" and re.fullmatch(r"[\w.*+]+", argument):
            return _fits(argument, [method.owner.qualified]), _fits(argument, (each.qualified for each in cls.lineage))
        if name == "execution" and (signature := re.fullmatch(r"[^()]*?\s([\w.*+]+)\s*\([^()]*\)[^()]*", argument)):
            owners = (*(each.qualified for each in cls.lineage), *cls.library_supertypes)
            named = signature[1].startswith("org.springframework.data") and bool(cls.library_supertypes)
            name, access = method.declaration.name, "(public )?" * ("public" in method.declaration.modifiers)
            by_name_alone = bool(re.fullmatch(rf"{access}\* \S+ ?\(\.\.\)", " ".join(argument.split())))
            certainly = by_name_alone and _fits(signature[1], [f"{method.owner.qualified}.{name}"])
            return certainly, named or _fits(signature[1], (f"{each}.{name}" for each in owners))
        return self._reference(name)

    def _reference(self, name: str) -> _Answer:
        holder, _, wanted = name.rpartition(".")
        owner = self._declaring.owner.resolve(holder) if holder else self._declaring.owner
        for each in owner.methods_named(wanted) if isinstance(owner, JavaClass) else ():
            mark = each.declaration.modifiers.annotation("Pointcut")
            if mark and self._depth < _DEEPEST_REFERENCE:
                text = annotations.text(mark, each.owner) or ""
                return _Matcher(text, each, self._cls, self._method, self._depth + 1).either()
        return _UNDECIDED


def _fits(pattern: str, names: Iterable[str]) -> bool:
    wildcards = {"..": r"\.(?:.*\.)?", ".": r"\.", "*": r"[^.]*", "+": ""}
    expression = re.sub(r"\.\.|[.*+]", lambda symbol: wildcards[symbol[0]], pattern)
    return any(re.fullmatch(rf"(?:.*\.)?{expression}", name) for name in names)
