package demo;

import com.github.pagehelper.PageHelper;
import java.sql.*;
import java.util.*;
import org.apache.ibatis.annotations.*;
import org.apache.ibatis.jdbc.SQL;
import org.apache.ibatis.session.RowBounds;
import org.apache.ibatis.type.*;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

class Item {
    Long id;
    String name;
    Integer qty;
    Boolean done;
}

@Mapper
interface Items {
    @Insert("""
        <script>INSERT INTO item <trim prefix="(" suffix=")" suffixOverrides=",">version,
          <if test="name != null">unit_name,</if><if test="qty != null">qty,</if><if test="done != null">state,</if></trim>
        <trim prefix="VALUES (" suffix=")" suffixOverrides=",">0,
          <if test="name != null">#{name},</if><if test="qty != null">#{qty},</if>
          <if test="done != null">#{done, typeHandler=demo.Api$Tens},</if></trim></script>""")
    @Options(useGeneratedKeys = true, keyProperty = "id", keyColumn = "id")
    int add(Item item);

    @Update("""
        <script>UPDATE item <set><if test="name != null">unit_name = #{name},</if><if test="qty gt 1">qty = qty + #{qty},</if>
          <if test="done">editor = 'done'</if></set> WHERE id = #{id}</script>""")
    int change(Item item);

    @Select("""
        <script>SELECT id FROM item <where><if test="n > 0">qty > #{n}</if><if test="a == 1"> AND id != 1</if>
          <if test="n == 2"> OR id = 3</if><if test="a == 2"> AND deleted = 0</if></where> ORDER BY id</script>""")
    List<Long> find(@Param("a") long a, @Param("n") int n);

    @Select("SELECT id, qty, state FROM item WHERE id = #{id}")
    @Results(@Result(property = "done", column = "state", typeHandler = Api.Tens.class))
    Item get(long id);

    @Select("SELECT id FROM item ORDER BY id")
    List<Long> all(RowBounds bounds);

    @Select("SELECT id FROM item ORDER BY id")
    List<Long> ids();

    @UpdateProvider(type = Api.Texts.class, method = "change")
    int provided(Item item);
}

@RestController
public class Api {
    public static class Tens extends BaseTypeHandler<Boolean> {
        public void setNonNullParameter(PreparedStatement to, int at, Boolean done, JdbcType type) throws SQLException {
            to.setInt(at, done ? 20 : 10);
        }
        public Boolean getNullableResult(ResultSet from, String name) throws SQLException { return from.getInt(name) == 20; }
        public Boolean getNullableResult(ResultSet from, int at) throws SQLException { return from.getInt(at) == 20; }
        public Boolean getNullableResult(CallableStatement from, int at) { return null; }
    }

    public static class Texts {
        public String change(Item item) {
            return new SQL() {{
                UPDATE("item").SET("version = version + 1");
                if (item.qty != null) SET("qty = #{qty}");
                if (item.name != null) SET("editor = #{name}");
                WHERE("id = #{id}");
            }}.toString();
        }
    }

    @Autowired Items items;
    @Autowired JdbcTemplate jdbc;
    @Autowired Notes notes;

    Item item(long a, int n) {
        Item item = new Item();
        item.id = a;
        item.qty = n > 0 ? n : null;
        item.name = n == 2 ? "red" : null;
        item.done = a == 1 ? null : n > 0;
        return item;
    }

    @PostMapping("/add") public void add(@RequestParam long a, @RequestParam int n) {
        Item item = item(a, n);
        notes.add(items.add(item) + " " + items.get(item.id).done);
    }

    @PostMapping("/change") public void change(@RequestParam long a, @RequestParam int n) { notes.add(items.change(item(a, n))); }

    @PostMapping("/provided") public void provided(@RequestParam long a, @RequestParam int n) { notes.add(items.provided(item(a, n))); }

    @PostMapping("/find") public void find(@RequestParam long a, @RequestParam int n) { notes.add(items.find(a, n)); }

    @PostMapping("/session") @Transactional public void session(@RequestParam long a, @RequestParam int n) {
        items.get(1);
        jdbc.update("UPDATE item SET qty = 50");
        if (n > 2) items.provided(item(2, n));
        notes.add(items.get(a).qty);
    }

    @PostMapping("/pages") public void pages(@RequestParam long a, @RequestParam int n) {
        if (n > 0) PageHelper.startPage((int) a, 1);
        notes.add(new ArrayList<>(items.ids()) + " " + items.ids().size());
    }

    @PostMapping("/merge") public void merge(@RequestParam long a, @RequestParam int n) {
        notes.add(jdbc.update("""
            MERGE INTO part p USING (SELECT id, qty FROM item WHERE id <= ?) i ON p.item_id = i.id AND p.weight = 1
            WHEN MATCHED AND ? < 0 THEN DELETE WHEN MATCHED THEN UPDATE SET weight = p.weight + i.qty
            WHEN NOT MATCHED AND i.id = 2 THEN INSERT (item_id, weight) VALUES (i.id, ?)""", a, n, n));
    }

    @PostMapping("/with") public void with(@RequestParam long a, @RequestParam int n) {
        notes.add(jdbc.update("""
            WITH taken AS (UPDATE item SET qty = qty - ? WHERE id = ? RETURNING id, qty)
            INSERT INTO part (item_id, weight) SELECT id, qty FROM taken""", n * 2, a));
    }
}
