package invcheck;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Parameter;
import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;

/** The thread of one request, or of the second delivery of one of its parts, and how far the test lets it run. */
final class Request {
    /** Unwinds a thread that has crashed, or whose test is over. */
    private static final class Stopped extends Error {
        private static final long serialVersionUID = 1;
    }

    private static final ThreadLocal<Request> CURRENT = new InheritableThreadLocal<>();
    private static final int TURN = 100; // Transactions. A request that polls must let the others finish.
    private static final long DEADLOCK_CHECK = 1200; // Milliseconds; PostgreSQL's default deadlock_timeout is 1000.

    final Scenario run;
    final String name;
    final Thread thread = new Thread(this::serve);
    final Map<String, Object> variables = new HashMap<>(); // What the parts so far hand on, by name.
    final Map<String, Deque<Long>> keys = new HashMap<>(); // By table.
    Connections connections; // Those of the current part.
    volatile String session; // The database session on which a statement is running.

    private final List<Method> parts;
    private final Map<String, Object> inputs;
    private final Map<Method, Object[]> delivered = new HashMap<>();
    private final int[] statements; // For each part, how many more it may start.
    private final int[] transactions; // For each part, how many more it may run to their end.
    private Request original; // Set for a second delivery.
    private int part;
    private int furthest; // The parts before this one run unhindered.
    private BooleanSupplier awaited;
    private boolean crashes;
    private boolean crashed;
    private boolean done;

    Request(Scenario run, String name, List<Method> parts, Map<String, Object> inputs) {
        this.run = run;
        this.name = name;
        this.parts = parts;
        this.inputs = inputs;
        statements = new int[parts.size()];
        transactions = new int[parts.size()];
        thread.setName(name);
        thread.setDaemon(true);
    }

    static Request current() {
        return CURRENT.get();
    }

    /** Runs until a local transaction of that method commits or rolls back. */
    void runsTransaction(String method) throws Exception {
        allow(transactions, method, 1);
    }

    /** Starts that many statements, and leaves the transaction open. */
    void runsStatements(String method, int count) throws Exception {
        allow(statements, method, count);
    }

    /** Runs a transaction into a deadlock. PostgreSQL aborts the waiter who looks for one last, so let others look. */
    void losesDeadlock(String method) throws Exception {
        Thread.sleep(DEADLOCK_CHECK);
        runsTransaction(method);
        Thread.sleep(DEADLOCK_CHECK);
        run.settle();
    }

    /** Stops for good where it next passes from one service to another. */
    void crashesAtNextCall() throws Exception {
        synchronized (run) {
            crashes = true;
            run.settle();
        }
    }

    /** A second delivery of a numbered part, with the arguments of the first. */
    Request deliveredAgain(String method) throws Exception {
        List<Method> repeated = parts.stream().filter(each -> each.getName().equals(method)).toList();
        Request again = new Request(run, name + " again", repeated, inputs);
        again.original = this;
        return run.start(again);
    }

    /** The keys that the database gives to its next inserts into a table, one a statement. */
    void getsKeys(String table, long... values) {
        synchronized (run) {
            keys.put(table, new ArrayDeque<>(Arrays.stream(values).boxed().toList()));
        }
    }

    void runsOn() throws Exception {
        synchronized (run) {
            Arrays.fill(transactions, TURN);
            run.settle();
        }
    }

    boolean isOriginal() {
        return original == null;
    }

    boolean isDone() {
        return done;
    }

    /** It has ended, or waits for the test. */
    boolean isHeld() {
        return done || awaited != null && !awaited.getAsBoolean();
    }

    /** In the database, or in Java for a lock that one of the others holds. */
    boolean waitsForLock(List<Request> others) throws SQLException {
        String running = session;
        if (running != null) {
            return run.database.isWaiting(running);
        }
        ThreadInfo info = ManagementFactory.getThreadMXBean().getThreadInfo(thread.getId());
        return info != null && others.stream().anyMatch(other -> other.thread.getName().equals(info.getLockOwnerName()));
    }

    /** Holds the thread before a statement, or before a batch of `count`. */
    void beforeStatement(int count, boolean inOtherService) {
        synchronized (run) {
            await(() -> crashes && inOtherService || mayEnd() || statements[part] > 0);
            if (crashes && inOtherService) {
                run.log(name, "crashes");
                crashed = true;
                throw new Stopped();
            }
            statements[part] = Math.max(0, statements[part] - count);
        }
    }

    /** Holds the thread before a commit or a rollback. */
    void beforeEnd() {
        synchronized (run) {
            await(this::mayEnd);
            transactions[part] = Math.max(0, transactions[part] - 1);
            statements[part] = 0;
        }
    }

    private boolean mayEnd() {
        return part < furthest || transactions[part] > 0;
    }

    private void allow(int[] allowance, String method, int count) throws Exception {
        synchronized (run) {
            if (!parts.isEmpty()) {
                int index = Math.max(0, parts.stream().map(Method::getName).toList().indexOf(method));
                furthest = Math.max(furthest, index);
                allowance[index] += count;
            }
            run.settle();
        }
    }

    private void await(BooleanSupplier condition) {
        awaited = () -> crashed || run.closed || condition.getAsBoolean();
        run.notifyAll();
        try {
            while (!awaited.getAsBoolean()) {
                run.wait();
            }
        } catch (InterruptedException interrupted) {
            crashed = true;
        }
        awaited = null;
        if (crashed || run.closed) {
            throw new Stopped();
        }
    }

    private void serve() {
        CURRENT.set(this);
        try {
            while (part < parts.size() && runPart(parts.get(part))) {
                part++;
            }
        } catch (Stopped expected) {
            // Closing its connections has rolled back what was open.
        } catch (Exception | Error unexpected) {
            run.fail(unexpected);
        } finally {
            synchronized (run) {
                done = true;
                run.notifyAll();
            }
        }
    }

    /** Returns whether the request goes on. */
    private boolean runPart(Method method) throws Exception {
        try (Connections opened = new Connections(this)) {
            connections = opened;
            Components components = new Components(run.implementations, method.getDeclaringClass());
            Object[] arguments = isOriginal() ? arguments(method, components) : sameArguments(method);
            synchronized (run) {
                delivered.put(method, arguments);
                run.notifyAll();
            }
            Object target = Modifier.isStatic(method.getModifiers()) ? null : components.get(method.getDeclaringClass());
            boolean returned = invoke(method, target, arguments);
            return opened.endAll(returned) && returned && !crashed;
        }
    }

    private boolean invoke(Method method, Object target, Object[] arguments) throws IllegalAccessException {
        try {
            method.setAccessible(true);
            method.invoke(target, arguments);
            return true;
        } catch (InvocationTargetException thrown) {
            if (thrown.getCause() instanceof Stopped || thrown.getCause() instanceof LinkageError) {
                throw (Error) thrown.getCause();
            }
            run.log(name, "throws " + thrown.getCause());
            return false;
        }
    }

    /** A whole method takes its inputs by position. Numbered parts take theirs, and each other's variables, by name. */
    private Object[] arguments(Method method, Components components) throws Exception {
        List<Object> given = new ArrayList<>(inputs.values());
        Parameter[] parameters = method.getParameters();
        Object[] arguments = new Object[parameters.length];
        for (int index = 0; index < parameters.length; index++) {
            Parameter parameter = parameters[index];
            String called = parameter.getName();
            if (variables.containsKey(called)) {
                arguments[index] = Values.handOn(variables.get(called), parameter.getType());
            } else if (parts.size() == 1 ? given.size() == parameters.length : inputs.containsKey(called)) {
                Object input = parts.size() == 1 ? given.get(index) : inputs.get(called);
                arguments[index] = input == null
                        ? components.get(parameter.getType())
                        : Values.convert(input, parameter.getParameterizedType());
            } else {
                throw new IllegalArgumentException("the inputs " + inputs.keySet() + " do not fit " + method);
            }
            variables.put(called, arguments[index]);
        }
        return arguments;
    }

    private Object[] sameArguments(Method method) {
        synchronized (run) {
            await(() -> original.done || original.delivered.containsKey(method));
            if (!original.delivered.containsKey(method)) {
                throw new Stopped();
            }
            return original.delivered.get(method);
        }
    }
}
