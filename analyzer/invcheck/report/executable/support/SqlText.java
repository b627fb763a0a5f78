package invcheck;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The little that must be read from SQL. Nothing here looks inside strings, quoted names or comments. */
final class SqlText {
    private static final String MARK = "\uFFFF"; // Unicode keeps it out of text.
    private static final String QUOTED = "(?:\"[^\"]*\")+|(?:`[^`]*`)+";
    private static final String OPAQUE = "'[^']*'|--[^\\n]*|/\\*.*?\\*/|" + QUOTED;
    private static final String NAME = "(?:" + QUOTED + "|[\\w$]+)";
    private static final String TABLE = "\\b(delete\\s+from|from|join|into|update|using)\\s+(?:only\\s+)?"
            + "(?:" + NAME + "\\s*\\.\\s*)*(" + NAME + ")";

    private SqlText() {}

    /** The first of these tables that a statement names, or null. */
    static String firstTable(String sql, Set<String> tables) {
        List<String> named = new ArrayList<>();
        replace(sql, TABLE, match -> {
            named.add(plain(match.group(2)));
            return "";
        });
        return named.stream().filter(tables::contains).findFirst().orElse(null);
    }

    static boolean isInsert(String sql) {
        return !replace(sql, "\\binsert\\b", match -> "").equals(sql);
    }

    /** Drops the schema from the names of tables, so that they mean those of the scratch schema. */
    static String unqualified(String sql, Set<String> tables) {
        return replace(sql, TABLE, match -> {
            boolean column = match.group(1).equalsIgnoreCase("from") && !tables.contains(plain(match.group(2)));
            return column ? match.group() : match.group(1) + " " + match.group(2).toLowerCase(Locale.ROOT);
        });
    }

    static String lowerQuotedNames(String sql) {
        return replace(sql, QUOTED, match -> match.group().toLowerCase(Locale.ROOT));
    }

    static String[] split(String sql, String regex) {
        return replace(sql, regex, match -> MARK).split(MARK);
    }

    static String replace(String sql, String regex, Function<MatchResult, String> replacement) {
        int flags = Pattern.CASE_INSENSITIVE | Pattern.DOTALL | Pattern.UNICODE_CHARACTER_CLASS;
        Matcher matcher = Pattern.compile("(?:" + regex + ")|(?<opaque>" + OPAQUE + ")", flags).matcher(sql);
        return matcher.replaceAll(match ->
                Matcher.quoteReplacement(matcher.group("opaque") == null ? replacement.apply(match) : match.group()));
    }

    private static String plain(String name) {
        String quote = name.substring(0, 1);
        String bare = "\"`".contains(quote) ? name.substring(1, name.length() - 1).replace(quote + quote, quote) : name;
        return bare.toLowerCase(Locale.ROOT);
    }
}
