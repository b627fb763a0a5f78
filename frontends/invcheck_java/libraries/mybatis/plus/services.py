"""What calls a mapper for the application: `ServiceImpl`, chained wrappers, `Db`, and entities that extend `Model`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.accounting.effects import UNREAD, Effects, Site
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, ClassObject, Closure, Instance, Scalar, Value, boolean
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.mybatis import paging
from invcheck_java.libraries.mybatis.definitions import definitions_of
from invcheck_java.libraries.mybatis.plus import entities, wrappers
from invcheck_java.libraries.mybatis.plus.entities import MAPPERS, SERVICES, entity_behind, entity_of, uses_plus
from invcheck_java.libraries.mybatis.plus.mappers import first_of
from invcheck_java.libraries.mybatis.plus.wrappers import Wrapper, is_wrapper
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse_members

MODELS = Models(packages="com.baomidou.mybatisplus")
_IMPLEMENTATIONS = tuple(each for each in SERVICES if each.endswith(("Impl", "CrudRepository")))
# A service's methods that only call one of the mapper's. The first say whether that found a row.
_WRITES = {
    "save": "insert",
    "updateById": "updateById",
    "update": "update",
    "remove": "delete",
    "removeById": "deleteById",
    "removeByIds": "deleteByIds",
    "removeBatchByIds": "deleteByIds",
    "removeByMap": "deleteByMap",
}
_READS = {
    "getById": "selectById",
    "getOne": "selectOne",
    "listByIds": "selectBatchIds",
    "listByMap": "selectByMap",
    "exists": "exists",
}
_LISTS = {"list": "selectList", "listMaps": "selectMaps", "page": "selectPage", "pageMaps": "selectMapsPage"}
_BATCHES = {"saveBatch": "insert", "updateBatchById": "updateById", "saveOrUpdateBatch": "insertOrUpdate"}
_CHAINS = ("query", "lambdaQuery", "update", "lambdaUpdate")
_OF_MODELS = {"insert": "save", "insertOrUpdate": "saveOrUpdate", "deleteById": "removeById", "delete": "remove"}
_OF_MODELS |= {"selectById": "getById", "selectAll": "list", "selectList": "list", "selectCount": "count"}
_INHERITED = {*_WRITES, *_WRITES.values(), *_READS, *_READS.values(), *_LISTS, *_LISTS.values(), *_BATCHES, *_CHAINS}
_INHERITED |= {"count", "saveOrUpdate", "insertOrUpdate", "selectCount"}
_ONLY_READS = ("select", "get", "list", "page", "count", "exists", "query", "lambdaQuery")
_BUILDERS = (*wrappers.PLAIN.split(), "Wrapper", "Wrappers", "AbstractWrapper", "IPage", "PageInfo", "MetaObject")


@dataclass(frozen=True)
class Service:
    m: Machine
    mapper: Value

    def call(self, name: str, arguments: Sequence[Value]) -> Value:
        m, mapper = self.m, partial(java.invoke, self.m, self.mapper)
        match name, arguments:
            case _, [] | [_] if name in _CHAINS and not (name == "update" and arguments):
                return Wrapper(arguments[0] if arguments else NULL, self.mapper)
            case "update", [wrapper]:
                return self.call(name, [NULL, wrapper])
            case _ if name in _WRITES:
                return _found_any(m, mapper(_WRITES[name], *arguments[: 2 if name == "update" else 1]))
            case _ if name in _READS:
                return mapper(_READS[name], *arguments)
            case "getOptById" | "getOneOpt", _:
                return Optional(self.call(name.replace("Opt", ""), arguments))
            case _ if name in _LISTS:
                has_wrapper = bool(arguments) and (arguments[-1] is NULL or is_wrapper(m, arguments[-1]))
                return mapper(_LISTS[name], *arguments, *[NULL] * (not has_wrapper and len(arguments) < 2))
            case "count", _:
                return java.as_scalar(m, mapper("selectCount", *(arguments or [NULL])), "long")
            case "getMap", [wrapper]:
                return first_of(m, mapper("selectMaps", wrapper))
            case "listObjs" | "getObj", _:
                found = self._objects(arguments)
                return found if name == "listObjs" else first_of(m, found)
            case "saveOrUpdate", [value]:
                return mapper("insertOrUpdate", value)
            case "saveOrUpdate", [value, _]:
                updated = java.as_condition(m, self.call("update", arguments))
                return m.when(updated, lambda: boolean(TRUE), partial(mapper, "insertOrUpdate", value))
            case _, [values, *_] if name in _BATCHES:
                run = partial(java.iterate, m, values, partial(mapper, _BATCHES[name]))
                transactions.transactional(m, transactions.Definition(), run)
                return boolean(m.terms.not_(java.as_condition(m, java.invoke(m, values, "isEmpty"))))
            case "getBaseMapper", []:
                return self.mapper
        raise UnmodelledError

    def _objects(self, arguments: Sequence[Value]) -> Value:
        m, result = self.m, Collection("ArrayList")
        functions = [each for each in arguments if isinstance(each, Closure)]
        found = java.invoke(m, self.mapper, "selectObjs", next((e for e in arguments if e not in functions), NULL))
        if not functions:
            return found
        java.iterate(m, found, lambda each: java.invoke(m, result, "add", java.apply(m, functions[0], each)))
        return result


def _found_any(m: Machine, count: Value) -> Value:
    return boolean(m.terms.apply(Op.GT, java.as_scalar(m, count, "int").term, ZERO))


def _mapper(m: Machine, cls: JavaClass) -> Value:
    return java.provide(m, tree.TypeName(cls.name), cls, cls.name)


def _mapper_for(m: Machine, stored: JavaClass) -> Value:
    named = definitions_of(m.environment.classes, m.service).naming(stored.name)
    found = [each for each in named if entities.type_argument(each, MAPPERS, 0) is stored]
    if not found:
        raise UnmodelledError
    return _mapper(m, found[0])


def on_service(call: Call, cls: JavaClass) -> Value:
    m, stored = call.m, entities.type_argument(cls, SERVICES, -1)
    if call.name in ("getEntityClass", "currentModelClass") and stored:
        return java.class_object(m, stored)
    if mapper := entities.type_argument(cls, _IMPLEMENTATIONS, 0):
        return Service(m, _mapper(m, mapper)).call(call.name, call.arguments)
    if stored is None:
        raise UnmodelledError
    return Service(m, _mapper_for(m, stored)).call(call.name, call.arguments)


def on_model(call: Call, cls: JavaClass) -> Value:
    """An entity that stores itself. Its superclass is no part of it here, so the receiver is the entity."""
    m, name, key = call.m, _OF_MODELS.get(call.name, call.name), entity_of(cls).key
    service, arguments = Service(m, _mapper_for(m, cls)), call.arguments
    if name in ("save", "saveOrUpdate", "updateById", "update"):
        arguments = [call.receiver, *arguments]
    elif name.endswith("ById") and not arguments and key:
        arguments = [key.field.read(m, call.receiver)]
    return first_of(m, service.call("list", arguments)) if name == "selectOne" else service.call(name, arguments)


@MODELS.static(" ".join((*_IMPLEMENTATIONS, "Model")), "new")
def _new_superclass(call: Call) -> None:
    """Null leaves the object without a part of the library's, so that its inherited methods are dispatched."""


@MODELS.static("Db", "*")
def _static_service(call: Call) -> Value:
    m = call.m
    given = [one for each in call.arguments for _, one in m.options(each)]
    given += [
        one for each in given if isinstance(each, Collection) for part in each.parts() for _, one in m.options(part)
    ]
    kinds = (
        each.named if isinstance(each, ClassObject) else each.kind
        for each in given
        if isinstance(each, ClassObject | Instance)
    )
    stored = next((each for each in kinds if isinstance(each, JavaClass)), None)
    if stored is None:
        raise UnmodelledError
    arguments = [each for each in call.arguments if not isinstance(each, ClassObject)]
    return Service(m, _mapper_for(m, stored)).call(call.name, arguments)


def on_chain(call: Call, chain: Wrapper) -> Value:
    service = Service(call.m, chain.mapper)
    match call.name, call.arguments:
        case "one" | "oneOpt", []:
            return service.call("getOne" if call.name == "one" else "getOneOpt", [chain])
        case "update", []:
            return service.call("update", [NULL, chain])
        case "list" | "count" | "exists" | "page" | "remove" | "update", given:
            return service.call(call.name, [*given, chain])
    raise UnmodelledError


@MODELS.static("IdWorker", "getId getIdStr get32UUID getTimeId")
def _new_id(call: Call) -> Value:
    is_number = call.name == "getId"
    key = call.m.choose(Type.INT if is_number else Type.TEXT, Origin.FRESH, f"IdWorker.{call.name}()")
    return Scalar(key, "long" if is_number else "String")


@MODELS.static("SqlHelper", "retBool")
def _ret_bool(call: Call) -> Value:
    return call.m.when(call.m.is_null(call[0]), lambda: boolean(FALSE), partial(_found_any, call.m, call[0]))


def with_inherited_members(cls: JavaClass, declaration: tree.ClassDeclaration) -> tree.ClassDeclaration:
    """Declare the field `baseMapper`, and the library's overloads of the methods that the class declares.

    Without those, `save(entity)` inside `save(form)` would be taken for a call to itself.
    """
    parents = {each.simple: each for each in declaration.supertypes}
    members = [
        f"@Autowired protected {parent.arguments[0].name} baseMapper;"
        for name, parent in parents.items()
        if name in _IMPLEMENTATIONS and parent.arguments and "mybatisplus" in cls.index.files[cls.file.path]
    ]
    methods = [each for each in declaration.members if isinstance(each, tree.Method) and each.name in _INHERITED]
    methods = [each for each in methods if each.body]
    if methods and uses_plus(cls, (*SERVICES, *MAPPERS)):
        for name, count in dict.fromkeys((each.name, len(each.parameters)) for each in methods):
            members += [f"Object {name}({', '.join(f'Object a{at}' for at in range(count))});"] * bool(count)
    added = parse_members(" ".join(members), declaration.span) if members else ()
    return replace(
        declaration,
        members=(
            *declaration.members,
            *(
                replace(each, modifiers=each.modifiers.plus(tree.GENERATED))
                for each in added
                if isinstance(each, tree.Method | tree.Variable)
            ),
        ),
    )


def effects(site: Site) -> Effects | None:
    """A chain is taken to write from the call that begins it, where its table is known."""
    receiver = site.receiver
    if isinstance(receiver, str):
        simple = paging.simple_name(receiver)
        if "UpdateChain" in simple or (simple == "ChainWrappers" and "pdate" in site.name):
            return UNREAD  # It was begun from a mapper that is not in sight here.
        is_page = simple in paging.PAGE_TYPES and "mybatisplus" in site.caller.index.files[site.caller.file.path]
        if simple in _BUILDERS or simple in wrappers.CHAINED.split() or is_page:
            return Effects(mutates=not site.name.startswith(_ONLY_READS))
        return Effects(throws=True) if simple == "Db" and site.name.startswith(_ONLY_READS) else None
    own = site.declaration and tree.GENERATED not in site.declaration.declaration.modifiers
    if not uses_plus(receiver, (*SERVICES, *MAPPERS, "Model")) or (own and site.name not in _INHERITED):
        return None
    if site.name.startswith(_ONLY_READS) and site.name != "getBaseMapper":
        return Effects(throws=True)
    stored = [entity_behind(each) for each in receiver.index.subclasses(receiver) if not each.written.type_parameters]
    tables = frozenset(each.table_name for each in stored if each)
    return Effects(frozenset() if site.name == "getBaseMapper" else tables, throws=True)
