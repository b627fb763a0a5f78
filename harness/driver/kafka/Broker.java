package harness;

import java.util.Map;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.kafka.test.EmbeddedKafkaKraftBroker;

/** An application that is nothing but an empty Kafka broker on loopback. */
public class Broker {
    @Bean
    EmbeddedKafkaBroker embedded() {
        return new EmbeddedKafkaKraftBroker(1, 1).brokerProperties(Map.of(
            "num.partitions", "1",
            "offsets.topic.num.partitions", "1",
            "group.initial.rebalance.delay.ms", "0",
            "log.cleaner.enable", "false",
            "transaction.state.log.num.partitions", "1",
            "transaction.state.log.replication.factor", "1",
            "transaction.state.log.min.isr", "1"));
    }
}
