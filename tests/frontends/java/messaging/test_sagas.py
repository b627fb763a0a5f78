import pytest

from support.services import breaks

PARTICIPANT = """record Reply(long id, String step, boolean ok) {{}}
    @Component class Worker {{ DB @Autowired KafkaTemplate<Long, Reply> kafka;
    @KafkaListener(topics = "{0}") void on(Long id) {{
        boolean ok = db.update("UPDATE {0} SET n = n - 1 WHERE id = 1 AND n > 0") == 1;
        kafka.send("replies", id, new Reply(id, "{0}", ok)); }} }}"""
ORCHESTRATOR = """record Reply(long id, String step, boolean ok) {}
    @RestController class Saga { DB @Autowired KafkaTemplate<Long, Long> kafka;
    @PostMapping void start() {
        long id = db.queryForObject("INSERT INTO trip (state) VALUES ('OPEN') RETURNING id", Long.class);
        kafka.send("seat", id, id); }
    @KafkaListener(topics = "replies") void on(Reply reply) {
        if (!reply.ok()) { if (FAILS) end(reply, "FAILED"); return; }
        switch (reply.step()) {
            case "seat" -> kafka.send("room", reply.id(), reply.id());
            case "room" -> kafka.send("car", reply.id(), reply.id());
            default -> end(reply, "DONE"); } }
    void end(Reply reply, String state) { db.update("UPDATE trip SET state = ? WHERE id = ?", state, reply.id()); } }"""


@pytest.mark.parametrize(("fails", "broken"), [("true", False), ('!reply.step().equals("car")', True)])
def test_an_orchestrator_is_followed_through_all_its_steps(tmp_path, fails, broken):
    services = {
        name: (PARTICIPANT.format(name), f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT NOT NULL);")
        for name in ("seat", "room", "car")
    }
    saga = ORCHESTRATOR.replace("FAILS", fails), "CREATE TABLE trip (id SERIAL PRIMARY KEY, state VARCHAR(9));"
    found = breaks(tmp_path, services | {"saga": saga}, "trip.state <> 'OPEN'", bounds={"requests": 1})
    assert found == [("Saga.start", "sequential")] * broken
