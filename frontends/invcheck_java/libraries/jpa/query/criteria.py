"""Queries that are built of objects. Their conditions are not read, so any row may meet them."""

from invcheck_java.index.classes import Kind
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import ClassObject, Object, Value

MODELS = Models()
MODELS.extends("Object", "Specification Example ExampleMatcher")


class _Criteria(Object):
    """A Specification, an Example, or the Criteria API's builder and whatever it makes but a query."""

    kind = "Specification"


class CriteriaQuery(Object):
    kind = "CriteriaQuery"

    def __init__(self, result: Kind) -> None:
        self.result = result


@MODELS.static("Specification Example ExampleMatcher", "*")
def _new_criteria(call: Call) -> Value:
    return _Criteria()


@MODELS.method("EntityManager", "getCriteriaBuilder")
@MODELS.method("Specification", "and or *")
def _combine(call: Call, criteria: Object) -> Value:
    if call.name in ("createQuery", "createTupleQuery", "createCriteriaUpdate", "createCriteriaDelete"):
        return CriteriaQuery(call[0].named if call.arguments and isinstance(call[0], ClassObject) else "Object")
    return _Criteria()


@MODELS.method("CriteriaQuery", "*")
def _refine(call: Call, query: CriteriaQuery) -> Value:
    return _Criteria() if call.name in ("from", "subquery") or call.name.startswith("get") else query
