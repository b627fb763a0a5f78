package shop.storefront;

import java.time.Duration;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.retry.annotation.EnableRetry;
import org.springframework.web.client.RestClient;

@SpringBootApplication
@EnableRetry
public class Storefront {
    public static void main(String[] arguments) {
        SpringApplication.run(Storefront.class, arguments);
    }

    @Bean
    RestClient orders(@Value("${orders.url}") String url, @Value("${orders.read-timeout}") Duration patience) {
        SimpleClientHttpRequestFactory factory = new SimpleClientHttpRequestFactory();
        factory.setConnectTimeout(Duration.ofMillis(500));
        factory.setReadTimeout(patience);
        return RestClient.builder().baseUrl(url).requestFactory(factory).build();
    }
}
