package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

/** The sender rolls back, which takes no record back. The listener fails on each try up to the `failures`-th. */
@RestController
public class Jobs {
    @Autowired JdbcTemplate jdbc;
    @Autowired KafkaTemplate<String, String> kafka;

    @PostMapping("/submit") @Transactional
    public void submit() {
        jdbc.update("INSERT INTO note (seen) VALUES ('submitted')");
        kafka.send("jobs", "key", "first");
        kafka.send("jobs", "key", "second");
        throw new IllegalStateException();
    }

    @KafkaListener(topics = "jobs", groupId = "workers", properties = "auto.offset.reset=earliest")
    public void work(String job) {
        jdbc.update("INSERT INTO note (seen) VALUES (?)", job);
        if (jdbc.update("UPDATE worker SET failures = failures - 1 WHERE failures > 0") > 0) {
            throw new IllegalStateException();
        }
    }
}
