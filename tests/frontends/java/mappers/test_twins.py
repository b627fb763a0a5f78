"""Broken and fixed twins, for what shows only when requests overlap."""

import pytest

from support.twins import breaking

USERS = "CREATE TABLE member (id BIGSERIAL PRIMARY KEY, mail TEXT NOT NULL, gone BOOLEAN NOT NULL DEFAULT false %s); %s"
DISTINCT = "FOR member a, member b WHERE a.id <> b.id AND NOT a.gone AND NOT b.gone THEN a.mail <> b.mail"
API = """@RestController class Api { @Autowired JdbcTemplate jdbc;
    @PostMapping("/") public void join(String mail) { jdbc.update("%s", mail); } }"""
MERGE = """MERGE INTO member m USING (VALUES (?)) AS s (mail) ON m.mail = s.mail \
WHEN NOT MATCHED THEN INSERT (mail) VALUES (s.mail)"""


@pytest.mark.parametrize(
    ("column", "index", "sets"),
    [
        ("", "", ["join+join"]),
        ("", "CREATE UNIQUE INDEX ON member (lower(mail))", []),
        (", live TEXT GENERATED ALWAYS AS (CASE WHEN NOT gone THEN mail END) STORED UNIQUE", "", []),
    ],
)
def test_two_merges_both_insert_unless_a_key_stops_one(tmp_path, column, index, sets):
    assert breaking(tmp_path, API % MERGE, USERS % (column, index), DISTINCT) == sets


CACHED = """@org.apache.ibatis.annotations.Mapper interface Bins { Integer left(long id); void take(long id); }
@RestController class Api { @Autowired Bins bins;
    @PostMapping("/") @Transactional public void pick(long id) { if (bins.left(id) > 0) bins.take(id); } }"""
BINS = """<mapper namespace="demo.Bins">%s<select id="left">SELECT qty FROM bin WHERE id = #{id} FOR UPDATE</select>
<update id="take">UPDATE bin SET qty = qty - 1 WHERE id = #{id}</update></mapper>"""


@pytest.mark.parametrize(("cache", "sets"), [("<cache/>", ["pick+pick"]), ("", [])])
def test_a_mappers_cache_answers_without_the_lock(tmp_path, cache, sets):
    schema = "CREATE TABLE bin (id BIGINT PRIMARY KEY, qty INT NOT NULL)"
    assert breaking(tmp_path, CACHED, schema, "bin.qty >= 0", files={"Bins.xml": BINS % cache}) == sets


PLUS = """import com.baomidou.mybatisplus.annotation.*; import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.extension.conditions.update.UpdateChainWrapper;
@TableName("t_bin") class Bin { @TableId Long id; int qtyLeft; } interface Bins extends BaseMapper<Bin> {}
@RestController class Api { @Autowired Bins bins; @PostMapping("/") public void pick(long id) {
    new UpdateChainWrapper<>(bins).setSql("qty_left = qty_left - 1").eq("id", id).%s("qty_left", 0).update(); } }"""


@pytest.mark.parametrize(("test", "sets"), [("ge", ["pick"]), ("gt", [])])
def test_an_entity_defines_its_table_where_no_ddl_does(tmp_path, test, sets):
    assert breaking(tmp_path, PLUS % test, "", "t_bin.qty_left >= 0", database="mysql") == sets
