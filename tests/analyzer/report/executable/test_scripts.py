"""SQL scripts, run on PostgreSQL as a reader would run them: a session for each connection."""

import re
import secrets
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pymysql
import pytest

from invcheck import analyze
from invcheck.cli import run
from invcheck.explain.story import tell
from invcheck.report.executable.script import render_script
from support.hostile import HOSTILE, hostile_app
from support.paths import CASES

APPS = Path(__file__).parent / "apps"
STATEMENT = re.compile(r"^/\* connection (\d+) \*/ (.*?);\n(-- It waits)?", re.MULTILINE | re.DOTALL)


def rows_found(script, url):
    """What the script's last statement returns."""
    assert all(line.startswith("--") for line in STATEMENT.sub("--", script).split("\n") if line)
    schema = f"script_{secrets.token_hex(8)}"
    with ExitStack() as stack:
        admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        admin.execute(f"CREATE SCHEMA {schema}")
        stack.callback(admin.execute, f"DROP SCHEMA {schema} CASCADE")
        sessions, sent = {}, []
        for number, sql, waits in STATEMENT.findall(script):
            if number not in sessions:
                connection = psycopg.connect(
                    url, autocommit=True, options=f"-c search_path={schema} -c lock_timeout=30s"
                )
                sessions[number] = stack.enter_context(connection), stack.enter_context(ThreadPoolExecutor(1))
            connection, worker = sessions[number]
            sent.append(worker.submit(connection.execute, sql))
            assert bool(wait(sent[-1:], 0.2 if waits else None).not_done) == bool(waits)
        return [each.result() for each in sent][-1].fetchall()


@pytest.fixture(scope="module")
def spring_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with pytest.raises(SystemExit) as stop:
        run(["analyze", str(APPS / "spring"), "--tests", "junit", "--out", str(folder)])
    assert stop.value.code == 1
    return folder


def test_spring_code_gets_a_script_with_its_http_request(spring_report):
    (script,) = spring_report.glob("*.sql")
    assert not list(spring_report.glob("*.java"))
    request = (
        "--   PUT /stock/7/take\\?why=a%26b\\+c\n--   X-Clerk: Ann\n"
        '--   Content-Type: application/json\n--\n--   {"qty": \\d+}\n'
    )
    assert re.search(request, script.read_text())


def test_that_script_breaks_the_rule(spring_report, postgres_url):
    (script,) = spring_report.glob("*.sql")
    ((key, quantity),) = rows_found(script.read_text(), postgres_url)
    assert (key, quantity < 0) == (7, True)


@pytest.mark.parametrize(
    "app",
    [CASES / "iso-lost-update", CASES / "iso-autocommit", CASES / "fault-top-up-race", APPS / "calendar"],
    ids=lambda app: app.name,
)
def test_a_script_breaks_the_rule_and_its_initial_rows_do_not(app, postgres_url):
    report = analyze(app, jobs=1)
    stories = [
        tell(each, verdict.invariant, report.system) for verdict in report.verdicts for each in verdict.violations
    ]
    assert stories
    for story in stories:
        script = render_script(story, [None] * len(story.callers))
        assert rows_found(script, postgres_url)
        assert not rows_found(
            re.sub(r"^/\* connection [1-9].*\n(-- It waits.*\n)?", "", script, flags=re.M), postgres_url
        )


def hostile_script(folder, database):
    report = analyze(hostile_app(folder, database))
    (verdict,) = report.verdicts
    return render_script(tell(verdict.violations[0], verdict.invariant, report.system), [None])


def test_hostile_text_stays_text_on_postgres(tmp_path, postgres_url):
    ((_, note, _),) = rows_found(hostile_script(tmp_path, "postgres"), postgres_url)
    assert note == HOSTILE


def test_hostile_text_stays_text_on_mysql(tmp_path, mysql_url):
    url, schema = urlsplit(mysql_url), f"script_{secrets.token_hex(8)}"
    login = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    with ExitStack() as stack:
        cursors = {number: stack.enter_context(pymysql.connect(**login, autocommit=True)).cursor() for number in "01"}
        cursors["0"].execute(f"CREATE SCHEMA {schema} CHARACTER SET utf8mb4")
        stack.callback(cursors["0"].execute, f"DROP SCHEMA {schema}")
        stack.callback(cursors["1"].execute, "ROLLBACK")
        for cursor in cursors.values():
            cursor.execute(f"USE {schema}")
        for number, sql, _ in STATEMENT.findall(hostile_script(tmp_path, "mysql")):
            cursors[number].execute(sql)
        ((_, note, _),) = cursors["0"].fetchall()
    assert note == HOSTILE
