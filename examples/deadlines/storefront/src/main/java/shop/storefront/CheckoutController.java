package shop.storefront;

import org.springframework.retry.annotation.Backoff;
import org.springframework.retry.annotation.Retryable;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

@RestController
public class CheckoutController {
    private final RestClient orders;

    public CheckoutController(RestClient orders) {
        this.orders = orders;
    }

    @PostMapping("/checkout/{basket}")
    @Retryable(maxAttempts = 2, backoff = @Backoff(delay = 100))
    public void checkout(@PathVariable("basket") long basket) {
        orders.post().uri("/orders/{basket}", basket).retrieve().toBodilessEntity();
    }
}
