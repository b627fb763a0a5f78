"""Spring's caches, between a price and the sales that are made at it."""

import pytest

from support.twins import breaking

SCHEMA = """
CREATE TABLE item (id BIGINT PRIMARY KEY, price INT NOT NULL);
CREATE TABLE sale (id SERIAL PRIMARY KEY, item BIGINT NOT NULL, price INT NOT NULL);
"""
RULE = "WHERE sale.item = item.id THEN sale.price = item.price"
APP = """
@Configuration @EnableCaching class Setup { CONFIG }
record Item(long id, int price) {}
@Service @CacheConfig(cacheNames = "items") class Items {
    @Autowired JdbcTemplate jdbc; @Autowired CacheManager caches;
    @Cacheable(key = "'item:' + #id", unless = "#result == null") public Optional<Item> find(long id) {
        return Optional.of(new Item(id, jdbc.queryForObject("SELECT price FROM item WHERE id = ?", Integer.class, id)));
    }
    CHANGED
}
@RestController class Shop {
    @Autowired JdbcTemplate jdbc; @Autowired Items items;
    @Transactional @PostMapping("/change") public void change(long id, int price) {
        if (jdbc.update("UPDATE item SET price = ? WHERE id = ?", price, id) == 0) return;
        jdbc.update("UPDATE sale SET price = ? WHERE item = ?", price, id);
        items.changed(new Item(id, price));
    }
    @Transactional @PostMapping("/sell") public void sell(long id) {
        jdbc.queryForObject("SELECT id FROM item WHERE id = ? FOR UPDATE", Long.class, id);
        jdbc.update("INSERT INTO sale (item, price) VALUES (?, ?)", id, items.find(id).get().price());
    }
}
"""
EVICT = "@CacheEvict(key = \"'item:' + #item.id\") public void changed(Item item) {}"
FRESH = {
    "evict": EVICT,
    "all entries": "@CacheEvict(allEntries = true) public void changed(Item item) {}",
    "put": "@Caching(put = @CachePut(key = \"'item:' + #result.id()\")) public Item changed(Item to) { return to; }",
    "by hand": 'public void changed(Item item) { caches.getCache("items").evict("item:" + item.id()); }',
}
STALE = {
    "no eviction": "public void changed(Item item) {}",
    "another key": '@CacheEvict(key = "#p0.id") public void changed(Item item) {}',
    "another cache": EVICT.replace("key =", 'value = "other", key ='),
    "a condition": EVICT.replace("key =", 'condition = "#item.price gt 0", key ='),
    "a generator": '@CacheEvict(keyGenerator = "keys") public void changed(Item item) {}',
    "from inside": EVICT.replace("changed", "forget") + "public void changed(Item item) { forget(item); }",
}


def sets(folder, changed, config="", store="redis"):
    java = APP.replace("CHANGED", changed).replace("CONFIG", config)
    return breaking(folder, java, SCHEMA, RULE, files={"application.properties": f"spring.cache.type={store}"})


@pytest.mark.parametrize("name", FRESH)
def test_a_cache_that_is_kept_up_to_date_under_the_lock(name, tmp_path):
    assert sets(tmp_path, FRESH[name]) == []


@pytest.mark.parametrize("name", STALE)
def test_an_entry_from_before_the_run_goes_stale(name, tmp_path):
    assert sets(tmp_path, STALE[name]) == ["change+sell"]


def test_an_eviction_after_the_commit_leaves_a_window(tmp_path):
    manager = "@Bean CacheManager caches() { return RedisCacheManager.builder().transactionAware().build(); }"
    assert sets(tmp_path, EVICT, manager) == ["change+sell"]


def test_an_eviction_does_not_reach_the_memory_of_another_instance(tmp_path):
    assert sets(tmp_path, EVICT, store="caffeine") == ["change+sell"]


def test_a_cache_that_is_switched_off_is_never_stale(tmp_path):
    assert sets(tmp_path, STALE["no eviction"], store="none") == []
