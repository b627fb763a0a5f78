"""Spring's JDBC classes. Each prepares a JDBC statement in the current transaction, and runs it as JDBC code would."""

from collections.abc import Callable
from dataclasses import replace

from invcheck_ir.program import Execute
from invcheck_java.accounting.effects import Effects, Site
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Extension, Models
from invcheck_java.libraries.jdbc import driver
from invcheck_java.libraries.spring_jdbc import client, inserts, parameters, rows, template


class _Templates(Extension):
    models = Models(*(module.MODELS for module in (client, inserts, parameters, rows, template)))

    def statement(self, m: Machine, execute: Execute, proceed: Callable[[Execute], Execute]) -> Execute:
        """JPA's statements do not go through the model of JDBC, but the same driver runs them."""
        sql, arguments = driver.adapted(m, execute.sql, execute.arguments)
        return proceed(replace(execute, sql=sql, arguments=arguments))

    def effects(self, site: Site) -> Effects | None:
        return inserts.effects(site)


EXTENSION = _Templates()
