"""MyBatis mappers, as Spring runs them: in its transactions, and with its exceptions."""

from invcheck_java.interpreter.state.models import Call, Extension
from invcheck_java.interpreter.state.values import Value
from invcheck_java.libraries.mybatis import statements


class _MyBatis(Extension):
    def dispatch(self, call: Call) -> Value | None:
        return statements.run(call)


EXTENSION = _MyBatis()
