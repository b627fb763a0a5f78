"""What MyBatis-Plus puts in an entity before it writes it: an assigned key, and what a `MetaObjectHandler` fills."""

from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Closure,
    Instance,
    Object,
    Scalar,
    Value,
    boolean,
    scalar_type,
)
from invcheck_java.libraries.mybatis.definitions import definitions_of
from invcheck_java.libraries.mybatis.ognl import members
from invcheck_java.libraries.mybatis.plus.entities import Entity, entity_of
from invcheck_java.syntax import tree

MODELS = Models(packages="org.apache.ibatis")
HANDLER = "MetaObjectHandler"


class _MetaObject(Object):
    kind = "MetaObject"

    def __init__(self, target: Instance) -> None:
        self.target = target

    def get(self, m: Machine, name: str) -> Value:
        getter = members(self.target.cls).get(name)
        return getter.read(m, self.target) if getter else NULL

    def set(self, m: Machine, name: str, value: Value) -> None:
        if setter := members(self.target.cls, True).get(name):
            setter.write(m, self.target, value)


def prepare(m: Machine, entity: Entity, value: Value, use: str) -> None:
    """Make an entity ready for an "insert" or an "update"."""
    if use == "insert" and entity.key and entity.key_source.startswith("ASSIGN"):
        _assign_key(m, entity, value)
    if any(use in each.fills for each in entity.others):
        cls = next(iter(_handlers(m)), None)
        if cls:
            handler = java.inject(m, tree.Variable("handler", tree.TypeName(cls.name), span=m.span), cls)
            m.each_of(value, Instance, lambda one: java.invoke(m, handler, f"{use}Fill", _MetaObject(one)))


def _assign_key(m: Machine, entity: Entity, value: Value) -> None:
    assert entity.key
    key = entity.key.field
    held, current = scalar_type(key.type.kind) or Type.TEXT, key.read(m, value)
    absent = m.is_null(current)
    if isinstance(current, Scalar) and held is Type.TEXT:
        absent = m.terms.or_(absent, m.terms.apply(Op.EQ, current.term, const("")))
    m.when(absent, lambda: key.write(m, value, Scalar(m.choose(held, Origin.FRESH, "an assigned key"), key.type.kind)))


def _handlers(m: Machine) -> list[JavaClass]:
    named = definitions_of(m.environment.classes, m.service).naming(HANDLER)
    return [cls for cls in named if cls.concrete and HANDLER in cls.library_supertypes]


@MODELS.method("MetaObject", "getValue setValue hasGetter hasSetter getOriginalObject getSetterType getGetterType")
def _on_meta_object(call: Call, meta: _MetaObject) -> Value:
    m = call.m
    if call.name == "getOriginalObject":
        return meta.target
    name = str(call.constant(0))
    member = members(meta.target.cls).get(name)
    if call.name.startswith("has"):
        return boolean(const(member is not None))
    if member is None:
        m.fail("MyBatisSystemException")
    elif call.name == "setValue":
        meta.set(m, name, call[1])
    elif call.name.endswith("Type"):
        return java.class_object(m, member.type.kind)
    return meta.get(m, name) if call.name == "getValue" else NULL


def inherited(call: Call) -> Value:
    """The methods that a handler has from its interface. Their versions order the arguments differently."""
    m = call.m
    meta = next((each for each in call.arguments if isinstance(each, _MetaObject)), None)
    rest = [each for each in call.arguments if each is not meta]
    if meta is None or not rest:
        raise UnmodelledError
    name = str(call.known(java.as_scalar(m, rest[0]).term))
    if call.name == "getFieldValByName":
        return meta.get(m, name)
    given = next(each for each in rest[1:] if not isinstance(each, ClassObject))

    def fill() -> None:
        value = java.apply(m, given) if isinstance(given, Closure) else given
        m.when(m.terms.not_(m.is_null(value)), partial(meta.set, m, name, value))

    if call.name in ("strictInsertFill", "strictUpdateFill"):
        use = "insert" if "Insert" in call.name else "update"
        kinds = [each.named for each in rest if isinstance(each, ClassObject)]
        fillable = [each for each in entity_of(meta.target.cls).others if each.name == name and use in each.fills]
        if any(each.field.type.kind in kinds for each in fillable):
            m.when(m.is_null(meta.get(m, name)), fill)
    elif call.name in ("fillStrategy", "strictFillStrategy"):
        m.when(m.is_null(meta.get(m, name)), fill)
    elif call.name in ("setFieldValByName", "setInsertFieldValByName", "setUpdateFieldValByName"):
        fill()
    else:
        raise UnmodelledError
    return call.receiver
