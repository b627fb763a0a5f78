package shop.orders;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.retry.annotation.Backoff;
import org.springframework.retry.annotation.Recover;
import org.springframework.retry.annotation.Retryable;
import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestClientException;

@Component
public class Carrier {
    private final RestClient client;

    public Carrier(@Value("${carrier.url}") String url) {
        SimpleClientHttpRequestFactory factory = new SimpleClientHttpRequestFactory();
        factory.setConnectTimeout(200);
        factory.setReadTimeout(700);
        this.client = RestClient.builder().baseUrl(url).requestFactory(factory).build();
    }

    @Retryable(maxAttempts = 2, backoff = @Backoff(delay = 200))
    public String deliveryDate() {
        return client.get().uri("/next-delivery").retrieve().body(String.class);
    }

    @Recover
    public String notYetKnown(RestClientException error) {
        return null;
    }
}
