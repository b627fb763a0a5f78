"""Plain JDBC: connections, statements and result sets."""

from invcheck_java.interpreter.state.models import Models
from invcheck_java.libraries.jdbc import connections, results, savepoints, sql_errors, statements

JDBC = Models(*(module.MODELS for module in (connections, statements, results, savepoints, sql_errors)))
