"""What annotations and retry libraries put around a piece of work: retries, limits, breakers, leases and periods."""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import pairwise
from math import ceil

from invcheck_ir.source import Span
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.syntax import tree
from invcheck_java.timing import settings, values
from invcheck_java.timing.origins import Code, Context
from invcheck_java.timing.settings import SECOND
from invcheck_java.timing.work import (
    NOTHING,
    Breaker,
    Leased,
    Limited,
    Pause,
    Retried,
    Setting,
    Transaction,
    Work,
    either,
    steps,
)

_MOST_ATTEMPTS = 1000
_DAY = 86_400
_SPRING_LONGEST_WAIT = 30 * SECOND


def retried(body: Work, attempts: Setting, wait: int, multiplier: Fraction | int = 1, cap: int | None = None) -> Work:
    if attempts.value > _MOST_ATTEMPTS:
        raise settings.unknown_value(attempts.span, f"more than {_MOST_ATTEMPTS} attempts")
    waits = (ceil(wait * max(multiplier, 1) ** n) for n in range(attempts.value - 1))
    return Retried(body, attempts, tuple(min(each, cap or each) for each in waits)) if attempts.value > 1 else body


def one_more(retries: Setting) -> Setting:
    """Return the attempts that a number of retries makes."""
    return Setting(retries.value + 1, retries.span, retries.default)


def time_limit(app: Application, name: str, span: Span) -> Setting:
    return settings.setting(app, *_keys(app, "timelimiter", name, "timeout-duration")) or Setting(SECOND, span, True)


def cloud_breaker(app: Application, name: str, body: Work, span: Span) -> Work:
    """Spring Cloud's circuit breaker comes with a time limiter, unless that is switched off."""
    if settings.is_on(app, "spring.cloud.circuitbreaker.resilience4j.disable-time-limiter"):
        return Breaker(body)
    if app.mentions(r"\bTimeLimiterConfig\b") and not settings.first_key(
        app, *_keys(app, "timelimiter", name, "timeout-duration")
    ):
        return Breaker(Limited(body, _limit_in_code(app, span)))
    return Breaker(Limited(body, time_limit(app, name, span)))


def _limit_in_code(app: Application, span: Span) -> Setting:
    found = [
        values.time_of(Context(app, cls, method.declaration), call.arguments)
        for cls in app.mentioning(r"\bTimeLimiterConfig\b")
        for method in cls.methods
        for call in tree.find(method.declaration, tree.Invoke)
        if call.name == "timeoutDuration" and call.arguments
    ]
    if len({each.value for each in found}) > 1:
        raise settings.unknown_value(span, "this breaker's time limit")
    return found[0] if found else Setting(SECOND, span, True)


def _keys(app: Application, module: str, name: str, key: str) -> list[str]:
    """Return where Resilience4j looks for a setting of an instance, in order."""
    own = [f"resilience4j.{module}.{group}.{name}" for group in ("instances", "backends")]
    base = app.properties.get(settings.first_key(app, *(f"{each}.base-config" for each in own)) or "")
    shared = [f"resilience4j.{module}.configs.{each}" for each in (base or name, "default")]
    return [f"{each}.{key}" for each in (*own, *shared)]


def through_proxy(app: Application, cls: JavaClass, method: Method, body: Work, read: Callable[[Method], Work]) -> Work:
    """Return a bean method's work as its annotations wrap it, innermost first. `read` gives that of a fallback."""

    def marked(*names: str) -> annotations.Found | None:
        return annotations.on_method(method, *names, cls=cls) or annotations.on_class(cls, *names)

    def with_fallback(work: Work, found: annotations.Found) -> Work:
        named = cls.methods_named(annotations.text(*found, "fallbackMethod", "recover") or "")
        recovering = [each for each in cls.effective_methods if annotations.on_method(each, "Recover")]
        fallbacks = named or (recovering if found[0].name == "Retryable" else [])
        return steps(work, either([NOTHING, *map(read, fallbacks)]))

    if found := marked("Transactional"):
        timeout = values.number_attribute(app, found, "timeout", "timeoutString", unit=SECOND)
        timeout = timeout or settings.setting(app, "spring.transaction.default-timeout", unit=SECOND)
        body = Transaction(body, timeout) if timeout and timeout.value > 0 else body
    for name in ("Bulkhead", "TimeLimiter", "RateLimiter", "CircuitBreaker", "HystrixCommand", "Retry"):
        if found := marked(name):
            body = with_fallback(_resilient(app, found, body), found)
    if found := marked("Retryable"):
        body = with_fallback(_retryable(app, found, body), found)
    if (found := marked("SchedulerLock")) and (lease := _scheduler_lease(app, found)):
        body = Leased(body, lease, found[0].span)
    return body


def _resilient(app: Application, found: annotations.Found, body: Work) -> Work:
    mark, span = found[0].name, found[0].span
    name = known.value if (known := values.attribute(app, found, "name")) else "default"

    def keys(*names: str) -> list[str]:
        return [
            key
            for group in zip(*(_keys(app, mark.lower(), str(name), each) for each in names), strict=True)
            for key in group
        ]

    match mark:
        case "Bulkhead":
            wait = settings.setting(app, *keys("max-wait-duration"))
            return steps(Pause(wait, "for the bulkhead"), body) if wait and wait.value else body
        case "RateLimiter":
            wait = settings.setting(app, *keys("timeout-duration")) or Setting(5 * SECOND, span, True)
            return steps(Pause(wait, "for the rate limiter"), body) if wait.value else body
        case "TimeLimiter":
            return Limited(body, time_limit(app, str(name), span))
        case "CircuitBreaker":
            return Breaker(body)
        case "HystrixCommand":
            if "commandProperties" in found[0].arguments:
                raise settings.unknown_value(span, "this command's time limit")
            return hystrix(app, body, span)
    attempts = settings.setting(app, *keys("max-attempts", "max-retry-attempts")) or Setting(3, span, True)
    first = settings.factor(app, *keys("wait-duration"))
    first = Fraction(500) if first is None else first
    if settings.is_on(app, *keys("enable-randomized-wait")):
        first *= 1 + (settings.factor(app, *keys("randomized-wait-factor")) or Fraction(1, 2))
    if not settings.is_on(app, *keys("enable-exponential-backoff")):
        return retried(body, attempts, ceil(first))
    multiplier = settings.factor(app, *keys("exponential-backoff-multiplier")) or Fraction(3, 2)
    cap = settings.setting(app, *keys("exponential-max-wait-duration"))
    return retried(body, attempts, ceil(first), multiplier, cap.value if cap else None)


def hystrix(app: Application, body: Work, span: Span) -> Work:
    limit = settings.setting(app, "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds")
    return Breaker(Limited(body, limit or Setting(SECOND, span, True)))


def _retryable(app: Application, found: annotations.Found, body: Work) -> Work:
    """Read Spring Retry's @Retryable, or the one of Spring itself, which counts retries and has no @Backoff."""
    mark, owner = found
    retries = values.number_attribute(app, found, "maxRetriesString", "maxRetries")
    if any(".resilience.annotation." in name for name in owner.file.imports):
        retries = retries or Setting(3, mark.span, True)
    attempts = values.number_attribute(app, found, "maxAttemptsExpression", "maxAttempts")
    attempts = attempts or (one_more(retries) if retries else Setting(3, mark.span, True))
    nested = mark.arguments.get("backoff")
    backoff = (nested, owner) if isinstance(nested, tree.Annotation) else found
    delay = values.number_attribute(app, backoff, "delayExpression", "delayString", "delay", *["value"] * bool(nested))
    cap = values.number_attribute(app, backoff, "maxDelayExpression", "maxDelayString", "maxDelay")
    known = values.attribute(app, backoff, "multiplierExpression", "multiplierString", "multiplier")
    wait, multiplier = delay.value if delay else SECOND, known and known.number()
    if not multiplier:  # Each wait is then drawn between the delay and the largest delay.
        return retried(body, attempts, max(wait, cap.value if cap else 0))
    if annotations.flag(*backoff, "random", False):
        wait = ceil(wait * multiplier)
    return retried(body, attempts, wait, multiplier, cap.value if cap and cap.value > wait else _SPRING_LONGEST_WAIT)


def retry_template(construction: Iterable[Code], body: Work, span: Span) -> Work:
    """Return work as a RetryTemplate runs it, given the calls that built the template."""
    attempts, wait, multiplier, cap = Setting(3, span, True), 0, Fraction(1), None
    for code in construction:
        node = code.node
        assert isinstance(node, tree.Invoke | tree.New)
        name = node.name if isinstance(node, tree.Invoke) else node.type.simple
        given = [code.at(each) for each in node.arguments]
        match name, given:
            case ("maxAttempts" | "setMaxAttempts" | "SimpleRetryPolicy" | "MaxAttemptsRetryPolicy", [count, *_]):
                attempts = values.number_of(count)
            case ("FixedBackOffPolicy", _):
                wait = SECOND
            case ("ExponentialBackOffPolicy", _):
                wait, multiplier, cap = 100, Fraction(2), _SPRING_LONGEST_WAIT
            case ("fixedBackoff" | "setBackOffPeriod" | "setInitialInterval" | "uniformRandomBackoff", [*_, time]):
                wait = values.number_of(time).value
            case ("exponentialBackoff", [time, growth, longest, *_]):
                wait, cap = values.number_of(time).value, values.number_of(longest).value
                multiplier = Fraction(values.number_of(growth, 1000).value, 1000)
            case ("setMultiplier", [growth]):
                multiplier = Fraction(values.number_of(growth, 1000).value, 1000)
            case ("setMaxInterval", [longest]):
                cap = values.number_of(longest).value
            case ("infiniteRetry" | "withTimeout" | "withinMillis" | "AlwaysRetryPolicy" | "TimeoutRetryPolicy", _):
                raise settings.unknown_value(node.span, "the number of attempts")
    return retried(body, attempts, wait, multiplier, cap)


def _scheduler_lease(app: Application, found: annotations.Found) -> Setting | None:
    if lease := values.number_attribute(app, found, "lockAtMostForString", "lockAtMostFor"):
        return lease
    enabling = (annotations.on_class(cls, "EnableSchedulerLock") for cls in app.mentioning(r"@EnableSchedulerLock\b"))
    return next((values.number_attribute(app, each, "defaultLockAtMostFor") for each in enabling if each), None)


def period(app: Application, found: annotations.Found) -> Setting | None:
    """Return the longest wait for the next run of a @Scheduled method."""
    unit = values.unit_of(found[0].arguments.get("timeUnit")) or 1
    keys = "fixedDelay", "fixedDelayString", "fixedRate", "fixedRateString"
    if fixed := values.number_attribute(app, found, *keys, unit=unit):
        return fixed
    cron = values.attribute(app, found, "cron")
    gap = cron and longest_gap(str(cron.value))
    return Setting(gap * SECOND, cron.span) if cron and gap else None


def longest_gap(cron: str) -> int | None:
    """Return the most seconds between two firings of a cron expression, if it fires on every day."""
    fields = {"@hourly": "0 0 * * * *", "@daily": "0 0 0 * * *", "@midnight": "0 0 0 * * *"}.get(cron, cron).split()
    if len(fields) != 6 or any(field not in ("*", "?") for field in fields[3:]):
        return None
    seconds, minutes, hours = (_cron_field(text, size) for text, size in zip(fields, (60, 60, 24), strict=False))
    times = [3600 * hour + 60 * minute + second for hour in hours for minute in minutes for second in seconds]
    return max(later - earlier for earlier, later in pairwise([*times, times[0] + _DAY])) if times else None


def _cron_field(text: str, size: int) -> list[int]:
    found: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(?:\*|(\d\d?)(?:-(\d\d?))?)(?:/([1-9]\d?))?", part)
        if not match:
            return []
        first, last, step = match.groups()
        end = int(last or first) + 1 if last or (first and not step) else size
        found.update(range(int(first or 0), min(end, size), int(step or 1)))
    return sorted(found)
