package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.*;

@RestController
public class Api {
    @Autowired JdbcTemplate jdbc;
    @Autowired Notes notes;

    @PostMapping("/entries") public void entries(@RequestParam long a, @RequestParam int n) {
        jdbc.update("INSERT INTO entry (id, item, amount, code) VALUES (1, ?, ?, 'ab'), (2, 1, 1, 'cd')", a, n);
        jdbc.update("UPDATE entry SET amount = amount + ? WHERE item = ?", n, a);
        jdbc.update("DELETE FROM entry WHERE id = ?", a);
    }

    @PostMapping("/codes") public void codes(@RequestParam long a, @RequestParam int n) {
        jdbc.update("INSERT INTO entry (id, item, amount, code) VALUES (1, 1, 1, 'ab')");
        jdbc.update("INSERT INTO entry (id, item, amount, code) VALUES (2, 1, 1, ?)", n > 1 ? "AB" : "cd");
        notes.add(jdbc.queryForObject("SELECT COUNT(*) FROM entry a JOIN entry b ON a.code = b.code", Long.class));
    }
}
