package demo;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.cache.annotation.*;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
@EnableCaching
public class Prices {
    @Autowired JdbcTemplate jdbc;

    public Integer stored(long id) { return jdbc.queryForObject("SELECT cents FROM price WHERE id = ?", Integer.class, id); }
    public void store(long id, int cents) { jdbc.update("UPDATE price SET cents = ? WHERE id = ?", cents, id); }
    public Integer ownCall(long id) { return get(id); }

    @Cacheable("prices") public Integer get(long id) { return stored(id); }
    @Cacheable(value = "prices", unless = "#result > 10") public Integer getIfCheap(long id) { return stored(id); }
    @Cacheable(value = "prices", condition = "#id > 1") public Integer getIfLate(long id) { return stored(id); }
    @CachePut(value = "prices", key = "#id") public Integer put(long id, int cents) { store(id, cents); return cents; }
    @CacheEvict(value = "prices", key = "#id") public void set(long id, int cents) { store(id, cents); }
    @CacheEvict("prices") public void setUnderOtherKey(long id, int cents) { store(id, cents); }
    @CacheEvict(value = "prices", allEntries = true) public void setAndClear(long id, int cents) { store(id, cents); }
    @CacheEvict(value = "prices", key = "#id") public void setAndFail(long id, int cents) { store(id, cents); fail(); }

    @CacheEvict(value = "prices", key = "#id", beforeInvocation = true)
    public void evictFirstAndFail(long id, int cents) { store(id, cents); fail(); }

    @Transactional public void undone(Runnable work) { work.run(); fail(); }
    private void fail() { throw new IllegalStateException(); }
}
