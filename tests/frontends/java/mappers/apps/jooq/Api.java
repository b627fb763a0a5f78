package demo;

import static demo.tables.Item.ITEM;
import static demo.tables.Part.PART;
import static org.jooq.impl.DSL.*;

import demo.tables.Item;
import demo.tables.records.*;
import java.util.List;
import org.jooq.*;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.jooq.DefaultConfigurationCustomizer;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.*;

@org.springframework.context.annotation.Configuration
class Locking {
    @Bean
    DefaultConfigurationCustomizer optimistic() { return all -> all.settings().withExecuteWithOptimisticLocking(true); }
}

@RestController
public class Api {
    public record Stock(Long id, int qty) {}

    @Autowired DSLContext dsl;
    @Autowired Notes notes;

    @PostMapping("/update") public void change(@RequestParam long a, @RequestParam int n) {
        notes.add(dsl.update(ITEM).set(ITEM.QTY, ITEM.QTY.minus(n)).where(ITEM.ID.eq(a)).and(ITEM.QTY.ge(n).or(ITEM.UNIT_NAME.isNull())).execute());
    }

    @PostMapping("/insert") public void insert(@RequestParam long a, @RequestParam int n) {
        Long id = dsl.insertInto(PART, PART.ITEM_ID, PART.WEIGHT).values(a, n).returning(PART.ID).fetchOne().getId();
        notes.add(dsl.select(PART.WEIGHT).from(PART).where(PART.ID.eq(id)).fetchSingle().value1());
    }

    @PostMapping("/upsert") public void upsert(@RequestParam long a, @RequestParam int n) {
        dsl.insertInto(ITEM).set(ITEM.ID, a + 1).set(ITEM.QTY, n).onConflict(ITEM.ID).doUpdate().set(ITEM.QTY, ITEM.QTY.plus(n)).execute();
    }

    @PostMapping("/select") public void read(@RequestParam long a, @RequestParam int n) {
        Condition where = noCondition();
        if (n > 0) where = where.and(ITEM.QTY.gt(n));
        if (a > 1) where = where.or(ITEM.ID.in(List.of(a, 1L)));
        notes.add(dsl.select(ITEM.ID, ITEM.QTY).from(ITEM).where(where).orderBy(ITEM.ID.desc()).fetchInto(Stock.class).stream().map(Stock::qty).toList());
        notes.add(dsl.fetchCount(PART, PART.ITEM_ID.eq(a)) + " " + dsl.fetchExists(selectOne().from(PART).where(PART.WEIGHT.eq(n))));
    }

    @PostMapping("/join") public void join(@RequestParam long a, @RequestParam int n) {
        Item i = ITEM.as("i");
        notes.add(dsl.select(count().as("parts"), coalesce(max(PART.WEIGHT), n)).from(i).leftJoin(PART).on(PART.ITEM_ID.eq(i.ID))
            .where(i.ID.eq(a)).groupBy(i.ID).fetchOptional(row -> row.get("parts") + " " + row.value2()).orElse("none"));
    }

    @PostMapping("/store") public void store(@RequestParam long a, @RequestParam int n) {
        ItemRecord one = dsl.fetchSingle(ITEM, ITEM.ID.eq(a)), other = dsl.selectFrom(ITEM).where(ITEM.ID.eq(1L)).fetchOne();
        if (n > 0) one.setQty(one.getQty() + n);
        notes.add(one.store() + " " + one.getVersion());
        other.setUnitName("late");
        other.store();
    }

    @PostMapping("/compare") public void compare(@RequestParam long a, @RequestParam int n) {
        PartRecord part = dsl.fetchOne(PART, PART.ID.eq(1L));
        dsl.execute("UPDATE part SET weight = weight + ? WHERE id = ?", n, a);
        notes.add(part.delete());
    }

    @PostMapping("/create") public void create(@RequestParam long a, @RequestParam int n) {
        ItemRecord item = dsl.newRecord(ITEM);
        if (n > 0) item.setQty(n);
        item.setUnitName(n == 2 ? "red" : "new");
        item.store();
        PartRecord part = new PartRecord();
        part.setItemId(item.getId());
        dsl.executeInsert(part);
    }

    @PostMapping("/transaction") public void together(@RequestParam long a, @RequestParam int n) {
        dsl.transaction(configuration -> {
            configuration.dsl().deleteFrom(PART).where(PART.ITEM_ID.eq(a)).execute();
            using(configuration).update(table("item")).set(field("qty"), 1 - n * 2).where("id = ?", a).execute();
        });
    }
}
