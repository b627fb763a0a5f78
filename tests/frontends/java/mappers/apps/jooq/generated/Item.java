package demo.tables;

import demo.tables.records.ItemRecord;
import org.jooq.*;
import org.jooq.impl.*;
import org.jooq.impl.Internal;

public class Item extends TableImpl<ItemRecord> {
    public static final Item ITEM = new Item(DSL.name("item"), null);

    public final TableField<ItemRecord, Long> ID = createField(DSL.name("id"), SQLDataType.BIGINT.nullable(false).identity(true), this, "");
    public final TableField<ItemRecord, String> UNIT_NAME = createField(DSL.name("unit_name"), SQLDataType.VARCHAR, this, "");
    public final TableField<ItemRecord, Integer> QTY = createField(DSL.name("qty"), SQLDataType.INTEGER.nullable(false).defaultValue(7), this, "");
    public final TableField<ItemRecord, Integer> VERSION = createField(DSL.name("version"), SQLDataType.INTEGER.nullable(false), this, "");

    private Item(Name alias, Table<ItemRecord> aliased) { super(alias, null, aliased); }

    @Override public Item as(String alias) { return new Item(DSL.name(alias), this); }
    @Override public Class<ItemRecord> getRecordType() { return ItemRecord.class; }
    @Override public UniqueKey<ItemRecord> getPrimaryKey() { return Internal.createUniqueKey(this, DSL.name("key"), new TableField[] {ID}, true); }
    @Override public TableField<ItemRecord, Integer> getRecordVersion() { return VERSION; }
}
