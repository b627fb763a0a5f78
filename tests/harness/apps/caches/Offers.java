package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

/** An offer is made under the price's row lock, so it is at the current price unless the cache is stale. */
@RestController
public class Offers {
    @Autowired Prices prices;
    @Autowired JdbcTemplate jdbc;

    private void lock() { jdbc.queryForObject("SELECT id FROM price WHERE id = 1 FOR UPDATE", Long.class); }

    @PostMapping("/change") @Transactional public void change(@RequestParam int cents) { prices.set(1, cents); }
    @PostMapping("/show") public Integer show() { return prices.get(1); }
    @PostMapping("/showUnderLock") @Transactional public Integer showUnderLock() { lock(); return prices.get(1); }

    @PostMapping("/offer") @Transactional public void offer() {
        lock();
        jdbc.update("INSERT INTO offer (cents, due) VALUES (?, ?)", prices.get(1), prices.stored(1));
    }
}
