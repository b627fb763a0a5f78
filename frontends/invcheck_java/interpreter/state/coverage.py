"""Tells whether unrolling passed over code that more rows or rounds could reach."""

from functools import lru_cache

from invcheck_java.syntax import tree


class Coverage:
    def __init__(self) -> None:
        self.entered: set[tree.Method] = set()
        self.reached: set[tree.Expression] = set()  # A method reference counts once it has been called.

    @property
    def complete(self) -> bool:
        """Whether every call and every text, which might be SQL, was reached in the methods that were entered."""
        return all(_actions(each) <= self.reached for each in self.entered if tree.GENERATED not in each.modifiers)


@lru_cache(maxsize=1024)
def _actions(method: tree.Method) -> set[tree.Expression]:
    asserted = set(tree.find(tuple(tree.find(method.body, tree.Assert)), tree.Expression))
    return {each for each in tree.find(method.body, tree.Expression) if _acts(each)} - asserted


def _acts(node: tree.Expression) -> bool:
    if isinstance(node, tree.Invoke):
        return node.name != tree.CONSTRUCTOR
    return isinstance(node, tree.New | tree.MethodReference) or (
        isinstance(node, tree.Literal) and node.type == "String"
    )
