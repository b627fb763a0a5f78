import json
import shutil
from pathlib import Path

import pytest

from support.paths import EXAMPLES

SHOP = EXAMPLES / "spring_shop"


@pytest.fixture
def shop(tmp_path):
    app = Path(shutil.copytree(SHOP, tmp_path / "my shop"))
    (app / "invcheck.json").unlink()
    return app


def test_from_no_manifest_to_a_violation_with_no_edit(invcheck, shop):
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
