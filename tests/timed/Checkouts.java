import java.net.HttpURLConnection;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import shop.orders.Orders;
import shop.storefront.Storefront;

/** Checks out once through a storefront that waits long enough, and once through the example's own. */
public class Checkouts {
    public static void main(String[] arguments) throws Exception {
        String example = arguments[0];
        try (var orders = start(Orders.class, example + "/orders",
                "--carrier.url=http://127.0.0.1:" + arguments[1],
                "--spring.sql.init.schema-locations=file:" + example + "/orders/src/main/resources/schema.sql")) {
            String url = "--orders.url=" + address(orders);
            JdbcTemplate jdbc = orders.getBean(JdbcTemplate.class);
            try (var patient = start(Storefront.class, example + "/storefront", url, "--orders.read-timeout=60s")) {
                report(1, checkOut(patient, 1), jdbc, 1);
            }
            try (var impatient = start(Storefront.class, example + "/storefront", url)) {
                report(2, checkOut(impatient, 2), jdbc, 2);
            }
        }
    }

    static ConfigurableApplicationContext start(Class<?> main, String folder, String... settings) {
        List<String> all = new ArrayList<>(List.of(settings));
        all.add("--spring.config.location=file:" + folder + "/src/main/resources/application.properties");
        all.addAll(List.of("--server.address=127.0.0.1", "--server.port=0", "--logging.level.root=off"));
        return SpringApplication.run(main, all.toArray(String[]::new));
    }

    static String address(ConfigurableApplicationContext service) {
        return "http://127.0.0.1:" + service.getEnvironment().getProperty("local.server.port");
    }

    static int checkOut(ConfigurableApplicationContext storefront, int basket) throws Exception {
        var request = (HttpURLConnection) URI.create(address(storefront) + "/checkout/" + basket).toURL().openConnection();
        request.setRequestMethod("POST");
        return request.getResponseCode();
    }

    /** The order service works on after its caller has left, so this waits a while for the rows that may still come. */
    static void report(int basket, int status, JdbcTemplate jdbc, int awaited) throws Exception {
        int count = 0;
        for (int round = 0; round < 300 && count < awaited; round++) {
            Thread.sleep(100);
            count = jdbc.queryForObject("SELECT COUNT(*) FROM orders WHERE basket = ?", Integer.class, basket);
        }
        System.out.println("basket " + basket + ": status " + status + ", " + count + " orders");
    }
}
