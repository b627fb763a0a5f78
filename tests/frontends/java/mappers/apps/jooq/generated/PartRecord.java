package demo.tables.records;

import demo.tables.Part;
import org.jooq.impl.UpdatableRecordImpl;

public class PartRecord extends UpdatableRecordImpl<PartRecord> {
    public PartRecord() { super(Part.PART); }

    public Long getId() { return (Long) get(0); }
    public void setId(Long value) { set(0, value); }
    public Long getItemId() { return (Long) get(1); }
    public void setItemId(Long value) { set(1, value); }
    public Integer getWeight() { return (Integer) get(2); }
    public void setWeight(Integer value) { set(2, value); }
}
