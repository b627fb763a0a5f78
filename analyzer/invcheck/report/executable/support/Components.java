package invcheck;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.security.CodeSource;
import java.sql.Connection;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import javax.sql.DataSource;

/** Builds the objects that serve a request: each with its fullest constructor, and with its empty fields filled. */
final class Components {
    private final Map<String, String> implementations;
    private final Class<?> entry;
    private final Map<Class<?>, Object> built = new HashMap<>();

    Components(Map<String, String> implementations, Class<?> entry) {
        this.implementations = implementations;
        this.entry = entry;
    }

    Object get(Class<?> type) throws ReflectiveOperationException {
        if (type == Connection.class) {
            return Connections.SHARED;
        } else if (type == DataSource.class) {
            return Connections.SOURCE;
        } else if (implementations.containsKey(type.getName())) {
            return get(entry.getClassLoader().loadClass(implementations.get(type.getName())));
        } else if (type.isInterface()) { // Such as a mailer, which the invariant cannot see.
            return Connections.proxy(type, (self, method, arguments) -> Connections.nothing(method));
        } else if (!isComponent(type)) {
            return type == String.class ? "" : Values.zero(type);
        }
        if (!built.containsKey(type)) {
            built.put(type, null); // For constructors that need each other.
            built.put(type, construct(type));
            fill(built.get(type));
        }
        return built.get(type);
    }

    /** Whether it comes from the same folder or jar as the request's own class, or from any folder of classes. */
    private boolean isOwn(Class<?> type) {
        CodeSource source = type.getProtectionDomain().getCodeSource();
        return source != null && (source.equals(entry.getProtectionDomain().getCodeSource())
                || source.getLocation().getPath().endsWith("/"));
    }

    private boolean isComponent(Class<?> type) {
        return isOwn(type) && !type.isEnum() && !type.isArray() && !Modifier.isAbstract(type.getModifiers());
    }

    private Object construct(Class<?> type) throws ReflectiveOperationException {
        Constructor<?> fullest = Arrays.stream(type.getDeclaredConstructors())
                .max(Comparator.comparing(Constructor::getParameterCount)).orElseThrow();
        Object[] arguments = new Object[fullest.getParameterCount()];
        for (int index = 0; index < arguments.length; index++) {
            arguments[index] = get(fullest.getParameterTypes()[index]);
        }
        fullest.setAccessible(true);
        return fullest.newInstance(arguments);
    }

    /** A connection or a pool that the object made for itself is replaced: it would lead to the real database. */
    private void fill(Object component) throws ReflectiveOperationException {
        for (Class<?> owner = component.getClass(); isOwn(owner); owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                Class<?> type = field.getType();
                boolean constant = Modifier.isStatic(field.getModifiers()) && Modifier.isFinal(field.getModifiers());
                boolean wired = type == Connection.class || type == DataSource.class || isOwn(type);
                if (wired && !constant && !owner.isRecord()) {
                    field.setAccessible(true);
                    if (field.get(component) == null || type == DataSource.class) {
                        field.set(component, get(type));
                    }
                }
            }
        }
    }
}
