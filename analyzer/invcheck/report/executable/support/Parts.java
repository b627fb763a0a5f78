package invcheck;

import com.sun.source.tree.AssignmentTree;
import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.CompoundAssignmentTree;
import com.sun.source.tree.ExpressionTree;
import com.sun.source.tree.IdentifierTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.StatementTree;
import com.sun.source.tree.Tree;
import com.sun.source.tree.UnaryTree;
import com.sun.source.tree.VariableTree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.SourcePositions;
import com.sun.source.util.TreeScanner;
import com.sun.source.util.Trees;
import java.io.IOException;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeMap;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/**
 * A numbered part takes its parameters from the variables of earlier parts, which Java shows to no caller. So their
 * source is compiled again with a call of {@link Scenario#keep} at each assignment. Lines keep their numbers.
 */
final class Parts extends TreeScanner<Void, Set<String>> {
    private static final String KEEP = Scenario.class.getName() + ".keep(";

    private final String text;
    private final CompilationUnitTree unit;
    private final SourcePositions positions;
    private final TreeMap<Integer, String> insertions = new TreeMap<>();

    private Parts(String text, JavacTask task) throws IOException {
        this.text = text;
        unit = task.parse().iterator().next();
        positions = Trees.instance(task).getSourcePositions();
    }

    static void compile(Path source, String classPath, Path output) throws IOException {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        String text = Files.readString(source).replace('\uFEFF', ' ');
        StringWriter messages = new StringWriter();
        Parts parts = new Parts(text, (JavacTask) compiler.getTask(messages, null, null, null, null, file(source, text)));
        List<String> options = List.of("-parameters", "-implicit:none", "-cp", classPath, "-d", output.toString());
        if (!compiler.getTask(messages, null, null, options, null, file(source, parts.instrumented())).call()) {
            throw new IOException(source + " does not compile:\n" + messages);
        }
    }

    @Override
    public Void visitClass(ClassTree node, Set<String> watched) {
        return super.visitClass(node, Set.of());
    }

    @Override
    public Void visitMethod(MethodTree method, Set<String> outer) {
        if (method.getBody() == null || !method.getName().toString().matches(".+_[0-9]+")) {
            return null;
        }
        Set<String> watched = new HashSet<>();
        method.getParameters().forEach(parameter -> watched.add(parameter.getName().toString()));
        String declared = ""; // Several variables may share one declaration.
        for (StatementTree statement : method.getBody().getStatements()) {
            scan(statement, watched);
            if (statement instanceof VariableTree variable) {
                String name = variable.getName().toString();
                watched.add(name);
                insert(start(method.getBody()) + 1, KEEP + "null, \"" + name + "\", null);");
                declared += variable.getInitializer() == null ? "" : KEEP + "null" + reading(name) + ";";
                if (text.charAt(end(variable) - 1) == ';') {
                    insert(end(variable), declared);
                    declared = "";
                }
            }
        }
        return null;
    }

    @Override
    public Void visitAssignment(AssignmentTree node, Set<String> watched) {
        return watch(node, node.getVariable(), watched, () -> super.visitAssignment(node, watched));
    }

    @Override
    public Void visitCompoundAssignment(CompoundAssignmentTree node, Set<String> watched) {
        return watch(node, node.getVariable(), watched, () -> super.visitCompoundAssignment(node, watched));
    }

    @Override
    public Void visitUnary(UnaryTree node, Set<String> watched) {
        ExpressionTree target = node.getKind().name().endsWith("CREMENT") ? node.getExpression() : null;
        return watch(node, target, watched, () -> super.visitUnary(node, watched));
    }

    /** Turns {@code x = e} into {@code keep(x = e, "x", x)}. */
    private Void watch(Tree node, ExpressionTree target, Set<String> watched, Runnable visitOperands) {
        if (target instanceof IdentifierTree name && watched.contains(name.getName().toString())) {
            insert(start(node), KEEP);
            visitOperands.run();
            insert(end(node), reading(name.getName().toString()));
        } else {
            visitOperands.run();
        }
        return null;
    }

    private String instrumented() {
        scan(unit, Set.of());
        StringBuilder result = new StringBuilder(text);
        insertions.descendingMap().forEach(result::insert);
        return result.toString();
    }

    private static String reading(String variable) {
        return ", \"" + variable + "\", " + variable + ")";
    }

    /** What is added at the start of a body must come before a call that was opened there. */
    private void insert(int position, String code) {
        boolean statement = code.endsWith(";") && text.charAt(position - 1) == '{';
        insertions.merge(position, code, (old, added) -> statement ? added + old : old + added);
    }

    private int start(Tree node) {
        return (int) positions.getStartPosition(unit, node);
    }

    private int end(Tree node) {
        return (int) positions.getEndPosition(unit, node);
    }

    private static List<JavaFileObject> file(Path path, String text) {
        return List.of(new SimpleJavaFileObject(path.toUri(), JavaFileObject.Kind.SOURCE) {
            @Override
            public CharSequence getCharContent(boolean ignoreEncodingErrors) {
                return text;
            }
        });
    }
}
