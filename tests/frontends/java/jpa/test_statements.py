"""The tables that entities stand for, and the SQL that repositories and flushes run."""

import re

import pytest

from invcheck.project import load
from invcheck_ir.program import executions
from support.jpa import controller, statements, write

MODEL = """
enum State { NEW, PAID }
@Embeddable class Address { String city; @Column(name = "zipCode") String zip; }
@MappedSuperclass class Base<K> { @Id @GeneratedValue(strategy = GenerationType.IDENTITY) K id; }
@Entity class Buyer extends Base<Long> { @Column(unique = true) String email; Address home; }
@Entity class Tag extends Base<Long> { String name; }
@Entity @Table(name = "orders") class Order extends Base<Long> {
    State state; BigDecimal netTotal; int qty; @Transient int shown;
    @ManyToOne(optional = false) Buyer buyer;
    @ManyToMany Set<Tag> tags = new HashSet<>();
    @ElementCollection List<String> notes = new ArrayList<>();
    @OneToMany(cascade = CascadeType.ALL) @JoinColumn(name = "order_id") List<Part> parts = new ArrayList<>();
}
@Entity class Part { @Id @GeneratedValue Long id; }
@Entity abstract class Pet { @Id Long id; }
@Entity class Cat extends Pet { int lives; }
@Entity class Dog extends Pet { }
@Entity @Inheritance(strategy = InheritanceType.JOINED) class Shape { @Id Long id; int area; }
@Entity class Disc extends Shape { int radius; }
@Embeddable class Spot { long x; long y; }
@Entity class Cell { @EmbeddedId Spot spot; int n; }
record Sum(State state, long qty) {}
interface Brief { int getQty(); }
"""
GET = "Order o = orders.findById(a).get();"
IDLE = controller("", "")


def run(folder, body, declaration="", parameters="long a, @RequestParam String s, @RequestParam List<Long> ids"):
    java = f"{MODEL} interface Orders extends JpaRepository<Order, Long> {{ {declaration} }}"
    return statements(
        folder, java + controller("@Autowired Orders orders; @Autowired EntityManager em;", body, parameters)
    )


def test_tables(tmp_path):
    schema = load(write(tmp_path, MODEL + IDLE)).system.schema
    assert {name: " ".join(c.name + "?" * c.nullable for c in table.columns) for name, table in schema.items()} == {
        "buyer": "id email? city? zip_code?",
        "tag": "id name?",
        "orders": "id state? net_total? qty buyer_id",
        "orders_tags": "order_id tags_id",
        "order_notes": "order_id notes?",
        "part": "order_id? id",
        "pet": "id lives? dtype",
        "shape": "id area",
        "disc": "id radius",
        "cell": "x y n",
    }
    assert schema["orders"].column("net_total").scale == 2
    assert [key.columns for key in schema["buyer"].keys] == [("id",), ("email",)]
    assert [key.parent for key in schema["orders_tags"].foreign_keys] == ["orders", "tag"]
    assert schema["tag"].span.path == "App.java"


@pytest.mark.parametrize(("mode", "columns"), [("validate", ["id"]), ("update", ["id", "name"])])
def test_ddl_overrides_an_entity(tmp_path, mode, columns):
    files = {
        "schema.sql": "CREATE TABLE tag (id INT PRIMARY KEY);",
        "application.properties": f"spring.jpa.hibernate.ddl-auto={mode}",
    }
    table = load(write(tmp_path, MODEL + IDLE, files=files)).system.schema["tag"]
    assert ([each.name for each in table.columns], table.span.path) == (columns, "schema.sql")


@pytest.mark.parametrize(
    ("declaration", "call", "ending"),
    [
        ("List<Order> findByQtyBetweenOrderByIdDesc(int a, int b)", "(1, 2)", "between ? and ? order by e.id desc"),
        ("Order findFirstByBuyerId(long id)", "(a)", "from orders e where e.buyer_id = ? limit 1"),
        ("long countByBuyerHomeCityIgnoreCase(String s)", "(s)", "e1.id = e.buyer_id where upper(e1.city) = upper(?)"),
        ("Optional<Order> findByStateOrQtyIsNull(State s)", "(State.PAID)", "e.state = ? or e.qty is null"),
        ("Set<Order> findByIdNotIn(List<Long> ids)", "(ids)", "not (? and e.id in (?, ?))"),
        ("boolean existsByTags_NameContaining(String s)", "(s)", "locate(?, e1.name) > 0 limit 1"),
        ("List<Order> findByPartsIsEmpty()", "()", "not exists (select 1 from part p where p.order_id = e.id)"),
        (
            "Page<Brief> findByQty(int n, Pageable p)",
            '(1, PageRequest.of(1, 5, Sort.by("id")))',
            "e.id limit 5 offset 5",
        ),
        ('@Query("from Order o where o.state = demo.State.PAID") List<Order> paid()', "()", "where o.state = 1"),
        (
            '@Query("select o from Order o where o.buyer.email like %:s%") List<Order> of(String s)',
            "(s)",
            "concat('%', ?, '%')",
        ),
        (
            '@Query("select new demo.Sum(o.state, sum(o.qty)) from Order o group by o.state") List<Sum> sums()',
            "()",
            "group by o.state",
        ),
        ('@Query("select o.qty as qty from Order o where size(o.notes) > 1") List<Brief> noted()', "()", "= o.id) > 1"),
        ('@Query("select count(c) from Cat c") long cats()', "()", "from pet c where c.dtype in ('Cat')"),
        (
            '@Query(value = "select * from orders where id = ?1 for update", nativeQuery = true) Order own(long id)',
            "(a)",
            "for update",
        ),
        ("List<Order> findByQty(int n, Sort s, Limit l)", '(1, Sort.by("id"), Limit.of(3))', "e.id limit 3"),
        ("long countByBuyerHome(Address home)", "(new Address())", "(e1.city, e1.zip_code) = (?, ?)"),
        ('@Query("select o from Order o, in(o.tags) t where t.id = 1") List<Order> tagged()', "()", "where t.id = 1"),
        ("@Query(\"from Order o where function('abs', o.qty) = 1\") List<Order> ones()", "()", "abs(o.qty) = 1"),
        (
            '@Modifying @Query("delete from Order o where o.buyer.email = ?1") void drop(String s)',
            "(s)",
            "exists (select 1 from buyer b where b.id = o.buyer_id and b.email = ?)",
        ),
        (
            "@Lock(LockModeType.PESSIMISTIC_WRITE) @QueryHints(@QueryHint(name = AvailableSettings.JPA_LOCK_TIMEOUT, "
            'value = "" + LockOptions.SKIP_LOCKED)) List<Order> findByQty(int n)',
            "(1)",
            "skip locked",
        ),
        (
            '@Modifying @Query("delete from Order o where o.qty < :n") void drop(@Param("n") int x)',
            "(1)",
            "orders o where o.qty < ?",
        ),
    ],
)
def test_queries(tmp_path, declaration, call, ending):
    name = re.search(r"(\w+)\((?:@Param\S* )?[^()]*\)$", declaration)[1]
    *before, text = run(tmp_path, f"orders.{name}{call};", declaration + ";")
    assert [each.split()[2] for each in before] == ["orders_tags", "order_notes"] * text.startswith("delete")
    assert text.endswith(ending)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (GET + "orders.save(o); orders.findById(a);", ["select orders"]),
        (GET + "o.qty++; orders.flush();", ["select orders", "update orders"]),
        (GET + "o.buyer.email = s;", ["select orders", "update buyer"]),
        (
            GET + "o.notes.add(s);",
            ["select orders", "select order_notes", "delete order_notes", *["insert order_notes"] * 3],
        ),
        (GET + "o.parts.add(new Part());", ["select orders", "select part", "insert part", "update part"]),
        (
            "em.remove(em.find(Tag.class, a)); em.find(Buyer.class, a).email = s; em.persist(new Part());",
            ["select tag", "select buyer", "insert part", "update buyer", "delete tag"],
        ),
        ("em.persist(new Part()); em.find(Buyer.class, a);", ["select buyer", "insert part"]),
        ("em.persist(new Tag()); em.find(Buyer.class, a);", ["insert tag", "select buyer"]),
        ("Disc d = new Disc(); d.id = a; em.persist(d);", ["insert shape", "insert disc"]),
        ("if (em.find(Shape.class, a) instanceof Disc d) d.radius++;", ["select shape", "update disc"]),
        ("if (em.find(Pet.class, a) instanceof Cat c) c.lives--;", ["select pet", "update pet"]),
        ("Cell c = new Cell(); c.spot = new Spot(); em.merge(c);", ["select cell", "insert cell", "update cell"]),
        (
            'em.createQuery("from Tag t where t.name = ?1", Tag.class).setParameter(1, s).getSingleResult().name = "";',
            ["select tag", "update tag"],
        ),
    ],
)
def test_what_runs_and_in_which_order(tmp_path, body, expected):
    def summary(text):
        words = text.split()
        return f"{words[0]} {words[words.index('from') + 1 if 'from' in words else 1 + (words[0] == 'insert')]}"

    assert list(map(summary, run(tmp_path, body))) == expected


def test_a_query_that_is_not_read_keeps_its_footprint(tmp_path):
    java = (
        MODEL
        + 'interface Orders extends JpaRepository<Order, Long> { @Query("from Order where key(id) = 1") Order odd(); }'
    )
    (found,) = load(
        write(tmp_path, java + controller("@Autowired Orders orders;", "orders.odd().qty++;"))
    ).functionalities
    assert [(gap.problem.code, gap.writes) for gap in found.gaps] == [("unsupported-query", frozenset())]
    assert any(each.sql.text.startswith("update orders") for each in executions(found.body))


@pytest.mark.parametrize(
    "body",
    [
        'em.createQuery("from Order o right join o.buyer b", Order.class).getResultList().forEach(o -> o.qty++);',
        'for (Order o : em.createQuery("from Order where key(id) = 1", Order.class).getResultList()) o.qty++;',
    ],
)
def test_so_does_one_of_the_entity_manager(tmp_path, body):
    (found,) = load(write(tmp_path, MODEL + controller("@Autowired EntityManager em;", body))).functionalities
    assert [gap.problem.code for gap in found.gaps] == ["unsupported-query"]
    assert any(each.sql.text.startswith("update orders") for each in executions(found.body))


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        (
            'em.find(Tag.class, a, LockModeType.PESSIMISTIC_READ, Map.of("javax.persistence.lock.timeout", 0));',
            "nowait",
        ),
        (
            'em.createQuery("from Tag").setHint("jakarta.persistence.lock.timeout", LockOptions.SKIP_LOCKED)'
            ".setLockMode(LockModeType.PESSIMISTIC_WRITE).getResultList();",
            "skip locked",
        ),
        (
            'em.createQuery("from Cell c where c.spot = :p").setParameter("p", new Spot()).getResultList();',
            "(c.x, c.y) = (?, ?)",
        ),
    ],
)
def test_queries_of_the_entity_manager(tmp_path, body, ending):
    (text,) = run(tmp_path, body)
    assert text.endswith(ending)


@pytest.mark.parametrize(("package", "keys"), [("javax", [("id",)]), ("jakarta", [("id",), ("tag_id",)])])
def test_only_a_recent_hibernate_makes_a_one_to_one_unique(tmp_path, package, keys):
    java = "@Entity class Tag { @Id Long id; }"
    java += f"@{package}.persistence.Entity class Pin {{ @Id Long id; @OneToOne Tag tag; }}"
    assert [key.columns for key in load(write(tmp_path, java + IDLE)).system.schema["pin"].keys] == keys


GRAPH = """
@Entity class Kind { @Id Long id; }
@Entity class Stop { @Id @GeneratedValue Long id; int minutes; }
@Entity class Leg { @Id @GeneratedValue Long id; @ManyToOne Kind kind;
    @OneToMany(cascade = CascadeType.ALL, fetch = FetchType.EAGER) @JoinColumn(name = "leg_id") Set<Stop> stops; }
@Entity class Trip { @Id @GeneratedValue Long id;
    @OneToMany(cascade = CascadeType.ALL, fetch = FetchType.EAGER) @JoinColumn(name = "trip_id") List<Leg> legs; }
"""


def test_each_object_of_a_merged_graph_is_looked_up_once(tmp_path):
    java = GRAPH + controller("@Autowired EntityManager em;", "em.merge(trip);", "@RequestBody Trip trip")
    texts = statements(tmp_path, java)
    by_key = [text for text in texts if re.search(r"where \w.id = \?$", text)]
    lookups = [sum(f" from {table} " in text for text in by_key) for table in ("trip", "leg", "stop")]
    assert lookups == [1, 2, 4]
    assert sum(text.startswith("insert into stop") for text in texts) == 4


def test_far_eager_associations_are_read_with_their_owner_even_if_used_after_the_session(tmp_path):
    chain = "".join(f"@Entity class N{at} {{ @Id Long id; int n; @ManyToOne N{at + 1} next; }}" for at in range(4))
    chain += "@Entity class N4 { @Id Long id; } interface Firsts extends CrudRepository<N0, Long> {}"
    body = "N0 x = firsts.findById(a).get(); x.n = x.next.next.next.n; firsts.save(x);"
    java = chain + controller("@Autowired Firsts firsts;", body, transactional=False)
    files = {"application.properties": "spring.jpa.open-in-view=false"}
    (found,) = load(write(tmp_path, java, files=files)).functionalities
    assert "left join n3" in next(executions(found.body)).sql.text
    assert any(each.sql.text.startswith("update n0") for each in executions(found.body))


CONTENTS = """
class Counted implements AttributeConverter<List<String>, String> {
    public String convertToDatabaseColumn(List<String> all) { return "" + all.size(); }
    public List<String> convertToEntityAttribute(String text) { return new ArrayList<>(List.of(text)); } }
class Size { int width; }
@Entity class Hat { @Id Long id; @Convert(converter = Counted.class) List<String> names;
    @JdbcTypeCode(SqlTypes.JSON) List<String> tags; @JdbcTypeCode(SqlTypes.JSON) Size size; }
"""


@pytest.mark.parametrize(
    ("change", "look"),
    [
        ('h.names.add("x");', "h.names.size();"),
        ('h.tags.add("x");', "h.tags.size();"),
        ("List<String> all = h.tags; all.clear();", "List<String> all = h.tags; all.size();"),
        ("Size size = h.size; size.width++;", "Size size = h.size; b = size.width;"),
    ],
)
def test_a_change_within_a_columns_value_writes_the_row(tmp_path, change, look):
    def verbs(body):
        java = CONTENTS + controller("@Autowired EntityManager em;", "Hat h = em.find(Hat.class, a);" + body)
        return [text.split()[0] for text in statements(tmp_path, java)]

    assert (verbs(change), verbs(look)) == (["select", "update"], ["select"])


def test_a_generated_column_is_left_to_the_database(tmp_path):
    java = "import org.hibernate.annotations.*; @Entity class Hat { @Id @GeneratedValue Long id; @Generated Long n; }"
    java += controller("@Autowired EntityManager em;", "em.persist(new Hat());")
    assert statements(tmp_path, java) == ["insert into hat (id) values (?)"]
