package demo;

import jakarta.annotation.PostConstruct;
import jakarta.annotation.Resource;
import jakarta.validation.Valid;
import jakarta.validation.constraints.*;
import java.math.BigDecimal;
import java.util.*;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.*;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.*;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.*;
import org.springframework.core.annotation.Order;
import org.springframework.core.env.Environment;
import org.springframework.retry.annotation.*;
import org.springframework.stereotype.*;
import org.springframework.transaction.annotation.*;
import org.springframework.util.*;
import org.springframework.validation.annotation.Validated;

/** Each public method is a scenario. expected.txt has the notes that it leaves committed. */
@Service
public class Wiring {
    private final Notes notes;
    private final Carrier qualified;
    private final Map<String, Carrier> registry = new HashMap<>();
    private Carrier bySetter;
    @Autowired Carrier primary;
    @Resource Carrier ship;
    @Autowired List<Carrier> all;
    @Autowired Map<String, Carrier> named;
    @Autowired ObjectProvider<Mode> mode;
    @Autowired Switch toggle;
    @Autowired Handler<String> handler;
    @Autowired Holder holder;
    @Autowired Made made;
    @Autowired Checked checked;
    @Autowired Flaky flaky;
    @Autowired Shop shop;
    @Autowired Limits limits;
    @Autowired Environment environment;
    @Autowired ApplicationContext context;
    @Value("${shop.max-items}") int most = 1;
    @Value("${shop.greeting}") String greeting;
    @Value("${shop.missing:true}") boolean fallback;
    @Value("${shop.regions}") List<String> regions;

    Wiring(Notes notes, @Qualifier("air") Carrier qualified) {
        this.notes = notes;
        this.qualified = qualified;
    }

    @Autowired void setCarrier(@Qualifier("ship") Carrier carrier) { bySetter = carrier; }
    @PostConstruct void register() { for (Carrier each : all) registry.put(each.name(), each); }

    public void preferences() { for (Carrier each : List.of(primary, qualified, ship, bySetter)) notes.add(each.name()); }
    public void inOrder() { all.forEach(each -> notes.add(each.name())); }
    public void byName() { notes.add(named.get("air").name()); notes.add(context.getBean("ship", Carrier.class).name()); }
    public void filledAtStart() { notes.add(registry.get("truck").name()); notes.add(registry.size()); }
    public void conditions() { notes.add(mode.getObject().name()); notes.add(toggle.name()); }
    public void generics() { notes.add(handler.name()); notes.add(holder.held.name()); }
    public void factory() { notes.add(made.limit()); made.run(() -> notes.fail("a")); }
    public void values() { for (Object each : List.of(most, greeting, fallback, regions.get(1))) notes.add(each); }

    public void boundProperties() {
        for (Object each : List.of(shop.maxItems, shop.tags.get(1), shop.fees.get("card"), shop.kept)) notes.add(each);
        notes.add(limits.dailyTotal() + limits.single());
    }

    public void environment() {
        notes.add(environment.getProperty("shop.max-items", Integer.class) + 1);
        notes.add(environment.getProperty("shop.missing", "default"));
    }

    public void constraints() {
        for (int count : new int[] {0, 1, 5, 6}) notes.attempt(() -> checked.count(count));
    }

    public void cascades() {
        Line good = new Line("x", BigDecimal.ONE), free = new Line("x", BigDecimal.ZERO);
        notes.attempt(() -> checked.cart(new Cart(List.of(good), List.of(free))));
        notes.attempt(() -> checked.cart(new Cart(List.of(good, free), List.of())));
        notes.attempt(() -> checked.cart(new Cart(List.of(new Line("", BigDecimal.ONE)), List.of())));
        notes.attempt(() -> checked.cart(new Cart(List.of(), List.of())));
    }

    public void groupsAndGetters() {
        notes.attempt(() -> checked.period(new Period(-1, 2)));
        notes.attempt(() -> checked.period(new Period(3, 2)));
    }

    public void retriesThenRecovers() { flaky.run(new IllegalStateException()); }
    public void retriesOnlyWhatIsListed() { notes.attempt(() -> flaky.run(new IllegalArgumentException())); }

    public void utilities() {
        notes.add(StringUtils.hasText(" ") + " " + StringUtils.hasLength(" ") + " " + ObjectUtils.isEmpty(List.of()));
        notes.attempt(() -> Assert.notEmpty(List.of(), "empty"));
        notes.attempt(() -> Assert.state(CollectionUtils.isEmpty(regions), "not empty"));
    }
}

@SpringBootApplication
@EnableRetry
@EnableConfigurationProperties(Limits.class)
class Demo {
    @Bean Made made(@Value("${shop.max-items}") int limit) { return new Made(limit); }
}

class Made {
    final int limit;
    Made(int limit) { this.limit = limit; }
    public int limit() { return limit; }
    @Transactional public void run(Runnable work) { work.run(); }
}

interface Named {
    default String name() { return getClass().getSimpleName().toLowerCase(); }
}

interface Carrier extends Named {}
@Component @Primary @Order(2) class Truck implements Carrier {}
@Component("air") @Order(3) class Plane implements Carrier {}
@Component @Order(1) class Ship implements Carrier {}

interface Mode extends Named {}
@Component @Profile("dev") class Dev implements Mode {}
@Component @Profile("!dev") class Live implements Mode {}

interface Switch extends Named {}
@Component @ConditionalOnProperty(name = "shop.on", havingValue = "true") class On implements Switch {}
@Component @ConditionalOnProperty(name = "shop.on", havingValue = "false", matchIfMissing = true)
class Off implements Switch {}

interface Handler<T> extends Named {}
@Component class Numbers implements Handler<Integer> {}
@Component class Texts implements Handler<String> {}

abstract class Holding<T extends Named> { @Autowired T held; }
@Component class Holder extends Holding<Plane> {}

@Component
@ConfigurationProperties("shop")
class Shop {
    int maxItems;
    int kept = 7;
    List<String> tags;
    Map<String, Integer> fees;

    public void setMaxItems(int maxItems) { this.maxItems = maxItems; }
    public void setKept(int kept) { this.kept = kept; }
    public void setTags(List<String> tags) { this.tags = tags; }
    public void setFees(Map<String, Integer> fees) { this.fees = fees; }
}

@ConfigurationProperties(prefix = "shop.limits")
record Limits(int dailyTotal, @DefaultValue("5") int single) {}

record Line(@NotBlank String item, @DecimalMin(value = "0", inclusive = false) BigDecimal price) {}
record Cart(@NotEmpty List<@Valid Line> lines, List<Line> saved) {}

record Period(@Positive(groups = Carrier.class) int from, int to) {
    @AssertTrue boolean isOrdered() { return from <= to; }
}

@Component
@Validated
class Checked {
    @Autowired Notes notes;

    public void count(@Positive @Max(5) int count) { notes.add(count); }
    public void cart(@Valid Cart cart) { notes.add("accepted"); }
    public void period(@Valid Period period) { notes.add("accepted"); }
}

@Component
class Flaky {
    @Autowired @Lazy Flaky self;
    @Autowired Notes notes;

    @Transactional
    @Retryable(retryFor = IllegalStateException.class, maxAttempts = 2, backoff = @Backoff(1))
    public void run(RuntimeException failure) {
        self.attempt();
        notes.add("lost");
        throw failure;
    }

    @Transactional(propagation = Propagation.REQUIRES_NEW) public void attempt() { notes.add("attempt"); }
    @Recover public void recover(IllegalStateException failure) { notes.add("recovered"); }
}
