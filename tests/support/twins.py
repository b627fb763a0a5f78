"""Analyzes a small Spring application that is written in a test, and gives the minimal sets that break its rule."""

import json
import re

from invcheck import analyze
from support.cases import minimal_sets

_PACKAGES = {
    "java.time": "Duration Instant",
    "java.util": "Collections List Map Optional UUID",
    "java.util.concurrent": "TimeUnit",
    "java.util.concurrent.locks": "Lock",
    "javax.sql": "DataSource",
    "com.baomidou.dynamic.datasource.annotation": "DS",
    "com.fasterxml.jackson.databind": "ObjectMapper",
    "io.seata.core.context": "RootContext",
    "io.seata.rm.tcc.api": "BusinessActionContext BusinessActionContextParameter LocalTCC TwoPhaseBusinessAction",
    "io.seata.spring.annotation": "GlobalLock GlobalTransactional",
    "net.javacrumbs.shedlock.core": "LockConfiguration LockProvider LockingTaskExecutor SimpleLock",
    "net.javacrumbs.shedlock.spring.annotation": "EnableSchedulerLock SchedulerLock",
    "org.apache.shardingsphere.infra.hint": "HintManager",
    "org.redisson.api": "RAtomicLong RBucket RLock RMap RSet RedissonClient",
    "org.springframework.beans.factory.annotation": "Autowired Qualifier",
    "org.springframework.cache": "Cache CacheManager",
    "org.springframework.cache.annotation": "CacheConfig CacheEvict CachePut Cacheable Caching EnableCaching",
    "org.springframework.cloud.openfeign": "FeignClient",
    "org.springframework.context.annotation": "Bean Configuration",
    "org.springframework.data.redis.cache": "RedisCacheManager",
    "org.springframework.data.redis.core": "RedisTemplate StringRedisTemplate",
    "org.springframework.data.redis.core.script": "DefaultRedisScript",
    "org.springframework.integration.support.locks": "DefaultLockRegistry LockRegistry",
    "org.springframework.jdbc.core": "JdbcTemplate",
    "org.springframework.jdbc.datasource": "LazyConnectionDataSourceProxy",
    "org.springframework.jdbc.datasource.lookup": "AbstractRoutingDataSource",
    "org.springframework.stereotype": "Service",
    "org.springframework.transaction.annotation": "Isolation Transactional",
    "org.springframework.transaction.support": "TransactionSynchronizationManager TransactionTemplate",
    "org.springframework.web.bind.annotation": "GetMapping PostMapping RequestParam RestController",
    "redis.clients.jedis": "Jedis",
    "redis.clients.jedis.params": "SetParams",
}


def report_on(folder, java, schema, rule, kind="absolute", files=(), requests=2, **manifest):
    """`java` holds all the classes, and needs no imports."""
    words = set(re.findall(r"\w+", java))
    imports = (
        f"import {package}.{name};" for package, names in _PACKAGES.items() for name in names.split() if name in words
    )
    defaults = {
        "database": "postgres",
        "services": {"app": {}},
        "invariants": [{"name": "rule", "kind": kind, "rule": rule}],
        "bounds": {"requests": requests, "rows": 1},
    }
    texts = {
        "App.java": f"package demo; {' '.join(imports)}\n{java}",
        "schema.sql": schema,
        "invcheck.json": json.dumps(defaults | manifest),
    }
    for name, text in (texts | dict(files)).items():
        (folder / name).write_text(text)
    return analyze(folder, jobs=1)


def breaking(*arguments, **options):
    """Each set is the names of its methods, joined by "+"."""
    report = report_on(*arguments, **options)
    assert not (questions := [each.message for each in report.verdicts[0].open_questions]), questions
    sets = minimal_sets(report)["rule"]
    return ["+".join(name.rpartition(".")[2] for name in each) for each in sets]
