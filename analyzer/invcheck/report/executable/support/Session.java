package invcheck;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;

/** One real connection of a request, and the local transaction that is open on it. */
final class Session {
    interface Work {
        Object run() throws SQLException;
    }

    // The SQLSTATEs of bad data, broken constraints, lost transactions and locks. Others mean that the test is amiss.
    private static final String APPLICATION_ERRORS = "(21|22|23|25|40|55)...|HYT00|90131";
    private static final int MYSQL_CHECK_FAILED = 3819;

    final Connection real;
    private final String id;
    private final Request request;
    private final Scenario run;
    private Scenario.Service service; // That of the latest statement.
    private boolean open;
    private boolean lost; // A statement has failed, and PostgreSQL refuses the rest of the transaction.

    Session(Request request) throws SQLException {
        this.request = request;
        run = request.run;
        real = run.database.connect();
        id = run.database.idOf(real);
        real.setAutoCommit(false);
    }

    /** Runs a statement, or a batch of them, once the test allows it. */
    Object execute(List<String> texts, Integer isolation, boolean autocommit, Work work) throws SQLException {
        if (texts.isEmpty()) {
            return work.run();
        }
        String table = SqlText.firstTable(texts.get(0), run.owners.keySet());
        Scenario.Service next = table == null ? service : run.owners.get(table);
        boolean cut = service != null && !service.equals(next);
        if (cut) {
            end(true);
        }
        request.beforeStatement(texts.size(), cut);
        service = next;
        if (!open && (isolation != null || service != null)) {
            real.setTransactionIsolation(isolation != null ? isolation : service.isolation());
        }
        open = true;
        texts.forEach(text -> run.log(request.name, text));
        try {
            return send(work, SqlText.isInsert(texts.get(0)) ? table : null, texts.size());
        } finally {
            if (autocommit) {
                end(true);
            }
        }
    }

    void end(boolean commit) throws SQLException {
        if (!open) {
            return;
        }
        synchronized (run) {
            request.beforeEnd();
            boolean commits = commit && !lost;
            open = lost = false;
            run.log(request.name, commits ? "COMMIT" : "ROLLBACK");
            if (commits) {
                real.commit();
                run.committed();
            } else {
                real.rollback();
            }
        }
    }

    /** A statement that this database cannot run must not pass for a request that was rightly refused. */
    Object attempt(Work work) throws SQLException {
        try {
            return work.run();
        } catch (SQLException failure) {
            String state = String.valueOf(failure.getSQLState());
            if (!state.matches(APPLICATION_ERRORS) && failure.getErrorCode() != MYSQL_CHECK_FAILED) {
                run.fail(failure);
            }
            throw failure;
        }
    }

    void close() throws SQLException {
        try (real) {
            real.rollback();
        }
    }

    private Object send(Work work, String insertedInto, int count) throws SQLException {
        if (lost) {
            throw new SQLException("The current transaction is aborted", "25P02");
        }
        if (insertedInto != null) {
            synchronized (run) {
                Deque<Long> keys = request.keys.getOrDefault(insertedInto, new ArrayDeque<>());
                run.database.nextKey(real, count == 1 ? keys.peek() : null);
                for (int used = 0; used < count; used++) {
                    keys.poll();
                }
            }
        }
        try {
            request.session = id;
            return attempt(work);
        } catch (SQLException failure) {
            request.session = null;
            run.log(request.name, "which fails with SQLSTATE " + failure.getSQLState());
            if (run.dialect == Scenario.Dialect.POSTGRES) {
                real.rollback();
                lost = true;
            } else if (String.valueOf(failure.getSQLState()).startsWith("40")) {
                end(false);
            }
            throw failure;
        } finally {
            request.session = null;
        }
    }
}
