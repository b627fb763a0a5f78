package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;

/** The race that each endpoint tries to prevent: two guests both find the seat free. */
@Service
public class Seats {
    @Autowired JdbcTemplate jdbc;

    public boolean isFree(long seat) {
        return jdbc.queryForObject("SELECT COUNT(*) FROM booking WHERE seat = ?", Integer.class, seat) == 0;
    }

    public void take(long seat) { jdbc.update("INSERT INTO booking (seat) VALUES (?)", seat); }
    @Transactional public void book(long seat) { if (isFree(seat)) take(seat); }
    @Transactional(propagation = Propagation.REQUIRES_NEW) public void bookApart(long seat) { book(seat); }
}
