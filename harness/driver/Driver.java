package harness;

import java.io.BufferedReader;
import java.io.Closeable;
import java.io.InputStreamReader;
import java.io.StringWriter;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/**
 * Compiles and starts one Spring Boot application after another, as told on standard input.
 *
 * Each gets its own class loader, while the libraries and the compiler stay loaded and warm. Spring is called by
 * reflection, so that one build of this class serves every version.
 */
public class Driver {
    private final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    private final StandardJavaFileManager files = compiler.getStandardFileManager(null, null, StandardCharsets.UTF_8);
    private volatile Closeable context;

    public static void main(String[] arguments) throws Exception {
        Events.takeStandardOutput();
        Driver driver = new Driver();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            List<String> command = Events.decode(line);
            if (command.get(0).equals("go")) {
                Events.release(command.get(1));
            } else {
                // An application may run statements as it starts, so this thread must stay free to release them.
                new Thread(() -> driver.answer(command)).start();
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private void answer(List<String> command) {
        try {
            Events.tell("done", switch (command.get(0)) {
                case "start" -> start(Path.of(command.get(1)), command.get(2), command.subList(3, command.size()));
                case "property" -> property(command.get(1));
                case "stop" -> stop();
                default -> throw new IllegalArgumentException("unknown command " + command.get(0));
            });
        } catch (Throwable thrown) {
            StringBuilder causes = new StringBuilder();
            for (Throwable each = thrown; each != null; each = each.getCause()) {
                causes.append(each).append('\n');
            }
            Events.tell("failed", causes.toString());
        }
    }

    /** The folder has the sources and the resources, and receives the classes. */
    private String start(Path folder, String mainClass, List<String> arguments) throws Exception {
        compile(folder);
        ClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()}, Driver.class.getClassLoader());
        Thread.currentThread().setContextClassLoader(loader);
        context = (Closeable) Class.forName("org.springframework.boot.SpringApplication")
            .getMethod("run", Class.class, String[].class)
            .invoke(null, loader.loadClass(mainClass), arguments.toArray(String[]::new));
        return "";
    }

    private void compile(Path folder) throws Exception {
        List<Path> sources;
        try (Stream<Path> all = Files.walk(folder)) {
            sources = all.filter(path -> path.toString().endsWith(".java")).toList();
        }
        StringWriter messages = new StringWriter();
        List<String> options = List.of("-parameters", "-nowarn", "-d", folder.toString());
        if (!compiler.getTask(messages, files, null, options, null, files.getJavaFileObjectsFromPaths(sources)).call()) {
            throw new IllegalArgumentException(messages.toString());
        }
    }

    private String property(String name) throws Exception {
        Object environment = context.getClass().getMethod("getEnvironment").invoke(context);
        return (String) environment.getClass().getMethod("getRequiredProperty", String.class).invoke(environment, name);
    }

    private String stop() throws Exception {
        context.close();
        return "";
    }
}
