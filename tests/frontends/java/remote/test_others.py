"""JSON's rules, stores and frameworks that are not modelled, and what the manifest can say about them."""

import json

import pytest

from invcheck.project import load
from invcheck_ir.source import InputError
from support.services import functionalities, gaps, notes, remarks, write_app


def shop(tmp_path, code, classes="", fields="", others=None, **manifest):
    java = f"""{classes} @RestController class Shop {{ DB {fields}
      @PostMapping("/buy") void buy() throws Exception {{ {code} }} @PostMapping("/ok") void ok() {{ note(1); }} }}"""
    return functionalities(tmp_path, {"shop": java, **(others or {})}, **manifest)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("class A { public int n = 1; }", "record B(long n) {}", "1"),
        ("class A { private int n = 1; public int getM() { return n; } }", "class B { public int n = 7; }", "7"),
        ("class A { public Integer n; }", "class B { public int n = 7; }", "0"),
        ("class A { public int m = 1; }", "record B(Integer n) {}", "null"),
        ("class A { @JsonIgnore public int n = 1; }", "record B(int n) {}", "0"),
        ('class A { @JsonProperty("x") int m = 1; }', 'record B(@JsonProperty("x") int n) {}', "1"),
        ("class A { public int x = 1; }", 'class B { @JsonAlias("x") public int n; }', "1"),
        (
            "@JsonNaming(SnakeCaseStrategy.class) class A { public int myN = 1; }",
            'record B(@JsonProperty("my_n") int n) {}',
            "1",
        ),
        ("class A { public int n = 1; }", "class B { int n; public void setN(int v) { n = v + 1; } }", "2"),
        ("class A { public int m = 1; }", "class B { final int n; B(int m) { n = m * 3; } }", "3"),
        ("class A { public boolean isN() { return true; } }", "record B(boolean n) {}", "true"),
        ('class A { public String n = "12"; }', "record B(int n) {}", "12"),
        ("class A { public double n = 1.9; }", "record B(int n) {}", "1"),
        ("enum E { X, Y } class A { public E n = E.Y; }", "enum F { Y } record B(F n) {}", "Y"),
        ("enum E { X, Y } class A { public E n = E.X; }", "enum F { Y } record B(F n) {}", "refused"),
        ("class A { public List<Integer> n = List.of(1); }", "record B(int n) {}", "refused"),
    ],
)
def test_properties_are_copied_by_name(tmp_path, source, target, expected):
    code = """var json = new ObjectMapper();
      try { note(json.readValue(json.writeValueAsString(new A()), B.class).n); }
      catch (JsonProcessingException e) { note("refused"); }"""
    assert notes(shop(tmp_path, code, source + target)["Shop.buy"]) == [f"shop: {expected}"]


def test_type_arguments_and_subclasses_are_followed(tmp_path):
    classes = """class Wrapped<T> { public T data; } interface Shape { int size(); }
      record Dot(int size) implements Shape {}"""
    code = """var sent = new Wrapped<List<Shape>>(); sent.data = List.of(new Dot(4));
      note(new ObjectMapper().convertValue(sent, new TypeReference<Wrapped<Set<Shape>>>()
        {}).data.iterator().next().size());"""
    assert notes(shop(tmp_path, code, classes)["Shop.buy"]) == ["shop: 4"]


@pytest.mark.parametrize("parent", ["MongoRepository", "ElasticsearchRepository", "CrudRepository"])
def test_a_repository_of_another_store_reads_anything_or_fails(tmp_path, parent):
    classes = f"@Document class Cart {{ String id; int size; }} interface Carts extends {parent}<Cart, String> {{}}"
    code = 'carts.save(new Cart()); note(carts.findById("a").map(c -> c.size).orElse(-1));'
    buy = shop(tmp_path, code, classes, "@Autowired Carts carts;")["Shop.buy"]
    assert notes(buy, choices={"size": 3}) == ["shop: 3"]
    assert notes(buy, choices={"null": True}) == ["shop: -1"]
    assert notes(buy, choices={"fails": True}) == []
    assert "other-store" in remarks(buy)


AXON = {"stock": "@Service class Stock { DB @CommandHandler public void take(Integer n) { note(n); } }"}
GATEWAY = {"code": "gateway.send(4);", "fields": "@Autowired CommandGateway gateway;", "others": AXON}


def test_a_framework_that_is_not_modelled_costs_only_the_functionalities_that_reach_it(tmp_path):
    found = shop(tmp_path, **GATEWAY)
    assert [code for code, _ in gaps(found["Shop.buy"])] == ["unmodelled-framework"]
    assert found["Shop.ok"].analyzed


def test_such_a_call_can_be_linked_to_a_method(tmp_path):
    assert notes(shop(tmp_path, **GATEWAY, links={"CommandGateway.send": "Stock.take"})["Shop.buy"]) == ["stock: 4"]


@pytest.mark.parametrize("name", ["Audit.record", "Audit.*", "shop.Audit.record"])
def test_a_harmless_method_is_not_read(tmp_path, name):
    classes = "class Audit { static int record() { LegacyDao.write(); return 1; } }"
    assert gaps(shop(tmp_path / "a", "note(Audit.record());", classes)["Shop.buy"])
    buy = shop(tmp_path / "b", "note(Audit.record());", classes, harmless=[name])["Shop.buy"]
    assert notes(buy, choices={"record": 9}) == ["shop: 9"] and "harmless-method" in remarks(buy)


def test_a_librarys_method_can_be_harmless(tmp_path):
    assert shop(tmp_path, **GATEWAY, harmless=["CommandGateway.send"])["Shop.buy"].analyzed


@pytest.mark.parametrize(
    ("manifest", "code"),
    [
        ({"links": {"orders": "Shop.bye"}}, "unknown-entry"),
        ({"links": {"orders": 3}}, "manifest-value"),
        ({"harmless": ["Shop.bye"]}, "unknown-method"),
        ({"harmless": ["buy"]}, "unknown-method"),
    ],
)
def test_a_wrong_name_in_the_manifest_is_bad_input(tmp_path, manifest, code):
    with pytest.raises(InputError) as raised:
        shop(tmp_path, "", **manifest)
    assert [(each.code, each.span.path) for each in raised.value.problems] == [(code, "invcheck.json")]


def test_a_service_may_have_sources_and_no_tables(tmp_path):
    front = """@RestController class Front { @Autowired RestTemplate rest;
      @PostMapping("/go") void go() { rest.postForLocation("http://back/do", null); } }"""
    back = '@RestController class Back { DB @PostMapping("/do") void act() { note(1); } }'
    write_app(tmp_path, {"front": front, "back": back})
    (tmp_path / "front/src/main/resources/schema.sql").unlink()
    assert "tables" not in json.loads((tmp_path / "invcheck.json").read_text())["services"]["front"]
    assert notes(next(each for each in load(tmp_path).functionalities if each.name == "Front.go")) == ["back: 1"]


def test_a_dubbo_reference_reaches_the_other_service_with_copies(tmp_path):
    stock = """@DubboService class Stock implements shop.Taking { DB
      public int take(List<Integer> all) { all.add(2); note(all.size()); return 7; } }"""
    code = "var all = new ArrayList<Integer>(); note(taking.take(all)); note(all.size());"
    classes, fields = "interface Taking { int take(List<Integer> all); }", "@DubboReference Taking taking;"
    assert notes(shop(tmp_path, code, classes, fields, {"stock": stock})["Shop.buy"]) == [
        "stock: 1",
        "shop: 7",
        "shop: 0",
    ]


def test_hypermedia_links_call_nothing(tmp_path):
    java = """import static org.springframework.hateoas.server.mvc.WebMvcLinkBuilder.*;
      class Page extends RepresentationModel<Page> {}
      @RestController class Shop { DB @PostMapping("/pay") public Page pay() { note("paid"); return null; }
        @GetMapping("/") public Page show() { Page page = new Page();
          page.add(linkTo(methodOn(Shop.class).pay()).withRel("pay")); note("shown"); return page; } }"""
    assert notes(functionalities(tmp_path, {"shop": java})["Shop.show"]) == ["shop: shown"]


def test_a_mail_is_prepared_by_its_callback(tmp_path):
    java = """@RestController class Shop { DB @Autowired JavaMailSender mail;
      @PostMapping("/") public void tell() { mail.send(message -> note("prepared")); note("sent"); } }"""
    tell = functionalities(tmp_path, {"shop": java})["Shop.tell"]
    assert notes(tell) == ["shop: prepared", "shop: sent"]
    assert notes(tell, choices={"fails": True}) == ["shop: prepared"]
