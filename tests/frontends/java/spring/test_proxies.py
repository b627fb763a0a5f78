import pytest

from invcheck_ir.program import Choose, Isolation, executions, instructions
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from support.spring import Service, committed

N = "@Autowired Notes notes;"
WRITER = '@Autowired JdbcTemplate db; void log() { db.update("DELETE FROM note"); }'


def bean(members, more="", **options):
    return Service(f"@RestController class B {{ {N} {members} }} {more}", **options)["B.f"]


def codes(diagnostics):
    return {each.code for each in diagnostics}


def gaps(functionality):
    return codes(gap.problem for gap in functionality.gaps)


def test_a_transaction_has_its_own_isolation_level():
    f = bean(
        '@Autowired S s; public void f() { s.g(); notes.add("b"); }',
        f"""@Service class S {{ {N}
            @Transactional(isolation = Isolation.SERIALIZABLE) public void g() {{ notes.add("a"); }} }}""",
    )
    assert [each.isolation for each in executions(f.body)] == [Isolation.SERIALIZABLE, None]


def test_rollback_differs_by_path():
    f = bean("""@Transactional public void f(int n) throws Exception {
        notes.add("a"); if (n == 1) throw new Exception();
        if (n == 2) throw new RuntimeException(); notes.add("b"); }""")
    assert [committed(f, {"n": n}) for n in range(3)] == [["a", "b"], ["a"], []]


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(Failure.UNIQUE, ["duplicate"]), (Failure.CONSTRAINT, ["integrity"]), (Failure.DEADLOCK, [])],
)
def test_failures_become_springs_exceptions(failure, expected):
    f = bean("""public void f() { try { notes.add("a"); } catch (DuplicateKeyException e) { notes.add("duplicate"); }
        catch (DataIntegrityViolationException e) { notes.add("integrity"); } }""")
    assert committed(f, failures={"a": failure}) == expected


def test_a_bypassed_annotation_is_pointed_out():
    inner = '@Transactional public void g() { notes.add("a"); }'
    assert codes(bean(f"public void f() {{ g(); }} {inner}").warnings) == {"self-invocation"}
    assert not bean(f"@Transactional public void f() {{ g(); }} {inner}").warnings


@pytest.mark.parametrize(("version", "expected"), [("2.7.0", ["a"]), ("3.0.0", [])])
def test_methods_that_are_not_public_are_transactional_from_spring_6(version, expected):
    pom = f"<spring-boot.version>{version}</spring-boot.version>"
    assert committed(bean('@Transactional void f() { notes.fail("a"); }', files={"pom.xml": pom})) == expected


@pytest.mark.parametrize(
    ("members", "more"),
    [
        ("@Transactional(isolation = Isolation.READ_UNCOMMITTED) public void f() {}", ""),
        (
            "@Autowired S s; @Transactional public void f() { s.g(); }",
            "@Service class S { @Transactional(propagation = Propagation.NESTED) public void g() {} }",
        ),
        (
            "@Transactional public void f() { TransactionAspectSupport.currentTransactionStatus().createSavepoint(); }",
            "",
        ),
        ("public void f() {}", "@EnableTransactionManagement(mode = AdviceMode.ASPECTJ) class Config {}"),
    ],
)
def test_transactions_that_are_not_modelled_are_gaps(members, more):
    assert bean(members, more, dialect=Dialect.MYSQL).gaps


def aspect(pointcut, body):
    return f"""@Aspect @Component class A {{ {WRITER} @Pointcut("within(demo..B)") void beans() {{}}
        @Around("{pointcut}") Object around(ProceedingJoinPoint p) throws Throwable {{ {body} }} }}"""


@pytest.mark.parametrize(
    ("pointcut", "selects"),
    [
        ("execution(* demo.B.*(..))", True),
        ("execution(public * demo..*.f*(..))", True),
        ("execution(* other..*(..))", False),
        ("@annotation(demo.Audited)", True),
        ("@annotation(Timed)", False),
        ("beans() && !@annotation(Audited) && execution(* f(..))", False),
        ("@annotation(Timed) or beans()", True),
        ("execution(int demo.B.*(String))", None),
        ("bean(*)", None),
    ],
)
def test_advice_that_writes_runs_where_it_applies_and_is_a_gap_where_it_may(pointcut, selects):
    f = bean("@Audited public void f() {}", aspect(pointcut, "log(); return p.proceed();"))
    assert gaps(f) == ({"unmodelled-advice"} if selects is None else set())
    assert len(list(executions(f.body))) == bool(selects)


@pytest.mark.parametrize(
    ("order", "advice", "outcomes"),
    [
        ("", '@Before("@annotation(Audited)") void a() { notes.add("log"); }', (["log", "work"], [])),
        ("@Order(1)", '@Before("@annotation(Audited)") void a() { notes.add("log"); }', (["log", "work"], ["log"])),
        ("@Order(1)", '@After("@annotation(Audited)") void a() { notes.add("log"); }', (["work", "log"], ["log"])),
        (
            "@Order(1)",
            '@AfterReturning(value = "@annotation(Audited)", returning = "n") void a(Object n) { notes.add(n); }',
            (["work", "7"], []),
        ),
        (
            "@Order(1)",
            '@AfterThrowing("@annotation(Audited)") void a(JoinPoint p) { notes.add(p.getArgs()[0]); }',
            (["work"], ["1"]),
        ),
        (
            "@Order(1)",
            """@Around("@annotation(Audited)") Object a(ProceedingJoinPoint p) throws Throwable {
                try { return p.proceed(); } catch (RuntimeException e) { notes.add("again"); return p.proceed(); } }""",
            (["work"], ["again"]),
        ),
    ],
)
def test_advice_runs_inside_the_transaction_unless_it_has_an_order(order, advice, outcomes):
    f = bean(
        """@Audited @Transactional public int f(int n) {
            notes.add("work"); if (n == 1) throw new IllegalStateException(); return 7; }""",
        f"@Aspect @Component {order} class A {{ {N} {advice} }}",
    )
    assert (committed(f, {"n": 0}), committed(f, {"n": 1})) == outcomes


@pytest.mark.parametrize(
    ("body", "harmless"),
    [
        ("System.out.println(p); return p.proceed(p.getArgs());", True),
        ("return p.proceed(new Object[] {1});", False),
    ],
)
def test_other_advice_is_a_gap_or_an_assumption(body, harmless):
    f = bean("public void f() {}", aspect("beans()", body))
    assert (f.analyzed, "advice" in codes(f.assumptions)) == (harmless, harmless)


def behind(parent, hook):
    return bean('@GetMapping public void f() { notes.add("work"); }', f"class F {parent} {{ {N} {hook} }}")


FILTER = "void doFilterInternal(HttpServletRequest q, HttpServletResponse r, FilterChain chain)"


@pytest.mark.parametrize(
    ("parent", "hook", "where_it_applies"),
    [
        ("extends OncePerRequestFilter", FILTER + '{ notes.add("log"); chain.doFilter(q, r); }', ["log", "work"]),
        ("extends OncePerRequestFilter", FILTER + '{ notes.add("log"); logger.info("refused"); }', ["log"]),
        ("implements HandlerInterceptor", 'public boolean preHandle() { notes.add("log"); return false; }', ["log"]),
        ("implements HandlerInterceptor", 'public void afterCompletion() { notes.add("log"); }', ["work", "log"]),
    ],
)
def test_a_filter_that_writes_may_run(parent, hook, where_it_applies):
    f = behind(parent, hook)
    (applies,) = (each.target.name for each in f.body if isinstance(each, Choose))
    assert (committed(f, {applies: True}), committed(f, {applies: False})) == (where_it_applies, ["work"])


def test_other_filters_are_a_gap_or_an_assumption():
    late = behind("extends OncePerRequestFilter", FILTER + '{ chain.doFilter(q, r); notes.add("log"); }')
    idle = behind("extends OncePerRequestFilter", FILTER + "{ chain.doFilter(q, r); }")
    assert (gaps(late), gaps(idle), codes(idle.assumptions)) == ({"unmodelled-advice"}, set(), {"advice"})


def test_a_port_is_served_by_the_interface_that_extends_it():
    adapter = """package demo; import org.apache.ibatis.annotations.*; interface Port { void clear(); }
        @Mapper interface Adapter extends Port { @Delete("DELETE FROM note") void clear(); }"""
    f = bean("@Autowired Port port; public void f() { port.clear(); }", files={"Adapter.java": adapter})
    assert (gaps(f), len(list(executions(f.body)))) == (set(), 1)


@pytest.mark.parametrize(("callback", "harmless"), [("return null;", True), ('notes.add("a"); return null;', False)])
def test_an_unknown_superclass_is_harmless_unless_it_can_call_back(callback, harmless):
    more = f"@Service class S extends Engine {{ {N} @Override public String step() {{ {callback} }} }}"
    assert bean("@Autowired S s; public void f() { s.start(); }", more).analyzed == harmless


@pytest.mark.parametrize("enabled", [True, False])
def test_a_cached_method_may_give_any_value(enabled):
    more = "@EnableCaching " * enabled + '@Service class S { @Cacheable("n") public int g() { return 1; } }'
    f = bean("@Autowired S s; public void f() { notes.add(s.g()); }", more)
    assert any(isinstance(each, Choose) for each in instructions(f.body)) == enabled


def test_start_up_code_adds_no_statements_to_a_request():
    f = bean('int n; @PostConstruct void seed() { notes.add("seed"); n = 1; } public void f() { notes.add(n); }')
    assert committed(f) == ["1"]


@pytest.mark.parametrize(("package", "expected"), [("org.apache.coyote", ["a"]), ("jakarta.ws.rs", [])])
def test_a_librarys_checked_exception_does_not_roll_back(package, expected):
    method = '@Transactional public void f() throws Exception { notes.add("a"); throw new BadRequestException(); }'
    source = f"import {package}.BadRequestException; @RestController class B {{ {N} {method} }}"
    assert committed(Service(source)["B.f"]) == expected


@pytest.mark.parametrize(("refusal", "expected"), [("throw new Error();", ["new"]), ("return;", [])])
def test_a_property_that_the_handler_refuses_is_left_out_of_the_request(refusal, expected):
    handler = f'@PostMapping public void f(@RequestBody Dto d) {{ if (d.id() != null) {refusal} notes.add("new"); }}'
    assert committed(bean(handler, "record Dto(Long id) {}"), {"d.id": 1}) == expected


def test_a_static_holder_of_the_context_serves_static_initializers():
    more = """@Component class Holder implements ApplicationContextAware { static ApplicationContext context;
            public void setApplicationContext(ApplicationContext given) { context = given; } }
        class Util { static final Notes NOTES = Holder.context.getBean(Notes.class); }"""
    assert committed(bean('public void f() { Util.NOTES.add("a"); }', more)) == ["a"]


@pytest.mark.parametrize(("n", "expected"), [(1, None), (2, ["a"])])
def test_the_applications_own_constraint_narrows_an_input(n, expected):
    more = """record Dto(@Even int n) {} @Constraint(validatedBy = Halves.class) @interface Even {}
        class Halves implements ConstraintValidator<Even, Integer> {
            public boolean isValid(Integer n, ConstraintValidatorContext context) { return n % 2 == 0; } }"""
    f = bean('@PostMapping public void f(@Valid @RequestBody Dto d) { notes.add("a"); }', more)
    assert committed(f, {"d.n": n}) == expected


def test_a_registry_that_is_filled_at_start_up_keeps_its_beans():
    members = """@Autowired List<Step> all; Map<String, Step> named = new HashMap<>();
        @PostConstruct void fill() { all.forEach(each -> named.put(each.name(), each)); }
        public void f() { notes.add(named.get("b").name()); }"""
    steps = (f'@Component class S{n} implements Step {{ public String name() {{ return "{n}"; }} }}' for n in "ab")
    assert committed(bean(members, f"interface Step {{ String name(); }} {''.join(steps)}")) == ["b"]


@pytest.mark.parametrize(("package", "analyzed"), [("jakarta.websocket", True), ("com.example.orm", False)])
def test_a_session_is_taken_for_a_database_unless_its_package_says_otherwise(package, analyzed):
    members = "@Autowired ApplicationContext context; public void f() { context.getBean(Session.class).ping(); }"
    assert Service(f"import {package}.Session; @RestController class B {{ {members} }}")["B.f"].analyzed == analyzed
