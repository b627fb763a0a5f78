import pytest

from support.services import breaks

OUTBOX = """record Line(String sku, int qty) {} record Placed(Long id, String remark, List<Line> lines) {}
    @RestController class Shop { DB @Autowired ObjectMapper json;
    @PostMapping void place(@RequestParam int qty) throws Exception {
        if (qty < LEAST) return;
        String text = json.writeValueAsString(new Placed(1L, null, List.of(new Line("a \\"b\\"", qty))));
        db.update("INSERT INTO outbox (payload) VALUES (?)", text); }
    @Scheduled void relay() throws Exception {
        String text = db.queryForObject("SELECT payload FROM outbox LIMIT 1", String.class);
        db.update("INSERT INTO shipped (qty) VALUES (?)", READ); } }"""
TABLES = """CREATE TABLE outbox (id SERIAL PRIMARY KEY, payload TEXT NOT NULL);
    CREATE TABLE shipped (id SERIAL PRIMARY KEY, qty INT NOT NULL);"""
TYPED = "json.readValue(text, Placed.class)"


@pytest.mark.parametrize("least", [0, 1])
@pytest.mark.parametrize(
    "read",
    [
        f"{TYPED}.remark() == null ? {TYPED}.lines().get(0).qty() : -1",
        'json.readTree(text).get("lines").get(0).get("qty").asInt()',
    ],
)
def test_a_stored_payload_keeps_its_values(tmp_path, read, least):
    services = {"shop": (OUTBOX.replace("READ", read).replace("LEAST", str(least)), TABLES)}
    found = breaks(tmp_path, services, "shipped.qty > 0", assume=["(SELECT COUNT(*) FROM outbox o) = 0"])
    assert found == ([] if least else [("Shop.place", "Shop.relay", "sequential")])


def test_a_payload_that_no_request_wrote_may_hold_anything(tmp_path):
    services = {"shop": (OUTBOX.replace("READ", f"{TYPED}.id()").replace("LEAST", "1"), TABLES)}
    assert breaks(tmp_path, services, "shipped.qty > 0") == [("Shop.relay", "sequential")]
