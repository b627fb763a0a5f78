"""Pages of a query: PageHelper's, MyBatis-Plus's and `RowBounds`.

Each adds LIMIT and OFFSET to the next query. The total that a library counts beside it is one unknown number.
"""

from dataclasses import dataclass, replace

from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import Kind, name_of
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Cell, Instance, Object, Single, Unknown, Value, integer
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Script, When

MODELS = Models()
MODELS.extends("ArrayList", "PagedList")
PAGE_TYPES = ("Page", "IPage", "PageDTO")


@dataclass(frozen=True)
class Window:
    """Which rows to take."""

    offset: Expr
    size: Expr
    applies: Expr = TRUE

    @staticmethod
    def numbered(m: Machine, number: Expr, size: Expr) -> "Window":
        """A product of two unknowns is slow to solve, so any offset stands for that of a later page."""
        terms = m.terms
        if m.cases(number) or m.cases(size):
            later = terms.apply(Op.MUL, terms.apply(Op.SUB, number, ONE), size)
        else:
            later = _at_least(m, size, "the offset of the page")
        return Window(terms.if_(terms.apply(Op.GT, number, ONE), later, ZERO), size)

    def clause(self) -> Script:
        return [When(self.applies, [" LIMIT ", Bound(integer(self.size)), " OFFSET ", Bound(integer(self.offset))])]


def simple_name(kind: Kind) -> str:
    return name_of(kind).rpartition(".")[2]


def _total(m: Machine, rows: Value) -> Value:
    size = java.as_scalar(m, java.invoke(m, rows, "size"), "int").term
    return integer(_at_least(m, size, "the number of rows on all pages"), "long")


def _at_least(m: Machine, least: Expr, label: str) -> Expr:
    chosen = m.choose(Type.INT, Origin.UNKNOWN, label)
    return m.terms.if_(m.terms.truth(m.terms.apply(Op.GT, chosen, least)), chosen, least)


# PageHelper.


class PagedList(Collection):
    """PageHelper's `Page`."""

    def __init__(self, window: Window) -> None:
        super().__init__("PagedList")
        self.window, self.total = window, Cell(integer(0, "long"))

    def fill(self, m: Machine, rows: Value) -> Value:
        self.become(m, java.entries_of(m, rows))
        m.write(self.total, _total(m, self))
        return self


def pending(m: Machine) -> Cell:
    """The page that the thread's next query is to fill."""
    return m.local("PageHelper", lambda: Cell(NULL))


@MODELS.static("PageHelper PageMethod", "startPage offsetPage")
def _start_page(call: Call) -> Value:
    m = call.m
    given = (
        call.arguments[:2]
        if call.arguments[1:]
        else [Unknown(each, m.span, nullable=False) for each in ("page", "size")]
    )
    first, size = (java.as_scalar(m, each, "int").term for each in given)
    size = m.terms.if_(m.terms.apply(Op.GT, size, ZERO), size, ZERO)
    page = PagedList(Window.numbered(m, first, size) if call.name == "startPage" else Window(first, size))
    m.write(pending(m), page)
    return page


@MODELS.static("PageHelper PageMethod", "clearPage orderBy")
def _clear_page(call: Call) -> None:
    """With no order, rows come in any."""
    if call.name == "clearPage":
        call.m.write(pending(call.m), NULL)


@MODELS.method("PagedList", "getResult setReasonable setOrderBy setCount reasonable count close pageSizeZero")
def _same_page(call: Call, page: PagedList) -> Value:
    return page


@MODELS.method("PagedList", "getTotal getPages getPageNum getPageSize getStartRow getEndRow")
def _describe(call: Call, page: PagedList) -> Value:
    return call.m.read(page.total) if call.name == "getTotal" else Unknown(call.name, call.m.span, nullable=False)


@MODELS.method("PagedList", "doSelect doSelectPage doSelectPageInfo toPageInfo")
def _select_page(call: Call, page: PagedList) -> Value:
    for query in call.arguments:
        java.apply(call.m, query)
    return Page(rows=page, total=call.m.read(page.total)) if call.name.endswith("Info") else page


@MODELS.static("PageInfo PageSerializable", "new of")
def _new_page_info(call: Call) -> Value:
    m, rows = call.m, call[0] if call.arguments else NULL

    def total(one: Single) -> Value:
        return m.read(one.total) if isinstance(one, PagedList) else Unknown("the total", m.span, nullable=False)

    return Page(rows=rows, total=m.each(rows, total))


# MyBatis-Plus and RowBounds.


class Page(Object):
    """MyBatis-Plus's `Page`, and PageHelper's `PageInfo`."""

    kind = "IPage"

    def __init__(self, number: Value = NULL, size: Value = NULL, rows: Value = NULL, total: Value = NULL) -> None:
        self.properties = {"Current": Cell(number), "Size": Cell(size), "Records": Cell(rows), "Total": Cell(total)}

    def window(self, m: Machine) -> Window:
        number, size = (java.as_scalar(m, m.read(self.properties[name]), "long").term for name in ("Current", "Size"))
        limited = m.terms.truth(m.terms.apply(Op.GE, size, ZERO))  # A negative size takes all rows.
        return replace(Window.numbered(m, number, size), applies=limited)

    def fill(self, m: Machine, rows: Value) -> Value:
        m.write(self.properties["Records"], rows)
        m.write(self.properties["Total"], _total(m, rows))
        return self


def new_page(call: Call) -> Value | None:
    """Other libraries have a class `Page` too, so this is not among the models."""
    m, name = call.m, simple_name(call.kind)
    if not isinstance(call.kind, str) or name not in PAGE_TYPES or call.name not in ("new", "of"):
        return None
    if "mybatisplus" not in m.context.index.files[m.context.file.path]:
        return PagedList(Window(ZERO, ZERO, FALSE)) if call.name == "new" and name == "Page" else None
    number, size = [call.scalar(at, "long") for at in (0, 1)] if call.arguments else (integer(1), integer(10))
    return Page(number, size, Collection("ArrayList"), integer(0, "long"))


def as_page(m: Machine, value: Value) -> Value:
    """One that a request brings is any page."""

    def page(one: Single) -> Value:
        one = (one.base or one) if isinstance(one, Instance) else one
        if isinstance(one, Page) or one is NULL:
            return one
        number, size = (Unknown(f"the page's {each}", m.span, nullable=False) for each in ("number", "size"))
        return m.shared(("page", one), lambda: Page(number, size, Collection("ArrayList"), integer(0, "long")))

    return m.each(value, page)


@MODELS.method("IPage", "*")
def _on_page(call: Call, page: Single) -> Value:
    m, name = call.m, {"List": "Records"}.get(call.name[3:], call.name[3:])
    if not isinstance(page, Page):
        raise UnmodelledError
    if call.name == "convert":
        converted = Collection("ArrayList")
        rows = m.read(page.properties["Records"])
        java.iterate(m, rows, lambda each: java.invoke(m, converted, "add", java.apply(m, call[0], each)))
        m.write(page.properties["Records"], converted)
    elif call.name.startswith("set") and name in page.properties:
        m.write(page.properties[name], call[0])
    elif not call.name.startswith(("set", "add")):
        known = call.name.startswith("get") and name in page.properties and m.read(page.properties[name]) is not NULL
        return m.read(page.properties[name]) if known else Unknown(f"the page's {call.name}()", m.span, nullable=False)
    return page


class Bounds(Object):
    kind = "RowBounds"

    def __init__(self, window: Window | None) -> None:
        self.window = window


MODELS.constants["RowBounds", "DEFAULT"] = Bounds(None)


@MODELS.static("RowBounds", "new")
def _new_bounds(call: Call) -> Value:
    terms = call.terms
    given = (terms.if_(terms.apply(Op.GT, call.number(at), ZERO), call.number(at), ZERO) for at in (0, 1))
    return Bounds(Window(*given) if call.arguments else None)
