"""Each behaviour of the persistence context, beside the code that differs from it in just that."""

import pytest

from support.jpa import controller, requests_to_break

ACCOUNT = """
@Entity {on_class} class Account {{ @Id Long id; int balance; int visits; {members} }}
interface Accounts extends JpaRepository<Account, Long> {{
    @Lock(LockModeType.PESSIMISTIC_WRITE) @Query("select a from Account a where a.id = :id") Account lock(long id);
    @Modifying @Query("update Account a set a.balance = a.balance + :n where a.id = :id") int add(long id, int n);
    @Modifying(clearAutomatically = true) @Query("update Account set balance = balance + ?2 where id = ?1")
    int addAndClear(long id, int n);
    long countByBalanceLessThan(int n);
}}
"""
FIELDS = "@Autowired Accounts accounts; @PersistenceContext EntityManager em;"
GET = "Account x = accounts.findById(a).orElseThrow();"
STEP = "account.visits - account.balance = INITIAL(account.visits - account.balance)"
NEVER_FALLS = "account.balance >= PREVIOUS(account.balance)"
GROWS = "account.n >= PREVIOUS(account.n)"
UNCHANGED = "account.balance = INITIAL(account.balance)"
CONSERVED = "(SELECT SUM(t.balance) FROM account t) = INITIAL((SELECT SUM(t.balance) FROM account t))"
DEPOSIT = "if (b > 0) x.balance += (int) b;"
EITHER = (
    'if (b < 0) em.createQuery("update {} Account set balance = balance + 5").executeUpdate();'
    f"else {{{{ {GET} {DEPOSIT} }}}}"
)
CRITERIA = """CriteriaQuery<Account> q = em.getCriteriaBuilder().createQuery(Account.class);
    Account x = em.createQuery(q.where(q.from(Account.class).get("id").in(a))).getSingleResult();"""
BY_NAME = (
    GET
    + """x.balance = (int) em.createQuery("select t.{1} n from Account t where t.id = ?1", {0}.class)
    .setParameter(1, a).getSingleResult().get("n");"""
)
OTHER = "Account y = accounts.findById(b).orElseThrow();"


@pytest.mark.parametrize(
    ("body", "rule", "options", "expected"),
    [
        pytest.param(GET + DEPOSIT, NEVER_FALLS, {}, 2, id="lost update"),
        pytest.param(GET + DEPOSIT, NEVER_FALLS, {"members": "@Version long version;"}, 0, id="version"),
        pytest.param(GET + "if (b > 0) x.n += b;", GROWS, {"members": "@Version long v; long n;"}, 0, id="counted"),
        pytest.param(
            GET + "if (b > 0) x.n += b;",
            GROWS,
            {"members": "@Version long v; @OptimisticLock(excluded = true) long n;"},
            2,
            id="excluded from the version",
        ),
        pytest.param("Account x = accounts.lock(a);" + DEPOSIT, NEVER_FALLS, {}, 0, id="lock"),
        pytest.param(GET + "accounts.lock(a);" + DEPOSIT, NEVER_FALLS, {}, 2, id="a late lock keeps stale state"),
        pytest.param(
            GET + "em.refresh(x, LockModeType.PESSIMISTIC_WRITE);" + DEPOSIT, NEVER_FALLS, {}, 0, id="refresh"
        ),
        pytest.param("if (b > 0) accounts.add(a, (int) b);", NEVER_FALLS, {}, 0, id="bulk update"),
        pytest.param(GET + "accounts.add(a, 1); x.visits++;", STEP, {}, 1, id="the whole row is written"),
        pytest.param(
            "Account x = accounts.lock(a); accounts.add(a, 1); x.visits++;",
            STEP,
            {"on_class": "@DynamicUpdate"},
            0,
            id="dynamic update",
        ),
        pytest.param("accounts.lock(a); accounts.addAndClear(a, 1);" + GET + "x.visits++;", STEP, {}, 0, id="clear"),
        pytest.param(
            GET + OTHER + "x.balance--; y.balance++;", CONSERVED, {"bounds": {"requests": 1}}, 0, id="one object"
        ),
        pytest.param(
            GET + OTHER + "int n = y.balance; x.balance--; y.balance = n + 1;", CONSERVED, {}, 1, id="aliases"
        ),
        pytest.param(EITHER.format(""), NEVER_FALLS, {"members": "@Version long version;"}, 2, id="bulk, no version"),
        pytest.param(EITHER.format("versioned"), NEVER_FALLS, {"members": "@Version long version;"}, 0, id="versioned"),
        pytest.param(CRITERIA + "x.balance++;", UNCHANGED, {}, 1, id="criteria"),
        pytest.param(CRITERIA + "x.visits++;", UNCHANGED, {}, 0, id="criteria, another column"),
        pytest.param(BY_NAME.format("Tuple", "balance"), UNCHANGED, {}, 0, id="tuple"),
        pytest.param(BY_NAME.format("Map", "visits"), UNCHANGED, {}, 1, id="map"),
        pytest.param(GET + "em.detach(x); x.balance++;", UNCHANGED, {}, 0, id="detached"),
        pytest.param(GET + "em.detach(x); x.balance++; accounts.save(x);", UNCHANGED, {}, 1, id="merged"),
        pytest.param(
            GET + "x.balance--; if (accounts.countByBalanceLessThan(0) > 0) throw new IllegalStateException();",
            "account.balance >= 0",
            {},
            0,
            id="flush before a query",
        ),
        pytest.param(
            GET + "if (accounts.countByBalanceLessThan(0) > 0) throw new IllegalStateException(); x.balance--;",
            "account.balance >= 0",
            {},
            1,
            id="query before the change",
        ),
    ],
)
def test_account(tmp_path, body, rule, options, expected):
    options = dict(options)
    model = ACCOUNT.format(on_class=options.pop("on_class", ""), members=options.pop("members", ""))
    assert requests_to_break(tmp_path, model + controller(FIELDS, body), rule, **options) == expected


@pytest.mark.parametrize(("open_in_view", "expected"), [("true", 1), ("false", 0)])
def test_open_in_view_writes_what_was_never_saved(tmp_path, open_in_view, expected):
    body = GET + "x.balance++; accounts.flush();"
    java = ACCOUNT.format(on_class="", members="") + controller(FIELDS, body, transactional=False)
    files = {"application.properties": f"spring.jpa.open-in-view={open_in_view}"}
    assert requests_to_break(tmp_path, java, UNCHANGED, files=files) == expected


@pytest.mark.parametrize("strategy", ["IDENTITY", "SEQUENCE", "UUID"])
@pytest.mark.parametrize(("column", "expected"), [("", 2), ("@Column(unique = true)", 0)])
def test_check_then_insert(tmp_path, strategy, column, expected):
    key = "UUID" if strategy == "UUID" else "Long"
    java = f"""
        @Entity class Seat {{ @Id @GeneratedValue(strategy = GenerationType.{strategy}) {key} id;
            {column} long place; }}
        interface Seats extends CrudRepository<Seat, {key}> {{ boolean existsByPlace(long place); }}"""
    body = "if (!seats.existsByPlace(a)) { Seat s = new Seat(); s.place = a; seats.save(s); }"
    rule = "FOR seat x, seat y WHERE x.id <> y.id THEN x.place <> y.place"
    assert requests_to_break(tmp_path, java + controller("@Autowired Seats seats;", body), rule) == expected


@pytest.mark.parametrize(
    ("mapping", "body", "expected"),
    [
        ("cascade = CascadeType.ALL", "Line l = new Line(); l.cart = c; c.lines.add(l); c.items++;", 0),
        ("cascade = CascadeType.ALL", "Line l = new Line(); l.cart = c; c.lines.add(l); c.items++; carts.save(c);", 0),
        ("cascade = CascadeType.ALL", "c.lines.add(new Line()); c.items++;", 1),
        ("cascade = CascadeType.ALL, orphanRemoval = true", "c.lines.clear(); c.items = 0;", 0),
        ("cascade = CascadeType.ALL", "c.lines.clear(); c.items = 0;", 1),
    ],
)
def test_children(tmp_path, mapping, body, expected):
    java = f"""
        @Entity class Cart {{ @Id Long id; int items; @OneToMany(mappedBy = "cart", {mapping}) List<Line> lines; }}
        @Entity class Line {{ @Id @GeneratedValue Long id; @ManyToOne Cart cart; }}
        interface Carts extends JpaRepository<Cart, Long> {{}}"""
    java += controller("@Autowired Carts carts;", "Cart c = carts.findById(a).orElseThrow();" + body)
    rule = "cart.items = (SELECT COUNT(*) FROM line l WHERE l.cart_id = cart.id)"
    assert requests_to_break(tmp_path, java, rule, bounds={"requests": 1}) == expected


@pytest.mark.parametrize(("fetch", "expected"), [("EAGER", 2), ("LAZY", 0)])
def test_an_eager_association_is_read_before_its_lock(tmp_path, fetch, expected):
    java = ACCOUNT.format(on_class="", members="")
    java += f"@Entity class Card {{ @Id Long id; @ManyToOne(fetch = FetchType.{fetch}) Account account; }}"
    body = "Account x = accounts.lock(em.find(Card.class, a).account.id);" + DEPOSIT
    assert requests_to_break(tmp_path, java + controller(FIELDS, body), NEVER_FALLS) == expected


@pytest.mark.parametrize(
    ("parent", "members"),
    [
        ("extends AbstractAggregateRoot<Sale>", "void close() { registerEvent(new Closed()); }"),
        (
            "",
            "@Transient Closed e; void close() { e = new Closed(); } @DomainEvents Closed all() { return e; }",
        ),
    ],
)
@pytest.mark.parametrize(("save", "expected"), [("sales.save(s);", 1), ("", 0)])
def test_saving_publishes_an_aggregates_events(tmp_path, parent, members, save, expected):
    java = ACCOUNT.format(on_class="", members="")
    java += f"""record Closed() {{}} @Entity class Sale {parent} {{ @Id Long id; {members} }}
        interface Sales extends CrudRepository<Sale, Long> {{}}
        @Component class Fees {{ @Autowired Accounts accounts;
            @EventListener void on(Closed e) {{ accounts.add(1, 1); }} }}"""
    java += controller("@Autowired Sales sales;", f"Sale s = sales.findById(a).get(); s.close(); {save}")
    assert requests_to_break(tmp_path, java, UNCHANGED) == expected


@pytest.mark.parametrize(("mark", "expected"), [('@SQLRestriction("n > 0")', 0), ("", 1)])
def test_a_restricted_collection_loads_only_some_rows(tmp_path, mark, expected):
    java = f"""@Entity class Box {{ @Id Long id; @OneToMany(mappedBy = "box") {mark} List<Item> items; }}
        @Entity class Item {{ @Id Long id; int n; @ManyToOne Box box; }}"""
    java += controller("@Autowired EntityManager em;", "for (Item i : em.find(Box.class, a).items) i.n--;")
    assert requests_to_break(tmp_path, java, "item.n >= 0") == expected


@pytest.mark.parametrize(("cascade", "expected"), [("cascade = CascadeType.REMOVE", 0), ("", 1)])
def test_a_cascade_down_a_tree(tmp_path, cascade, expected):
    java = f"""@Entity class Node {{ @Id Long id;
        @ManyToOne(fetch = FetchType.LAZY) @JoinColumn(foreignKey = @ForeignKey(ConstraintMode.NO_CONSTRAINT)) Node up;
        @OneToMany({cascade}{"," * bool(cascade)} mappedBy = "up") List<Node> down; }}"""
    java += controller("@Autowired EntityManager em;", "em.remove(em.find(Node.class, a));")
    rule = "FOR node n WHERE n.up_id IS NOT NULL THEN EXISTS (SELECT 1 FROM node p WHERE p.id = n.up_id)"
    assert requests_to_break(tmp_path, java, rule, bounds={"requests": 1, "rows": 3}) == expected
