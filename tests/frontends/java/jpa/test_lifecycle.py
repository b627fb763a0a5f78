"""Entities that are removed, unsaved or detached, and the flush before a query. Each rule was seen in the sweep."""

import pytest

from harness.model import Model
from support.jpa import controller, write

MODEL = """
@Entity class Team {{ @Id {key} Long id; @Version Long version; int total; int updates;
    @OneToMany(mappedBy = "team", cascade = {{ {cascade} }}) {container}<Player> players;
    @ElementCollection Set<Integer> marks;
    @PreUpdate void count() {{ updates++; }} }}
@Entity class Player {{ @Id Long id; @ManyToOne(fetch = FetchType.LAZY) Team team; }}
@Entity class Note {{ @Id Long id; String text; }}
interface Teams extends JpaRepository<Team, Long> {{
    @Query("from Team t left join fetch t.players where t.id = 1") Team whole(); }}
interface Players extends JpaRepository<Player, Long> {{}}
"""
FIELDS = "@Autowired Teams teams; @Autowired Players players; @Autowired EntityManager em; @Autowired JdbcTemplate db;"
ROWS = {
    "team": [{"id": 1, "version": 0, "total": 0, "updates": 0}],
    "player": [{"id": 1, "team_id": 1}],
    "note": [{"id": 1, "text": ""}],
}
TEAM = "Team t = teams.findById(1L).get();"
NEW = "Player p = new Player(); p.id = 2L;"
HAND_MADE = "Team t = new Team(); t.id = 1L;"


def run(folder, body, cascade="", container="List", key="", boot="3.5.0", transactional=True):
    """The statements of one request on the rows above."""
    java = MODEL.format(cascade=cascade and f"CascadeType.{cascade}", container=container, key=key)
    parent = f"<artifactId>spring-boot-starter-parent</artifactId><version>{boot}</version>"
    files = {
        "pom.xml": f"<project><parent><groupId>org.springframework.boot</groupId>{parent}</parent></project>",
        "application.properties": "spring.jpa.open-in-view=false",
    }
    write(folder, java + controller(FIELDS, body, "", transactional), files=files)
    log = Model({each.name: each.read_text() for each in folder.iterdir()}).run("Api.run", {}, ROWS)
    return [each.sql for each in log if hasattr(each, "sql")]


def ran(texts, start):
    return any(text.startswith(start) for text in texts)


def throws(folder, body, exception, **options):
    body = f'try {{ {body} }} catch ({exception} e) {{ db.queryForList("select id from note for update"); }}'
    return ran(run(folder, body, **options), "select id from note")


@pytest.mark.parametrize(
    ("load", "deleted"), [(TEAM + NEW + "t.players.add(p);", False), ("teams.whole();", False), (TEAM, True)]
)
def test_a_loaded_collection_takes_a_removal_back(tmp_path, load, deleted):
    texts = run(tmp_path, load + "players.deleteById(1L);", cascade="PERSIST", container="Set")
    assert ran(texts, "delete from player") == deleted


@pytest.mark.parametrize("container", ["List", "Set"])
def test_a_fetched_collection_is_merged_with_its_detached_owner(tmp_path, container):
    body = "Team t = teams.whole();" + NEW + "p.team = t; t.players.add(p); teams.save(t);"
    assert ran(run(tmp_path, body, "MERGE", container, transactional=False), "insert into player")


@pytest.mark.parametrize(
    ("before", "cause", "after", "exception", "options"),
    [
        (TEAM, "em.remove(t);", "em.refresh(t);", "IllegalArgumentException", {}),
        (TEAM, "em.remove(t);", "em.lock(t, LockModeType.OPTIMISTIC);", "IllegalArgumentException", {}),
        (
            TEAM + "Player p = t.players.get(0);",
            "em.remove(p);",
            "em.merge(t);",
            "IllegalArgumentException",
            {"cascade": "MERGE"},
        ),
        (TEAM + "t.players.size();" + NEW, "t.players.add(p);", "em.merge(t);", "EntityNotFoundException", {}),
        (
            "Team t = teams.whole();" + NEW,
            "t.players.add(p);",
            "teams.save(t);",
            "DataAccessException",
            {"transactional": False},
        ),
        (
            "Team t = teams.whole();",
            "t.players.add(players.findById(1L).get());",
            "teams.save(t);",
            "DataAccessException",
            {"cascade": "MERGE", "transactional": False},
        ),
        (
            "Team t = new Team();",
            "t.id = 1L;",
            "teams.save(t);",
            "DataIntegrityViolationException",
            {"key": "@GeneratedValue"},
        ),
        ("long id = 1;", "id = 2;", "teams.save(teams.getReferenceById(id));", "InvalidPropertyException", {}),
    ],
)
def test_what_makes_a_call_throw(tmp_path, before, cause, after, exception, options):
    assert throws(tmp_path, before + cause + after, exception, **options)
    assert not throws(tmp_path, before + after, exception, **options)


@pytest.mark.parametrize(
    ("boot", "exception"), [("3.5.0", "TransactionRequiredException"), ("4.0.0", "IllegalArgumentException")]
)
def test_locking_what_is_not_managed_outside_a_transaction(tmp_path, boot, exception):
    assert throws(tmp_path, HAND_MADE + "em.lock(t, LockModeType.WRITE);", exception, boot=boot, transactional=False)


@pytest.mark.parametrize(
    ("change", "table", "flushes"),
    [
        ("t.marks.add(1);", "team", True),
        ("t.total++; t.players.clear();", "player", True),
        ("t.total++; t.players.size();", "player", False),
        ("t.players.clear(); em.flush(); t.total++;", "player", False),
    ],
)
def test_a_changed_collection_makes_a_query_flush(tmp_path, change, table, flushes):
    texts = run(tmp_path, f"{TEAM}{change}{table}s.count();")
    query = next(at for at, text in enumerate(texts) if text.startswith("select count"))
    assert ran(texts[:query], "update team") == flushes


@pytest.mark.parametrize(("change", "called"), [("t.total++;", True), ("", False)])
def test_a_query_that_flushes_nothing_still_calls_back(tmp_path, change, called):
    body = TEAM + change + "players.count(); if (t.updates == 1) throw new IllegalStateException();"
    assert throws(tmp_path, body, "IllegalStateException") == called


@pytest.mark.parametrize(("change", "locks"), [("t.total++;", False), ("", True)])
def test_a_row_that_was_updated_is_not_locked_again(tmp_path, change, locks):
    texts = run(tmp_path, TEAM + change + "em.flush(); em.lock(t, LockModeType.PESSIMISTIC_WRITE);")
    assert any(text.endswith("for no key update") for text in texts) == locks
