package invcheck;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds the methods that a request runs, in the application as it is today. */
final class Application implements AutoCloseable {
    private final Map<String, Class<?>> recompiled = new HashMap<>();
    private final List<Path> folders = new ArrayList<>();

    /** A whole method, or numbered parts in order. An overloaded method is named like "pay(int,String)". */
    List<Method> parts(String source, String type, String method) throws Exception {
        Class<?> compiled = Class.forName(type, false, Thread.currentThread().getContextClassLoader());
        List<Method> whole = methods(compiled).filter(each -> method.equals(each.getName())
                || method.equals(signature(each))).toList();
        if (!whole.isEmpty()) {
            return List.of(whole.stream().filter(Application::isPublic).findFirst().orElse(whole.get(0)));
        }
        if (numbered(compiled, method).isEmpty()) {
            throw new NoSuchMethodException(type + "." + method);
        }
        if (!recompiled.containsKey(type)) {
            recompiled.put(type, recompile(compiled, locate(source)));
        }
        return numbered(recompiled.get(type), method);
    }

    @Override
    public void close() {
        for (Path folder : folders) {
            try (Stream<Path> paths = Files.walk(folder)) {
                paths.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
            } catch (IOException unreadable) {
                throw new UncheckedIOException(unreadable);
            }
        }
    }

    private static Stream<Method> methods(Class<?> type) {
        return Arrays.stream(type.getDeclaredMethods()).filter(each -> !each.isSynthetic());
    }

    private static boolean isPublic(Method method) {
        return Modifier.isPublic(method.getModifiers());
    }

    private static String signature(Method method) {
        Stream<String> types = Arrays.stream(method.getParameterTypes()).map(Class::getSimpleName);
        return types.collect(Collectors.joining(",", method.getName() + "(", ")"));
    }

    private static List<Method> numbered(Class<?> type, String name) {
        return methods(type)
                .filter(each -> each.getName().matches(Pattern.quote(name) + "_[0-9]+"))
                .sorted(Comparator.comparing(each -> Integer.valueOf(each.getName().substring(name.length() + 1))))
                .toList();
    }

    /** Build tools run tests in the module's folder, so the path may start anywhere along the way there. */
    private static Path locate(String source) throws IOException {
        Path root = Path.of(System.getProperty("invcheck.app", System.getenv().getOrDefault("INVCHECK_APP", "")));
        Path path = Path.of(source);
        for (int skipped = 0; skipped < path.getNameCount(); skipped++) {
            Path candidate = root.resolve(path.subpath(skipped, path.getNameCount()));
            if (Files.isRegularFile(candidate)) {
                return candidate;
            }
        }
        throw new IOException("Numbered parts need their source, " + source
                + ": set INVCHECK_APP or -Dinvcheck.app to the application's folder");
    }

    /** The classes beside it are loaded again too, since package access ends at the class loader. */
    private Class<?> recompile(Class<?> compiled, Path source) throws Exception {
        Path folder = Files.createTempDirectory("invcheck");
        folders.add(folder);
        String classPath = String.join(File.pathSeparator,
                home(compiled).toString(), home(Scenario.class).toString(), System.getProperty("java.class.path"));
        Parts.compile(source, classPath, folder);
        URL[] urls = {folder.toUri().toURL(), home(compiled).toUri().toURL()};
        return new URLClassLoader(urls, compiled.getClassLoader()) {
            @Override
            protected synchronized Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                if (name.equals(Scenario.class.getName()) || findResource(name.replace('.', '/') + ".class") == null) {
                    return super.loadClass(name, resolve);
                }
                Class<?> loaded = findLoadedClass(name);
                return loaded != null ? loaded : findClass(name);
            }
        }.loadClass(compiled.getName());
    }

    private static Path home(Class<?> type) throws Exception {
        return Path.of(type.getProtectionDomain().getCodeSource().getLocation().toURI());
    }
}
