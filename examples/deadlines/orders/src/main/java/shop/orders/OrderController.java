package shop.orders;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
public class OrderController {
    private final Carrier carrier;
    private final JdbcTemplate jdbc;

    public OrderController(Carrier carrier, JdbcTemplate jdbc) {
        this.carrier = carrier;
        this.jdbc = jdbc;
    }

    @PostMapping("/orders/{basket}")
    public void place(@PathVariable("basket") long basket) {
        String delivery = carrier.deliveryDate();
        jdbc.update("INSERT INTO orders (basket, delivery) VALUES (?, ?)", basket, delivery);
    }
}
