package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

/** The transaction keeps one connection, and so one session, for GET_LOCK and RELEASE_LOCK. */
@RestController
public class NamedLocks {
    @Autowired Seats seats;
    @Autowired JdbcTemplate jdbc;

    private void under(String name, Runnable work) {
        if (jdbc.queryForObject("SELECT GET_LOCK(?, 60)", Integer.class, name) != 1) return;
        try { work.run(); } finally { jdbc.queryForObject("SELECT RELEASE_LOCK(?)", Integer.class, name); }
    }

    @PostMapping("/aroundCommit") @Transactional
    public void aroundCommit(@RequestParam long seat) { under("seat:" + seat, () -> seats.bookApart(seat)); }

    @PostMapping("/releasedBeforeCommit") @Transactional
    public void releasedBeforeCommit(@RequestParam long seat) { under("seat:" + seat, () -> seats.book(seat)); }
}
