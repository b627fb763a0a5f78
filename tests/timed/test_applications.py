"""`invcheck deadlines APP`, on a front service that calls an order service."""

import json
import math
import random
from pathlib import Path

import pytest

from invcheck.commands.deadlines.durations import Timings
from invcheck.commands.deadlines.networks import Question, build_model
from invcheck_ir.source import Span
from invcheck_java.timing import work as w
from invcheck_java.timing.policies import longest_gap
from invcheck_timed import check, instantiate
from support.commands import invcheck  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/deadlines"
INSERT = 'jdbc.update("INSERT INTO orders (id) VALUES (1)");'
TEMPLATE = """@Bean RestTemplate rest(RestTemplateBuilder b) {
    return b.setConnectTimeout(Duration.ofSeconds(1)).setReadTimeout(Duration.ofSeconds(2)).build(); }"""
POST = 'rest.postForObject("http://orders/orders", null, Void.class);'
FEIGN = '@FeignClient(name = "orders") interface Orders { @PostMapping("/orders") void place(); }'


@pytest.fixture
def survey(invcheck):  # noqa: F811
    """Writes the two services and checks them. `front` is the body of Front.go, and `back` that of Back.place."""

    def run(front=POST, back=INSERT, *, beans=TEMPLATE, marks="", back_marks="", fields="", classes="", **more):
        files = {
            "front/src/main/java/Front.java": f"""import org.springframework.web.bind.annotation.*;
                @RestController public class Front {{ @Autowired RestTemplate rest; {fields}
                @PostMapping("/go") {marks} public void go(List<Long> ids) throws Exception {{ {front} }} }}
                @Configuration class Beans {{ {beans} }} {classes}""",
            "front/src/main/resources/application.properties": more.get("settings", ""),
            "orders/src/main/java/Back.java": f"""import org.springframework.web.bind.annotation.*;
                @RestController public class Back {{ @Autowired JdbcTemplate jdbc;
                @PostMapping("/orders") {back_marks} public void place() throws Exception {{ {back} }}
                {more.get("back_members", "")} }}""",
            "orders/src/main/resources/schema.sql": "CREATE TABLE orders (id INT); CREATE TABLE bills (id INT);",
            **more.get("files", {}),
        }
        names = {path.partition("/")[0] for path in files}
        services = {name: {"sources": [name], **({} if name == "orders" else {"tables": []})} for name in names}
        files["invcheck.json"] = json.dumps({"services": services, **more.get("manifest", {})})
        for path, text in files.items():
            Path("app", path).parent.mkdir(parents=True, exist_ok=True)
            Path("app", path).write_text(text)
        return invcheck("deadlines", "app", "--format", "json", *more.get("options", ()))

    return run


def longest(outcome, name="Front.go"):
    assert not outcome.data["unread"]
    return next(each["longest"] for each in outcome.data["endpoints"] if each["name"] == name)


def findings(outcome):
    found = [(each["kind"], each["limit"], each["longest"]) for each in outcome.data["findings"]]
    assert list(outcome.data["queries"].values()).count(False) == len(found), "the checker should agree"
    return found


def test_the_example_and_its_exported_model(invcheck):  # noqa: F811
    outcome = invcheck("deadlines", EXAMPLE, "--format", "json", "--export", "shop.xml", "--mutants")
    assert (outcome.status, findings(outcome)) == (1, [("gives-up-early", 1000, 2000)])
    assert outcome.data["findings"][0]["source"].endswith("CheckoutController.java:21")
    assert [each["attempts"] for each in outcome.data["retries"]] == [4, 2]
    assert invcheck("deadlines", "shop.xml", "--format", "json").data["queries"] == outcome.data["queries"]
    text = invcheck("deadlines", EXAMPLE).out
    assert "2 s = 2 attempts × (200 ms to connect + 700 ms to read) + 200 ms between attempts" in text
    assert "storefront/src/main/resources/application.properties:4: it waits 1 s" in text


CLIENT = {
    "fields": "@Autowired RestClient client;",
    "front": 'client.post().uri("/orders").retrieve().body(String.class);',
}
WEB = 'web.post().uri("http://orders/orders").retrieve().bodyToMono(String.class)'
RETRY = "resilience4j.retry.instances.r"


@pytest.mark.parametrize(
    ("application", "expected"),
    [
        ({}, 3000),
        ({"beans": "@Bean RestTemplate rest() { return new RestTemplate(); }"}, None),
        ({"beans": TEMPLATE.replace("ofSeconds(2)", "ofSeconds(0)")}, None),
        ({"beans": f"{TEMPLATE.replace('rest(', 'other(').replace('(2)', '(9)')} {TEMPLATE}"}, 3000),
        ({"front": POST + POST}, 6000),
        ({"front": f"if (ids.isEmpty()) {{ {POST} return; }} {POST}"}, 3000),
        ({"front": f"try {{ {POST} }} catch (Exception e) {{ TimeUnit.SECONDS.sleep(1); {POST} }}"}, 7000),
        ({"front": f"for (int i = 0; i < 3; i++) {{ {POST} }}"}, 9000),
        ({"front": f"for (Long id : ids) {{ {POST} }}"}, None),
        ({"front": f"ids.forEach(id -> {{ {POST} }});", "options": ["--loop", "4"]}, 12000),
        (
            {"front": "ids.stream().map(this::one).toList();", "fields": f"int one(Long id) {{ {POST} return 1; }}"},
            None,
        ),
        ({"front": "again();", "fields": f"void again() {{ {POST} again(); }}"}, None),
        ({"front": f"pool.execute(() -> {{ {POST} }});", "fields": "Executor pool;"}, 0),
        (
            {
                "front": "steps.get(0).run();",
                "fields": "@Autowired List<Step> steps;",
                "classes": "interface Step { void run(); } @Component class Slow implements Step "
                "{ public void run() { Thread.sleep(70); } }",
            },
            70,
        ),
        (
            {
                **CLIENT,
                "beans": '@Bean RestClient client(RestClient.Builder b) { return b.baseUrl("http://orders").build(); }',
                "settings": "spring.http.client.connect-timeout=1s\r\nspring.http.client.readTimeout=PT0.5S",
            },
            1500,
        ),
        (
            {
                **CLIENT,
                "beans": '@Bean RestClient client() { return RestClient.create("http://orders"); }',
                "settings": "spring.http.client.connect-timeout=1s\nspring.http.client.read-timeout=1s",
            },
            None,
        ),
        ({"fields": "WebClient web;", "front": f"{WEB}.block();"}, None),
        ({"fields": "WebClient web;", "front": f"{WEB}.timeout(Duration.ofSeconds(2)).retry(2).block();"}, 6000),
        (
            {
                "fields": "@Autowired WebClient web;",
                "front": f"{WEB}.retryWhen(Retry.fixedDelay(1, Duration.ofMillis(50))).block();",
                "beans": """@Bean WebClient web() {
                    HttpClient http = HttpClient.create().option(ChannelOption.CONNECT_TIMEOUT_MILLIS, 100)
                        .responseTimeout(Duration.ofMillis(400));
                    return WebClient.builder().clientConnector(new ReactorClientHttpConnector(http)).build(); }""",
            },
            1050,
        ),
        ({"marks": '@Retry(name = "r")'}, 10000),
        ({"marks": '@Retry(name = "r")', "settings": f"{RETRY}.max-attempts=2\n{RETRY}.wait-duration=1s"}, 7000),
        (
            {
                "marks": '@Retry(name = "r")',
                "settings": f"{RETRY}.base-config=b\nresilience4j.retry.configs.b.enable-exponential-backoff=true",
            },
            10250,
        ),
        ({"marks": '@TimeLimiter(name = "t") @Retry(name = "r")'}, 4000),
        (
            {
                "marks": '@CircuitBreaker(name = "c", fallbackMethod = "b")',
                "fields": f"void b(Exception e) {{ {POST} }}",
            },
            6000,
        ),
        ({"marks": "@Retryable"}, 11000),
        (
            {
                "front": "events.publishEvent(new Placed());",
                "classes": "record Placed() {} record Paid() {} @Component class Listeners { "
                "@EventListener void a(Placed e) { Thread.sleep(5); } "
                "@EventListener void b(Paid e) { Thread.sleep(7); } }",
            },
            5,
        ),
        (
            {"marks": '@Retryable(maxAttemptsExpression = "${n:4}", backoff = @Backoff(delay = 100, multiplier = 2))'},
            12700,
        ),
        ({"front": "own();", "fields": f"@Retryable public void own() {{ {POST} }}"}, 3000),
        (
            {
                "front": f"retry.execute(context -> {{ {POST} return null; }});",
                "fields": "RetryTemplate retry = RetryTemplate.builder().maxAttempts(2).fixedBackoff(10).build();",
            },
            6010,
        ),
        (
            {"front": f'breakers.create("b").run(() -> {{ {POST} }});', "fields": "CircuitBreakerFactory breakers;"},
            1000,
        ),
    ],
)
def test_the_longest_time(survey, application, expected):
    assert longest(survey(**application)) == expected


@pytest.mark.parametrize(
    ("settings", "beans", "expected"),
    [
        ("", "", 70_000),
        ("feign.client.config.default.readTimeout=5\nfeign.client.config.orders.readTimeout=7", "", 10_007),
        ("spring.cloud.openfeign.circuitbreaker.enabled=true", "", 1000),
        (
            "",
            "@Bean Request.Options o() { return new Request.Options(1, TimeUnit.SECONDS, 2, TimeUnit.SECONDS, true); }",
            3000,
        ),
        ("", "@Bean Retryer r() { return new Retryer.Default(100, 120, 2); }", 140_120),
    ],
)
def test_feign(survey, settings, beans, expected):
    outcome = survey(
        "orders.place();", fields="@Autowired Orders orders;", classes=FEIGN, settings=settings, beans=beans
    )
    assert longest(outcome) == expected


def test_a_feign_fallback_runs_after_the_call(survey):
    fallback = "@Component class Spare implements Orders { public void place() { Thread.sleep(5); } }"
    assert longest(survey("orders.place();", fields="@Autowired Orders orders;", classes=FEIGN + fallback)) == 70_005


@pytest.mark.parametrize(
    ("back", "marks", "expected"),
    [
        (f"Thread.sleep(2500); {INSERT}", "", [("gives-up-early", 2000, 2500)]),
        (f"Thread.sleep(1500); {INSERT}", "", []),
        ('Thread.sleep(2500); jdbc.queryForObject("SELECT COUNT(*) FROM orders", Long.class);', "", []),
        (f"Thread.sleep(2500); {INSERT}", "@Transactional(timeout = 1)", []),
        (f"{INSERT} Thread.sleep(2500);", "@Transactional(timeout = 1)", [("gives-up-early", 2000, 2500)]),
    ],
)
def test_a_caller_that_gives_up_early(survey, back, marks, expected):
    outcome = survey(back=back, back_marks=marks)
    assert (findings(outcome), outcome.status) == (expected, len(expected))


def test_a_gateway_has_limits_and_retries_of_its_own(survey):
    routes = """spring:
  cloud:
    gateway:
      routes:
        - id: shop
          uri: lb://orders
          predicates: ["Path=/shop/**"]
          filters:
            - RewritePath=/shop/(?<rest>.*), /$\\{rest}
            - {name: Retry, args: {retries: 2, methods: "GET,POST"}}
          metadata:
            response-timeout: 800
"""
    files = {"edge/src/main/resources/application.yml": routes, "edge/src/main/java/Edge.java": "class Edge {}"}
    outcome = survey(POST.replace("//orders", "//edge/shop"), f"Thread.sleep(2500); {INSERT}", files=files)
    assert findings(outcome) == [("gives-up-early", 800, 2500)]
    assert outcome.data["findings"][0]["reasons"][0]["source"] == "edge/src/main/resources/application.yml:12"
    assert outcome.data["retries"][0]["attempts"] == 3
    from_outside = survey("", f"Thread.sleep(2500); {INSERT}", files=files)
    assert findings(from_outside) == [("gives-up-early", 800, 2500)]


def test_a_call_that_nobody_waits_for_can_still_give_up_early(survey):
    later = f"@Component class Later {{ @Autowired RestTemplate rest; @Async public void run() {{ {POST} }} }}"
    outcome = survey("later.run();", f"Thread.sleep(2500); {INSERT}", fields="@Autowired Later later;", classes=later)
    assert (longest(outcome), findings(outcome)) == (0, [("gives-up-early", 2000, 2500)])


@pytest.mark.parametrize(
    ("application", "expected"),
    [
        ({"marks": '@SchedulerLock(name = "a", lockAtMostFor = "PT2S")'}, [("short-lease", 2000, 3000)]),
        ({"marks": '@SchedulerLock(name = "a", lockAtMostFor = "3s")'}, []),
        (
            {"front": f"lock.lock(2, TimeUnit.SECONDS); try {{ {POST} }} finally {{ lock.unlock(); }}"},
            [("short-lease", 2000, 3000)],
        ),
        ({"front": f"lock.lock(2, TimeUnit.SECONDS); lock.unlock(); {POST}"}, []),
        ({"front": f"lock.tryLock(2, TimeUnit.SECONDS); {POST}"}, []),
        (
            {
                "front": f"if (!take(1)) return; {POST}",
                "fields": "boolean take(long n) "
                '{ return redis.opsForValue().setIfAbsent("k", "v", n, TimeUnit.SECONDS); }',
            },
            [("short-lease", 1000, 3000)],
        ),
    ],
)
def test_leases(survey, application, expected):
    assert findings(survey(**application)) == expected


def timing(deadlines, **services):
    return {
        "timing": {"services": {name: {"greatest": most} for name, most in services.items()}, "deadlines": deadlines}
    }


@pytest.mark.parametrize(
    ("manifest", "met", "status"),
    [
        (timing({"Front.go": 350}, front=50, orders=300), True, 0),
        (timing({"Front.go": 349}, front=50, orders=300), False, 1),
        (timing({"Front.go": 3050}, front=50), True, 0),
        (timing({"Front.go": 3050}), None, 3),
    ],
)
def test_a_functionality_s_deadline(survey, manifest, met, status):
    outcome = survey(manifest=manifest)
    assert (outcome.data["deadlines"], outcome.status, len(findings(outcome))) == (
        {"Front.go": met},
        status,
        met is False,
    )


@pytest.mark.parametrize(("deadline", "met"), [(5250, True), (5249, False)])
def test_an_eventual_invariant_waits_for_the_job_that_mends_it(survey, deadline, met):
    job = '@Scheduled(cron = "*/5 * * * * *") public void bill() { jdbc.update("INSERT INTO bills (id) VALUES (1)"); }'
    rule = {"name": "billed", "kind": "eventual", "rule": "EXISTS (SELECT 1 FROM bills b WHERE b.id = orders.id)"}
    rule["rule"] = f"FOR orders orders WHERE TRUE THEN {rule['rule']}"
    outcome = survey(
        back_members=job, manifest={"invariants": [rule], **timing({"billed": deadline}, front=50, orders=100)}
    )
    assert (outcome.data["deadlines"], len(findings(outcome))) == ({"billed": met}, not met)


@pytest.mark.parametrize("manifest", [timing({"Front.og": 1}), timing({}, fronts=1)])
def test_a_misspelt_name_is_bad_input(survey, manifest):
    outcome = survey(manifest=manifest)
    assert outcome.status == 2
    assert "did you mean" in outcome.err


@pytest.mark.parametrize(
    "application",
    [
        {"marks": '@Retry(name = "r")', "settings": f"{RETRY}.max-attempts=${{ATTEMPTS}}"},
        {"beans": TEMPLATE.replace("Duration.ofSeconds(2)", "Limits.read()")},
        {"classes": "@Component class Slow implements Filter { public void doFilter() { Thread.sleep(5); } }"},
        {"front": "http.send(null, null);", "fields": "HttpClient http;"},
        {"front": POST.replace("/orders/orders", "/orders/elsewhere")},
        {
            "front": "other.call();",
            "fields": "@DubboReference Other other;",
            "classes": "interface Other { void call(); }",
        },
    ],
)
def test_what_is_not_read_is_never_clean(survey, application):
    outcome = survey(**application)
    assert (outcome.status, len(outcome.data["unread"])) == (3, 1)


def test_a_url_s_secrets_reach_no_output(survey):
    outcome = survey(
        POST.replace("//orders/orders", "//me:hunter2@pay.example.com/pay?key=hunter2"), marks="@Retryable"
    )
    assert outcome.data["retries"][0]["call"] == "POST /pay"
    assert "hunter2" not in outcome.out


@pytest.mark.parametrize(
    ("cron", "seconds"),
    [("*/10 * * * * *", 10), ("0 0/25 * * * ?", 1500), ("0 0 9-17 * * *", 57_600), ("0 0 0 * * MON", None)],
)
def test_the_longest_gap_of_a_cron_expression(cron, seconds):
    assert longest_gap(cron) == seconds


def random_work(chance, depth):
    def setting():
        return w.Setting(chance.randint(1, 9), Span("a", chance.randint(1, 10**6)))

    def inner():
        return random_work(chance, depth - 1)

    def call():
        callee = w.Operation("op", chance.choice("ab"), Span("a"), inner())
        return w.Remote("GET /", callee, setting(), chance.choice([setting(), setting(), None]), Span("a"))

    makers = [
        call,
        call,
        lambda: w.Steps((inner(), inner())),
        lambda: w.Either((inner(), inner())),
        lambda: w.Retried(inner(), w.Setting(3, Span("a")), (1, 2)),
        lambda: w.Repeated(inner(), 2, Span("a")),
        lambda: w.Limited(inner(), setting()),
        lambda: w.Breaker(inner()),
    ]
    return chance.choice(makers)() if depth else w.Pause(setting(), "asleep")


@pytest.mark.parametrize("seed", range(40))
def test_the_sum_is_exactly_the_longest_run_of_the_network(seed):
    work, timings = random_work(random.Random(seed), 3), Timings({"a": (0, 2)})
    most = timings.duration(work).longest
    bounded = most < math.inf
    limits = [Question("Exact", "P", work, most, bounded=True)] if bounded else []
    limits.append(Question("Less", "Q", work, most if bounded else 10**6, strict=True))
    network = instantiate(build_model(limits, timings))
    assert [check(network, query).holds for query in network.queries] == [True, True] * bounded + [False]
