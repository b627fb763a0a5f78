"""Faults that only show between services, each beside the code that is free of it."""

import pytest

from support.services import breaks

STOCK = "CREATE TABLE stock (id INT PRIMARY KEY, qty INT NOT NULL);"
ORDERS = "CREATE TABLE orders (id INT PRIMARY KEY, item INT NOT NULL);"
CONSERVED = (
    "stock.qty + (SELECT COUNT(*) FROM orders o WHERE o.item = stock.id)"
    " = INITIAL(stock.qty + (SELECT COUNT(*) FROM orders o WHERE o.item = stock.id))"
)
TAKE = 'db.update("UPDATE stock SET qty = qty - 1 WHERE id = ?", item);'
INSERT = 'db.update("INSERT INTO orders (id, item) VALUES (?, ?)", id, item);'
ONLY_BUY = {"Shop.buy": {}}


def shop(code, annotation="", members=""):
    java = f"""
    @FeignClient("stock") interface Api {{
      @PostMapping("/take/{{item}}") void take(@PathVariable int item);
      @GetMapping("/{{item}}") int left(@PathVariable int item); }}
    record Placed(int id, int item) {{}}
    @EnableAsync @RestController class Shop {{ DB {members}
      @Autowired Api api; @Autowired KafkaTemplate<String, Object> kafka; @Autowired ApplicationEventPublisher events;
      @PostMapping("/buy") {annotation} public void buy(@RequestParam int id, @RequestParam int item) {{ {code} }} }}"""
    return java, ORDERS


def stock_api(take=TAKE):
    java = f"""@RestController class Stock {{ DB
      @PostMapping("/take/{{item}}") @Transactional public void take(@PathVariable int item) {{ {take} }}
      @GetMapping("/{{item}}") public int left(@PathVariable int item) {{
        return db.queryForObject("SELECT qty FROM stock WHERE id = ?", Integer.class, item); }} }}"""
    return java, STOCK


def stock_listener(guard=""):
    java = f"""record Order(int item, int id) {{}}
    @Service class Stock {{ DB
      @KafkaListener(topics = "orders") @Transactional public void on(Order order) {{
        int item = order.item(); {guard} {TAKE} }} }}"""
    return java, STOCK + "CREATE TABLE seen (id INT PRIMARY KEY);"


@pytest.mark.parametrize(
    ("code", "expected"),
    [(f"api.take(item); {INSERT}", [("Shop.buy", "sequential")]), (f"{INSERT} api.take(item);", [])],
)
@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_the_caller_rolls_back_after_the_callee_has_committed(tmp_path, code, expected, isolation):
    services = {"shop": shop(code, "@Transactional"), "stock": stock_api()}
    assert breaks(tmp_path, services, CONSERVED, functionalities=ONLY_BUY, isolation=isolation) == expected


def test_a_crash_after_the_callee_has_committed(tmp_path):
    services = {"shop": shop(f"{INSERT} api.take(item);", "@Transactional"), "stock": stock_api()}
    assert breaks(tmp_path, services, CONSERVED, functionalities=ONLY_BUY, faults=["crash"]) == [("Shop.buy", "fault")]


@pytest.mark.parametrize(
    ("take", "expected"),
    [(TAKE, [("Shop.buy", "Shop.buy", "interleaving")]), (TAKE.replace("id = ?", "id = ? AND qty > 0"), [])],
)
@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_a_check_in_one_call_does_not_protect_the_next(tmp_path, take, expected, isolation):
    services = {
        "shop": shop(f"{INSERT} if (api.left(item) > 0) api.take(item);", "@Transactional"),
        "stock": stock_api(take),
    }
    found = breaks(tmp_path, services, "stock.qty >= 0", "absolute", functionalities=ONLY_BUY, isolation=isolation)
    assert found == expected


SEND = 'kafka.send("orders", new Placed(id, item));'


@pytest.mark.parametrize(("faults", "expected"), [(["crash"], [("Shop.buy", "fault")]), ([], [])])
def test_a_crash_between_the_commit_and_the_send(tmp_path, faults, expected):
    assert (
        breaks(tmp_path, {"shop": shop(INSERT + SEND), "stock": stock_listener()}, CONSERVED, faults=faults) == expected
    )


def test_no_crash_comes_before_a_send_inside_the_transaction(tmp_path):
    services = {"shop": shop(INSERT + SEND, "@Transactional"), "stock": stock_listener()}
    assert breaks(tmp_path, services, CONSERVED, faults=["crash"]) == []


@pytest.mark.parametrize(
    ("listener", "expected"), [("@EventListener", [("Shop.buy", "sequential")]), ("@TransactionalEventListener", [])]
)
def test_a_message_that_is_sent_before_a_rollback(tmp_path, listener, expected):
    relay = f'{listener} public void relay(Placed placed) {{ kafka.send("orders", placed); }}'
    code = f"events.publishEvent(new Placed(id, item)); {INSERT}"
    assert (
        breaks(tmp_path, {"shop": shop(code, "@Transactional", relay), "stock": stock_listener()}, CONSERVED)
        == expected
    )


@pytest.mark.parametrize(
    ("guard", "expected"),
    [("", [("Shop.buy", "fault")]), ('db.update("INSERT INTO seen (id) VALUES (?)", order.id());', [])],
)
def test_a_duplicate_delivery(tmp_path, guard, expected):
    services = {"shop": shop(INSERT + SEND), "stock": stock_listener(guard)}
    assume = ["(SELECT COUNT(*) FROM seen) = 0"]
    assert breaks(tmp_path, services, CONSERVED, faults=["duplicate"], assume=assume) == expected


@pytest.mark.parametrize(
    ("guard", "expected"),
    [("", [("Stock.on", "fault")]), ('db.update("INSERT INTO seen (id) VALUES (?)", order.id());', [])],
)
def test_a_json_text_from_outside_is_the_same_when_it_comes_again(tmp_path, guard, expected):
    java = f"""record Order(int item, int id) {{}}
    @Service class Stock {{ DB @Autowired ObjectMapper json;
      @KafkaListener(topics = "orders") @Transactional public void on(String text) throws Exception {{
        Order order = json.readValue(text, Order.class); int item = order.item(); {guard} {TAKE} }} }}"""
    services = {"stock": (java, STOCK + "CREATE TABLE seen (id INT PRIMARY KEY);")}
    rule = "stock.qty >= INITIAL(stock.qty) - 1"
    assert breaks(tmp_path, services, rule, faults=["duplicate"], bounds={"requests": 1}) == expected


@pytest.mark.parametrize(
    ("first", "second", "broken"),
    [('"k" + item, ', '"k" + item, ', False), ('"a", ', '"b", ', True), ("", "", True), ("null, ", "null, ", True)],
)
def test_only_equal_keys_keep_their_order(tmp_path, first, second, broken):
    code = f'kafka.send("levels", {first} new Placed(-1, item)); kafka.send("levels", {second} new Placed(0, item));'
    listener = """record Level(int item, int id) {}
    @Service class Stock { DB @KafkaListener(topics = "levels") public void on(Level level) {
      db.update("UPDATE stock SET qty = ? WHERE id = ?", level.id(), level.item()); } }"""
    found = breaks(tmp_path, {"shop": shop(code), "stock": (listener, STOCK)}, "stock.qty >= 0")
    assert found == [("Shop.buy", "sequential")] * broken


WORKER = """
@Service class Worker { DB
  MARK public void set(int item) { db.update("UPDATE stock SET qty = -1 WHERE id = ?", item); }
  MARK public CompletableFuture<Void> later(int item) { set(item); return CompletableFuture.completedFuture(null); } }
@EnableAsync @RestController class Shop { DB @Autowired Worker worker; @Autowired Executor pool;
  @PostMapping("/buy") public void buy(@RequestParam int item) {
    CODE db.update("UPDATE stock SET qty = 0 WHERE id = ?", item); } }"""


@pytest.mark.parametrize(
    ("mark", "code", "broken"),
    [
        ("@Async", "worker.set(item);", True),
        ("", "worker.set(item);", False),
        ("@Async", "worker.later(item);", True),
        ("@Async", "worker.later(item).join();", False),
        ("", "pool.execute(() -> worker.set(item));", True),
        ("", "var task = CompletableFuture.runAsync(() -> worker.set(item), pool); if (item > 0) task.join();", True),
        ("", "CompletableFuture.runAsync(() -> worker.set(item), pool).join();", False),
        ("", "new Thread(() -> worker.set(item)).start();", True),
    ],
)
def test_a_task_runs_beside_the_code_that_started_it_unless_that_waits(tmp_path, mark, code, broken):
    services = {"shop": (WORKER.replace("MARK", mark).replace("CODE", code), STOCK)}
    found = breaks(tmp_path, services, "stock.qty >= 0", bounds={"requests": 1})
    assert [requests for *requests, _ in found] == [["Shop.buy"]] * broken


@pytest.mark.parametrize(("faults", "expected"), [(["crash"], [("Shop.buy", "fault")]), ([], [])])
def test_a_crash_before_a_task_sends_what_was_committed(tmp_path, faults, expected):
    relay = '@Async @TransactionalEventListener public void relay(Placed placed) { kafka.send("orders", placed); }'
    services = {"shop": shop(f"events.publishEvent(new Placed(id, item)); {INSERT}", "@Transactional", relay)}
    assert breaks(tmp_path, services | {"stock": stock_listener()}, CONSERVED, faults=faults) == expected


@pytest.mark.parametrize(
    ("prefix", "level", "safe"),
    [
        ("", "read_committed", False),
        ("transaction-id-prefix=a", "", False),
        ("transaction-id-prefix=a", "read_committed", True),
    ],
)
def test_an_aborted_record_is_hidden_only_from_a_consumer_that_asks_for_that(tmp_path, prefix, level, safe):
    sender = *shop(SEND + INSERT, "@Transactional"), f"spring.kafka.producer.{prefix}"
    receiver = *stock_listener()[:2], f"spring.kafka.consumer.isolation-level={level}"
    assert (not breaks(tmp_path, {"shop": sender, "stock": receiver}, CONSERVED)) == safe


@pytest.mark.parametrize(
    ("take", "expected"), [(TAKE, []), (f"if (item == 7) throw new IllegalStateException(); {TAKE}", [("Shop.buy",)])]
)
def test_a_failure_of_the_callee_that_the_caller_swallows(tmp_path, take, expected):
    code = f"{INSERT} try {{ api.take(item); }} catch (FeignException e) {{ note(e.status()); }}"
    services = {"shop": shop(code, "@Transactional"), "stock": stock_api(take)}
    assert [each[:-1] for each in breaks(tmp_path, services, CONSERVED, functionalities=ONLY_BUY)] == expected
