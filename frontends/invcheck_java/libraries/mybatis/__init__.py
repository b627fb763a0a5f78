"""MyBatis mappers, as Spring runs them: in its transactions, and with its exceptions."""

from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter.state.models import Call, Extension
from invcheck_java.interpreter.state.values import Value
from invcheck_java.libraries.mybatis import effects, statements
from invcheck_java.libraries.mybatis.definitions import definitions_of


class _MyBatis(Extension):
    def dispatch(self, call: Call) -> Value | None:
        return statements.run(call)

    def effects(self, site: Site) -> Effects | None:
        if not isinstance(site.receiver, JavaClass):
            return None
        definitions = definitions_of(site.caller.index, site.caller.service)
        found = definitions.statement(site.receiver, site.name)
        return effects.of_statement(definitions, *found) if found else None


EXTENSION = _MyBatis()
