"""What a Kafka Streams topology does with a record, and the consumers that are not modelled."""

import pytest

from invcheck.project import load
from support.services import breaks, functionalities, gaps, notes, remarks, write_app

SHOP = """
record Placed(long id) {}
@RestController class Shop { @Autowired KafkaTemplate<String, Object> kafka;
  @PostMapping("/buy") public void buy(@RequestParam long id) { kafka.send("orders", "k", new Placed(id)); } }"""
STOCK = """
record Order(long id) {}
@Configuration class Stock { DB
  @KafkaListener(topics = "out") void on(Order o) { note(o.id()); }
  @Bean void flow(StreamsBuilder builder) {
    KStream<String, Order> orders = builder.stream("orders", Consumed.with(Serdes.String(), new JsonSerde<>()));
    CODE }
  MORE }"""
JOIN = 'orders.join(builder.{}("stock"), (Order a, Order b) -> new Order(a.id() + b.id())).to("out");'


def app(tmp_path, code, more=""):
    return functionalities(tmp_path, {"shop": SHOP, "stock": STOCK.replace("CODE", code).replace("MORE", more)})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('orders.to("out");', [5]),
        ('orders.filter((k, o) -> o.id() > 4).to("out");', [5]),
        ('orders.filterNot((k, o) -> o.id() > 4).to("out");', []),
        ('orders.mapValues(o -> new Order(o.id() * 2)).peek((k, o) -> note(1)).to("out");', [1, 10]),
        ('orders.flatMapValues(o -> List.of(o, new Order(6))).to("out");', [5, 6]),
        ("orders.map((k, o) -> KeyValue.pair(o.id(), k)).foreach((k, v) -> note(v + k));", ["k5"]),
        ('builder.stream("other").merge(orders).to((k, o, context) -> "out");', [5]),
        ('builder.stream("other").process(() -> null); orders.toTable().toStream().to("out");', [5]),
    ],
)
def test_what_reaches_the_end(tmp_path, code, expected):
    assert notes(app(tmp_path, code)["Shop.buy"], {"id": 5}) == [f"stock: {each}" for each in expected]


def test_a_stream_is_passed_to_another_bean(tmp_path):
    more = """@Bean KStream<Long, Order> all(StreamsBuilder builder) { return builder.stream("orders"); }
      @Autowired void onward(KStream<Long, Order> all) { all.to("out"); }"""
    assert notes(app(tmp_path, "", more)["Shop.buy"], {"id": 5}) == ["stock: 5"]


@pytest.mark.parametrize(("found", "expected"), [(True, ["stock: 8"]), (False, [])])
def test_a_join_meets_any_record_or_none(tmp_path, found, expected):
    buy = app(tmp_path, JOIN.format("stream"))["Shop.buy"]
    assert notes(buy, {"id": 5}, {"a join finds": found, "other side": 3}) == expected
    assert "other-store" in remarks(buy)


@pytest.mark.parametrize(("source", "expected"), [("stream", ["stock: 0"]), ("table", [])])
def test_only_a_stream_on_the_right_starts_a_join(tmp_path, source, expected):
    right = app(tmp_path, JOIN.format(source))["Stock.flow(stock)"]
    assert notes(right, {"record.value.id": 0}, {"a join finds": True}) == expected


@pytest.mark.parametrize(("test", "expected"), [("true", [("Stock.flow(orders)", "sequential")]), ("o.id() >= 0", [])])
def test_records_from_outside_reach_the_database(tmp_path, test, expected):
    code = f'orders.filter((k, o) -> {test}).foreach((k, o) -> db.update("UPDATE item SET n = ?", o.id()));'
    stock = STOCK.replace("CODE", code).replace("MORE", ""), "CREATE TABLE item (id INT PRIMARY KEY, n INT);"
    assert breaks(tmp_path, {"stock": stock}, "item.n >= 0") == expected


@pytest.mark.parametrize(
    ("code", "more"),
    [
        ("orders.process(() -> null);", ""),
        ("Other.extend(builder);", ""),
        ("", "KStream<String, Order> kept;"),
    ],
)
def test_a_topology_that_is_not_in_sight_is_a_gap(tmp_path, code, more):
    assert [code for code, _ in gaps(app(tmp_path, code, more)["Shop.buy"])] == ["unmodelled-framework"]


@pytest.mark.parametrize(("members", "expected"), [("DB", ["Poller"]), ("", [])])
def test_a_consumer_of_ones_own_is_an_entry_point_where_there_is_a_database(tmp_path, members, expected):
    java = f'class Poller {{ {members} void run(KafkaConsumer<String, String> c) {{ c.subscribe(List.of("in")); }} }}'
    file = tmp_path / "stock/src/main/java/App.java"
    write_app(tmp_path, {"stock": java + SHOP})
    if not members:
        file.write_text(file.read_text().replace("import org.springframework.jdbc.core.JdbcTemplate;", ""))
    assert [each.name for each in load(tmp_path).functionalities if each.gaps] == expected
