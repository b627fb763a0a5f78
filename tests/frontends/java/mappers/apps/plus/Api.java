package demo;

import com.baomidou.mybatisplus.annotation.*;
import com.baomidou.mybatisplus.core.conditions.Wrapper;
import com.baomidou.mybatisplus.core.conditions.query.*;
import com.baomidou.mybatisplus.core.conditions.update.*;
import com.baomidou.mybatisplus.core.handlers.MetaObjectHandler;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.toolkit.*;
import com.baomidou.mybatisplus.extension.plugins.MybatisPlusInterceptor;
import com.baomidou.mybatisplus.extension.plugins.inner.*;
import com.baomidou.mybatisplus.extension.plugins.pagination.Page;
import com.baomidou.mybatisplus.extension.service.impl.ServiceImpl;
import com.baomidou.mybatisplus.extension.toolkit.Db;
import java.util.*;
import org.apache.ibatis.annotations.*;
import org.apache.ibatis.reflection.MetaObject;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.*;
import org.springframework.stereotype.*;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

enum State {
    NEW(10), DONE(20);

    @EnumValue final int code;

    State(int code) { this.code = code; }
}

class Item {
    @TableId(type = IdType.AUTO) Long id;
    @TableField("unit_name") String name;
    Integer qty;
    @Version Integer version;
    @TableLogic Integer deleted;
    State state;
    @TableField(fill = FieldFill.INSERT_UPDATE) String editor;
    @TableField(exist = false) String scratch = "x";

    public Long getId() { return id; }
    public String getName() { return name; }
    public Integer getQty() { return qty; }
    public State getState() { return state; }
}

@Mapper
interface Items extends BaseMapper<Item> {
    @Select("SELECT COALESCE(SUM(qty), 0) FROM item ${ew.customSqlSegment}")
    int total(@Param(Constants.WRAPPER) Wrapper<Item> wrapper);
}

@Service
class ItemService extends ServiceImpl<Items, Item> {
    public boolean save(String name) {
        Item item = new Item();
        item.name = name;
        return save(item) && baseMapper.selectById(item.id) != null;
    }
}

@Component
class Stamps implements MetaObjectHandler {
    public void insertFill(MetaObject meta) { strictInsertFill(meta, "editor", String.class, "made"); }
    public void updateFill(MetaObject meta) { setFieldValByName("editor", "changed", meta); }
}

@Configuration
class Plugins {
    @Bean
    MybatisPlusInterceptor interceptor() {
        MybatisPlusInterceptor all = new MybatisPlusInterceptor();
        all.addInnerInterceptor(new PaginationInnerInterceptor());
        all.addInnerInterceptor(new OptimisticLockerInnerInterceptor());
        return all;
    }
}

@RestController
public class Api {
    @Autowired Items items;
    @Autowired ItemService service;
    @Autowired Notes notes;

    Item item(int n) {
        Item item = new Item();
        item.qty = n > 0 ? n : null;
        item.name = n == 2 ? "red" : null;
        item.state = n < 0 ? State.DONE : null;
        return item;
    }

    @PostMapping("/insert") public void insert(@RequestParam long a, @RequestParam int n) {
        Item item = item(n);
        notes.add(items.insert(item) + " " + (item.id != null) + " " + item.editor);
    }

    @PostMapping("/versions") public void versions(@RequestParam long a, @RequestParam int n) {
        Item one = items.selectById(a), other = items.selectById(a);
        one.qty += n;
        notes.add(items.updateById(one) + " " + one.version + " " + service.updateById(other) + " " + one.state);
    }

    @PostMapping("/session") @Transactional public void session(@RequestParam long a, @RequestParam int n) {
        service.getById(1L).qty = 99;
        notes.add(service.getOptById(a).map(Item::getQty).orElse(-1));
    }

    @PostMapping("/selective") public void selective(@RequestParam long a, @RequestParam int n) {
        Item item = item(n);
        item.id = a;
        notes.add(service.updateById(item));
    }

    @PostMapping("/upsert") public void upsert(@RequestParam long a, @RequestParam int n) {
        Item item = item(n);
        item.id = n > 0 ? a : null;
        notes.add(a != 3 && service.saveOrUpdate(item));
    }

    @PostMapping("/conditions") public void conditions(@RequestParam long a, @RequestParam int n) {
        LambdaQueryWrapper<Item> where = Wrappers.<Item>lambdaQuery().gt(n > 0, Item::getQty, n).ne(a == 1, Item::getId, a);
        if (n == 2) where.or();
        where.and(each -> each.isNull(Item::getName).or().in(Item::getId, List.of(a, 2L))).orderByDesc(Item::getId);
        notes.add(items.selectList(where).stream().map(Item::getId).toList() + " " + service.count(Wrappers.query()));
    }

    @PostMapping("/optional") public void optional(@RequestParam long a, @RequestParam int n) {
        QueryWrapper<Item> where = new QueryWrapper<Item>().le(n > 0, "qty", n + 2).likeRight(a == 1, "unit_name", "r");
        notes.add(items.total(where.between(n < 0, "id", 2, 9).apply(a == 3, "qty > {0}", 3)));
    }

    @PostMapping("/chains") public void chains(@RequestParam long a, @RequestParam int n) {
        notes.add(service.update().setSql("qty = qty - 1").eq("id", a).gt("qty", n).update());
        notes.add(service.lambdaUpdate().set(Item::getState, State.DONE).setIncrBy(Item::getQty, n).eq(Item::getId, a).update());
        notes.add(service.lambdaQuery().eq(Item::getState, State.DONE).exists() + " " + service.query().ge("qty", n).last("LIMIT 1").list().size());
    }

    @PostMapping("/both") public void both(@RequestParam long a, @RequestParam int n) {
        notes.add(items.update(item(n), new LambdaUpdateWrapper<Item>().eq(Item::getId, a).setSql(n == 5, "deleted = {0}", 1)));
    }

    @PostMapping("/remove") public void remove(@RequestParam long a, @RequestParam int n) {
        notes.add(service.remove(new QueryWrapper<Item>().eq("id", a)) + " " + service.getById(a) + " " + service.list().size());
    }

    @PostMapping("/one") public void one(@RequestParam long a, @RequestParam int n) {
        Item example = new Item();
        example.qty = n + 2;
        notes.add(items.selectOne(new QueryWrapper<>(example)) == null);
        notes.add(service.getOne(new QueryWrapper<Item>().orderByAsc("id"), false).id);
    }

    @PostMapping("/batch") public void batch(@RequestParam long a, @RequestParam int n) {
        notes.add(service.saveBatch(List.of(item(1), item(n > 0 ? 3 : -1))) + " " + service.save("new"));
    }

    @PostMapping("/page") public void page(@RequestParam long a, @RequestParam int n) {
        Page<Item> page = Db.lambdaQuery(Item.class).orderByAsc(Item::getId).page(new Page<>(a, 1));
        notes.add(page.getRecords().stream().map(Item::getId).toList());
    }
}
