"""Puts a layout and its programs together as the files of a Maven project."""

import json
from collections.abc import Mapping

from harness.generator.entities import entities, schema
from harness.generator.layout import Layout

_IMPORTS = (
    "java.util.*",
    "org.springframework.beans.factory.annotation.Autowired",
    "org.springframework.boot.autoconfigure.SpringBootApplication",
    "org.springframework.context.ApplicationEventPublisher",
    "org.springframework.dao.*",
    "org.springframework.jdbc.core.JdbcTemplate",
    "org.springframework.stereotype.*",
    "org.springframework.transaction.*",
    "org.springframework.transaction.annotation.*",
    "org.springframework.transaction.event.*",
    "org.springframework.transaction.support.TransactionTemplate",
    "org.springframework.web.bind.annotation.*",
)
_SUPPORT = """
@SpringBootApplication
public class Main {}

class Refused extends Exception {}

record Committing(long id) {}
record Committed(long id) {}
record Abandoned(long id) {}

@Component
class Listeners {
    @Autowired JdbcTemplate jdbc;

    @TransactionalEventListener(phase = TransactionPhase.BEFORE_COMMIT)
    public void before(Committing e) { jdbc.update("UPDATE team SET total = total + 1000 WHERE id = ?", e.id()); }

    @TransactionalEventListener @Transactional(propagation = Propagation.REQUIRES_NEW)
    public void after(Committed e) { jdbc.update("INSERT INTO note (seen) VALUES (?)", "committed " + e.id()); }

    @TransactionalEventListener(phase = TransactionPhase.AFTER_ROLLBACK)
    public void undone(Abandoned e) { jdbc.update("INSERT INTO note (seen) VALUES (?)", "abandoned " + e.id()); }
}
"""
_SEEN = """
class Seen {
    private String text = "";
    void add(Object value) { text = text + " " + value; }
    void save(JdbcTemplate jdbc) { jdbc.update("INSERT INTO note (seen) VALUES (?)", text); }
    void caught(Exception e) { add(kind(e)); }

    private static String kind(Exception e) {
%s        return "Exception";
    }
}
"""
# The exceptions that applications catch, each before its superclass. Others count as the nearest of these.
_CAUGHT = """
    DuplicateKeyException DataIntegrityViolationException OptimisticLockingFailureException
    EmptyResultDataAccessException DataAccessException UnexpectedRollbackException TransactionException
    IllegalStateException IllegalArgumentException NullPointerException NoSuchElementException RuntimeException
"""
_CAUGHT_FROM_JPA = "OptimisticLockException EntityNotFoundException PersistenceException"
_MAPPER = """import org.apache.ibatis.annotations.*;

@Mapper
public interface Statements {
    class Member { public long id; public int score; }

    @Select("SELECT total FROM team WHERE id = #{id}") Integer total(long id);
    @Select("SELECT total + 0 FROM team WHERE id = #{id}") int primitiveTotal(long id);
    @Select("SELECT total FROM team WHERE id = #{id} FOR UPDATE") Integer lock(long id);
    @Select("SELECT SUM(score) FROM player WHERE team_id = #{id}") Long sum(long id);
    @Select("SELECT id, score FROM player WHERE team_id = #{id}") List<Member> roster(long id);
    @Select("SELECT id, score FROM player WHERE team_id = #{id} AND score > 0") Member only(long id);
    @Update("UPDATE team SET total = total + #{n} WHERE id = #{id}") int raise(@Param("id") long id, @Param("n") int n);
    @Insert("INSERT INTO player (score, team_id) VALUES (#{n}, #{id})")
    void join(@Param("id") long id, @Param("n") int n);

    @Update("<script>UPDATE team <set><if test='code != null'>code = #{code},</if> bonus = 0</set>"
        + " WHERE id = #{id}</script>")
    boolean recode(@Param("id") long id, @Param("code") Integer code);
}
"""
_BEANS = ("JdbcTemplate jdbc", "Statements mapper", "TransactionTemplate template", "ApplicationEventPublisher events")
_HEADS = {"Api": ("@RestController", "Outer outer"), "Outer": ("@Service", "Inner inner"), "Inner": ("@Service",)}
_SETTINGS = {
    "flush-at-commit": "spring.jpa.properties.org.hibernate.flushMode=COMMIT",
    "statement-cache": "mybatis.configuration.local-cache-scope=statement",
    "repeatable-read": "spring.datasource.hikari.transaction-isolation=TRANSACTION_REPEATABLE_READ",
    "jpa": "spring.jpa.hibernate.ddl-auto=none",
}


def sources(layout: Layout, methods: Mapping[str, list[str]]) -> dict[str, str]:
    """`methods` are the members of each class of the programs."""
    declarations = {"Main": _SUPPORT, "Statements": _MAPPER, **(entities(layout) if layout.has("jpa") else {})}
    caught = (layout.text("jpa", _CAUGHT_FROM_JPA) + _CAUGHT).split()
    declarations["Seen"] = _SEEN % "".join(f'        if (e instanceof {name}) return "{name}";\n' for name in caught)
    for name, (annotation, *next_layer) in _HEADS.items():
        beans = [*_BEANS, *next_layer, *(("Teams teams", "Players players", "EntityManager em") * layout.has("jpa"))]
        members = ["\n".join(f"    @Autowired {bean};" for bean in beans), *methods[name]]
        declarations[name] = f"\n{annotation}\npublic class {name} {{\n" + "\n\n".join(members) + "\n}\n"
    header = "package demo;\n" + "".join(f"import {name};\n" for name in _imports(layout))
    settings = [line for word, line in _SETTINGS.items() if layout.has(word)]
    if not layout.has("open-in-view"):
        settings.append("spring.jpa.open-in-view=false")
    manifest = {"database": layout.text("mysql", "mysql", "postgres"), "services": {"app": {}}, "bounds": {"rows": 3}}
    return {
        **{f"src/main/java/demo/{name}.java": header + text for name, text in declarations.items()},
        "src/main/resources/application.properties": "\n".join(settings) + "\n",
        "schema.sql": schema(layout),
        "invcheck.json": json.dumps(manifest),
        "pom.xml": layout.stack.pom,
    }


def _imports(layout: Layout) -> list[str]:
    if not layout.has("jpa"):
        return list(_IMPORTS)
    restriction = layout.text("javax", "Where", "SQLRestriction")
    return [
        *_IMPORTS,
        layout.text("javax", "javax.persistence.*", "jakarta.persistence.*"),
        *(f"org.hibernate.annotations.{name}" for name in ("DynamicUpdate", "SQLDelete", restriction)),
        *(f"org.springframework.data.jpa.repository.{name}" for name in ("*", "Query")),
    ]
