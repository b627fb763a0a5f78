package shop;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.springframework.web.bind.annotation.*;

@RestController
@RequestMapping("/stock/")
public class StockController {
    static final String TAKE = "/{item:[0-9]{1,9}}/take";

    record Order(int qty) {}

    private final DataSource source;

    public StockController(DataSource source) {
        this.source = source;
    }

    @PutMapping(TAKE)
    public void take(@PathVariable("item") long id, @RequestParam("why") String reason,
            @RequestHeader("X-Clerk") String clerk, @RequestBody Order order) throws SQLException {
        try (Connection connection = source.getConnection()) {
            PreparedStatement take = connection.prepareStatement("UPDATE stock SET qty = qty - ? WHERE id = ?");
            take.setInt(1, order.qty());
            take.setLong(2, id);
            take.executeUpdate();
        }
    }
}
