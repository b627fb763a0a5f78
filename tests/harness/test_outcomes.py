from harness.outcomes import outcome
from harness.real.runs import End, Statement, all_schedules


def commit(rows, *statements, committed=True):
    return [*(Statement("1", sql, count, error) for sql, count, error in statements), End("1", committed, rows)]


def test_generated_keys_are_compared_up_to_renaming():
    def run(team, referred):
        rows = {"team": [{"id": 1}, {"id": team}], "player": [{"id": 1, "team_id": referred}]}
        return outcome(commit(rows, ("insert into team (id) values (?)", 1, "")), {}, "postgres")

    assert run(1001, 1001) == run(1007, 1007) != run(1001, 1)


def test_a_write_that_changes_nothing_counts_but_one_that_hits_no_row_does_not():
    assert outcome(commit({}, ("UPDATE team SET n = n", 1, "")), {}, "mysql") == ["update team: "]
    assert outcome(commit({}, ("UPDATE team SET n = n", 0, "")), {}, "mysql") == []


def test_a_failed_statement_loses_the_transaction_only_on_postgres():
    log = commit({}, ("select id from team for no key update", -1, ""), ("delete from team", 0, "23503:0"))
    assert outcome(log, {}, "postgres") == []
    assert outcome(log, {}, "mysql") == ["lock team for update: "]


def test_the_schedules_are_every_interleaving():
    orders = []
    for schedule in all_schedules():
        steps, order = {"a": 2, "b": 2}, ""
        while ready := [thread for thread, left in steps.items() if left]:
            order += ready[schedule.pick(len(ready))]
            steps[order[-1]] -= 1
        orders.append(order)
    assert orders == ["aabb", "abab", "abba", "baab", "baba", "bbaa"]
