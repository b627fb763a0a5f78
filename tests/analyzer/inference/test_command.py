import json
import shutil
from pathlib import Path

import pytest

from invcheck.inference.database import commits_each_statement, find_database
from invcheck.inference.modules import find_layout
from support.paths import EXAMPLES

SHOP = EXAMPLES / "spring_shop"


@pytest.fixture
def shop(tmp_path):
    app = Path(shutil.copytree(SHOP, tmp_path / "my shop"))
    (app / "invcheck.json").unlink()
    return app


def test_from_no_manifest_to_a_violation_with_no_edit(invcheck, shop):
    lost = invcheck("analyze", shop)
    assert (lost.status, f"invcheck init '{shop}'" in lost.err) == (2, True)
    drafted = invcheck("init", shop)
    assert (drafted.status, "WalletController.java:" in drafted.out) == (0, True)
    manifest = json.loads((shop / "invcheck.json").read_text())
    assert (manifest["database"], manifest["isolation"]) == ("postgres", "read committed")
    assert {name: spec["tables"] for name, spec in manifest["services"].items()} == {
        "billing": ["invoice", "wallet", "deposit"],
        "inventory": ["product"],
        "orders": ["orders"],
    }
    report = json.loads(invcheck("analyze", shop, "--invariant", "wallet-*", "--jobs", 1, "--format", "json").out)
    (balance,) = report["invariants"]
    (violation,) = balance["violations"]
    assert [each["functionality"] for each in violation["requests"]] == ["WalletController.deposit"] * 2


def test_no_file_is_overwritten(invcheck, shop):
    (shop / "invcheck.json").write_text("mine")
    Path("dangling.json").symlink_to("elsewhere.json")
    assert [invcheck("init", shop, *out).status for out in ((), ("--out", "dangling.json"))] == [2, 2]
    assert invcheck("init", shop, "--out", "draft.json").status == 0
    assert invcheck("init", shop, "--print").out == Path("draft.json").read_text()
    assert ((shop / "invcheck.json").read_text(), Path("elsewhere.json").exists()) == ("mine", False)


def test_a_folder_with_no_application_gets_no_manifest(invcheck, tmp_path):
    result = invcheck("init", ".")
    assert (result.status, "no Java file" in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_modules_become_services_with_the_libraries_that_they_import():
    def program(module, imported):
        text = f"package {module[5:9]};\nimport {imported};\n@SpringBootApplication class App {{}}"
        return {f"{module}/src/main/java/App.java": text}

    files = {
        **program("acme-order-service", "shared.Money"),
        **program("acme-stock-service", "jakarta.persistence.Entity"),
        **program("acme-review-service", "org.springframework.data.mongodb.Document"),
        **program("acme-gateway", "java.util.List"),
        "common/src/main/java/shared/Money.java": "package shared;\nimport jakarta.persistence.Embeddable;",
        "tools/src/main/java/tools/Seeder.java": "package tools;",
    }
    layout = find_layout(files, "acme")
    assert layout.sources == {"order": ("acme-order-service", "common"), "stock": ("acme-stock-service",)}
    assert list(layout.left_out) == ["acme-review-service", "acme-gateway", "tools"]


URL = "spring.datasource.url=jdbc:%s://db/shop\n"
POOL = "spring.datasource.hikari.transaction-isolation=TRANSACTION_SERIALIZABLE"


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"application.properties": URL % "mariadb"}, ("mysql", "repeatable read")),
        ({"application.properties": URL % "postgresql" + POOL}, ("postgres", "serializable")),
        ({"application.properties": URL % "h2"}, (None, "read committed")),
        ({"application.properties": URL % "h2", "pom.xml": "mysql-connector-j"}, ("mysql", "repeatable read")),
        ({"schema.sql": "CREATE TABLE t (id BIGSERIAL)"}, ("postgres", "read committed")),
        ({"application.properties": "# " + URL % "mysql"}, None),
    ],
)
def test_the_database_and_its_isolation(files, found):
    database = find_database(files, ())
    assert (database and (database.dialect, database.isolation.value)) == found


def test_autocommit_is_set_where_the_code_opens_its_connections():
    codes = ("pool.getConnection().prepareStatement(sql)", "this.connection.prepareStatement(sql)")
    assert [commits_each_statement({"A.java": code}) for code in codes] == [True, False]
