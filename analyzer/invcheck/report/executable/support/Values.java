package invcheck;

import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.lang.reflect.WildcardType;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Duration;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;

/** Gives a test's inputs the types that the application's parameters have. */
final class Values {
    private Values() {}

    static Object zero(Class<?> type) {
        return type.isPrimitive() && type != void.class ? Array.get(Array.newInstance(type, 1), 0) : null;
    }

    /** An earlier part's variable, which is null if it was never reached, as a later part's parameter. */
    static Object handOn(Object value, Class<?> type) {
        if (value == null) {
            return zero(type);
        }
        return value instanceof Number && !type.isInstance(value) ? scalar(value.toString(), type) : value;
    }

    static Object convert(Object value, Type declared) throws ReflectiveOperationException {
        Class<?> type = erasure(declared);
        if (value instanceof List<?> elements) {
            return sequence(elements, declared);
        } else if (value instanceof Map<?, ?> fields) {
            return type.isRecord() ? record(fields, type) : object(fields, type);
        }
        return value == null ? zero(type) : type == Object.class ? value : scalar(value.toString(), type);
    }

    private static Object scalar(String text, Class<?> type) {
        if (type.isEnum()) {
            return Arrays.stream(type.getEnumConstants())
                    .filter(each -> ((Enum<?>) each).name().equals(text)).findFirst().orElseThrow();
        }
        return switch (type.getName().replaceFirst("^java\\.(lang|math|time)\\.", "")) {
            case "String" -> text;
            case "boolean", "Boolean" -> Boolean.valueOf(text);
            case "char", "Character" -> text.charAt(0);
            case "byte", "Byte" -> Byte.valueOf(text);
            case "short", "Short" -> Short.valueOf(text);
            case "int", "Integer" -> Integer.valueOf(text);
            case "long", "Long" -> Long.valueOf(text);
            case "float", "Float" -> Float.valueOf(text);
            case "double", "Double" -> Double.valueOf(text);
            case "BigInteger" -> new BigInteger(text);
            case "BigDecimal" -> new BigDecimal(text);
            case "Duration" -> Duration.ofMillis(Long.parseLong(text));
            case "LocalDate" -> LocalDate.parse(text);
            case "LocalTime" -> LocalTime.parse(text);
            case "LocalDateTime" -> moment(text).toLocalDateTime();
            case "OffsetDateTime" -> moment(text).toOffsetDateTime();
            case "ZonedDateTime" -> moment(text);
            case "Instant" -> moment(text).toInstant();
            case "java.util.Date", "java.sql.Timestamp" -> java.sql.Timestamp.valueOf(text);
            case "java.sql.Date" -> java.sql.Date.valueOf(text);
            case "java.sql.Time" -> java.sql.Time.valueOf(LocalTime.parse(text));
            case "java.util.UUID" -> UUID.fromString(text);
            default -> throw new IllegalArgumentException("cannot make a " + type.getName() + " from " + text);
        };
    }

    /** In the zone in which JDBC stores and reads it. */
    private static ZonedDateTime moment(String text) {
        return LocalDateTime.parse(text.replace(' ', 'T')).atZone(ZoneId.systemDefault());
    }

    private static Object sequence(List<?> given, Type declared) throws ReflectiveOperationException {
        Class<?> type = erasure(declared);
        Type element = declared instanceof ParameterizedType generic ? generic.getActualTypeArguments()[0]
                : declared instanceof GenericArrayType array ? array.getGenericComponentType()
                : type.isArray() ? type.getComponentType() : Object.class;
        List<Object> elements = new ArrayList<>();
        for (Object each : given) {
            elements.add(convert(each, element));
        }
        if (type.isArray()) {
            Object array = Array.newInstance(type.getComponentType(), elements.size());
            for (int index = 0; index < elements.size(); index++) {
                Array.set(array, index, elements.get(index));
            }
            return array;
        } else if (type == Optional.class) {
            return elements.stream().findFirst();
        }
        return type.isInstance(elements) ? elements
                : type.isAssignableFrom(LinkedList.class) ? new LinkedList<>(elements) : new LinkedHashSet<>(elements);
    }

    private static Object record(Map<?, ?> fields, Class<?> type) throws ReflectiveOperationException {
        RecordComponent[] components = type.getRecordComponents();
        Object[] arguments = new Object[components.length];
        for (int index = 0; index < components.length; index++) {
            arguments[index] = convert(fields.get(components[index].getName()), components[index].getGenericType());
        }
        Constructor<?> canonical = type.getDeclaredConstructor(
                Arrays.stream(components).map(RecordComponent::getType).toArray(Class<?>[]::new));
        canonical.setAccessible(true);
        return canonical.newInstance(arguments);
    }

    /** As deserialization makes one: its fields are set, and no constructor of its own runs. */
    private static Object object(Map<?, ?> fields, Class<?> type) throws ReflectiveOperationException {
        Class<?> factory = Class.forName("sun.reflect.ReflectionFactory");
        Object blank = factory.getMethod("newConstructorForSerialization", Class.class, Constructor.class)
                .invoke(factory.getMethod("getReflectionFactory").invoke(null), type, Object.class.getConstructor());
        Object object = ((Constructor<?>) blank).newInstance();
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                if (fields.containsKey(field.getName())) {
                    field.setAccessible(true);
                    field.set(object, convert(fields.get(field.getName()), field.getGenericType()));
                }
            }
        }
        return object;
    }

    private static Class<?> erasure(Type type) {
        if (type instanceof ParameterizedType generic) {
            return erasure(generic.getRawType());
        } else if (type instanceof GenericArrayType array) {
            return erasure(array.getGenericComponentType()).arrayType();
        } else if (type instanceof WildcardType wildcard) {
            return erasure(wildcard.getUpperBounds()[0]);
        }
        return type instanceof Class<?> plain ? plain : Object.class;
    }
}
