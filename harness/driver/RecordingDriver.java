package harness;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.DriverPropertyInfo;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.logging.Logger;

/**
 * A JDBC driver that reports each statement, commit and rollback, and passes it on to the real driver.
 *
 * It sits below the pool, so it also sees what the pool does: the rollback of a connection that comes back dirty, and
 * the commit that switching auto-commit on implies. A thread pauses before each step, so that a schedule can be forced,
 * and after each commit, so that the rows can be read.
 */
public class RecordingDriver implements java.sql.Driver {
    private static final AtomicInteger connections = new AtomicInteger();

    @Override
    public Connection connect(String url, Properties properties) throws SQLException {
        return proxy(Connection.class, new Recorder(DriverManager.getDriver(url).connect(url, properties)));
    }

    private static class Recorder implements InvocationHandler {
        private final int number = connections.incrementAndGet();
        private final Connection connection;
        private boolean open; // A statement has run since the last commit or rollback.

        Recorder(Connection connection) {
            this.connection = connection;
        }

        @Override
        public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
            String name = method.getName();
            boolean commits = name.equals("commit") || name.equals("setAutoCommit") && (boolean) arguments[0];
            boolean rollsBack = name.equals("rollback") && arguments == null || name.equals("close");
            if (open && (commits || rollsBack)) {
                return end(commits, method, arguments);
            }
            Object result = call(connection, method, arguments);
            if (result instanceof Statement statement) {
                String prepared = sqlIn(arguments, "");
                return proxy(method.getReturnType(), (self, called, given) -> called.getName().startsWith("execute")
                    ? execute(statement, sqlIn(given, prepared), called, given)
                    : call(statement, called, given));
            }
            return result;
        }

        private Object end(boolean commits, Method method, Object[] arguments) throws Throwable {
            Events.pause("next");
            open = false;
            String outcome = "rollback";
            try {
                Object result = call(connection, method, arguments);
                outcome = commits ? "commit" : "rollback";
                return result;
            } finally {
                Events.pause(outcome, number);
            }
        }

        private Object execute(Statement statement, String sql, Method method, Object[] arguments) throws Throwable {
            Events.pause("next");
            open = !connection.getAutoCommit();
            String outcome = "rollback";
            try {
                Object result = call(statement, method, arguments);
                Events.tell("statement", number, sql, count(statement, result), "");
                outcome = "commit";
                return result;
            } catch (SQLException error) {
                Events.tell("statement", number, sql, 0, error.getSQLState() + ":" + error.getErrorCode());
                throw error;
            } finally {
                if (!open) {
                    Events.pause(outcome, number);
                }
            }
        }
    }

    /** The rows that a statement affected, or -1 if it returned rows. */
    private static long count(Statement statement, Object result) throws SQLException {
        if (result instanceof Number count) {
            return count.longValue();
        }
        if (result instanceof int[] counts) {
            return Arrays.stream(counts).sum();
        }
        return Boolean.FALSE.equals(result) ? statement.getUpdateCount() : -1;
    }

    private static String sqlIn(Object[] arguments, String otherwise) {
        return arguments != null && arguments[0] instanceof String sql ? sql : otherwise;
    }

    private static <T> T proxy(Class<T> type, InvocationHandler handler) {
        return type.cast(Proxy.newProxyInstance(RecordingDriver.class.getClassLoader(), new Class<?>[] {type}, handler));
    }

    private static Object call(Object target, Method method, Object[] arguments) throws Throwable {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
    }

    @Override public boolean acceptsURL(String url) { return true; }
    @Override public DriverPropertyInfo[] getPropertyInfo(String url, Properties given) { return new DriverPropertyInfo[0]; }
    @Override public int getMajorVersion() { return 1; }
    @Override public int getMinorVersion() { return 0; }
    @Override public boolean jdbcCompliant() { return false; }
    @Override public Logger getParentLogger() { return Logger.getGlobal(); }
}
