import pytest

from invcheck_ir.program import executions
from support.spring import Service

N = "@Autowired Notes notes;"
WRITE = 'notes.add("a");'


@pytest.mark.parametrize(
    ("java", "name"),
    [
        ("@WebServlet class A extends HttpServlet { N protected void doPut(HttpServletRequest q) { WRITE } }", "doPut"),
        ("@Component class A implements ApplicationRunner { N public void run(Object given) { WRITE } }", "run"),
        ("@Component class A implements SmartLifecycle { N @Override public void stop() { WRITE } }", "stop"),
        ("@Component class A { N @PostConstruct void recover() { WRITE } }", "recover"),
        ("@Component class A { N @EventListener(ApplicationReadyEvent.class) void on() { WRITE } }", "on"),
        ("@Component class A { N @CommandHandler void on(Long id) { WRITE } }", "on"),
        ("@Configuration class A { @Bean CommandLineRunner seed(Notes notes) { return x -> { WRITE }; } }", "seed"),
        (
            """@Configuration class A implements SchedulingConfigurer { N
            public void configureTasks(ScheduledTaskRegistrar r) { String v = "a";
                r.addCronTask(() -> notes.add(v), ""); } }""",
            "configureTasks",
        ),
        (
            """@Configuration class A { N @Bean RouterFunction<ServerResponse> routes() { return route()
            .path("/a", b -> b.POST("/{v}", q -> { notes.add(q.pathVariable("v")); return null; })).build(); } }""",
            "routes",
        ),
    ],
)
def test_a_writer_that_a_framework_calls_is_a_functionality(java, name):
    service = Service(java.replace(" N", f" {N}").replace("WRITE", WRITE))
    assert list(service.code.discover()) == [f"A.{name}"]
    lowered = service[f"A.{name}"]
    assert (lowered.gaps, len(list(executions(lowered.body)))) == ((), 1)


def test_callbacks_that_write_nothing_are_not():
    service = Service(f"""@RestController class C {{ {N} @GetMapping void f() {{}} @PostConstruct void g() {{}}
        @EventListener void own(C event) {{ {WRITE} }} @Deprecated public void unused() {{ {WRITE} }} }}""")
    assert list(service.code.discover()) == ["C.f"]
