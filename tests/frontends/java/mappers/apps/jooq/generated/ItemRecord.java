package demo.tables.records;

import demo.tables.Item;
import org.jooq.impl.UpdatableRecordImpl;

public class ItemRecord extends UpdatableRecordImpl<ItemRecord> {
    public ItemRecord() { super(Item.ITEM); }

    public Long getId() { return (Long) get(0); }
    public void setId(Long value) { set(0, value); }
    public String getUnitName() { return (String) get(1); }
    public void setUnitName(String value) { set(1, value); }
    public Integer getQty() { return (Integer) get(2); }
    public void setQty(Integer value) { set(2, value); }
    public Integer getVersion() { return (Integer) get(3); }
    public void setVersion(Integer value) { set(3, value); }
}
