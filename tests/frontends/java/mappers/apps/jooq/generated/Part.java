package demo.tables;

import demo.tables.records.PartRecord;
import org.jooq.*;
import org.jooq.impl.*;
import org.jooq.impl.Internal;

public class Part extends TableImpl<PartRecord> {
    public static final Part PART = new Part(DSL.name("part"), null);

    public final TableField<PartRecord, Long> ID = createField(DSL.name("id"), SQLDataType.BIGINT.nullable(false).identity(true), this, "");
    public final TableField<PartRecord, Long> ITEM_ID = createField(DSL.name("item_id"), SQLDataType.BIGINT.nullable(false), this, "");
    public final TableField<PartRecord, Integer> WEIGHT = createField(DSL.name("weight"), SQLDataType.INTEGER, this, "");

    private Part(Name alias, Table<PartRecord> aliased) { super(alias, null, aliased); }

    @Override public Part as(String alias) { return new Part(DSL.name(alias), this); }
    @Override public Class<PartRecord> getRecordType() { return PartRecord.class; }
    @Override public UniqueKey<PartRecord> getPrimaryKey() { return Internal.createUniqueKey(this, DSL.name("key"), new TableField[] {ID}, true); }
}
