package invcheck;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.Driver;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import javax.sql.DataSource;

/** The connections that the application sees while one method runs. They commit where the decomposition cuts. */
final class Connections implements AutoCloseable {
    /** For fields and parameters. Like every wrapped connection, it acts for whichever request uses it. */
    static final Connection SHARED = connection();
    static final DataSource SOURCE = proxy(DataSource.class, (self, method, arguments) ->
            method.getName().equals("getConnection") ? Request.current().connections.borrow() : nothing(method));

    static { // DriverManager asks its drivers in order. This one comes first, and answers only to requests.
        Driver interceptor = proxy(Driver.class, (self, method, arguments) -> switch (method.getName()) {
            case "acceptsURL" -> Request.current() != null;
            case "connect" -> Request.current() == null ? null : Request.current().connections.borrow();
            default -> nothing(method);
        });
        try {
            List<Driver> others = Collections.list(DriverManager.getDrivers());
            DriverManager.registerDriver(interceptor);
            for (Driver other : others) {
                DriverManager.deregisterDriver(other);
                DriverManager.registerDriver(other);
            }
        } catch (SQLException refused) {
            throw new IllegalStateException(refused);
        }
    }

    private final Request request;
    private final Scenario run;
    private final List<Session> sessions = new ArrayList<>();
    private final Map<Object, Handle> handles = new IdentityHashMap<>();

    Connections(Request request) {
        this.request = request;
        run = request.run;
    }

    /** Returns whether all went well: a serializable transaction may fail even here. */
    boolean endAll(boolean commit) {
        try {
            for (Session session : sessions) {
                session.end(commit);
            }
            return true;
        } catch (SQLException refused) {
            run.log(request.name, "throws " + refused);
            return false;
        }
    }

    @Override
    public void close() throws SQLException {
        for (Session session : sessions) {
            session.close();
        }
    }

    static <T> T proxy(Class<T> type, InvocationHandler handler) {
        ClassLoader loader = type.getModule().isNamed() ? Connections.class.getClassLoader() : type.getClassLoader();
        return type.cast(Proxy.newProxyInstance(loader, new Class<?>[] {type}, (self, method, arguments) -> {
            if (method.getDeclaringClass() != Object.class) {
                return handler.invoke(self, method, arguments == null ? new Object[0] : arguments);
            }
            return method.getName().equals("equals") ? self == arguments[0] : method.invoke(handler);
        }));
    }

    static Object nothing(Method method) {
        return Values.zero(method.getReturnType());
    }

    private static Connection connection() {
        return proxy(Connection.class, (self, method, arguments) ->
                Request.current().connections.handle(self).call((Connection) self, method, arguments));
    }

    private static Object forward(Object target, Method method, Object[] arguments) throws SQLException {
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException thrown) {
            if (thrown.getCause() instanceof RuntimeException unchecked) {
                throw unchecked;
            }
            throw thrown.getCause() instanceof SQLException failure ? failure : new SQLException(thrown.getCause());
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    private Handle handle(Object connection) throws SQLException {
        if (!handles.containsKey(connection)) {
            handles.put(connection, new Handle(session(0), false));
        }
        return handles.get(connection);
    }

    /** Code that leaves transactions alone is one local transaction, however many connections it opens. */
    private Connection borrow() throws SQLException {
        int number = 0;
        while (isTaken(session(number))) {
            number++;
        }
        Connection connection = connection();
        handles.put(connection, new Handle(session(number), true));
        return connection;
    }

    private boolean isTaken(Session session) {
        return handles.values().stream().anyMatch(each ->
                each.session == session && !each.closed && (each.manual || each.borrowed && run.autocommit));
    }

    private Session session(int number) throws SQLException {
        if (number == sessions.size()) {
            sessions.add(new Session(request));
        }
        return sessions.get(number);
    }

    /** What one wrapped connection has been told. */
    private final class Handle {
        final Session session;
        final boolean borrowed;
        boolean autocommit = run.autocommit;
        boolean manual; // The code has taken charge with setAutoCommit(false).
        boolean closed;
        Integer isolation;

        Handle(Session session, boolean borrowed) {
            this.session = session;
            this.borrowed = borrowed;
        }

        Object call(Connection self, Method method, Object[] arguments) throws SQLException {
            switch (method.getName() + "/" + arguments.length) {
                case "commit/0", "rollback/0" -> {
                    if (autocommit && run.dialect != Scenario.Dialect.GENERIC) {
                        throw new SQLException("Cannot " + method.getName() + " while auto-commit is on", "25P01");
                    }
                    session.end(method.getName().equals("commit"));
                }
                case "setAutoCommit/1" -> {
                    manual = !(Boolean) arguments[0];
                    if (!manual && !autocommit) {
                        session.end(true);
                    }
                    autocommit = !manual;
                }
                case "close/0" -> {
                    if (borrowed && manual && !closed) {
                        session.end(false);
                    }
                    closed = borrowed;
                }
                case "setTransactionIsolation/1" -> isolation = (Integer) arguments[0];
                case "setReadOnly/1", "setSchema/1", "setCatalog/1" -> { } // The last two would leave the scratch schema.
                case "getAutoCommit/0" -> {
                    return autocommit;
                }
                case "isClosed/0" -> {
                    return closed;
                }
                default -> {
                    return Statement.class.isAssignableFrom(method.getReturnType())
                            ? statement(self, method, arguments)
                            : forward(session.real, method, arguments);
                }
            }
            return null;
        }

        private Object statement(Connection self, Method factory, Object[] options) throws SQLException {
            String prepared = confine(options);
            Object real = session.attempt(() -> forward(session.real, factory, options));
            List<String> batch = new ArrayList<>();
            return proxy(factory.getReturnType(), (proxy, method, arguments) -> {
                String name = method.getName();
                if (name.startsWith("execute") || name.equals("addBatch")) {
                    String sql = arguments.length > 0 ? confine(arguments) : prepared;
                    if (name.equals("addBatch")) {
                        batch.add(sql);
                    } else {
                        List<String> texts = name.endsWith("Batch") ? List.copyOf(batch) : List.of(sql);
                        batch.clear();
                        return session.execute(texts, isolation, autocommit, () -> forward(real, method, arguments));
                    }
                } else if (name.equals("clearBatch")) {
                    batch.clear();
                } else if (name.equals("getConnection")) {
                    return self;
                } else if (name.equals("setFetchSize")) {
                    return null; // A result set must stay readable after a cut has committed.
                } else if (name.equals("setObject") && arguments[1] instanceof UUID uuid) {
                    ((PreparedStatement) real).setString((Integer) arguments[0], uuid.toString());
                    return null; // The scratch tables hold UUIDs as text.
                }
                return forward(real, method, arguments);
            });
        }

        /** Adapts the SQL among the arguments to the scratch schema, and returns it as it was. */
        private String confine(Object[] arguments) {
            if (arguments.length > 0 && arguments[0] instanceof String sql) {
                arguments[0] = run.database.adapt(SqlText.unqualified(sql, run.owners.keySet()));
                return sql;
            }
            return null;
        }
    }
}
