# ruff: noqa: E501
import pytest

from support.java import IMPORTS, lower_all, run

SHOW = "UPDATE t SET s = ?"
SOURCE = """package app; %s import lombok.*; import org.apache.ibatis.annotations.*;
import org.springframework.web.bind.annotation.*; import org.springframework.transaction.annotation.*;
@Data class Item { Long id; Integer n; String s; Item parent; List<Item> parts; String longName; }
record Pair(long id, String s) {}
class Example {
    protected List<Criteria> oredCriteria = new ArrayList<>(); protected String orderByClause;
    public List<Criteria> getOredCriteria() { return oredCriteria; }
    public Criteria or() { var c = new Criteria(); oredCriteria.add(c); return c; }
    public static class Criteria { protected List<Criterion> criteria = new ArrayList<>();
        public boolean isValid() { return criteria.size() > 0; }
        public Criteria andIdIn(List<Long> values) { criteria.add(new Criterion("id in", values)); return this; }
        public Criteria andNLessThan(Integer value) { criteria.add(new Criterion("n <", value)); return this; } }
    @Getter public static class Criterion { String condition; Object value; boolean singleValue, listValue;
        Criterion(String condition, Object value) { this.condition = condition; this.value = value;
            if (value instanceof List<?>) listValue = true; else singleValue = true; } } }
@Mapper interface Items { @Update("UPDATE t SET s = #{text}") void show(String text); %s }
@RestController public class A { @Autowired Items items;
    void show(Object text) { items.show(String.valueOf(text)); }
    @PostMapping @Transactional public void f(int a) { Item item = new Item(); %s } }"""
XML = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE mapper PUBLIC "-//mybatis.org//DTD Mapper 3.0//EN" "mybatis-3-mapper.dtd">
<mapper namespace="app.Items">%s</mapper>"""


def lowered(methods, body, xml="", **files):
    return lower_all({"A.java": SOURCE % (IMPORTS, methods, body), "Items.xml": XML % xml, **files})["A.f"]


def shown(functionality, *answers):
    events = run(functionality, {"a": 1}, answers)
    return next((each[1] for each in events if each[0] == SHOW), events[-1])


def test_parameters_by_name_position_and_property():
    method = '@Update({"UPDATE t SET n = #{it.n,jdbcType=INTEGER}", "WHERE id = #{id} OR id = #{param2}"})'
    f = lowered(f'{method} boolean set(@Param("it") Item item, int id);', "item.setN(4); show(items.set(item, a));")
    assert run(f, {"a": 1}, [0])[:2] == [("UPDATE t SET n = ? WHERE id = ? OR id = ?", 4, 1, 1), (SHOW, "false")]


def test_set_where_and_choose():
    xml = """<sql id="table">${name}</sql><update id="save">UPDATE <include refid="table"><property name="name" value="t"/></include>
        <set><if test="n != null and n != ''">n = #{n},</if><if test="s != null">s = #{s},</if></set>
        <where><choose><when test="n gt 1">AND id = 1</when><when test="n > 0">OR id = 2</when></choose></where></update>"""
    f = lowered("int save(Item item);", 'item.setN(a); item.setS("x"); items.save(item);', xml)
    update = "UPDATE t SET n = CASE WHEN ? THEN ? ELSE n END, s = ?"
    assert [run(f, {"a": a})[0] for a in (2, 1, 0)] == [
        (f"{update} WHERE id = 1", True, 2, "x"),
        (f"{update} WHERE id = 2", True, 1, "x"),
        (update, False, 0, "x"),  # Zero equals the empty text.
    ]


def test_bind():
    xml = """<update id="save"><bind name="flag" value="_parameter.getN() > 0 ? 1 : 0"/>
        <bind name="like" value="'%' + s + '%'"/>UPDATE t SET n = #{flag} WHERE s LIKE #{like}</update>"""
    f = lowered("int save(Item item);", 'item.setN(a); item.setS("x"); items.save(item);', xml)
    assert [run(f, {"a": a})[0][1:] for a in (5, 0)] == [(1, "%x%"), (0, "%x%")]


def test_many_optional_assignments_share_one_text():
    tests = "".join(f'<if test="n > {at}">{name} = #{{{name}}},</if>' for at, name in enumerate(("id", "n", "s")))
    xml = f'<update id="save">UPDATE t <set>{tests}</set></update>'
    f = lowered("int save(Item item);", 'item.setN(a); item.setId(5L); item.setS("x"); items.save(item);', xml)
    (text, *values) = run(f, {"a": 2})[0]
    assert text.startswith("UPDATE t SET id = CASE WHEN ? THEN ? ELSE id END, n =")
    assert values == [True, 5, True, 2, False, "x"]


def test_foreach_with_generated_keys():
    xml = """<insert id="add" useGeneratedKeys="true" keyProperty="id">INSERT INTO k (n) VALUES
        <foreach collection="list" item="it" index="at" separator=",">(#{it.n} + #{at})</foreach></insert>"""
    body = "item.setN(a); var other = new Item(); other.setN(3); items.add(List.of(item, other)); show(other.getId());"
    events = run(lowered("void add(List<Item> all);", body, xml), {"a": 1}, [[(8,), (9,)]])
    assert events[:2] == [("INSERT INTO k (n) VALUES (? + ?) , (? + ?)", 1, 0, 3, 1), (SHOW, "9")]


@pytest.mark.parametrize(
    "key",
    [
        '@Options(useGeneratedKeys = true, keyProperty = "id")',
        '@SelectKey(statement = "SELECT LAST_INSERT_ID()", keyProperty = "id", before = false, resultType = Long.class)',
        '@SelectKey(statement = "SELECT MAX(id) FROM k", keyProperty = "id", before = true, resultType = Long.class)',
    ],
)
def test_keys(key):
    f = lowered(
        f'@Insert("INSERT INTO k (n) VALUES (1)") {key} int add(Item it);', "items.add(item); show(item.getId());"
    )
    assert shown(f, [(9,)]) == "9"


def test_generated_example_classes():
    xml = """<sql id="Example_Where_Clause"><where><foreach collection="oredCriteria" item="criteria" separator="or">
        <if test="criteria.valid"><trim prefix="(" prefixOverrides="and" suffix=")">
        <foreach collection="criteria.criteria" item="criterion"><choose>
          <when test="criterion.singleValue">and ${criterion.condition} #{criterion.value}</when>
          <when test="criterion.listValue">and ${criterion.condition}
            <foreach close=")" collection="criterion.value" item="each" open="(" separator=",">#{each}</foreach></when>
        </choose></foreach></trim></if></foreach></where></sql>
        <delete id="drop">delete from t <if test="_parameter != null"><include refid="Example_Where_Clause"/></if>
        <if test="orderByClause != null">order by ${orderByClause}</if></delete>"""
    body = """var e = new Example(); e.or(); e.or().andIdIn(List.of(1L, 2L)).andNLessThan(a);
        if (a > 0) e.or().andNLessThan(0); items.drop(e);"""
    f = lowered("int drop(Example example);", body, xml)
    assert run(f, {"a": 0})[0] == ("delete from t WHERE ( id in ( ? , ? ) and n < ? )", 1, 2, 0)
    assert run(f, {"a": 1})[0] == ("delete from t WHERE ( id in ( ? , ? ) and n < ? ) or ( n < ? )", 1, 2, 1, 0)


def test_one_result():
    f = lowered('@Select("SELECT n FROM t") int count();', "show(items.count());")
    answers = [(4,)], [], [(4,), (5,)]
    assert [shown(f, each) for each in answers] == ["4", "BindingException", "MyBatisSystemException"]


@pytest.mark.parametrize(
    ("between", "setting", "expected"),
    [("", "session", "4"), ("items.touch();", "session", "5"), ("", "statement", "5"), ("a++;", "session", "5")],
)
def test_the_session_answers_a_repeated_query_until_it_writes(between, setting, expected):
    methods = '@Select("SELECT n FROM t WHERE id = #{id}") Integer get(int id); @Delete("DELETE FROM k") void touch();'
    files = {"application.properties": f"mybatis.configuration.local-cache-scope={setting}"}
    f = lowered(methods, f"items.get(a); {between} show(items.get(a));", **files)
    assert shown(f, [(4,)], *[1] * ("touch" in between), *[[(5,)]] * (expected == "5")) == expected


def test_underscores_match_only_where_configured():
    method, body = (
        '@Select("SELECT id, s AS long_name FROM t") Optional<Item> get();',
        "show(items.get().get().longName);",
    )
    configured = {"application.properties": "mybatis.configuration.map-underscore-to-camel-case=true"}
    assert [shown(lowered(method, body, **files), [(1, "x")]) for files in ({}, configured)] == ["null", "x"]


def test_record_takes_the_columns_in_order():
    f = lowered('@Select("SELECT id, s FROM t") List<Pair> all();', "show(items.all().get(0));")
    assert shown(f, [(1, "x")]) == "Pair[id=1, s=x]"


def test_joined_rows_are_grouped_by_id():
    xml = """<resultMap id="base" type="item"><id property="id" column="id"/></resultMap>
        <resultMap id="whole" type="app.Item" extends="base">
          <collection property="parts" resultMap="app.Items.base" columnPrefix="part_"/></resultMap>
        <select id="all" resultMap="whole">SELECT t.id, k.id AS part_id FROM t LEFT JOIN k ON k.n = t.id</select>"""
    f = lowered("List<Item> all();", 'var all = items.all(); show(all.size() + ":" + all.get(0).parts.size());', xml)
    answers = [(1, 7), (1, 8)], [(1, None), (2, 8)]
    assert [shown(f, each) for each in answers] == ["1:2", "2:0"]


def test_nested_select():
    methods = """@Select("SELECT id, s FROM t WHERE id = #{id}") Item get(long id);
        @Select("SELECT id, n FROM k WHERE id = 1") @Results(@Result(property = "parent", column = "n", one = @One(select = "get")))
        Item child();"""
    assert shown(lowered(methods, "show(items.child().parent.s);"), [(1, 2)], [(2, "x")]) == "x"


@pytest.mark.parametrize(
    ("xml", "code"),
    [
        ('<update id="go">UPDATE t SET n = 1 WHERE id < 2</update>', "xml-syntax"),
        ('<update id="go" statementType="CALLABLE">{call restock(#{n})}</update>', "unsupported-java"),
        (
            '<update id="go">UPDATE t SET n = 1 <if test="parts.{? #this.n > 0}">, s = 1</if></update>',
            "unsupported-java",
        ),
        ("", "unresolved-call"),
    ],
)
def test_what_is_not_read_is_a_gap(xml, code):
    assert [gap.problem.code for gap in lowered("void go(Item item);", "items.go(item);", xml).gaps] == [code]


def test_statements_between_semicolons_run_in_order():
    xml = """<update id="take"><foreach collection="list" item="n">UPDATE t SET s = ';' WHERE id = #{n};</foreach></update>"""
    f = lowered("int take(List<Integer> ids);", "show(items.take(List.of(a, 7)));", xml)
    text = "UPDATE t SET s = ';' WHERE id = ?"
    assert run(f, {"a": 1}, [0, 1])[:3] == [(text, 1), (text, 7), (SHOW, "0")]


@pytest.mark.parametrize(("setting", "expected"), [("true", "9"), ("false", "null")])
def test_generated_keys_may_be_turned_on_for_all_inserts(setting, expected):
    xml = '<insert id="add" keyProperty="id">INSERT INTO t (s) VALUES (#{s})</insert>'
    files = {"application.properties": f"mybatis.configuration.use-generated-keys={setting}"}
    f = lowered("void add(Item item);", "items.add(item); show(item.getId());", xml, **files)
    assert shown(f, [(9,)] if setting == "true" else 1) == expected


def test_a_select_that_is_nested_in_itself_ends_at_the_loop_bound():
    xml = """<resultMap id="tree" type="Item"><id column="id" property="id"/>
        <association property="parent" column="n" select="find"/></resultMap>
        <select id="find" resultMap="tree">SELECT id, n FROM t WHERE id = #{id}</select>"""
    f = lowered("Item find(int id);", "show(items.find(a).getParent().getId());", xml)
    assert shown(f, [(1, 2)], [(2, None)]) == "2"
    assert run(f, {"a": 1}, [[(1, 2)], [(2, 3)], [(3, 4)]]) is None
