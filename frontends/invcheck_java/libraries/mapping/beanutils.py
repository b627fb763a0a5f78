"""`BeanUtils.copyProperties`, as Spring, Apache Commons and Hutool have it."""

from functools import partial

from invcheck_ir.expr import TRUE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Instance,
    Null,
    Object,
    Scalar,
    Single,
    Slot,
    Unknown,
    Value,
    default_value,
    scalar_type,
    string,
)
from invcheck_java.libraries.jdk.collections import Collection, listed
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.mapping.conversion import convert_scalar
from invcheck_java.libraries.mapping.properties import Property, readable, writable

MODELS = Models()


class _CopyOptions(Object):
    kind = "CopyOptions"

    def __init__(self) -> None:
        self.skips_null = Slot(False)
        self.unread = Slot("")  # An option that is not modelled.


@MODELS.static("CopyOptions", "create/0")
def _new_options(call: Call) -> Value:
    return _CopyOptions()


@MODELS.method("CopyOptions", "*")
def _set_option(call: Call, options: _CopyOptions) -> Value:
    if call.name in ("setIgnoreNullValue", "ignoreNullValue"):
        call.m.store(options.skips_null, not call.arguments or call.constant(0))
    elif call.name not in ("setIgnoreError", "ignoreError"):
        call.m.store(options.unread, call.name)
    return options


@MODELS.static("BeanUtil", "toBean/2 copyToList/2")
def _copy_to_new(call: Call) -> Value:
    m = call.m
    if call.name == "copyToList":
        copies = Collection("ArrayList")
        java.iterate(
            m,
            call[0],
            lambda each: java.invoke(m, copies, "add", java.invoke_static(m, "BeanUtil", "toBean", each, call[1])),
        )
        return copies

    def create() -> Value:
        target = java.invoke(m, call[1], "newInstance")
        java.invoke_static(m, "BeanUtil", "copyProperties", call[0], target, *call.arguments[2:])
        return target

    return m.when(m.is_null(call[0]), lambda: NULL, create)


@MODELS.static("BeanUtils PropertyUtils BeanUtil", "copyProperties")
def _copy_properties(call: Call) -> Value:
    if isinstance(call[1], ClassObject):
        return _copy_to_new(call)
    m, file = call.m, call.m.context.file
    options = call[-1] if isinstance(call[-1], _CopyOptions) else None
    if isinstance(options, _CopyOptions) and options.unread.content:
        m.unreadable(f"the option {options.unread.content}() is not modelled", writes=frozenset())
    skips_null = isinstance(options, _CopyOptions) and options.skips_null.content
    names = () if options else call.arguments[2:]
    apache = any(each.startswith("org.apache.commons.beanutils") for each in (*file.imports, *file.static_imports))
    source, target = (call[1], call[0]) if apache else (call[0], call[1])
    objects = (one for each in (source, target) for _, one in m.options(each))
    if not all(isinstance(each, Instance | Null) for each in objects):
        raise UnmodelledError
    if any(not isinstance(each, Scalar | Array) or each.kind not in ("String", "[]") for each in names):
        raise UnmodelledError
    m.fail("IllegalArgumentException", m.terms.or_(m.is_null(source), m.is_null(target)))
    ignored = listed(m, names)

    def copy(origin: Instance, destination: Instance) -> None:
        getters = readable(origin.cls)
        for name, setter in sorted(writable(destination.cls).items()):
            if name in getters and getters[name].type.fits(m, setter.type):
                skipped = m.terms.or_(
                    *(m.terms.and_(when, java.equal(m, each, string(name))) for when, each in ignored)
                )
                m.when(m.terms.not_(skipped), partial(transfer, origin, getters[name], destination, setter))
            elif name in getters and (apache or call.kind == "BeanUtil"):
                setter.write(m, destination, _converted(m, getters[name].read(m, origin), setter))

    def transfer(origin: Value, getter: Property, destination: Value, setter: Property) -> None:
        value = getter.read(m, origin)
        if setter.type.primitive and not skips_null:
            m.fail("FatalBeanException", m.is_null(value))
        m.when(m.terms.not_(m.is_null(value)) if skips_null else TRUE, partial(setter.write, m, destination, value))

    return m.each_of(source, Instance, lambda origin: m.each_of(target, Instance, partial(copy, origin)))


def _converted(m: Machine, value: Value, target: Property) -> Value:
    """A value as a library that converts between types leaves it. What is not modelled is one unknown value."""
    unknown = Unknown(f"the copied {target.type.name}", m.span, nullable=False)

    def convert(one: Single) -> Value:
        scalar = isinstance(one, Scalar) and scalar_type(target.type.kind)
        converted = convert_scalar(m, java.as_scalar(m, one), target.type) if scalar else None
        return converted or java.coerce(m, unknown, target.type.name, target.type.context)

    return m.when(m.is_null(value), lambda: default_value(target.type.name), lambda: m.each(value, convert))


@MODELS.static("BeanUtil BeanUtils", "fillBeanWithMap fillBeanWithMapIgnoreCase populate")
def _fill_from_map(call: Call) -> Value:
    """Unless the map's keys are known, each property may be given any value."""
    m = call.m
    source, target = (call[1], call[0]) if call.name == "populate" else (call[0], call[1])
    keys = [source.key(m, entry) for _, entry in source.held.content] if isinstance(source, Map) else [NULL]
    is_known = all(isinstance(key, Scalar) and key.constant is not None for key in keys)

    def fill(bean: Instance) -> None:
        for name, setter in sorted(writable(bean.cls).items()):
            value = java.invoke(m, source, "get", string(name)) if is_known else Unknown(name, m.span, nullable=False)
            m.when(m.terms.not_(m.is_null(value)), partial(setter.write, m, bean, _converted(m, value, setter)))

    m.each_of(target, Instance, fill)
    return target
