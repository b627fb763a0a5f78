"""Accessors, constructors, `equals` and loggers."""

from collections.abc import Sequence
from dataclasses import replace

from invcheck_java.libraries.lombok.draft import Draft, enabled, option
from invcheck_java.syntax import tree

_LOGGERS = ("Slf4j", "XSlf4j", "Log", "Log4j", "Log4j2", "CommonsLog", "JBossLog", "Flogger", "CustomLog")
_CONSTRUCTORS = ("NoArgsConstructor", "RequiredArgsConstructor", "AllArgsConstructor")


def add_accessors(draft: Draft) -> None:
    for field in [each for each in draft.members if isinstance(each, tree.Variable)]:
        name, kind, static = field.name, field.type, "static" in field.modifiers
        header, place = ("public static", f"{draft.name}.{name}") if static else ("public", f"this.{name}")
        if _wanted(draft, field, "Getter", "Data", "Value"):
            draft.add(f"{header} {kind} {draft.accessor('get', field)}() {{ return {place}; }}", field.span)
        if _wanted(draft, field, "Setter", "Data") and "final" not in field.modifiers:
            # Every setter chains, since a lombok.config may say so, and code that compiles cannot tell otherwise.
            result, ending = ("void", "") if static else (draft.name, "return this;")
            body = f"{draft.null_check(field)} {place} = {name}; {ending}"
            draft.add(f"{header} {result} {draft.accessor('set', field)}({kind} {name}) {{ {body} }}", field.span)
        if _wanted(draft, field, "With", "Wither") and field in draft.assignable():
            copied = ", ".join(name if each is field else f"this.{each.name}" for each in draft.assignable())
            body = f"return new {draft.name}({copied});"
            draft.add(f"public {draft.name} {draft.accessor('with', field)}({kind} {name}) {{ {body} }}", field.span)


def _wanted(draft: Draft, field: tree.Variable, *names: str) -> bool:
    inherited = None if "static" in field.modifiers else draft.annotation(names[0]) or draft.annotation(*names)
    annotation = draft.marked(field.modifiers, *names) or inherited
    return annotation is not None and option(annotation) != ["NONE"]


def add_constructors(draft: Draft) -> None:
    everything = draft.assignable()
    required = [
        each
        for each in everything
        if not (each.value or draft.has_default(each))
        and ("final" in each.modifiers or draft.marked(each.modifiers, "NonNull"))
    ]
    for name, fields in zip(_CONSTRUCTORS, ([], required, everything), strict=True):
        if annotation := draft.annotation(name):
            _add_constructor(draft, annotation, fields)
    if any(each.name == tree.CONSTRUCTOR for each in draft.methods) or draft.annotation("SuperBuilder"):
        return
    if annotation := draft.annotation("Value") or draft.annotation("Builder"):
        _add_constructor(draft, annotation, everything)
    elif annotation := draft.annotation("Data"):
        _add_constructor(draft, annotation, required)


def _add_constructor(draft: Draft, annotation: tree.Annotation, fields: Sequence[tree.Variable]) -> None:
    parameters = ", ".join(f"{each.type} {each.name}" for each in fields)
    body = [f"{draft.null_check(each)} this.{each.name} = {each.name};" for each in fields]
    defaults = (each.name for each in draft.fields if each not in fields and draft.has_default(each))
    body += [f"this.{name} = $default${name}();" for name in defaults]
    injected = "@Autowired" * any(key.startswith("onConstructor") for key in annotation.arguments)
    draft.add(f"{injected} public {draft.name}({parameters}) {{ {' '.join(body)} }}", annotation.span)
    # A field's @Qualifier or @Value is of use only where lombok.config copies it to the parameter.
    constructor = draft.methods[-1]
    draft.members[-1] = replace(constructor, parameters=tuple(replace(each, value=None) for each in fields))
    for factory in option(annotation, "staticName") + option(annotation, "staticConstructor"):
        creation = f"new {draft.name}({', '.join(each.name for each in fields)})"
        draft.add(f"public static {draft.name} {factory}({parameters}) {{ return {creation}; }}", annotation.span)


def add_equals(draft: Draft) -> None:
    own = draft.annotation("EqualsAndHashCode")
    annotation = own or draft.annotation("Data", "Value")
    if annotation is None or draft.has_method("equals", 1) or draft.has_method("hashCode", 0):
        return
    tests = ["other.canEqual(this)", *["super.equals(o)"] * enabled(own, "callSuper")]
    for field in draft.fields:
        if _is_compared(field, own):
            getter = draft.accessor("get", field)
            part = f"{getter}()" if draft.has_method(getter, 0) else field.name
            tests.append(f"java.util.Objects.equals(this.{part}, other.{part})")
    same = " && ".join(tests)
    source = f"""
        protected boolean canEqual(Object o) {{ return o instanceof {draft.name}; }}
        public boolean equals(Object o) {{ return o == this || o instanceof {draft.name} other && {same}; }}
    """
    draft.add(source, annotation.span)


def _is_compared(field: tree.Variable, annotation: tree.Annotation | None) -> bool:
    marks = {each.name for each in field.modifiers.annotations if not each.qualifier.endswith("ToString")}
    if annotation and "of" in annotation.arguments:
        return field.name in option(annotation, "of")
    if "Include" in marks or enabled(annotation, "onlyExplicitlyIncluded"):
        return "Include" in marks
    return not ("Exclude" in marks or "transient" in field.modifiers or field.name in option(annotation, "exclude"))


def add_logger(draft: Draft) -> None:
    if annotation := draft.annotation(*_LOGGERS):
        draft.add("private static final org.slf4j.Logger log = org.slf4j.LoggerFactory.getLogger();", annotation.span)


def add_exception_constructors(draft: Draft) -> None:
    if annotation := draft.annotation("StandardException"):
        signatures = {"": "", "String m": "m", "Throwable c": "c", "String m, Throwable c": "m, c"}
        for parameters, arguments in signatures.items():
            draft.add(f"public {draft.name}({parameters}) {{ super({arguments}); }}", annotation.span)
