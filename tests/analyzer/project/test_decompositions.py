"""A monolith divided in the architect's words: entities, packages, and the files that decomposition tools write."""

import json

import pytest

from invcheck.inference import draft_manifest
from invcheck.project import Overrides
from invcheck.project.inputs import read_inputs
from invcheck_ir.source import InputError

ENTITIES = {
    "orders.Purchase": """@Table(name = "purchases") class Purchase {
        @Id Long id; int itemCount; @Embedded Address address;
        @ManyToOne Buyer buyer; @ManyToMany Set<Item> items; }""",
    "orders.Gift": "class Gift extends Purchase { String note; }",
    "stock.Item": 'class Item { @Id Long id; @Column(name = "qty") int inStock; }',
    "people.Buyer": "class Buyer { @Id Long id; }",
}
IMPORTS = "import jakarta.persistence.*; import java.util.*; import shop.people.*; import shop.stock.*;"
DIVIDED = {"purchases": "Orders", "purchases_items": "Orders", "item": "Stock", "buyer": "unlisted"}
CML = """ContextMap { contains Orders, Stock  Orders [D]<-[U] Stock }
Domain Shop { Subdomain People { Entity Buyer } }
BoundedContext Orders implements Shop { domainVisionStatement "Entity Buyer }"
  Aggregate Purchases { Entity Purchase { aggregateRoot  - Buyer buyer } /* Entity Item */ }
}
BoundedContext Stock { Module items { Aggregate Items { Entity Item } } }
"""


@pytest.fixture
def app(tmp_path):
    for name, text in ENTITIES.items():
        package, _, simple = name.partition(".")
        (tmp_path / f"{simple}.java").write_text(f"package shop.{package};\n{IMPORTS}\n@Entity {text}")
    (tmp_path / "Address.java").write_text(
        f"package shop.orders;\n{IMPORTS}\n@Embeddable class Address {{ String zipCode; }}"
    )
    return tmp_path


def read(app, manifest, name="split.json"):
    (app / name).write_text(manifest if isinstance(manifest, str) else json.dumps(manifest, indent=1))
    inputs = read_inputs(app, app / name, Overrides(), problems := [])
    assert problems == []
    return inputs


def owners(inputs):
    return {name: table.service for name, table in inputs.system.schema.items()}


def cluster(name, *classes):
    return {"name": name, "elements": [{"name": each} for each in classes]}


@pytest.mark.parametrize(
    ("manifest", "name"),
    [
        ({"services": {"Orders": {"entities": ["shop.orders.Purchase"]}, "Stock": {"entities": ["Item"]}}}, "a.json"),
        ({"services": {"Orders": {"packages": ["shop.orders"]}, "Stock": {"tables": ["item"]}}}, "a.json"),
        (
            {
                "services": {
                    "Orders": {"packages": ["orders"], "sources": ["."]},
                    "Stock": {"packages": ["shop.stock.*"], "sources": ["."]},
                }
            },
            "a.json",
        ),
        ({"clusters": {"Orders": ["Purchase", "Gift"], "Stock": ["Item"]}}, "a.json"),
        ({"name": "N2", "clusters": [cluster("Orders", "Gift", "Purchase"), cluster("Stock", "Item")]}, "a.json"),
        (CML, "a.cml"),
    ],
)
def test_each_form_gives_the_same_services(app, manifest, name):
    inputs = read(app, manifest, name)
    assert owners(inputs) == DIVIDED
    assert [each.code for each in inputs.warnings] == ["unlisted-entities"]
    assert {each.name for each in inputs.system.invariants} == {"fk:purchases.buyer_id", "fk:purchases_items.items_id"}


def test_a_class_that_is_missing_or_shares_a_table_gets_a_warning_at_its_line(app):
    inputs = read(app, {"clusters": {"Stock": ["Item", "Gift", "Byer"], "Orders": ["Purchase"]}})
    assert owners(inputs) == DIVIDED
    found = {each.code: (each.span.line, each.hint) for each in inputs.warnings}
    assert (found["unknown-entity"], found["shared-table"][0]) == ((6, "did you mean 'Buyer'?"), 5)


@pytest.mark.parametrize("text", [CML + "{", "ContextMap { }"])
def test_cml_that_gives_no_services_is_refused(app, text):
    with pytest.raises(InputError, match=r"a\.cml:"):
        read(app, text, "a.cml")


@pytest.mark.parametrize(
    ("in_java", "in_sql"),
    [
        ("Item.inStock >= 0", "item.qty >= 0"),
        ("Purchase.address.zipCode <> 'Purchase.itemCount'", "purchases.zip_code <> 'Purchase.itemCount'"),
        (
            "FOR Buyer b, Gift g WHERE g.buyer.id = b.id THEN g.itemCount > 0",
            "FOR buyer b, purchases g WHERE g.buyer_id = b.id THEN g.item_count > 0",
        ),
        (
            "FOR Buyer b (SELECT SUM(p.itemCount) FROM Purchase p WHERE p.buyer = b.id) < 9",
            "FOR buyer b (SELECT SUM(p.item_count) FROM purchases p WHERE p.buyer_id = b.id) < 9",
        ),
    ],
)
def test_rules_may_name_entities_and_their_fields(app, in_java, in_sql):
    first, second = read(app, {"services": {"shop": {}}, "assume": [in_java, in_sql]}).system.assumptions
    assert (first, first.text) == (second, in_java)


def test_init_proposes_the_modules_of_spring_modulith(app):
    main = "package shop;\n%s\n@SpringBootApplication\nclass App {}"
    (app / "App.java").write_text(main % "")
    assert len(draft_manifest(app).manifest["services"]) == 1
    (app / "App.java").write_text(main % "import org.springframework.modulith.Modulithic;")
    assert set(owners(read(app, draft_manifest(app).text)).values()) == {"orders", "people", "stock"}
