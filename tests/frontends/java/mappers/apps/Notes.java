package demo;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;

/** Makes what a request has read show in the rows that it leaves. */
@Component
public class Notes {
    private final JdbcTemplate jdbc;

    Notes(JdbcTemplate jdbc) { this.jdbc = jdbc; }

    public void add(Object seen) { jdbc.update("INSERT INTO note (body) VALUES (?)", String.valueOf(seen)); }
}
