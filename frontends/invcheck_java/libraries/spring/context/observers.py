"""Objects that only watch or render a request: metrics, traces and views. They still run the code they are given."""

from functools import partial

from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import Closure, Object, Unknown, Value
from invcheck_java.syntax import tree

MODELS = Models()
VIEW_TYPES = (
    *("Model", "ModelMap", "ModelAndView", "RedirectAttributes", "RedirectView", "SessionStatus"),
    *("HttpServletResponse", "ServletResponse", "StreamObserver"),
)
_METERS = (
    "MeterRegistry SimpleMeterRegistry PrometheusMeterRegistry Metrics Counter Gauge DistributionSummary LongTaskTimer "
    "Tags Observation ObservationRegistry Tracer Span OpenTelemetry GlobalOpenTelemetry MDC StopWatch Sentry"
)
_HELPERS = "PasswordEncoder BCryptPasswordEncoder MessageSource"
_RUNS_ARGUMENT = ("record", "observe", "scoped", "tryScoped", "time")
_GIVES_DATA = ("get", "is", "has", "contains", "count", "total", "to", "encode", "matches", "pretty", "short")


class Bystander(Object):
    kind = "Bystander"

    def __init__(self, label: str) -> None:
        self.label = label


def _provide(name: str, m: Machine) -> Value:
    return Bystander(name)


for _name in (*VIEW_TYPES, *_METERS.split(), *_HELPERS.split(), "Timer"):
    MODELS.provider(_name)(partial(_provide, _name))


@MODELS.static(f"{_METERS} {_HELPERS} ModelAndView ModelMap RedirectView ServerResponse", "*")
@MODELS.static("Timer", "builder start resource")  # `new Timer()` is the JDK's, which runs tasks.
def _make(call: Call) -> Value:
    return _watch(call, Bystander(str(call.kind)))


@MODELS.method("Bystander", "*")
@MODELS.method("Bystander", "toString")
def _watch(call: Call, bystander: Bystander) -> Value:
    work = next((each for each in call.arguments if isinstance(each, Closure)), None)
    if work and call.name in ("wrap", "wrapChecked"):
        return work
    if work and call.name.startswith(_RUNS_ARGUMENT):
        return java.apply(call.m, work, *[bystander] * call.name.endswith("Context"))
    if work and not work.inert() and isinstance(work.node, tree.Lambda) and not work.node.parameters:
        raise UnmodelledError  # It may run the work too, so that is left to the rules for unknown code.
    if call.name.startswith(_GIVES_DATA):
        return Unknown(f"{bystander.label}.{call.name}()", call.m.span, nullable=False)
    return bystander
