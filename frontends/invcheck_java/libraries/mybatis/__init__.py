"""MyBatis and MyBatis-Plus, as Spring runs them: in its transactions, and with its exceptions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from invcheck_ir.program import Execute
from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models, UnmodelledError
from invcheck_java.interpreter.state.values import Instance, Value
from invcheck_java.libraries.mybatis import effects, paging, providers, session, statements
from invcheck_java.libraries.mybatis.definitions import definitions_of
from invcheck_java.libraries.mybatis.plus import fills, services, wrappers
from invcheck_java.libraries.mybatis.plus.entities import MAPPERS, SERVICES, entity_behind, entity_tables, uses_plus
from invcheck_java.libraries.mybatis.plus.mappers import Mapper
from invcheck_java.syntax import tree

__all__ = ["EXTENSION", "entity_tables"]

_MODELS = Models(*(module.MODELS for module in (paging, providers, statements, fills, services, wrappers)))
_MODELS.accounts_for(
    settings="mybatis.configuration.local-cache-scope mybatis.configuration.default-enum-type-handler "
    "mybatis-plus.configuration.local-cache-scope mybatis-plus.configuration.default-enum-type-handler "
    "mybatis-plus.global-config.*",
    callbacks="MetaObjectHandler BaseTypeHandler TypeHandler SQL",
)


class _MyBatis(Extension):
    models = _MODELS

    def synthesize(self, cls: JavaClass, declaration: tree.ClassDeclaration) -> tree.ClassDeclaration:
        if [each.simple for each in declaration.supertypes] == ["SQL"]:
            return providers.with_to_string(declaration)
        return services.with_inherited_members(cls, declaration) if declaration.supertypes else declaration

    def dispatch(self, call: Call) -> Value | None:
        cls = call.kind
        with suppress(UnmodelledError):
            if isinstance(call.receiver, wrappers.Wrapper):
                return services.on_chain(call, call.receiver)
            if not isinstance(cls, JavaClass):
                return paging.new_page(call)
            if fills.HANDLER in cls.library_supertypes:
                return fills.inherited(call)
            if uses_plus(cls, SERVICES):
                return services.on_service(call, cls)
            if uses_plus(cls, ("Model",)):
                return services.on_model(call, cls)
            return _on_mapper(call, cls) if cls.kind == "interface" else None
        return None

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Callable[[], Value]) -> Value:
        return session.around(call, method, proceed)

    def statement(self, m: Machine, execute: Execute, proceed: Callable[[Execute], Execute]) -> Execute:
        return proceed(session.as_it_runs(m, execute))

    def effects(self, site: Site) -> Effects | None:
        definitions = definitions_of(site.caller.index, site.caller.service)
        found = definitions.statement(site.receiver, site.name) if isinstance(site.receiver, JavaClass) else None
        return (
            effects.of_statement(definitions, *found)
            if found
            else services.effects(site) or effects.of_session(definitions, site)
        )


def _on_mapper(call: Call, mapper: JavaClass) -> Value | None:
    """A statement of the mapper's own takes the place of one that MyBatis-Plus would write."""
    m = call.m
    definitions = definitions_of(m.environment.classes, m.service)
    found = definitions.statement(mapper, call.name, m.settings.dialect)
    method = overloads.pick(m, mapper.methods_named(call.name), call.arguments)
    entity = entity_behind(mapper) if uses_plus(mapper, MAPPERS) else None
    if not (found and method) and not entity:
        return None
    if found and method:
        for value in call.arguments if entity and found[0].tag in ("insert", "update") else ():
            if entity and isinstance(value, Instance) and entity.cls in value.cls.lineage:
                fills.prepare(m, entity, value, found[0].tag)
        return statements.run(call, mapper, method, found)
    assert entity
    written = Effects(frozenset() if call.name.startswith("select") else frozenset({entity.table_name}))
    run = partial(Mapper(session.Session(m, definitions, mapper.qualified), entity).call, call.name, call.arguments)
    return statements.locally(m, run, written)


EXTENSION = _MyBatis()
