"""The small helpers of Apache Commons and Hutool, each in terms of what the JDK's models already do."""

from functools import partial, reduce

from invcheck_ir.expr import FALSE, TRUE, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Scalar, Unknown, Value, boolean, integer, string
from invcheck_java.libraries.jdk.collections import filled
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply"}
_ORDERS = {"isGreater": Op.GT, "isGreaterOrEqual": Op.GE, "isLess": Op.LT, "isLessOrEqual": Op.LE, "equals": Op.EQ}
_CONVERSIONS = {"toLong": "Long", "toInt": "Integer", "toDouble": "Double", "toBigDecimal": "BigDecimal"}
_UNITS = ("Seconds", "Minutes", "Hours", "Days", "Weeks", "Months", "Years")
_STRING = TypeName("String")


@MODELS.static("BooleanUtils BooleanUtil", "isTrue isFalse isNotTrue isNotFalse")
def _is_true(call: Call) -> Value:
    same = java.equal(call.m, call[0], boolean(TRUE if call.name.endswith("True") else FALSE))
    return boolean(call.terms.not_(same) if "Not" in call.name else same)


@MODELS.static("ObjectUtil ObjectUtils", "equal/2 notEqual/2")
def _equal(call: Call) -> Value:
    same = java.equal(call.m, call[0], call[1])
    return boolean(same if call.name == "equal" else call.terms.not_(same))


@MODELS.static("ObjectUtils ObjectUtil", "allNotNull anyNull hasNull")
def _any_null(call: Call) -> Value:
    null = call.terms.or_(*map(call.m.is_null, call.arguments))
    return boolean(call.terms.not_(null) if call.name == "allNotNull" else null)


@MODELS.static("StringUtils StrUtil", "isAnyBlank isAnyEmpty isNoneBlank isNoneEmpty hasBlank hasEmpty")
def _any_blank(call: Call) -> Value:
    m, test = call.m, "isBlank" if call.name.endswith("Blank") else "isEmpty"
    tests = (java.invoke_static(m, "StringUtils", test, each) for each in call.arguments)
    blank = m.terms.or_(*(java.as_condition(m, each) for each in tests))
    return boolean(m.terms.not_(blank) if "None" in call.name else blank)


@MODELS.static("StringUtils StrUtil", "trim/1 strip/1 upperCase/1 lowerCase/1 trimToEmpty/1 defaultString/1 length/1")
def _null_safe(call: Call) -> Value:
    m, names = call.m, {"upperCase": "toUpperCase", "lowerCase": "toLowerCase", "defaultString": "toString"}
    absent = {"trimToEmpty": string(""), "defaultString": string(""), "length": integer(0)}.get(call.name, NULL)
    method = names.get(call.name, call.name.removesuffix("ToEmpty"))
    text = java.coerce(m, call[0], _STRING, m.context)
    return m.when(m.is_null(text), lambda: absent, lambda: java.invoke(m, text, method))


@MODELS.static("CollUtil CollectionUtil CollectionUtils", "contains/2 size/1")
def _of_collection(call: Call) -> Value:
    m, absent = call.m, boolean(FALSE) if call.name == "contains" else integer(0)
    return m.when(m.is_null(call[0]), lambda: absent, lambda: java.invoke(m, call[0], call.name, *call.arguments[1:]))


@MODELS.static("ArrayUtils ArrayUtil", "contains/2")
def _in_array(call: Call) -> Value:
    m = call.m

    def search() -> Value:
        return java.invoke(m, filled(m, "ArrayList", java.entries_of(m, call[0])), "contains", call[1])

    return m.when(m.is_null(call[0]), lambda: boolean(FALSE), search)


@MODELS.static("CollUtil CollectionUtil ListUtil", "newArrayList newHashSet toList")
def _new_collection(call: Call) -> Value:
    return java.invoke_static(call.m, "Lists", call.name.replace("toList", "newArrayList"), *call.arguments)


@MODELS.static("Lists Sets Maps", "newArrayListWithCapacity newHashSetWithExpectedSize newHashMapWithExpectedSize")
@MODELS.static("MapUtil", "newHashMap")
def _new_empty(call: Call) -> Value:
    return java.construct(call.m, call.name.removeprefix("new").partition("With")[0], ())


def _decimal(call: Call, value: Value) -> Scalar:
    number = java.as_scalar(call.m, value, "BigDecimal" if isinstance(value, Unknown) else None)
    return Scalar(call.terms.cast(number.term, Type.DECIMAL), "BigDecimal", scale=number.scale)


@MODELS.static("NumberUtil", " ".join(_ARITHMETIC))
def _calculate(call: Call) -> Value:
    """A null counts as zero."""
    m = call.m
    operands = [
        m.when(m.is_null(each), lambda: _decimal(call, integer(0)), partial(_decimal, call, each))
        for each in call.arguments
    ]
    result = reduce(lambda left, right: java.invoke(m, left, _ARITHMETIC[call.name], right), operands)
    primitive = all(isinstance(each, Scalar) and each.kind == each.primitive for each in call.arguments)
    return java.invoke(m, result, "doubleValue") if primitive else result


@MODELS.static("NumberUtil", " ".join(f"{name}/2" for name in _ORDERS))
def _compare(call: Call) -> Value:
    return boolean(call.terms.apply(_ORDERS[call.name], _decimal(call, call[0]).term, _decimal(call, call[1]).term))


@MODELS.static("Convert NumberUtils", " ".join((*_CONVERSIONS, "toStr")))
def _convert(call: Call) -> Value:
    """What cannot be converted gives the default."""
    m, value = call.m, call[0]
    default = call[1] if call.arguments[1:] else NULL if call.kind == "Convert" else integer(0)

    def convert() -> Value:
        if call.name == "toStr":
            return string(java.text_of(m, value))
        if not all(isinstance(each, Scalar | Unknown) for _, each in m.options(value)):
            return Unknown(f"{call.kind}.{call.name}()", m.span)
        return m.catching(lambda: java.invoke_static(m, _CONVERSIONS[call.name], "valueOf", value), lambda _: default)

    return m.when(m.is_null(value), lambda: default, convert)


@MODELS.static("IdUtil", "randomUUID simpleUUID fastUUID fastSimpleUUID objectId nanoId getSnowflakeNextIdStr")
def _unique_text(call: Call) -> Value:
    return string(call.m.choose(Type.TEXT, Origin.FRESH, f"{call.kind}.{call.name}()"))


@MODELS.static("IdUtil", "getSnowflakeNextId")
def _unique_number(call: Call) -> Value:
    return integer(call.m.choose(Type.INT, Origin.FRESH, f"{call.kind}.{call.name}()"), "long")


@MODELS.static("RandomStringUtils", "random randomNumeric randomAlphabetic randomAlphanumeric randomAscii")
@MODELS.static("RandomUtil", "randomString randomNumbers randomStringUpper")
def _random_text(call: Call) -> Value:
    return string(call.m.choose(Type.TEXT, Origin.RANDOM, f"{call.kind}.{call.name}()"))


@MODELS.static("RandomUtil RandomUtils", "randomInt randomLong nextInt nextLong")
def _random_number(call: Call) -> Value:
    random = java.invoke_static(call.m, "ThreadLocalRandom", "current")
    return java.invoke(call.m, random, call.name.replace("random", "next"), *call.arguments)


@MODELS.static("DateUtil", "date/0")
def _now(call: Call) -> Value:
    return java.construct(call.m, "Date", ())


@MODELS.static("DateUtils", " ".join(f"add{unit}" for unit in _UNITS))
@MODELS.static("DateUtil", " ".join(f"offset{unit[:-1]}" for unit in _UNITS))
def _shift(call: Call) -> Value:
    unit = call.name.removeprefix("add").removeprefix("offset").removesuffix("s")
    moved = java.invoke(call.m, Scalar(call.scalar(0, "Date").term, "LocalDateTime"), f"plus{unit}s", call[1])
    return Scalar(java.as_scalar(call.m, moved).term, "Date")


@MODELS.static("ArrayUtils ArrayUtil", "addAll")
def _joined(call: Call) -> Value:
    """Unlike other methods of its name, it leaves its arguments as they are."""
    return Unknown(f"{call.kind}.addAll()", call.m.span, nullable=False)
