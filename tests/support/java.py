"""Lowers Java text, and runs the result on made-up answers from the database."""

import shutil
import subprocess
from pathlib import Path

import pytest

from invcheck_ir.evaluate import evaluate
from invcheck_ir.program import Assume, Choose, End, Execute, Let, Send
from invcheck_ir.schema import Dialect
from invcheck_java import Codebase, Settings
from invcheck_sql import Reader, read_schema

SCHEMA = "CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(99)); CREATE TABLE k (id SERIAL PRIMARY KEY, n INT);"
IMPORTS = """
import java.math.*; import java.sql.Connection; import java.sql.*; import java.time.*; import java.util.*;
import java.util.function.*; import java.util.stream.*;
"""


def lower_all(files, **settings):
    dialect = settings.get("dialect", Dialect.GENERIC)
    catalog = read_schema({"schema.sql": SCHEMA}, dialect)
    code, reader = Codebase(files, Settings(**settings)), Reader(catalog, dialect)
    return {name: code.lower(entry, catalog.tables, reader, lambda _: 2) for name, entry in code.discover().items()}


def lower(members, **settings):
    """The functionality `f` of a class with these members and a connection `c`."""
    return lower_all({"A.java": f"{IMPORTS} public class A {{ Connection c; {members} }}"}, **settings)["f"]


def run(functionality, inputs=None, answers=()):
    """What it asks of the database, or None if the run is left out. An answer is rows, a count or a `Failure`."""
    assert functionality.gaps == ()
    events = []
    return events if _run(functionality.body, dict(inputs or {}), list(answers), events) else None


def _run(body, variables, answers, events):
    for each in body:
        if isinstance(each, Let):
            variables[each.target.name] = evaluate(each.value, variables)
        elif isinstance(each, Assume):
            if not evaluate(each.condition, variables):
                return False
        elif not _holds(each, variables):
            if isinstance(each, Execute):
                variables |= {each.failure.name: 0, each.count.name: 0}
        elif isinstance(each, Execute):
            events.append((each.sql.text, *(evaluate(argument, variables) for argument in each.arguments)))
            _answer(each, answers.pop(0) if answers else 1, variables)
        elif isinstance(each, End):
            events.append("commit" if each.commit else each.reason)
        elif isinstance(each, Send) and not _run(each.body, variables, answers, events):
            return False
    return True


def _holds(instruction, variables):
    guard = evaluate(instruction.guard, variables)
    assert guard is not None
    return guard


def _answer(execute, answer, variables):
    rows = answer if isinstance(answer, list) else []
    variables[execute.failure.name] = getattr(answer, "value", 0)
    variables[execute.count.name] = answer if type(answer) is int else len(rows)
    for row, values in enumerate(rows):
        variables |= {execute.cell(row, column).name: value for column, value in enumerate(values)}


def printed(declarations, body):
    """The text that a method body returns, with no inputs. `declarations` are imports and then classes."""
    functionality = lower_all({"A.java": IMPORTS + declarations + _printing(body)})["f"]
    return run(functionality)[0][1]


def gaps_of(declarations, body):
    """The body counts its calls, since a method that only computes a text is never a gap."""
    source = IMPORTS + declarations + "class Calls { static int n; }" + _printing("Calls.n++; " + body)
    return [gap.problem.message for gap in lower_all({"A.java": source})["f"].gaps]


def unknowns_of(declarations, body):
    """The labels of the values that the text which a body returns depends on."""
    functionality = lower_all({"A.java": IMPORTS + declarations + _printing(body)})["f"]
    assert functionality.gaps == ()
    return [each.label for each in functionality.body if isinstance(each, Choose)]


def _printing(body):
    return f"""public class A {{ Connection c; {_outcome("outcome", body)}
        public void f() throws Exception {{
            var p = c.prepareStatement("UPDATE t SET s = ?"); p.setString(1, outcome()); p.execute(); }} }}"""


def _outcome(name, body):
    return (
        f"static String {name}() {{ try {{ {body} }} catch (Exception e) {{ return e.getClass().getSimpleName(); }} }}"
    )


def printed_by_jvm(folder, declarations, bodies, *jars):
    """What `printed` should give for each body. The jars are Debian's; the test is skipped without them."""
    paths = [Path("/usr/share/java", jar) for jar in jars]
    if not shutil.which("javac") or not all(path.exists() for path in paths):
        pytest.skip(f"needs a JDK and {', '.join(jars)}")
    methods = "".join(_outcome(f"outcome{number}", body) for number, body in enumerate(bodies))
    calls = "".join(f"System.out.println(outcome{number}());" for number in range(len(bodies)))
    main = f"public class A {{ {methods} public static void main(String[] x) {{ {calls} }} }}"
    (folder / "A.java").write_text(IMPORTS + declarations + main)
    classpath = ":".join(map(str, (folder, *paths)))
    subprocess.run(["javac", "-cp", classpath, folder / "A.java"], check=True)
    return subprocess.run(
        ["java", "-cp", classpath, "A"], capture_output=True, text=True, check=True
    ).stdout.splitlines()
