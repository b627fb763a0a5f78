package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

@RestController
public class AdvisoryLocks {
    @Autowired Seats seats;
    @Autowired JdbcTemplate jdbc;

    private void lockAndBook(long seat) {
        jdbc.queryForList("SELECT pg_advisory_xact_lock(?)", seat);
        seats.book(seat);
    }

    @PostMapping("/untilCommit") @Transactional
    public void untilCommit(@RequestParam long seat) { lockAndBook(seat); }

    @PostMapping("/withoutTransaction")
    public void withoutTransaction(@RequestParam long seat) { lockAndBook(seat); }

    /** The statement that waits for the lock has already taken the snapshot. */
    @PostMapping("/atRepeatableRead") @Transactional(isolation = Isolation.REPEATABLE_READ)
    public void atRepeatableRead(@RequestParam long seat) { lockAndBook(seat); }

    @PostMapping("/tried") @Transactional
    public void tried(@RequestParam long seat) {
        if (jdbc.queryForObject("SELECT pg_try_advisory_xact_lock(?)", Boolean.class, seat)) seats.book(seat);
    }

    @PostMapping("/shared") @Transactional
    public void shared(@RequestParam long seat) {
        jdbc.queryForList("SELECT pg_advisory_xact_lock_shared(?)", seat);
        seats.book(seat);
    }

    @PostMapping("/releasedBeforeCommit") @Transactional
    public void releasedBeforeCommit(@RequestParam long seat) {
        jdbc.queryForList("SELECT pg_advisory_lock(?)", seat);
        try { seats.book(seat); } finally { jdbc.queryForList("SELECT pg_advisory_unlock(?)", seat); }
    }
}
