package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

@Component
class Notes {
    @Autowired JdbcTemplate db;

    public void add(Object v) { db.update("INSERT INTO note (v) VALUES (?)", String.valueOf(v)); }
    public void fail(String v) { add(v); throw new IllegalStateException(); }

    public void attempt(Runnable work) {
        try { work.run(); } catch (RuntimeException e) { add(e.getClass().getSimpleName()); }
    }
}
