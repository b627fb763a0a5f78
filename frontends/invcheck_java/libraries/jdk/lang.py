"""java.lang's objects, records, enums and exceptions, with `Objects`, functions and logging."""

import re
from collections.abc import Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr, Op
from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter import java, operators
from invcheck_java.interpreter.arrays import Array, outside
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    ClassObject,
    Closure,
    Instance,
    Null,
    Object,
    Scalar,
    Single,
    Thrown,
    Unknown,
    Value,
    boolean,
    boxed,
    integer,
    string,
)
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
MODELS.extends("Object", "Throwable Objects System Class Record Thread Comparable AutoCloseable Function")
MODELS.extends("Comparable", "Enum")
MODELS.extends("Enum", "TimeUnit Locale StandardCharsets")
MODELS.extends("Throwable", "Exception Error")
MODELS.extends(
    "Exception",
    "RuntimeException IOException InterruptedException ExecutionException TimeoutException ParseException "
    "ReflectiveOperationException CloneNotSupportedException NamingException GeneralSecurityException",
)
MODELS.extends("ReflectiveOperationException", "ClassNotFoundException InstantiationException IllegalAccessException")
MODELS.extends("IOException", "FileNotFoundException JsonProcessingException SocketTimeoutException")
MODELS.extends("IllegalArgumentException", "NumberFormatException")
MODELS.extends("IndexOutOfBoundsException", "ArrayIndexOutOfBoundsException StringIndexOutOfBoundsException")
MODELS.extends("DateTimeException", "DateTimeParseException")
_CHECKED_PACKAGES = re.compile(
    r"(javax|jakarta)\.(security\.auth|naming|mail|servlet)\.|java\.(net|rmi)\.|javassist\.|com\.stripe\."
    r"|java\.nio\.file\.(AccessDenied|FileAlreadyExists|NoSuchFile)|org\.apache\.coyote\.|.*\.ChangeSetPersister\."
)


@MODELS.static("Object", "new")
def _new_object(call: Call) -> Value:
    return Object()


@MODELS.method("Object", "equals")
def _equals(call: Call, receiver: Scalar | Object) -> Value:
    m = call.m
    if not isinstance(receiver, Scalar):
        if receiver.mutable and not isinstance(receiver, Array):
            raise UnmodelledError
        return boolean(m.holds(call[0], partial(receiver.is_same, m)))

    def same(other: Single) -> Expr:
        other = java.as_scalar(m, other, receiver.kind) if isinstance(other, Unknown) else m.options(boxed(other))[0][1]
        if not isinstance(other, Scalar) or not _same_class(receiver, other):
            return FALSE
        if None not in (receiver.scale, other.scale) and receiver.scale != other.scale:
            m.warn("decimal-scale", "these are never equal, since their scales differ", "use compareTo")
            return FALSE
        equal = m.terms.apply(Op.EQ, receiver.term, other.term)
        if receiver.kind == "BigDecimal" and None in (receiver.scale, other.scale):
            return m.terms.and_(equal, m.terms.apply(Op.EQ, _scale_of(m, receiver), _scale_of(m, other)))
        return equal

    return boolean(m.holds(call[0], same))


def _scale_of(m: Machine, number: Scalar) -> Expr:
    """A number from outside may be written with any number of zeros at its end."""
    if number.scale is not None:
        return const(number.scale)
    scale = m.shared(("scale", number.term), lambda: Unknown("the scale of a BigDecimal", m.span, nullable=False))
    return java.as_scalar(m, scale, "int").term


def _same_class(first: Scalar, second: Scalar) -> bool:
    """The class of a number from `getObject` is the driver's choice."""
    return first.kind == second.kind or ("Number" in (first.kind, second.kind) and first.term.type is second.term.type)


@MODELS.method("Object", "toString")
def _to_string(call: Call, receiver: Scalar | Object) -> Value:
    if isinstance(receiver, Scalar):
        return string(operators.scalar_text(call.m, receiver))
    return _opaque(call, "String")


@MODELS.method("Unknown", "toString")
def _unknown_text(call: Call, receiver: Unknown) -> Value:
    return java.as_scalar(call.m, receiver, "String")


@MODELS.method("Object", "hashCode")
def _hash(call: Call, receiver: Value) -> Value:
    if isinstance(receiver, Scalar) and receiver.kind in ("String", "UUID"):
        return integer(call.terms.apply(Op.HASH, receiver.term))
    if isinstance(receiver, Scalar) and receiver.kind in ("Short", "Integer", "Long"):
        return integer(receiver.term)
    return call.m.shared(("hash", receiver), lambda: _opaque(call, "int"))


@MODELS.static("Objects System", "hash hashCode identityHashCode")
def _hash_all(call: Call) -> Value:
    return _opaque(call, "int")


def _opaque(call: Call, kind: str) -> Value:
    return java.as_scalar(call.m, Unknown(f"{name_of(call.kind)}.{call.name}()", call.m.span, nullable=False), kind)


@MODELS.method("Comparable", "compareTo")
def _compare_to(call: Call, receiver: Value) -> Value:
    if not isinstance(receiver, Scalar):
        raise UnmodelledError
    other = call.scalar(0, receiver.kind)
    if isinstance(receiver.kind, JavaClass):
        return integer(call.terms.apply(Op.SUB, _ordinal(call, receiver).term, _ordinal(call, other).term))
    if "Enum" in call.m.lineage(receiver.kind):
        raise UnmodelledError
    return integer(operators.sign_of_difference(call.m, receiver.term, call.terms.cast(other.term, receiver.term.type)))


@MODELS.method("Object", "getClass")
def _get_class(call: Call, receiver: Scalar | Object) -> Value:
    return java.class_object(call.m, receiver.kind)


@MODELS.method("Class", "getName getSimpleName")
def _class_name(call: Call, cls: ClassObject) -> Value:
    named = cls.named
    return string(named.qualified if isinstance(named, JavaClass) and call.name == "getName" else name_of(named))


@MODELS.method("Class", "isInstance cast")
def _is_instance(call: Call, cls: ClassObject) -> Value:
    fits = java.is_a(call.m, call[0], cls.named)
    if call.name == "isInstance":
        return boolean(fits)
    call.m.fail("ClassCastException", call.terms.not_(call.terms.or_(fits, call.m.is_null(call[0]))))
    return call[0]


@MODELS.method("Class", "isArray")
def _is_array(call: Call, cls: ClassObject) -> Value:
    return boolean(const(bool(cls.dimensions) or cls.named == "[]"))


@MODELS.method("Class", "isAssignableFrom")
def _is_assignable(call: Call, cls: ClassObject) -> Value:
    other = call[0]
    if not isinstance(other, ClassObject):
        raise UnmodelledError
    return boolean(const(cls.named in call.m.lineage(other.named)))


class _Constructor(Object):
    kind = "Constructor"

    def __init__(self, cls: ClassObject) -> None:
        self.cls = cls


@MODELS.method("Class", "getConstructor/0 getDeclaredConstructor/0")
def _constructor(call: Call, cls: ClassObject) -> Value:
    return _Constructor(cls)


@MODELS.method("Class Constructor", "newInstance/0")
def _new_instance(call: Call, source: ClassObject | _Constructor) -> Value:
    return java.construct(call.m, (source.cls if isinstance(source, _Constructor) else source).named, ())


@MODELS.static("BeanUtils ReflectUtil", "instantiateClass/1 newInstance/1")
def _instantiate(call: Call) -> Value:
    return java.invoke(call.m, call[0], "newInstance")


@MODELS.static("Class", "forName")
def _load_class(call: Call) -> Value:
    return Unknown("a class loaded by name", call.m.span, nullable=False, reaches_database=True)


def _components(call: Call, record: Instance) -> list[Value]:
    return [call.m.read(java.field_cell(call.m, record, field)) for field in record.cls.instance_fields]


@MODELS.method("Record", "equals")
def _record_equals(call: Call, record: Instance) -> Value:
    def same(other: Single) -> Value:
        if not isinstance(other, Instance) or other.cls is not record.cls:
            return boolean(FALSE)
        return boolean(
            call.terms.and_(*map(partial(java.equal, call.m), _components(call, record), _components(call, other)))
        )

    return call.m.each(call[0], same)


@MODELS.method("Record", "toString")
def _record_text(call: Call, record: Instance) -> Value:
    parts: list[Expr] = [const(f"{record.cls.name}[")]
    for index, (field, value) in enumerate(zip(record.cls.instance_fields, _components(call, record), strict=True)):
        parts += const(f"{', ' * bool(index)}{field.declaration.name}="), java.text_of(call.m, value)
    return string(call.terms.apply(Op.CONCAT, *parts, const("]")))


@MODELS.method("Enum", "name toString")
def _name(call: Call, constant: Value) -> Value:
    return string(
        java.as_scalar(call.m, constant.constant or NULL if isinstance(constant, Instance) else constant).term
    )


@MODELS.method("Enum", "ordinal")
def _ordinal(call: Call, constant: Scalar) -> Scalar:
    if not isinstance(constant.kind, JavaClass):
        raise UnmodelledError
    names = enumerate(constant.kind.constants)
    return java.as_scalar(
        call.m, call.m.merge([(call.terms.apply(Op.EQ, constant.term, const(n)), integer(at)) for at, n in names])
    )


@MODELS.static("Enum", "values/0 valueOf")
def _constants(call: Call) -> Value:
    cls = call[0].named if call.arguments and isinstance(call[0], ClassObject) else call.kind
    if not isinstance(cls, JavaClass):
        raise UnmodelledError
    if call.name == "valueOf":
        return java.enum_named(call.m, cls, call.text(-1))
    return Array.of(call.m, TypeName(cls.name), cls, [Scalar(const(name), cls) for name in cls.constants])


class _Checked(Thrown):
    """A library's exception is taken to be unchecked by its name, but this one's package says otherwise."""

    def is_a(self, m: Machine, kind: Kind) -> Expr:
        return FALSE if kind == "RuntimeException" else super().is_a(m, kind)


@MODELS.static("Throwable", "new")
def _new_throwable(call: Call) -> Value:
    texts = [each for each in call.arguments if isinstance(each, Scalar) and each.kind == "String"]
    causes = [each for each in call.arguments if not isinstance(each, Scalar | Null)]
    derived = Unknown("an exception's message", call.m.span, nullable=False) if causes else NULL
    imported = next((each for each in call.m.context.file.imports if each.endswith(f".{call.kind}")), "")
    checked = _CHECKED_PACKAGES.match(imported) and "RuntimeException" in call.m.lineage(call.kind)
    return (_Checked if checked else Thrown)(call.kind, texts[0] if texts else derived, causes[-1] if causes else NULL)


@MODELS.method("Throwable", "getMessage getLocalizedMessage")
def _message(call: Call, thrown: Thrown) -> Value:
    return thrown.message


@MODELS.method("Throwable", "getCause")
def _cause(call: Call, thrown: Thrown) -> Value:
    return call.m.read(thrown.cause)


@MODELS.method("Throwable", "initCause")
def _init_cause(call: Call, thrown: Thrown) -> Value:
    call.m.write(thrown.cause, call[0])
    return thrown


@MODELS.static("Objects", "equals")
def _objects_equal(call: Call) -> Value:
    return boolean(java.equal(call.m, call[0], call[1]))


@MODELS.static("Objects", "isNull nonNull")
def _is_null(call: Call) -> Value:
    null = call.m.is_null(call[0])
    return boolean(null if call.name == "isNull" else call.terms.not_(null))


@MODELS.static("Objects", "requireNonNull")
def _require(call: Call) -> Value:
    return java.require(call.m, call[0])


@MODELS.static("Objects", "requireNonNullElse requireNonNullElseGet")
def _require_else(call: Call) -> Value:
    m = call.m
    fallback = (lambda: java.apply(m, call[1])) if call.name.endswith("Get") else (lambda: call[1])
    return java.require(m, m.when(m.is_null(call[0]), fallback, lambda: call[0]))


@MODELS.static("Objects", "toString")
def _objects_text(call: Call) -> Value:
    text = string(java.text_of(call.m, call[0]))
    return call.m.select(call.m.is_null(call[0]), call[1], text) if call.arguments[1:] else text


@MODELS.method("Function", "apply accept test get run call compare close getAsBoolean")
@MODELS.method("Function", "applyAsInt applyAsLong applyAsDouble getAsInt getAsLong getAsDouble")
def _apply(call: Call, function: Closure) -> Value:
    """The names of the interface and of its method tell which numbers are widened."""
    m, takes = call.m, next((each for each in ("Long", "Double") if name_of(function.kind).startswith(each)), None)
    result = function.run([java.as_scalar(m, each, takes.lower()) if takes else each for each in call.arguments])
    gives = call.name.partition("As")[2].lower()
    return java.as_scalar(m, result, gives) if gives else result


@MODELS.method("Function", "andThen compose")
def _compose(call: Call, function: Closure) -> Value:
    first, second = (function, call[0]) if call.name == "andThen" else (call[0], function)

    def run(arguments: Sequence[Value]) -> Value:
        result = java.apply(call.m, first, *arguments)
        consumer = str(function.kind).endswith("Consumer")
        return java.apply(call.m, second, *(arguments if consumer else (result,)))

    return Closure(run, function.kind)


@MODELS.method("Function", "negate and or")
def _combine(call: Call, predicate: Value) -> Value:
    m = call.m

    def run(arguments: Sequence[Value]) -> Value:
        first = java.satisfies(m, predicate, *arguments)
        if call.name in ("negate", "not"):
            return boolean(m.terms.not_(first))
        undecided = first if call.name == "and" else m.terms.not_(first)
        return m.when(undecided, lambda: java.apply(m, call[0], *arguments), lambda: boolean(first))

    return Closure(run)


@MODELS.static("Predicate", "not")
def _not(call: Call) -> Value:
    return _combine(call, call[0])


@MODELS.static("Function UnaryOperator", "identity")
def _identity(call: Call) -> Value:
    return Closure(lambda arguments: arguments[0])


class Silent(Object):
    """A logger or a stream of output: what is sent to it has no effect."""

    kind = "Logger"


MODELS.constants |= {("System", name): Silent() for name in ("out", "err")}


@MODELS.provider("Logger Log PrintStream")
def _provide_logger(m: Machine) -> Value:
    return Silent()


@MODELS.static("Logger LoggerFactory LogManager LogFactory System", "getLogger getLog getGlobal getAnonymousLogger")
def _logger(call: Call) -> Value:
    return Silent()


@MODELS.method("Logger", "*")
def _log(call: Call, logger: Object) -> Value:
    return boolean(FALSE) if call.name.startswith("is") else logger


@MODELS.method("Throwable Unknown", "printStackTrace addSuppressed setNextException")
@MODELS.method("Object", "notify notifyAll")
@MODELS.method("TimeUnit", "sleep")
@MODELS.method("Thread", "interrupt")
def _no_effect(call: Call, receiver: Value) -> None:
    pass


@MODELS.static("Thread", "sleep yield onSpinWait")
def _pause(call: Call) -> None:
    pass


@MODELS.static("Thread", "currentThread")
def _current_thread(call: Call) -> Value:
    thread = Object()
    thread.kind = "Thread"
    return thread


@MODELS.static("System", "exit")
def _exit(call: Call) -> None:
    call.m.fail("VirtualMachineError")  # As near as an exception comes: the open transaction is lost.


@MODELS.method("Object", "clone")
def _clone(call: Call, original: Scalar | Object) -> Value:
    m = call.m
    if isinstance(original, Scalar):
        return original
    if not isinstance(original, Instance) or original.base:
        raise UnmodelledError
    copy = Instance(original.cls, m.setting_up)
    copy.enclosing = original.enclosing
    copy.fields = {each: Cell(m.read(java.field_cell(m, original, each))) for each in original.cls.instance_fields}
    return copy


@MODELS.static("Objects", "checkIndex")
def _check_index(call: Call) -> Value:
    call.m.fail("IndexOutOfBoundsException", outside(call.m, call.number(0), call.number(1)))
    return call[0]


@MODELS.static("Objects", "compare")
def _compare_with(call: Call) -> Value:
    return java.apply(call.m, call[2], call[0], call[1])
