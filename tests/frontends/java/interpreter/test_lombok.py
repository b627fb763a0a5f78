import pytest

from support.java import gaps_of, printed, printed_by_jvm

CLASSES = """
import lombok.*; import lombok.experimental.*;
@Data class Plain { private int qty = 3; private boolean open; private boolean isPaid; private Boolean sent;
    public int getQty() { return qty * 10; } }
@Data class Required { private final String id; @NonNull private String name; private final int fixed = 1; int n; }
@Getter @Builder(toBuilder = true) @NoArgsConstructor @AllArgsConstructor class Order {
    @Builder.Default private String status = "NEW"; private int lost = 5; @Singular private List<String> entries;
    @Singular("tag") private Map<String, Integer> labels;
    Order(boolean byHand) {} }
@lombok.Value @With class Money { int amount; String currency; }
@Getter @SuperBuilder(toBuilder = true) abstract class Base { @Builder.Default long version = 7; String id; }
@Getter @SuperBuilder(toBuilder = true) class Child extends Base { int size; }
@Getter @Setter @Accessors(fluent = true, prefix = "m") class Fluent { int mSize; }
@Getter @Setter @EqualsAndHashCode(onlyExplicitlyIncluded = true) @AllArgsConstructor(staticName = "of")
class Keyed { @EqualsAndHashCode.Include long id; String note; }
@EqualsAndHashCode(callSuper = true, exclude = {"b"}) class Sub extends Keyed { int a, b;
    Sub(long id, int a, int b) { super(id, "", 0); this.a = a; this.b = b; } }
@Builder(setterPrefix = "with") record Point(int x, int y) {}
class Custom { final String text;
    @Builder(builderMethodName = "start", buildMethodName = "done") Custom(String a, int b) { text = a + b; }
    static class CustomBuilder { CustomBuilder b(int b) { this.b = b + 1; return this; } } }
@UtilityClass class Tools { int LIMIT = 4; int twice(@NonNull Integer n) { return 2 * LIMIT; } }
@FieldDefaults(makeFinal = true) @RequiredArgsConstructor class Wired { String a; @NonFinal String b; }
@StandardException class Refused extends RuntimeException {}
@lombok.extern.java.Log class Noisy { @SneakyThrows static int run() { log.info("x"); throw new java.io.IOException(); } }
@RequiredArgsConstructor class Door { final List<String> log; void close() { log.add("closed"); } }
""".replace("String note; }", "String note; Keyed(long id, String note, int unused) { this(id, note); } }")  # noqa: E501
CASES = {
    'var p = new Plain(); p.setPaid(true); return "" + p.getQty() + p.isOpen() + p.isPaid() + p.getSent();': (
        "30falsetruenull"
    ),
    'var p = new Plain(); var q = new Plain(); q.setOpen(true); return p.equals(new Plain()) + " " + p.equals(q);': (
        "true false"
    ),
    'var r = new Required("a", "b"); return r.getId() + r.getName() + r.getFixed();': "ab1",
    'new Required("a", "b").setName(null); return "";': "NullPointerException",
    'return new Required("a", null).getId();': "NullPointerException",
    "var o = Order.builder().build(); return o.getStatus() + o.getLost() + o.getEntries().size();": "NEW00",
    "return new Order().getStatus() + new Order().getLost() + new Order(true).getStatus();": "NEW5null",
    'return "" + Order.builder().status(null).build().getStatus();': "null",
    """var o = Order.builder().entry("a").tag("k", 1).status("OLD").build().toBuilder().entries(List.of("b")).build();
    return o.getStatus() + o.getEntries().get(1) + o.getLabels().get("k");""": "OLDb1",
    'Order.builder().build().getEntries().add("a"); return "";': "UnsupportedOperationException",
    'val m = new Money(1, "E").withAmount(2); return m.getAmount() + m.getCurrency() + m.equals(new Money(2, "E"));': (
        "2Etrue"
    ),
    """Child c = Child.builder().id("x").size(2).build().toBuilder().size(3).build();
    return c.getId() + c.getVersion() + c.getSize();""": "x73",
    'return "" + new Fluent().size(4).size();': "4",
    'return "" + new HashSet<>(List.of(Keyed.of(1, "a"), Keyed.of(1, "b"), Keyed.of(2, "a"))).size();': "2",
    """var s = new Sub(1, 1, 1);
    return "" + s.equals(new Sub(1, 1, 2)) + s.equals(new Sub(2, 1, 1)) + Keyed.of(1, "").equals(s);""": (
        "truefalsefalse"
    ),
    'return "" + Point.builder().withY(2).build();': "Point[x=0, y=2]",
    'return Custom.start().a("a").b(1).done().text;': "a2",
    'return "" + Tools.twice(1);': "8",
    'return "" + Tools.twice(null);': "NullPointerException",
    'return new Wired("a").a;': "a",
    'try { throw new Refused("no"); } catch (Refused e) { return e.getMessage(); }': "no",
    'return "" + Noisy.run();': "IOException",
    """var log = new ArrayList<String>(); { @Cleanup Door d = new Door(log); log.add("used"); }
    return String.join(",", log);""": "used,closed",
}


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_generated_code(body):
    assert printed(CLASSES, body) == CASES[body]


def test_lombok_itself_agrees(tmp_path):
    assert printed_by_jvm(tmp_path, CLASSES, CASES, "lombok.jar") == list(CASES.values())


def test_an_annotation_of_another_library_generates_nothing():
    classes = "import lombok.*; import other.Data; @Data class Plain { int n; }"
    assert gaps_of(classes, 'return "" + new Plain().getN();')
