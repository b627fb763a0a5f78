package demo;

import java.time.Duration;
import java.util.concurrent.locks.Lock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.integration.redis.util.RedisLockRegistry;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.*;

@RestController
public class RedisLocks {
    @Autowired Seats seats;
    @Autowired RedissonClient redisson;
    @Autowired StringRedisTemplate redis;
    @Autowired LockRegistry registry;

    private void bookUnder(Lock lock, long seat) {
        lock.lock();
        try { seats.book(seat); } finally { lock.unlock(); }
    }

    @PostMapping("/redisson")
    public void redisson(@RequestParam long seat) { bookUnder(redisson.getLock("seat:" + seat), seat); }

    @PostMapping("/redissonInTransaction") @Transactional
    public void redissonInTransaction(@RequestParam long seat) { bookUnder(redisson.getLock("seat:" + seat), seat); }

    @PostMapping("/redissonByGuest")
    public void redissonByGuest(@RequestParam long seat, @RequestParam long guest) {
        bookUnder(redisson.getLock("guest:" + guest), seat);
    }

    @PostMapping("/writeLock")
    public void writeLock(@RequestParam long seat) { bookUnder(redisson.getReadWriteLock("seats").writeLock(), seat); }

    @PostMapping("/readLock")
    public void readLock(@RequestParam long seat) { bookUnder(redisson.getReadWriteLock("seats").readLock(), seat); }

    @PostMapping("/tryLock")
    public void tryLock(@RequestParam long seat) {
        RLock lock = redisson.getLock("seat:" + seat);
        if (!lock.tryLock()) return;
        try { seats.book(seat); } finally { lock.unlock(); }
    }

    @PostMapping("/tryLockUnheeded")
    public void tryLockUnheeded(@RequestParam long seat) {
        RLock lock = redisson.getLock("seat:" + seat);
        lock.tryLock();
        try { seats.book(seat); } finally { if (lock.isHeldByCurrentThread()) lock.unlock(); }
    }

    @PostMapping("/setIfAbsent")
    public void setIfAbsent(@RequestParam long seat) {
        if (!redis.opsForValue().setIfAbsent("seat:" + seat, "1", Duration.ofMinutes(5))) return;
        try { seats.book(seat); } finally { redis.delete("seat:" + seat); }
    }

    @PostMapping("/setIfAbsentAfterRead")
    public void setIfAbsentAfterRead(@RequestParam long seat) {
        if (!seats.isFree(seat)) return;
        seats.isFree(0); // The harness can hold a request only at a statement.
        if (!redis.opsForValue().setIfAbsent("seat:" + seat, "1")) return;
        try { seats.take(seat); } finally { redis.delete("seat:" + seat); }
    }

    @PostMapping("/registry")
    public void registry(@RequestParam long seat) { bookUnder(registry.obtain("seat:" + seat), seat); }

    @PostMapping("/registryInTransaction") @Transactional
    public void registryInTransaction(@RequestParam long seat) { bookUnder(registry.obtain("seat:" + seat), seat); }
}

@Configuration
class Registries {
    @Bean LockRegistry lockRegistry(RedisConnectionFactory redis) { return new RedisLockRegistry(redis, "locks"); }
}
