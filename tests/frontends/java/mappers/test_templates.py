# ruff: noqa: E501
import pytest

from invcheck_ir.statements import Failure
from support.java import IMPORTS, lower_all, run

SET, FIND = "UPDATE t SET n = ? WHERE id = ?", "SELECT n FROM t WHERE id = ?"
EVERY = "SELECT id, n, s FROM t"
SHOW = "UPDATE t SET s = ?"
ROWS = [(1, 5, "a"), (2, None, "b")]


def service(body, parameters="int a"):
    source = f"""{IMPORTS} import org.springframework.jdbc.core.*; import org.springframework.stereotype.*;
        import org.springframework.web.bind.annotation.*; import org.springframework.transaction.annotation.*;
        record Row(long id, Integer n) {{}}
        class Bean {{ int id; String s; public void setId(int id) {{ this.id = id; }} public int getId() {{ return id; }}
            public void setS(String s) {{ this.s = s; }} }}
        @RestController public class A {{
            @Autowired JdbcTemplate jdbc; @Autowired NamedParameterJdbcTemplate named; @Autowired JdbcClient client;
            void show(Object text) {{ jdbc.update("{SHOW}", String.valueOf(text)); }}
            String label(ResultSet rs, int row) throws SQLException {{ return rs.getString("s") + row; }}
            @PostMapping @Transactional public void f({parameters}) {{ {body} }} }}"""
    return lower_all({"A.java": source})["A.f"]


def shown(body, *answers):
    events = run(service(body), {"a": 1}, answers)
    return next((each[1] for each in events if each[0] == SHOW), events[-1])


@pytest.mark.parametrize(
    "body",
    [
        f'jdbc.update("{SET}", a + 1, a);',
        f'jdbc.update("{SET}", new Object[] {{2, a}}, new int[] {{Types.INTEGER, Types.INTEGER}});',
        f'jdbc.update("{SET}", ps -> {{ ps.setInt(1, 2); ps.setInt(2, a); }});',
        f'jdbc.update(c -> {{ var ps = c.prepareStatement("{SET}"); ps.setInt(1, 2); ps.setInt(2, a); return ps; }});',
        'named.update("UPDATE t SET n = :n WHERE id = :id", Map.of("id", a, "n", 2));',
        'named.update("UPDATE t SET n = :n WHERE id = :id", new MapSqlParameterSource("id", a).addValue("n", 2));',
        'named.update("UPDATE t SET n = :n WHERE id = :id", new BeanPropertySqlParameterSource(new Row(a, 2)));',
        f'client.sql("{SET}").param(2).param(a).update();',
        f'client.sql("{SET}").param(2, a).param(1, 2).update();',
        f'client.sql("{SET}").params(List.of(2, a)).update();',
        'client.sql("UPDATE t SET n = :n WHERE id = :id").param("n", 2).param("id", a).update();',
        'client.sql("UPDATE t SET n = :n WHERE id = :id").paramSource(new Row(a, 2)).update();',
        f'jdbc.batchUpdate("{SET}", Collections.singletonList(new Object[] {{2, a}}));',
        f'jdbc.batchUpdate("{SET}", List.of(a), 50, (ps, id) -> {{ ps.setInt(1, 2); ps.setInt(2, id); }});',
        f"""jdbc.batchUpdate("{SET}", new BatchPreparedStatementSetter() {{ public int getBatchSize() {{ return 1; }}
            public void setValues(PreparedStatement ps, int i) {{ ps.setInt(1, 2); ps.setInt(2, a + i); }} }});""",
        """named.batchUpdate("UPDATE t SET n = :n WHERE id = :id",
            SqlParameterSourceUtils.createBatch(List.of(new Row(a, 2))));""",
    ],
)
def test_ways_to_bind(body):
    assert run(service(body), {"a": 1}) == [(SET, 2, 1), "commit"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f'show(jdbc.query("{EVERY}", (rs, row) -> rs.getString("s") + row).get(1));', "b1"),
        (f'show(jdbc.query("{EVERY}", this::label).get(1));', "b1"),
        (f'show(jdbc.query("{EVERY} WHERE id > ?", this::label, a).size());', "2"),
        (f'show(jdbc.query("{EVERY} WHERE id > ?", ps -> ps.setInt(1, a), this::label).size());', "2"),
        (f'show(jdbc.query("{EVERY} WHERE id > ?", new Object[] {{a}}, this::label).size());', "2"),
        (f'show(jdbc.query("{EVERY}", rs -> rs.next() ? rs.getInt(2) : 0));', "5"),
        (
            f'var all = new StringBuilder(); jdbc.query("{EVERY}", rs -> {{ all.append(rs.getString(3)); }}); show(all);',
            "ab",
        ),
        (f'show(jdbc.query("{EVERY}", new DataClassRowMapper<>(Row.class)).get(1));', "Row[id=2, n=null]"),
        (f'show(jdbc.query("{EVERY}", new BeanPropertyRowMapper<>(Bean.class)).get(1).s);', "b"),
        (f'show(jdbc.queryForList("{EVERY}").get(0).get("N"));', "5"),
        (f'show(jdbc.queryForMap("{EVERY}").get("n"));', "IncorrectResultSizeDataAccessException"),
        (f'show(client.sql("{EVERY}").query(Row.class).list().get(0));', "Row[id=1, n=5]"),
        (f'show(named.query("{EVERY}", this::label).get(0));', "a0"),
        (f'var rs = jdbc.queryForRowSet("{EVERY}"); rs.next(); show(rs.getInt("n"));', "5"),
    ],
)
def test_ways_to_read(body, expected):
    assert shown(body, ROWS) == expected


def test_query_for_object_needs_exactly_one_row():
    body = f"""try {{ show(jdbc.queryForObject("{FIND}", Integer.class, a)); }}
        catch (EmptyResultDataAccessException e) {{ show("none"); }}"""
    assert [shown(body, rows) for rows in ([(3,)], [(None,)], [])] == ["3", "null", "none"]


def test_optional_result():
    body = f'show(client.sql("{FIND}").param(a).query(Integer.class).optional().orElse(-1));'
    assert [shown(body, rows) for rows in ([(3,)], [])] == ["3", "-1"]


def test_failures_are_translated():
    body = f'try {{ jdbc.update("{SET}", 1, a); }} catch (DuplicateKeyException e) {{ show("taken"); }}'
    assert [shown(body, each) for each in (Failure.UNIQUE, Failure.CONSTRAINT)] == ["taken", "DataAccessException"]


def test_a_collection_expands_and_an_empty_one_is_bad_sql():
    f = service(
        'named.update("DELETE FROM t WHERE id IN (:ids)", Map.of("ids", ids));', "@RequestBody List<Integer> ids"
    )
    inputs = {"ids[0]": 7, "ids[1]": 8}
    assert run(f, inputs | {"ids.length": 2})[0] == ("DELETE FROM t WHERE id IN ( ?, ? )", 7, 8)
    assert run(f, inputs | {"ids.length": 0}) in ([], ["BadSqlGrammarException"])


def test_arguments_built_along_with_the_sql():
    f = service("""var sql = new StringBuilder("DELETE FROM t WHERE id = ?"); var args = new ArrayList<Object>(List.of(a));
        if (a > 0) { sql.append(" AND s = ?"); args.add("x"); } jdbc.update(sql.toString(), args.toArray());""")
    assert run(f, {"a": 0})[0] == ("DELETE FROM t WHERE id = ?", 0)
    assert run(f, {"a": 1})[0] == ("DELETE FROM t WHERE id = ? AND s = ?", 1, "x")


@pytest.mark.parametrize(
    "body",
    [
        """var keys = new GeneratedKeyHolder(); show(jdbc.update(c ->
            c.prepareStatement("INSERT INTO k (n) VALUES (1)", new String[] {"id"}), keys) * keys.getKey().longValue());""",
        """var keys = new GeneratedKeyHolder(); client.sql("INSERT INTO k (n) VALUES (1)").update(keys, "id");
            show(keys.getKeyAs(Integer.class));""",
        """show(new SimpleJdbcInsert(jdbc).withTableName("k").usingGeneratedKeyColumns("id")
            .executeAndReturnKey(Map.of("N", a)).intValue());""",
    ],
)
def test_generated_keys(body):
    assert shown(body, [(9,)]) == "9"


def test_simple_insert_gives_null_for_a_column_without_a_value():
    f = service(
        'new SimpleJdbcInsert(jdbc).withTableName("t").execute(new BeanPropertySqlParameterSource(new Row(a, 2)));'
    )
    assert run(f, {"a": 1})[0] == ("INSERT INTO t (id, n, s) VALUES (?, ?, ?)", 1, 2, None)
