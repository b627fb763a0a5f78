"""Spring's JDBC classes. Each prepares a JDBC statement in the current transaction, and runs it as JDBC code would."""

from invcheck_java.interpreter.state.models import Extension, Models
from invcheck_java.libraries.spring_jdbc import client, inserts, parameters, rows, template


class _Templates(Extension):
    models = Models(*(module.MODELS for module in (client, inserts, parameters, rows, template)))


EXTENSION = _Templates()
