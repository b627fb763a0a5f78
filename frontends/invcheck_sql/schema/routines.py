"""The headers of functions, procedures and triggers. Their bodies stay words until the tables are known."""

from invcheck_ir.schema import Dialect, RowEvent
from invcheck_ir.source import Span
from invcheck_sql.schema.drafts import Constraint, Role, TriggerDraft
from invcheck_sql.syntax.cursor import Cursor
from invcheck_sql.syntax.words import Kind, UnclosedError, Words, split_words

_STARTS_BODY = ("BEGIN", "RETURN", "SELECT", "INSERT", "UPDATE", "DELETE", "AS")


def body_of(cursor: Cursor) -> Words:
    """The body of a function or procedure, from after its name. PostgreSQL's is a string, and MySQL's is not."""
    cursor.until(*_STARTS_BODY)
    return quoted_body(cursor.rest()) if cursor.at("AS") else cursor.rest()


def quoted_body(words: Words) -> Words:
    """The words in the longest string, since the name of the language may be a string too."""
    text = max((word.text for word in words if word.kind is Kind.STRING), key=len, default="")
    try:
        return split_words(text, Dialect.POSTGRES)
    except UnclosedError:  # It is in another language.
        return words


def trigger_of(cursor: Cursor, span: Span, kind: str, deferrable: bool) -> tuple[str, Constraint]:
    """The table of a trigger or rule, and what it adds to that table."""
    name = cursor.name()
    timing = [word.key for word in cursor.until("ON" if kind == "TRIGGER" else "TO")]
    cursor.next()
    table = cursor.name()
    if kind == "RULE":
        return table, Constraint(Role.TRIGGER, span, names=(name,), unmodelled="a rule")
    options = [] if cursor.at("FOR", "WHEN", "EXECUTE") else cursor.until("FOR", "WHEN", "EXECUTE")
    for_rows = cursor.take("FOR EACH ROW", "FOR ROW", "FOR EACH STATEMENT", "FOR STATEMENT").endswith("ROW")
    when = cursor.group() if cursor.take("WHEN") else ()
    ordered = cursor.take("FOLLOWS", "PRECEDES")
    if ordered:
        cursor.name()
    function = cursor.name() if cursor.take("EXECUTE FUNCTION", "EXECUTE PROCEDURE") else ""
    peculiarities = {
        "a trigger for each statement": not for_rows,
        "a trigger on some columns, or instead of the write,": "OF" in timing,
        "a deferred trigger": deferrable and any(word.key == "DEFERRED" for word in options),
        "a trigger that precedes another": ordered == "PRECEDES",
    }
    peculiarity = next((what for what, applies in peculiarities.items() if applies), "")
    events = tuple(event for event in RowEvent if event.value in timing)
    draft = TriggerDraft(
        name, "BEFORE" in timing, events, when, () if function else cursor.rest(), function, peculiarity
    )
    return table, Constraint(Role.TRIGGER, span, names=(name,), trigger=draft)
