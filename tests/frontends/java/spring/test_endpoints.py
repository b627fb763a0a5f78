import pytest

from invcheck_ir.source import InputError
from support.spring import Service, committed, pom

N = "@Autowired Notes notes;"
DTO = "record Line(@Positive int qty, @NotNull Kind kind) {} enum Kind { A, B }"


def handler(parameters, body='notes.add("ran");', more="", marks="", **options):
    java = f'{marks} @RestController class C {{ {N} @PostMapping("/x") void f({parameters}) {{ {body} }} }} {more}'
    return Service(java, **options)["C.f"]


def inputs(functionality):
    return [each.variable.name for each in functionality.inputs if not each.is_object]


def test_handlers_and_jobs_are_the_functionalities():
    service = Service("""
        interface Api { @GetMapping("/a") void declared(); }
        abstract class Crud { @DeleteMapping void inherited() {} }
        @RestController class C extends Crud implements Api {
            public void declared() {}
            @PostMapping void twice(int a) {}
            @PutMapping void twice(String a) {}
            public void helper() {}
        }
        @FeignClient("other") interface Client { @GetMapping("/b") void remote(); }
        @Service class Jobs { @Scheduled(cron = "0 * * * * *") void sweep() {} public void other() {} }
    """)
    assert set(service.code.discover()) == {
        "C.declared",
        "C.inherited",
        "C.twice(int)",
        "C.twice(String)",
        "Jobs.sweep",
    }


def test_a_service_without_endpoints_offers_its_outermost_beans():
    service = Service(
        f"@Service class Inner {{ {N} public void g() {{}} }} @Service class Outer {{ Inner i; public void f() {{}} }}"
    )
    assert list(service.code.discover()) == ["Outer.f"]


def test_services_keep_their_own_classes_and_share_a_module():
    def module(name):
        java = f"""package demo; import org.springframework.stereotype.*;
            @RestController class C {{ @Autowired Shared shared; @GetMapping void f() {{ shared.greet(); }} }}
            @Component class Own implements Source {{ public String name() {{ return "{name}"; }} }}"""
        return {f"{name}/src/main/java/C.java": java, f"{name}/src/main/resources/application.yml": f"mark: {name * 2}"}

    shared = """package demo; import org.springframework.stereotype.*; interface Source { String name(); }
        @Component class Shared { @Autowired Source source; @Autowired JdbcTemplate db; @Value("${mark}") String mark;
            void greet() { db.update("INSERT INTO note (v) VALUES (?)", source.name() + mark); } }"""
    files = module("a") | module("b") | {"common/Shared.java": shared}
    service = Service(files=files, sources={"a": ("a", "common"), "b": ("b", "common")})
    assert {name: committed(service[name]) for name in service.code.discover()} == {"a.C.f": ["aaa"], "b.C.f": ["bbb"]}


def test_the_manifest_can_name_a_bean_by_its_interface():
    service = Service(f"""interface Orders {{ void place(); }}
        @Service class Impl implements Orders {{ {N} @Transactional public void place() {{ notes.fail("a"); }} }}""")
    assert committed(service["Orders.place"]) == []
    with pytest.raises(InputError, match="no method"):
        service["Orders.plaice"]


def test_a_controller_that_does_not_parse_is_not_analyzed():
    service = Service(files={"Broken.java": "@RestController class Broken { @GetMapping void f( }"})
    assert [gap.problem.span.path for gap in service["Broken"].gaps] == ["Broken.java"]


def test_inputs_are_named_as_java_would():
    f = handler(
        "@PathVariable long id, @RequestBody Cart cart, Model model", more=f"record Cart(List<Line> lines) {{}} {DTO}"
    )
    lines = [f"cart.lines[{index}].{name}" for index in range(2) for name in ("qty", "kind")]
    assert inputs(f) == ["id", "cart.lines.length", *lines]


@pytest.mark.parametrize(
    ("parameters", "expression", "name"),
    [
        ("Principal who", "who.getName()", "who.name"),
        ("", "SecurityContextHolder.getContext().getAuthentication().getName()", "currentUser.name"),
        ("@AuthenticationPrincipal Jwt jwt", 'jwt.getClaimAsString("email")', "jwt.email"),
        ("HttpServletRequest request", 'request.getHeader("X-User")', "request.X_User"),
        ("@RequestBody Map<String, String> body", 'body.get("item")', "body.item"),
        ("Authentication a", "((Member) a.getPrincipal()).login", "a.principal.login"),
        ("", "Current.get()", "Current.USER"),
    ],
)
def test_what_comes_with_a_request_is_one_input(parameters, expression, name):
    more = """class Member implements UserDetails { String login; }
        class Current { static final ThreadLocal<String> USER = new ThreadLocal<>();
            static String get() { return USER.get(); } }
        class Login implements HandlerInterceptor { void preHandle(String id) { Current.USER.set(id); } }"""
    f = handler(parameters, f"notes.add({expression} + {expression});", more)
    assert inputs(f) == [name]
    assert committed(f, {name: "x"}) == ["xx"]


@pytest.mark.parametrize(
    ("parameters", "build", "enforced"),
    [
        ("@Valid @RequestBody Line line", {}, True),
        ("@Validated Line line", {}, True),
        ("@RequestBody Line line", {}, False),
        ("@Validated(Kind.class) Line line", {}, False),
        ("@Valid Line line", pom("3.1.0", "jakarta.validation-api"), False),
        ("@Valid Line line", pom("2.1.0", "validation-api"), True),
    ],
)
def test_validation_narrows_an_object_only_where_it_is_enforced(parameters, build, enforced):
    f = handler(parameters, more=DTO, files=build)
    assert committed(f, {"line.qty": 1, "line.kind": "A"}) == ["ran"]
    assert committed(f, {"line.qty": 0, "line.kind": "A"}) == (None if enforced else ["ran"])


@pytest.mark.parametrize(
    ("marks", "version", "runs"), [("", "3.1.5", True), ("", "3.2.0", False), ("@Validated", "3.2.0", False)]
)
def test_constraints_on_a_parameter_depend_on_the_version(marks, version, runs):
    f = handler("@RequestParam @Min(1) int qty", marks=marks, files=pom(version))
    assert bool(committed(f, {"qty": 0})) == runs
    assert committed(f, {"qty": 1}) == ["ran"]


def test_a_binding_result_leaves_the_decision_to_the_handler():
    f = handler("@Valid Line line, BindingResult result", "notes.add(result.hasErrors());", DTO)
    assert [committed(f, {"line.qty": qty, "line.kind": "A"}) for qty in (0, 1)] == [["true"], ["false"]]


def test_a_field_that_must_be_null_does_not_rule_out_every_request():
    f = handler("@Valid New made", "notes.add(made.id);", "class New { @Null Long id; }")
    assert (committed(f, {"made.id": None}), committed(f, {"made.id": 1})) == (["null"], None)


def test_fields_that_json_cannot_set_keep_their_initial_values():
    more = "class New { int sent; @JsonIgnore int kept = 5; @JsonProperty(access = Access.READ_ONLY) Long id; }"
    f = handler("@RequestBody New made", 'notes.add(made.sent + " " + made.kept + " " + made.id);', more)
    assert committed(f, {"made.sent": 1, "made.kept": 1, "made.id": 1}) == ["1 5 null"]


def test_a_constraint_that_is_not_modelled_is_stated():
    f = handler("@Valid Mail mail", more="record Mail(@Digits(integer = 3, fraction = 0) String to) {}")
    assert "unknown-constraint" in {each.code for each in f.assumptions}


def test_metrics_run_the_work_that_they_time():
    body = """Metrics.counter("n").increment(); model.addAttribute("a", notes);
        notes.add(Observation.createNotStarted("x", null).lowCardinalityKeyValue("k", "v").observe(() -> "seen"));"""
    assert committed(handler("Model model", body)) == ["seen"]
