import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from harness.real.applications import Application, Host

MAIN = """package demo;
import org.springframework.boot.autoconfigure.SpringBootApplication;
@SpringBootApplication class Main {}
"""


@pytest.fixture(scope="session")
def host(postgres_url, mysql_url):
    missing = [tool for tool in ("javac", "mvn", "redis-cli") if not shutil.which(tool)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{', '.join(missing)} not found: .ci/java installs them"
        )
    with closing(Host()) as opened:
        yield opened


@pytest.fixture(scope="session")
def project():
    """Makes an application of some Java files, or of those in the folder `apps` that patterns match."""

    def make(stack, schema, *patterns, java=(), rule=None, database="postgres", **manifest):
        paths = [path for pattern in patterns for path in (Path(__file__).parent / "apps").glob(pattern)]
        sources = {path.name: path.read_text() for path in paths} | dict(java)
        if not any("@SpringBootApplication" in text for text in sources.values()):
            sources["Main.java"] = MAIN
        invariants = [{"name": "rule", "kind": "absolute", "rule": rule}] if rule else []
        manifest |= {"database": database, "services": {"app": {}}, "invariants": invariants}
        files = {
            f"src/main/{'java/demo' if name.endswith('.java') else 'resources'}/{name}": text
            for name, text in sources.items()
        }
        return Application(files | {"pom.xml": stack.pom, "schema.sql": schema, "invcheck.json": json.dumps(manifest)})

    return make
