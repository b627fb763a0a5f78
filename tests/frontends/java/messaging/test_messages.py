"""Which listeners a message or an event starts, and with what."""

import pytest

from invcheck_java.libraries.messaging.exchanges import topic_matches
from support.services import functionalities, gaps, notes, remarks

SENDER = """
record Placed(long id, String name) {}
@RestController class Shop { DB
  static final String TOPIC = "ord" + "ers";
  @Value("${app.topic}") String configured; @Value("${elsewhere}") String elsewhere;
  @Autowired KafkaTemplate<String, Object> kafka; @Autowired RabbitTemplate rabbit; @Autowired StreamBridge bridge;
  @Autowired JmsTemplate jms; @Autowired ObjectMapper json; @Autowired ApplicationEventPublisher events;
  @PostMapping("/buy") MARK public void buy(@RequestParam long id) throws Exception { var p = new Placed(id, "x");
    CODE }
}"""
ORDER = "class Order { private long id; public long getId() { return id; } }"
PROPERTIES = """
app.topic=orders
spring.kafka.template.default-topic=orders
spring.cloud.stream.bindings.out.destination=orders
"""


def app(tmp_path, code, members, extra="", properties="", own="", mark="", **manifest):
    shop = SENDER.replace("CODE", code).replace("MARK", mark) + own, "", PROPERTIES
    stock = f"{ORDER} {extra} @Configuration class Stock {{ DB @Autowired ObjectMapper json; {members} }}"
    return functionalities(tmp_path, {"shop": shop, "stock": (stock, "", PROPERTIES + properties)}, **manifest)


def heard(*arguments, **options):
    return notes(app(*arguments, **options)["Shop.buy"], {"id": 5})


PLAIN = '@KafkaListener(topics = "orders") void on(Order o) { note(o.getId()); }'


@pytest.mark.parametrize(
    "code",
    [
        'kafka.send("orders", p);',
        'kafka.send(TOPIC, "key", p).get();',
        'kafka.send(configured, 0, "key", p).whenComplete((r, e) -> { if (e != null) note("lost"); });',
        "kafka.sendDefault(p);",
        'kafka.send(new ProducerRecord<>(TOPIC, "key", p));',
        "kafka.send(MessageBuilder.withPayload(p).setHeader(KafkaHeaders.TOPIC, TOPIC).build());",
        "kafka.send(TOPIC, json.writeValueAsString(p));",
        'kafka.send(id > 0 ? TOPIC : "refunds", p);',
        'bridge.send("out", p);',
    ],
)
def test_each_way_to_send_to_a_topic(tmp_path, code):
    assert heard(tmp_path, code, PLAIN) == ["stock: 5"]


@pytest.mark.parametrize(
    "listener",
    [
        '@KafkaListener(topics = {"other", "${app.topic}"}) void on(@Payload Order o, Acknowledgment a) { '
        "a.acknowledge(); note(o.getId()); }",
        '@KafkaListener(topicPattern = "ord.*") void on(Message<Order> m) { note(m.getPayload().getId()); }',
        "@KafkaListener(topics = \"#{'a, ${app.topic}'.split(',')}\") void on(Map<String, Object> m) { "
        'note(m.get("id")); }',
        '@KafkaListener(topics = "orders") void on(ConsumerRecord<String, Order> r) { '
        'if (r.key().equals("k")) note(r.value().getId()); }',
        '@KafkaListener(topics = "orders") void on(Order o, @Header(KafkaHeaders.RECEIVED_KEY) String k) { '
        'if (k.equals("k")) note(o.getId()); }',
        '@KafkaListener(topics = "orders") void on(List<Order> all) { all.forEach(o -> note(o.getId())); }',
        '@KafkaListener(topics = "orders") void on(String s) throws Exception { '
        "note(json.readValue(s, Order.class).getId()); }",
        '@KafkaListener(topics = "orders") void on(String s) throws Exception { '
        'note(json.readTree(s).get("id").asLong()); }',
        '@KafkaListener(topics = "#{__listener.topic}") void on(Order o) { note(o.getId()); } '
        'public String getTopic() { return "orders"; }',
        '@KafkaListener(topics = "orders") @SendTo("next") Order on(Order o) { return o; }'
        '@KafkaListener(topics = "next") void then(Order o) { note(o.getId()); }',
        "@Bean Function<Order, Order> first() { return o -> o; } @Bean Consumer<Order> second() { "
        "return o -> note(o.getId()); }",
    ],
)
def test_each_way_to_listen_to_a_topic(tmp_path, listener):
    bindings = {"first-in-0": "orders", "first-out-0": "next", "second-in-0": "next"}
    properties = "".join(f"spring.cloud.stream.bindings.{name}.destination={to}\n" for name, to in bindings.items())
    found = app(tmp_path, 'kafka.send(TOPIC, "k", p);', listener, properties=properties)
    assert list(found) == ["Shop.buy"]
    assert notes(found["Shop.buy"], {"id": 5}) == ["stock: 5"]


def test_each_group_gets_a_copy_and_one_member_handles_it(tmp_path):
    listener = '@KafkaListener(topics = "orders", groupId = "{0}") void {1}(Order o) {{ note("{1}"); }}'
    members = "".join(listener.format(*each) for each in (("g", "a"), ("g", "b"), ("h", "c")))
    buy = app(tmp_path, "kafka.send(TOPIC, p);", members)["Shop.buy"]
    assert notes(buy, {"id": 5}, {"Stock.a": True}) == ["stock: a", "stock: c"]
    assert notes(buy, {"id": 5}) == ["stock: b", "stock: c"]


def test_the_payloads_class_picks_the_handler(tmp_path):
    handlers = """record Placed(long id) {} @Service @KafkaListener(topics = "orders") class Handlers { DB
      @KafkaHandler void on(Order o) { note("order"); } @KafkaHandler void on(Placed p) { note("placed"); }
      @KafkaHandler(isDefault = true) void rest(Object o) { note("rest"); } }"""
    assert heard(tmp_path, 'kafka.send(TOPIC, p); kafka.send(TOPIC, "text");', "", handlers) == [
        "stock: placed",
        "stock: rest",
    ]


def test_a_payload_is_copied_when_it_is_sent(tmp_path):
    code = (
        'var m = new HashMap<String, Long>(); m.put("id", id); kafka.send(TOPIC, m); m.put("id", 0L); '
        'note(m.get("id"));'
    )
    assert heard(tmp_path, code, PLAIN) == ["stock: 5", "shop: 0"]


def test_a_listener_that_nothing_sends_to_is_a_functionality(tmp_path):
    found = app(tmp_path, 'kafka.send("other", p);', PLAIN)
    assert found["Stock.on"].redeliverable and notes(found["Stock.on"], {"o.id": 3}) == ["stock: 3"]
    assert "outside-listener" in remarks(found["Shop.buy"])


def test_the_manifest_can_name_a_listener_that_is_sent_to(tmp_path):
    found = app(tmp_path, "kafka.send(TOPIC, p);", PLAIN, functionalities={"Shop.buy": {}, "Stock.on": {}})
    assert found["Stock.on"].redeliverable


def test_a_cycle_of_messages_ends_at_the_loop_bound_and_says_so(tmp_path):
    echo = """@Autowired KafkaTemplate<String, Object> kafka; @KafkaListener(topics = "orders") void on(Order o) {
      note(o.getId()); if (o.getId() > 1) kafka.send("orders", Map.of("id", o.getId() - 1)); }"""
    buy = app(tmp_path, "kafka.send(TOPIC, p);", echo)["Shop.buy"]
    assert notes(buy, {"id": 2}) == ["stock: 2", "stock: 1"]
    assert notes(buy, {"id": 3}) is None and "loop-bound" in remarks(buy)


POLLS = 'void poll(KafkaConsumer<String, String> consumer) { consumer.subscribe(List.of("orders")); }'


@pytest.mark.parametrize(
    ("code", "members", "links", "reason"),
    [
        ("kafka.send(elsewhere, p);", PLAIN, {"Shop.buy": "Stock.on"}, "unresolved-message"),
        ("kafka.send(TOPIC, p);", PLAIN.replace("orders", "${unset}"), {"orders": "Stock.on"}, "unresolved-message"),
        ("kafka.send(TOPIC, p);", PLAIN + POLLS, {"orders": "Stock.on"}, "unmodelled-framework"),
        (
            'rabbit.convertAndSend("shop", "key", p);',
            PLAIN.replace("KafkaListener(topics", "RabbitListener(queues"),
            {"shop": "Stock.on"},
            "unresolved-message",
        ),
    ],
)
def test_a_message_that_cannot_be_followed_is_a_gap_until_it_is_linked(tmp_path, code, members, links, reason):
    assert [code for code, _ in gaps(app(tmp_path / "a", code, members)["Shop.buy"])] == [reason]
    assert heard(tmp_path / "b", code, members, links=links) == ["stock: 5"]


RABBIT = """
@Bean Queue plain() { return new Queue("plain"); }
@Bean TopicExchange topics() { return new TopicExchange("topics"); }
@Bean Binding wide(Queue plain, TopicExchange topics) { return BindingBuilder.bind(plain).to(topics).with("order.#"); }
@Bean Queue anonymous() { return new AnonymousQueue(); }
@Bean Declarables all() { var all = new FanoutExchange("all");
  return new Declarables(all, BindingBuilder.bind(anonymous()).to(all), BindingBuilder.bind(plain()).to(all)); }
@Bean Queue waiting() { return QueueBuilder.durable("waiting").ttl(9)
  .deadLetterExchange("direct").deadLetterRoutingKey("late").build(); }
@RabbitListener(queues = "plain") void a(Order o) { note("plain " + o.getId()); }
@RabbitListener(queues = "#{anonymous.name}") void b(Order o) { note("anonymous"); }
@RabbitListener(bindings = @QueueBinding(value = @Queue("own"), exchange = @Exchange("direct"), key = {"late", "x"}))
void c(Message m) throws Exception { note("own " + json.readValue(m.getBody(), Order.class).getId()); }
"""


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ('"plain"', ["plain 5"]),
        ('"topics", "order.eu.new"', ["plain 5"]),
        ('"topics", "refund"', []),
        ('"all", ""', ["anonymous", "plain 5"]),
        ('"direct", "x"', ["own 5"]),
        ('"direct", "y"', []),
        ('"waiting"', ["own 5"]),
    ],
)
def test_exchanges_route_by_their_bindings(tmp_path, address, expected):
    found = heard(tmp_path, f"rabbit.convertAndSend({address}, p, m -> m);", RABBIT)
    assert found == [f"stock: {each}" for each in expected]


def test_topic_patterns_match_as_in_rabbitmqs_tutorial():
    patterns = "*.orange.*", "*.*.rabbit", "lazy.#"
    expected = {
        "quick.orange.rabbit": [True, True, False],
        "lazy.orange.elephant": [True, False, True],
        "quick.brown.fox": [False, False, False],
        "orange": [False, False, False],
        "quick.orange.new.rabbit": [False, False, False],
        "lazy.orange.new.rabbit": [False, False, True],
    }
    assert {key: [topic_matches(each, key) for each in patterns] for key in expected} == expected


def test_jms(tmp_path):
    listener = PLAIN.replace("KafkaListener(topics", "JmsListener(destination")
    assert heard(tmp_path, "jms.convertAndSend(TOPIC, p);", listener) == ["stock: 5"]


EVENTS = """
class Legacy extends ApplicationEvent { Legacy(Object source) { super(source); } }
@Component class Hearing implements ApplicationListener<Legacy> { DB
  @TransactionalEventListener void committed(Placed p) { note("committed"); }
  @TransactionalEventListener(phase = TransactionPhase.AFTER_ROLLBACK) void undone(Placed p) { note("undone"); }
  @EventListener @Order(2) Legacy second(Placed p) { note("second"); return new Legacy(p.id()); }
  @EventListener(Placed.class) @Order(1) void first() { note("first"); }
  @EventListener void other(String text) { note("other"); }
  public void onApplicationEvent(Legacy event) { note(event.getSource()); }
}"""


def test_events_run_in_order_and_by_the_transactions_phase(tmp_path):
    code = 'events.publishEvent(p); note("published"); if (id < 0) throw new IllegalStateException();'
    buy = app(tmp_path, code, "", own=EVENTS, mark="@Transactional")["Shop.buy"]
    for number, last in ((5, "committed"), (-5, "undone")):
        assert notes(buy, {"id": number}) == [
            f"shop: {each}" for each in ("first", "second", number, "published", last)
        ]


def test_a_transactional_listener_needs_a_transaction(tmp_path):
    buy = app(tmp_path, "events.publishEvent(p);", "", own=EVENTS)["Shop.buy"]
    assert "shop: committed" not in notes(buy, {"id": 5}) and "event-dropped" in remarks(buy)


def test_async_needs_to_be_enabled(tmp_path):
    own = '@Component class Later { DB @Async @EventListener public void on(Placed p) { note("later"); } }'
    assert "async-not-enabled" in remarks(app(tmp_path, "events.publishEvent(p);", "", own=own)["Shop.buy"])


def test_waiting_for_tasks_that_write_side_by_side_is_a_gap(tmp_path):
    code = (
        "CompletableFuture.allOf(CompletableFuture.runAsync(() -> note(1)), CompletableFuture.runAsync(() "
        "-> note(2))).join();"
    )
    assert [code for code, _ in gaps(app(tmp_path, code, "")["Shop.buy"])] == ["parallel-tasks"]


def test_the_stages_of_a_future(tmp_path):
    code = (
        """note(CompletableFuture.supplyAsync(() -> 10 / id).thenApply(n -> n + 1).exceptionally(e -> -1L).join());"""
    )
    buy = app(tmp_path, code, "")["Shop.buy"]
    assert [notes(buy, {"id": each}) for each in (5, 0)] == [["shop: 3"], ["shop: -1"]]


def test_functions_that_are_composed_share_one_binding(tmp_path):
    members = """@Bean Function<Order, Long> first() { return o -> o.getId() + 1; }
      @Bean Consumer<Long> second() { return n -> note(n); } @Bean Consumer<Long> unbound() { return n -> note(0); }"""
    properties = "spring.cloud.function.definition=first|second\n"
    properties += "spring.cloud.stream.bindings.firstsecond-in-0.destination=orders"
    found = app(tmp_path, 'bridge.send("out", p);', members, properties=properties)
    assert list(found) == ["Shop.buy"] and notes(found["Shop.buy"], {"id": 5}) == ["stock: 6"]


def test_a_topic_from_an_input_may_be_any_that_has_a_listener(tmp_path):
    code, listener = 'kafka.send("shard" + id, p);', PLAIN.replace("orders", "shard5")
    buy = app(tmp_path / "a", code, listener)["Shop.buy"]
    assert [notes(buy, {"id": each}) for each in (5, 6)] == [["stock: 5"], []]
    by_pattern = PLAIN.replace('topics = "orders"', 'topicPattern = "shard.*"')
    assert [code for code, _ in gaps(app(tmp_path / "b", code, by_pattern)["Shop.buy"])] == ["unresolved-message"]


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ("", ["5", "5"]),
        ('@RetryableTopic(attempts = "1")', ["5", "dead 5"]),
        ("@RetryableTopic", ["5", "5", "5", "dead 5"]),
    ],
)
def test_a_retryable_topic_ends_at_its_dead_letter_handler(tmp_path, mark, expected):
    members = f"""{mark} @KafkaListener(topics = "orders") void on(Order o) {{
        note(o.getId()); throw new IllegalStateException(); }}
      @DltHandler void dead(Order o) {{ note("dead " + o.getId()); }}"""
    assert heard(tmp_path, "kafka.send(TOPIC, p);", members) == [f"stock: {each}" for each in expected]


def test_a_supplier_is_polled(tmp_path):
    members = (
        PLAIN + '@Bean Supplier<Map<String, Long>> next() { return () -> { note("asked"); return Map.of("id", 7L); }; }'
    )
    found = app(tmp_path, "", members, properties="spring.cloud.stream.bindings.next-out-0.destination=orders")
    assert notes(found["Stock.next"]) == ["stock: asked", "stock: 7"]


@pytest.mark.parametrize(
    ("payload", "parameter", "expected"),
    [("new Sku(id)", "long n", ["stock: 5"]), ("id", "Code n", ["stock: 5"]), ("id", "Order n", [])],
)
def test_an_object_that_stands_for_one_value(tmp_path, payload, parameter, expected):
    own = "record Sku(@JsonValue long number) {}"
    code = """record Code(long n) { @JsonCreator static Code of(long n) { return new Code(n); }
      public String toString() { return "" + n; } }"""
    members = f'@KafkaListener(topics = "orders") void on({parameter}) {{ note(n); }}'
    buy = app(tmp_path, f"kafka.send(TOPIC, {payload});", members, code, own=own)["Shop.buy"]
    assert notes(buy, {"id": 5}) == expected
    assert ("json-mismatch" in remarks(buy)) == (not expected)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("return new Placed(o.getId() + 1);", "shop: 6"), ("throw new IllegalStateException();", "shop: none")],
)
def test_a_request_waits_for_its_reply(tmp_path, ending, expected):
    code = 'Placed r = (Placed) rabbit.convertSendAndReceive("asks", p); note(r == null ? "none" : "" + r.id());'
    members = f'@RabbitListener(queues = "asks") Placed on(Order o) {{ note(o.getId()); {ending} }}'
    assert heard(tmp_path, code, members, "record Placed(long id) {}") == ["stock: 5", expected]
