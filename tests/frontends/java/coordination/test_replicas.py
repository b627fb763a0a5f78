"""A request that adds a pledge and then sums the pledges, wherever that query is routed."""

import pytest

from support.twins import breaking

SCHEMA = """
CREATE TABLE appeal (id BIGINT PRIMARY KEY, pledges BIGINT NOT NULL);
CREATE TABLE pledge (id SERIAL PRIMARY KEY, appeal BIGINT NOT NULL);
"""
RULE = "appeal.pledges = (SELECT COUNT(*) FROM pledge p WHERE p.appeal = appeal.id)"
APP = """
enum Route { PRIMARY, REPLICA }
class Routes { static final ThreadLocal<Route> CURRENT = new ThreadLocal<>(); }
SETUP
@Service class Counts {
    @Autowired QUALIFIER JdbcTemplate jdbc;
    MARK public long of(long id) {
        return jdbc.queryForObject("SELECT COUNT(*) FROM pledge WHERE appeal = ?", Long.class, id);
    }
}
@RestController class Pledges {
    @Autowired JdbcTemplate jdbc; @Autowired Counts counts;
    @PostMapping("/pledge") public void pledge(long id) {
        jdbc.update("INSERT INTO pledge (appeal) VALUES (?)", id);
        long total;
        BEFORE
        try { total = counts.of(id); } finally { Routes.CURRENT.remove(); }
        jdbc.update("UPDATE appeal SET pledges = ? WHERE id = ? AND pledges < ?", total, id, total);
    }
}
"""
ROUTER = (
    "class Router extends AbstractRoutingDataSource { protected Object determineCurrentLookupKey() { return %s; } }"
)
BY_THREAD = ROUTER % "Routes.CURRENT.get()"
BY_FLAG = ROUTER % 'TransactionSynchronizationManager.isCurrentTransactionReadOnly() ? "slave" : "master"'
IN_TURN = ROUTER % 'TransactionSynchronizationManager.isCurrentTransactionReadOnly() ? System.getenv("K") : "master"'
ANONYMOUS = """@Configuration class Sources { @Bean DataSource source() { return new AbstractRoutingDataSource() {
    protected Object determineCurrentLookupKey() { return Routes.CURRENT.get(); } }; } }"""
LAZY = "@Configuration class Sources { @Bean DataSource source() { return new LazyConnectionDataSourceProxy(); } }"
READ_ONLY = "@Transactional(readOnly = true)"
SPLITTING = "spring.shardingsphere.rules.readwrite-splitting.data-sources.main.write-data-source-name=a\n"
DYNAMIC = "spring.shardingsphere.rules.readwrite-splitting.data-sources.main.transactional-read-query-strategy=DYNAMIC"
REPLICATION = "spring.datasource.url=jdbc:mysql:replication://a,b/app"
BEHIND = {
    "thread": {"SETUP": BY_THREAD, "BEFORE": "Routes.CURRENT.set(Route.REPLICA);"},
    "some paths": {"SETUP": BY_THREAD, "BEFORE": "if (id > 5) Routes.CURRENT.set(Route.REPLICA);"},
    "flag": {"SETUP": BY_FLAG + LAZY, "MARK": READ_ONLY},
    "anonymous": {"SETUP": ANONYMOUS, "BEFORE": "Routes.CURRENT.set(Route.REPLICA);"},
    "one of several": {"SETUP": IN_TURN + LAZY, "MARK": READ_ONLY},
    "second template": {"QUALIFIER": '@Qualifier("replicaJdbc")'},
    "annotation": {"MARK": '@DS("slave_1")'},
    "driver": {"MARK": READ_ONLY, "properties": REPLICATION},
    "shardingsphere": {"properties": SPLITTING},
    "shardingsphere in a transaction": {"MARK": READ_ONLY, "properties": SPLITTING + DYNAMIC},
}
CURRENT = {
    "thread": {"SETUP": BY_THREAD, "BEFORE": "Routes.CURRENT.set(Route.PRIMARY);"},
    "flag, read and write": {"SETUP": BY_FLAG + LAZY, "MARK": "@Transactional"},
    "flag, set too late": {"SETUP": BY_FLAG, "MARK": READ_ONLY},
    "annotation": {"MARK": '@DS("master")'},
    "driver": {"properties": REPLICATION},
    "shardingsphere in a transaction": {"MARK": READ_ONLY, "properties": SPLITTING},
    "hint": {"BEFORE": "HintManager.getInstance().setWriteRouteOnly();", "properties": SPLITTING},
}


def sets(folder, parts):
    java = APP
    for hole in ("SETUP", "QUALIFIER", "MARK", "BEFORE"):
        java = java.replace(hole, parts.get(hole, ""))
    files = {"application.properties": parts.get("properties", "")}
    return breaking(folder, java, SCHEMA, RULE, kind="eventual", files=files, requests=1)


@pytest.mark.parametrize("name", BEHIND)
def test_a_replica_may_lack_the_request_s_own_commit(name, tmp_path):
    assert sets(tmp_path, BEHIND[name]) == ["pledge"]


@pytest.mark.parametrize("name", CURRENT)
def test_the_primary_has_it(name, tmp_path):
    assert sets(tmp_path, CURRENT[name]) == []
