package invcheck;

import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Assertions;
import org.junit.jupiter.api.Assumptions;

/**
 * Runs an application's requests in a forced order, and checks an invariant. Written by invcheck.
 *
 * <p>Each request has a thread, which stops before every statement and commit until the test lets it go on. The test
 * never insists: a request that waits for a lock, or has ended, is left as it is. So any outcome is a run that could
 * really happen, whatever has become of the code. This object's monitor guards all that the threads share.
 */
public final class Scenario implements AutoCloseable {
    enum Dialect { GENERIC, POSTGRES, MYSQL }

    record Service(String name, int isolation) {}

    private static final Duration PATIENCE = Duration.ofSeconds(60);

    final Dialect dialect;
    final Database database;
    final Map<String, String> implementations = new HashMap<>();
    final Map<String, Service> owners = new HashMap<>(); // By table.
    boolean autocommit;
    boolean closed;

    private final Application application = new Application();
    private final List<Request> requests = new ArrayList<>();
    private final StringBuilder history = new StringBuilder();
    private String invariant;
    private String breaches;
    private String[] afterCommit; // Null for an eventual invariant.
    private Throwable problem;

    Scenario(Dialect dialect) throws SQLException {
        this.dialect = dialect;
        database = new Database(dialect);
    }

    /** Skips the test unless it runs on a real server. */
    void needsServer(String reason) {
        Assumptions.assumeTrue(database.isServer(), reason + ": set INVCHECK_JDBC_URL or -Dinvcheck.jdbc.url");
    }

    /** Connections start with auto-commit on. */
    void autocommit() {
        autocommit = true;
    }

    void service(String name, int isolation, String... tables) {
        for (String table : tables) {
            owners.put(table, new Service(name, isolation));
        }
    }

    /** Names the class to build where the application asks for an interface or an abstract class. */
    void implement(String type, String implementation) {
        implementations.put(type, implementation);
    }

    void given(String script) throws SQLException {
        database.setUp(script);
    }

    /** After every commit the query must find no row. The statements then save what PREVIOUS reads. */
    void always(String name, String query, String... statements) {
        eventually(name, query);
        afterCommit = statements;
    }

    /** Once every request has finished, the query must find no row. */
    void eventually(String name, String query) {
        invariant = name;
        breaches = query;
    }

    /** A request, held before its first statement. The inputs are pairs of a name and a value. */
    Request request(String source, String type, String method, Object... inputs) throws Exception {
        String name = "request " + (requests.stream().filter(Request::isOriginal).count() + 1);
        return start(new Request(this, name, application.parts(source, type, method), fields(inputs)));
    }

    /** An object or a map, from pairs of a name and a value. */
    static Map<String, Object> fields(Object... pairs) {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (int index = 0; index < pairs.length; index += 2) {
            fields.put((String) pairs[index], pairs[index + 1]);
        }
        return fields;
    }

    /** An array or a collection. */
    static List<Object> list(Object... elements) {
        return Arrays.asList(elements);
    }

    /** Lets every request run to its end, and fails if the invariant was broken. */
    synchronized void finish() throws Exception {
        Instant deadline = Instant.now().plus(PATIENCE);
        while (!requests.stream().allMatch(Request::isDone)) {
            for (Request request : requests) {
                request.runsOn();
            }
            pause(deadline);
        }
        if (afterCommit == null) {
            check("once every request has finished");
        }
    }

    @Override
    public void close() throws SQLException, InterruptedException {
        synchronized (this) {
            closed = true;
            notifyAll();
        }
        try (database; application) {
            for (Request request : requests) {
                request.thread.join(PATIENCE.toMillis());
            }
        }
    }

    /** Called from recompiled numbered parts, wherever they assign a variable that a later part may take. */
    public static <T> T keep(T result, String variable, Object value) {
        Request.current().variables.put(variable, value);
        return result;
    }

    synchronized Request start(Request request) throws Exception {
        requests.add(request);
        request.thread.start();
        settle();
        return request;
    }

    /** Returns once no request can move. */
    synchronized void settle() throws Exception {
        Instant deadline = Instant.now().plus(PATIENCE);
        notifyAll();
        int stillPolls = 0; // A database may go on reporting a wait for a moment after it is over.
        while (!requests.stream().allMatch(Request::isHeld) && stillPolls < 5) {
            pause(deadline);
            stillPolls = isStill() ? stillPolls + 1 : 0;
        }
        if (problem instanceof Error error) {
            throw error;
        } else if (problem != null) {
            throw new IllegalStateException("The test cannot run the application: " + problem + history, problem);
        }
    }

    /** Called with the monitor held since before the commit, so that no other commit comes in between. */
    void committed() {
        if (afterCommit != null && problem == null) {
            try {
                check("after the last commit");
                for (String statement : afterCommit) {
                    database.setUp(statement);
                }
            } catch (AssertionError | SQLException failure) {
                fail(failure);
            }
        }
    }

    /** Ends the test, out of reach of the application's catch blocks. */
    synchronized void fail(Throwable cause) {
        if (problem == null) {
            problem = cause;
        }
    }

    synchronized void log(String who, String what) {
        history.append("\n  ").append(who).append(": ").append(what.strip().replaceAll("\\s+", " "));
    }

    private boolean isStill() throws SQLException {
        for (Request request : requests) {
            if (!request.isHeld() && !request.waitsForLock(requests)) {
                return false;
            }
        }
        return true;
    }

    private void check(String when) throws SQLException {
        List<String> rows = database.query(breaches);
        if (!rows.isEmpty()) {
            Assertions.fail("Invariant " + invariant + " is broken " + when + ": " + String.join("; ", rows) + history);
        }
    }

    private void pause(Instant deadline) throws InterruptedException {
        if (Instant.now().isAfter(deadline)) {
            throw new IllegalStateException("A request still runs after " + PATIENCE.toSeconds() + " s." + history);
        }
        wait(10);
    }
}
