"""What the acceptance cases lack: other ways to write JDBC code, richer rules, MySQL, deadlocks and hostile text."""

import re
import shutil
from pathlib import Path

import pytest

from invcheck import analyze
from invcheck.report.executable import render_tests
from invcheck.report.folder import class_name
from invcheck_ir.schema import Dialect
from support.hostile import hostile_app
from support.jvm import Job, require_java, run_junit
from support.servers import server_url

APPS = Path(__file__).parent / "apps"
ON_MYSQL = ("invcheck.json", '"services"', '"database": "mysql", "services"')
CALENDAR_FIX = ("Loans.java", "AND TRUE", "AND FALSE")
LOCK_FIXES = [
    ("Transfers.java", "FROM account WHERE id = ?", "FROM account WHERE id = ? FOR UPDATE"),
    ("Transfers.java", ", 1, first);", ", 1, Math.min(first, second));"),
    ("Transfers.java", ", 1, second);", ", 1, Math.max(first, second));"),
]
WIRING_FIX = ("src/main/java/bank/Teller.java", "accounts.add(", "if (false) accounts.add(")


class Bench:
    """Collects applications and the outcomes expected of their tests, and runs them all at once."""

    def __init__(self, folder):
        require_java()
        self.folder, self.jobs, self.checks = folder, {}, []

    def copy(self, app, *edits):
        copy = Path(shutil.copytree(app, self.folder / f"{app.name}-{len(list(self.folder.iterdir()))}"))
        for file, old, new in edits:
            text = (copy / file).read_text("utf-8")
            assert old in text
            (copy / file).write_text(text.replace(old, new), "utf-8")
        return copy

    def add(self, app, url="", ending=None, **variants):
        """The tests find each invariant broken, or have this `ending`. A variant is some edits and the ending then."""
        report = analyze(app, jobs=1)
        assert all(verdict.violations for verdict in report.verdicts), [each.open_questions for each in report.verdicts]
        tests = render_tests(report, app)
        found = [(verdict.invariant.name, each) for verdict in report.verdicts for each in verdict.violations]
        for edits, outcome in [((), ending), *variants.values()]:
            code = self.copy(app, *edits)
            self.jobs[code] = Job(code, tests, url)
            self.checks += [(code, f"{class_name(each)}.java", name, outcome) for name, each in found]
        return tests

    def verify(self):
        results = run_junit(self.jobs, self.folder)
        wrong = []
        for code, test, invariant, outcome in self.checks:
            result = results[code].get(test) or results[code]["javac.java"]
            if not (re.search(outcome, f"{result.status} {result.message}") if outcome else result.breaks(invariant)):
                wrong.append(f"{code.name} {test} {result.status} {result.message}")
        assert not wrong, "\n".join(wrong)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def fixed(*edits):
    return edits, "^SUCCESSFUL"


def test_on_h2(bench):
    bench.add(APPS / "wiring", fixed=fixed(WIRING_FIX))
    bench.add(
        APPS / "variables",
        fixed=fixed(("Mover.java", "long bonus = 1;", "long bonus = 0;")),
        new_parameter=fixed(
            ("Mover.java", "long bonus = 1;", "long bonus = 1, refund = -1;"),
            ("Mover.java", "long bonus, int amount", "long bonus, int amount, long refund"),
            ("Mover.java", "+ bonus", "+ bonus + refund"),
        ),
        renamed=([("Mover.java", "move_", "shift_")], "NoSuchMethodException: Mover.move"),
        wrong_sql=([("Mover.java", "SET amount", "SET missing")], "The test cannot run the application"),
    )
    bench.add(APPS / "calendar", fixed=fixed(CALENDAR_FIX))
    bench.add(APPS / "locks", ending="^ABORTED .*set INVCHECK_JDBC_URL")
    tests = bench.add(hostile_app(bench.folder), fixed=fixed(("Desk.java", "n - 1", "n + 1")))
    assert all(name.removesuffix(".java").isidentifier() and text.isascii() for name, text in tests.items())
    bench.verify()


def test_on_the_servers(bench):
    url = server_url(Dialect.POSTGRES)
    bench.add(APPS / "locks", url, fixed=fixed(*LOCK_FIXES))
    bench.add(APPS / "calendar", url, fixed=fixed(CALENDAR_FIX))
    bench.add(APPS / "wiring", url, fixed=fixed(WIRING_FIX))
    bench.add(hostile_app(bench.folder), url)

    url = server_url(Dialect.MYSQL)
    bench.add(bench.copy(APPS / "locks", ("invcheck.json", "postgres", "mysql")), url, fixed=fixed(*LOCK_FIXES))
    calendar = bench.copy(APPS / "calendar", ON_MYSQL)
    bench.add(calendar, url, fixed=fixed(CALENDAR_FIX))
    bench.add(calendar, fixed=fixed(CALENDAR_FIX))
    bench.verify()
