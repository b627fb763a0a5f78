package demo;

import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.*;

/** Each endpoint runs alone, from an empty Redis, and stores what it sees. */
@RestController
public class Scripts {
    @Autowired Prices prices;
    @Autowired JdbcTemplate jdbc;
    @Autowired StringRedisTemplate redis;
    @Autowired RedissonClient redisson;

    private void see(Object value) { jdbc.update("INSERT INTO note (seen) VALUES (?)", "" + value); }
    private void attempt(Runnable work) { try { work.run(); } catch (RuntimeException e) { see("failed"); } }

    /** Fills the cache, changes the first price, and reads both. */
    private void around(Runnable change) {
        prices.get(1);
        prices.get(2);
        prices.store(2, 21);
        attempt(change);
        see(prices.get(1) + " " + prices.get(2));
    }

    @PostMapping("/stale") public void stale() { around(() -> prices.store(1, 11)); }
    @PostMapping("/evicted") public void evicted() { around(() -> prices.set(1, 11)); }
    @PostMapping("/otherKey") public void otherKey() { around(() -> prices.setUnderOtherKey(1, 11)); }
    @PostMapping("/cleared") public void cleared() { around(() -> prices.setAndClear(1, 11)); }
    @PostMapping("/failed") public void failed() { around(() -> prices.setAndFail(1, 11)); }
    @PostMapping("/evictedFirst") public void evictedFirst() { around(() -> prices.evictFirstAndFail(1, 11)); }
    @PostMapping("/putAndUndone") public void putAndUndone() { around(() -> prices.undone(() -> prices.put(1, 11))); }
    @PostMapping("/ownCall") public void ownCall() { around(() -> see(prices.ownCall(2))); }

    @PostMapping("/conditions") public void conditions() {
        see(prices.getIfCheap(2) + " " + prices.getIfLate(1));
        prices.store(1, 11);
        prices.store(2, 21);
        see(prices.get(1) + " " + prices.get(2));
    }

    @PostMapping("/strings") public void strings() {
        see(redis.opsForValue().get("k") + " " + redis.opsForValue().setIfPresent("k", "a") + " " + redis.hasKey("k"));
        see(redis.opsForValue().setIfAbsent("k", "b") + " " + redis.opsForValue().setIfAbsent("k", "c"));
        see(redis.opsForValue().getAndSet("k", "d") + " " + redis.delete("k") + " " + redis.delete("k"));
    }

    @PostMapping("/counters") public void counters() {
        see(redis.opsForValue().increment("n") + " " + redis.opsForValue().decrement("n", 3));
        attempt(() -> prices.undone(() -> redis.opsForValue().increment("n", 10)));
        see(redis.opsForValue().get("n"));
        redis.opsForValue().set("n", "5");
        see(redis.opsForValue().increment("n"));
    }

    @PostMapping("/sets") public void sets() {
        see(redis.opsForSet().add("s", "a") + " " + redis.opsForSet().add("s", "a") + " " + redis.opsForSet().add("s", "b"));
        see(redis.opsForSet().remove("s", "a") + " " + redis.opsForSet().isMember("s", "a"));
        redis.delete("s");
        see(redis.opsForSet().isMember("s", "b"));
    }

    @PostMapping("/hashes") public void hashes() {
        see(redis.opsForHash().putIfAbsent("h", "a", "x") + " " + redis.opsForHash().putIfAbsent("h", "a", "y"));
        see(redis.opsForHash().increment("h", "n", 2) + " " + redis.opsForHash().get("h", "a"));
        see(redis.opsForHash().delete("h", "a") + " " + redis.opsForHash().hasKey("h", "a"));
    }

    @PostMapping("/reentry") public void reentry() {
        RLock lock = redisson.getLock("l");
        lock.lock();
        see(lock.tryLock() + " " + lock.getHoldCount());
        lock.unlock();
        see(lock.isLocked());
        lock.unlock();
        see(lock.isHeldByCurrentThread());
        attempt(lock::unlock);
    }
}
