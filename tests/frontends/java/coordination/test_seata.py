"""An order that takes stock in one local transaction, and may then fail."""

import pytest

from support.twins import breaking

SCHEMA = """
CREATE TABLE stock (id BIGINT PRIMARY KEY, total INT NOT NULL, free INT NOT NULL);
CREATE TABLE held (id BIGINT AUTO_INCREMENT PRIMARY KEY, stock BIGINT NOT NULL);
CREATE TABLE sale (id BIGINT AUTO_INCREMENT PRIMARY KEY, stock BIGINT NOT NULL);
"""
RULE = "stock.total = stock.free + (SELECT COUNT(*) FROM sale s WHERE s.stock = stock.id)"
APP = """
@Service class Stock {
    @Autowired JdbcTemplate jdbc;
    TRY @Transactional public void take(@BusinessActionContextParameter(paramName = "id") long id) {
        if (jdbc.update("UPDATE stock SET free = free - 1 WHERE id = ? AND free > 0", id) == 0)
            throw new IllegalStateException();
    }
    public boolean confirm(BusinessActionContext context) { return true; }
    public boolean cancel(BusinessActionContext context) {
        jdbc.update("UPDATE stock SET free = free + 1 WHERE id = ?", context.getActionContext("id"));
        return true;
    }
}
@RestController class Orders {
    @Autowired JdbcTemplate jdbc; @Autowired Stock stock;
    GLOBAL @PostMapping("/order") public void order(long id, boolean approved) {
        WORK
        if (!approved) throw new IllegalArgumentException();
        SALE
    }
}
"""
SALE = 'jdbc.update("INSERT INTO sale (stock) VALUES (?)", id);'
TCC = '@TwoPhaseBusinessAction(name = "take", commitMethod = "confirm", rollbackMethod = "cancel", useTCCFence = %s)'


def sets(folder, requests=1, faults=(), **parts):
    java = APP
    for hole, text in (
        {"TRY": "", "GLOBAL": "@GlobalTransactional", "WORK": "stock.take(id);", "SALE": SALE} | parts
    ).items():
        java = java.replace(hole, text)
    return breaking(folder, java, SCHEMA, RULE, "eventual", requests=requests, database="mysql", faults=faults)


def test_a_committed_branch_is_undone(tmp_path):
    assert sets(tmp_path, GLOBAL="") == ["order"]
    assert sets(tmp_path, requests=2) == []


@pytest.mark.parametrize(
    "work",
    [
        "stock.take(id);" + SALE,
        'jdbc.update("DELETE FROM sale WHERE stock = ?", id);'
        'jdbc.update("UPDATE stock SET free = total WHERE id = ?", id);',
        'stock.take(id); stock.take(id); jdbc.update("UPDATE stock SET free = free + 2 WHERE id = ?", id);',
    ],
)
def test_every_kind_of_write_is_undone(work, tmp_path):
    unbalanced = work + 'if (!approved) jdbc.update("UPDATE stock SET total = 9 WHERE id = ?", id);'
    assert sets(tmp_path, WORK=unbalanced, SALE="") == []
    assert sets(tmp_path, WORK=unbalanced, SALE="", GLOBAL="") == ["order"]


def test_an_exception_can_be_spared(tmp_path):
    assert sets(tmp_path, GLOBAL="@GlobalTransactional(noRollbackFor = IllegalArgumentException.class)") == ["order"]


def test_a_cancel_runs_even_if_its_try_failed_unless_it_is_fenced(tmp_path):
    assert sets(tmp_path, TRY=TCC % "false") == ["order"]
    assert sets(tmp_path, TRY=TCC % "true", faults=["duplicate"]) == []


RESERVATIONS = """
@Service class Holds {
    @Autowired JdbcTemplate jdbc;
    @TwoPhaseBusinessAction(name = "hold") @Transactional public void hold(BusinessActionContext context) {
        jdbc.update("INSERT INTO hold VALUES (?, 'TRIED')", context.getXid());
    }
    public boolean commit(BusinessActionContext context) {
        return jdbc.update("UPDATE hold SET state = 'DONE' WHERE xid = ?", context.getXid()) == 1;
    }
    public boolean rollback(BusinessActionContext context) { jdbc.update("%s", context.getXid()); return true; }
}
@RestController class HoldController {
    @Autowired Holds holds;
    @PostMapping("/holds") public void hold() { holds.hold(null); }
}
@FeignClient(name = "app") interface HoldClient { @PostMapping("/holds") void hold(); }
@RestController class Trips {
    @Autowired HoldClient client;
    @GlobalTransactional @PostMapping("/trips") public void book() { client.hold(); }
}
"""


@pytest.mark.parametrize(
    ("cancel", "expected"),
    [
        ("UPDATE hold SET state = 'DONE' WHERE xid = ?", ["book"]),
        ("INSERT INTO hold VALUES (?, 'DONE') ON CONFLICT (xid) DO UPDATE SET state = 'DONE'", []),
    ],
)
def test_a_late_try_can_come_after_its_cancel(cancel, expected, tmp_path):
    schema = "CREATE TABLE hold (xid VARCHAR(99) PRIMARY KEY, state VARCHAR(9) NOT NULL);"
    options = {"requests": 1, "faults": ["timeout"], "functionalities": {"Trips.book": {}}}
    assert breaking(tmp_path, RESERVATIONS % cancel, schema, "hold.state = 'DONE'", "eventual", **options) == expected
