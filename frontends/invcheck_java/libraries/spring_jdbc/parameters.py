"""Named parameters, and the objects that give their values."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_ir.source import UnreadableError
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Instance, Object, Scalar, Single, Value, string
from invcheck_java.libraries.jdbc.sql_text import Spelling, spellings
from invcheck_java.libraries.jdbc.statements import Statement
from invcheck_java.libraries.jdk.collections import Collection, by_position, to_array
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.spring_jdbc.running import each_statement
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Script, Trim, When

MODELS = Models()
MODELS.extends("Object", "SqlParameterSource")
MODELS.extends("SqlParameterSource", "MapSqlParameterSource")
MODELS.constants["EmptySqlParameterSource", "INSTANCE"] = Map("HashMap", frozen=True)


class _BeanSource(Object):
    kind = "SqlParameterSource"

    def __init__(self, bean: Value) -> None:
        self.bean = bean


@MODELS.static("BeanPropertySqlParameterSource SimplePropertySqlParameterSource", "new")
def _new_bean_source(call: Call) -> Value:
    return _BeanSource(java.require(call.m, call[0]))


@MODELS.static("MapSqlParameterSource", "new")
def _new_map_source(call: Call) -> Value:
    return _add_values(call, Map("MapSqlParameterSource"))


@MODELS.method("MapSqlParameterSource", "addValue addValues")
def _add_values(call: Call, source: Map) -> Value:
    if len(call.arguments) == 1:
        java.iterate(
            call.m,
            call[0],
            lambda each: source.put(call.m, *(java.invoke(call.m, each, get) for get in ("getKey", "getValue"))),
        )
    elif call.arguments:
        source.put(call.m, call[0], call[1])
    return source


@MODELS.static("SqlParameterSourceUtils", "createBatch")
def _create_batch(call: Call) -> Value:
    return to_array(
        call.m, java.entries_of(call.m, call[0]) if len(call.arguments) == 1 else [(TRUE, e) for e in call.arguments]
    )


def lookup(m: Machine, source: Single, name: str) -> tuple[Expr, Value]:
    """Whether a map or a bean has a parameter, and its value."""
    if isinstance(source, Map):
        return source.lookup(m, string(name))
    value = source.bean if isinstance(source, _BeanSource) else source
    for step in name.split("."):
        classes = [one.cls for _, one in m.options(java.require(m, value)) if isinstance(one, Instance)]
        if not classes:
            m.unreadable(f"the value of :{name} cannot be found in this object", "docs/sql.md lists what is modelled")
        getter = (properties.fields(classes[0]) | properties.readable(classes[0])).get(step)
        if getter is None:
            return FALSE, NULL
        value = getter.read(m, value)
    return TRUE, value


def each_named(
    m: Machine, text: Expr, source: Value, keys: Sequence[str] | None, use: Callable[[Statement], Value]
) -> Value:
    """Run an action on the statement with a `?` for each `:name`, or for each element of a collection."""

    def run(spelling: Spelling, one: Single) -> Value:
        spliced = iter(spelling.spliced.values())
        script: list[str | Bound | Trim] = []
        if spelling.unread:
            raise UnreadableError(spelling.unread, m.environment.reader.might_write(spelling.text) or None)
        position = 0
        for name, start, end in _marks(m, spelling.text):
            script.append(spelling.text[position:start])
            position = end
            if name:
                found, value = lookup(m, one, name)
                m.fail("InvalidDataAccessApiUsageException", m.terms.not_(found))
                script.append(_expanded(m, value))
            else:
                script.append(Bound(Scalar(term, "Object")) if (term := next(spliced, None)) else "?")
        script.append(spelling.text[position:])
        return each_statement(m, script, keys, use)

    with java.where_written(m, text):
        return m.branch((each.condition, partial(m.each, source, partial(run, each))) for each in spellings(m, text))


def _marks(m: Machine, text: str) -> Iterator[tuple[str, int, int]]:
    """Each `:name` and each `?`, which has no name, with its start and end."""
    words = m.environment.reader.tokens(text)
    for at, word in enumerate(words):
        if word.key == "?":
            yield "", word.start, word.end
        elif word.key == ":" and text[word.end : word.end + 1].isidentifier():
            end = word.end
            for part in words[at + 1 :]:
                if part.start != end or not (part.key == "." or part.key.isidentifier()):
                    break
                end = part.end
            yield text[word.end : end], word.start, end


def _expanded(m: Machine, value: Value) -> Bound | Trim:
    if not any(isinstance(one, Collection) for _, one in m.options(value)):
        return Bound(value)
    elements = by_position(m, java.entries_of(m, value))
    return Trim([When(when, [", ", *_tuple(m, each)]) for when, each in elements], leading=[","], needed=True)


def _tuple(m: Machine, element: Value) -> Script:
    if not isinstance(element, Array):
        return [Bound(element)]
    return [Trim([When(when, [", ", Bound(each)]) for when, each in java.entries_of(m, element)], "(", ")", [","])]
