import pytest

from support.services import functionalities, notes

STOCK = '@RestController class Stock { DB @PostMapping("/take") void take() { note("taken"); } }'
SHOP = """@FeignClient("stock") interface Client {{ {mark} @PostMapping("/take") void take(); }}
    @EnableRetry @RestController class Shop {{ DB @Autowired Client client; @Autowired RestTemplate http; {members}
    WebClient web = WebClient.create("http://stock"); RestClient rest = RestClient.create("http://stock");
    @PostMapping("/buy") void buy() {{ try {{ {call}; }} catch ({caught} e) {{ note("gave up"); }} }} }}"""
WEB = 'web.post().uri("/take").retrieve().toBodilessEntity()'
ONCE, TWICE = ["stock: taken", "shop: gave up"], ["stock: taken"] * 2


def after_lost_reply(folder, call, caught="Exception", mark="", members="", properties=""):
    shop = SHOP.format(mark=mark, members=members, call=call, caught=caught), "", properties
    buy = functionalities(folder, {"shop": shop, "stock": STOCK}, faults=["timeout"])["Shop.buy"]
    assert notes(buy) == ["stock: taken"]
    return notes(buy, choices={"the reply to": True})


@pytest.mark.parametrize(
    ("call", "caught"),
    [
        ("client.take()", "RetryableException"),
        ('http.postForObject("http://stock/take", null, Void.class)', "ResourceAccessException"),
        ('rest.post().uri("/take").retrieve().toBodilessEntity()', "ResourceAccessException"),
        (f"{WEB}.block()", "WebClientRequestException"),
        (f"{WEB}.timeout(java.time.Duration.ofSeconds(1)).block()", "TimeoutException"),
    ],
)
def test_the_callee_runs_although_the_caller_times_out(tmp_path, call, caught):
    assert after_lost_reply(tmp_path, call, caught) == ONCE


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ({"members": "@Bean Retryer r() { return new Retryer.Default(); }"}, TWICE),
        ({"members": "@Bean Retryer r() { return new Retryer.Default(1, 1, 1); }"}, ONCE),
        ({"members": "@Bean Retryer r() { return Retryer.NEVER_RETRY; }"}, ONCE),
        ({"properties": "spring.cloud.openfeign.client.config.stock.retryer=feign.Retryer.Default"}, TWICE),
        ({"properties": "ribbon.OkToRetryOnAllOperations=true"}, TWICE),
        ({"mark": "@Retryable"}, TWICE),
        ({"mark": '@Retry(name = "s")'}, TWICE),
        (
            {
                "mark": '@Retry(name = "s")',
                "properties": "resilience4j.retry.instances.s.ignore-exceptions[0]=feign.FeignException",
            },
            ONCE,
        ),
        ({"call": f"{WEB}.retry(1).block()"}, TWICE),
        ({"call": f"{WEB}.retryWhen(Retry.max(2).filter(e -> e instanceof WebClientResponseException)).block()"}, ONCE),
    ],
)
def test_a_retry_follows_a_lost_reply(tmp_path, spelling, expected):
    assert after_lost_reply(tmp_path, **{"call": "client.take()"} | spelling) == expected


def test_a_time_limiter_falls_back_while_the_task_goes_on(tmp_path):
    java = """@Service class Slow { DB @TimeLimiter(name = "s", fallbackMethod = "instead")
        public CompletableFuture<Void> work() { return CompletableFuture.runAsync(() -> note("work")); }
        CompletableFuture<Void> instead(Throwable e) {
            note("instead"); return CompletableFuture.completedFuture(null); } }
        @RestController class Shop { @Autowired Slow slow; @PostMapping void buy() { slow.work().join(); } }"""
    buy = functionalities(tmp_path, {"shop": java})["Shop.buy"]
    assert notes(buy, choices={"at once": True}) == ["shop: work"]
    assert notes(buy, choices={"at once": False}) == ["shop: work", "shop: instead"]
