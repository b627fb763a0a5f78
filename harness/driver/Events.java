package harness;

import java.io.PrintStream;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;

/** The line to the Python side. A message is one line of URL-encoded fields: its kind, its thread, and the rest. */
public class Events {
    private static final Map<String, Semaphore> gates = new ConcurrentHashMap<>();
    private static PrintStream output;

    static void takeStandardOutput() {
        output = System.out;
        System.setOut(System.err);
    }

    static List<String> decode(String line) {
        return Arrays.stream(line.split(" ")).map(field -> URLDecoder.decode(field, StandardCharsets.UTF_8)).toList();
    }

    public static void tell(String kind, Object... fields) {
        StringJoiner line = new StringJoiner(" ").add(kind).add(thread());
        for (Object field : fields) {
            line.add(URLEncoder.encode(String.valueOf(field), StandardCharsets.UTF_8));
        }
        output.println(line);
    }

    /** Tells, and then holds this thread until the Python side releases it. */
    static void pause(String kind, Object... fields) {
        Semaphore gate = gates.computeIfAbsent(thread(), thread -> new Semaphore(0));
        tell(kind, fields);
        gate.acquireUninterruptibly();
    }

    static void release(String thread) {
        gates.get(thread).release();
    }

    private static String thread() {
        return String.valueOf(Thread.currentThread().getId());
    }
}
