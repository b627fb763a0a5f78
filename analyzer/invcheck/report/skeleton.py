"""A test for a violation, in pseudo-code, to be carried over into the application's own test framework."""

from collections.abc import Iterator

from invcheck.explain import wording
from invcheck.explain.inputs import used_inputs
from invcheck.explain.rows import free_columns
from invcheck.explain.scenes import Scene, cell_text, shown_text
from invcheck.explain.story import Story
from invcheck.explain.terminal import indented, paint
from invcheck_ir.trace import Outcome
from invcheck_ir.values import show_value

_UNTIL = {
    Outcome.COMMITTED: "until it commits",
    Outcome.ROLLED_BACK: "until it rolls back",
    Outcome.OPEN: "through these statements, and pause it",
    Outcome.WAITING: "until it blocks",
    Outcome.DONE: "through these actions",
}


def render_skeleton(story: Story) -> str:
    heading = [[f"# {line}"] for line in (story.headline, wording.header_text(story.system), *story.remarks)]
    return paint([*heading, [], [f"test {story.violation.id}"], *indented(([line] for line in _body(story)), 2)])


def _body(story: Story) -> Iterator[str]:
    yield "given only these rows"
    yield from _rows(story)
    yield "and these requests"
    yield from _requests(story)
    yield "where other values will do as long as"
    yield from (f"  {line}" for line in story.conditions)
    yield ""
    yield "when"
    for scene in story.scenes:
        yield from _step(scene, story)
    yield ""
    yield f"then, {story.moment}"
    yield f"  # {story.nature}"
    if story.is_anomaly:
        yield f"  check that this has happened: {story.rule}"
        yield "  # Once the bug is fixed, check that it has not."
        return
    yield f"  check that this is false: {story.rule}"
    yield from (f"    {line}" for line in story.breach)
    yield "  # Once the bug is fixed, check that it is true."


def _rows(story: Story) -> Iterator[str]:
    free = free_columns(story.violation.conditions)
    for aggregate in story.aggregates:
        yield f"  # {aggregate.title}"
        for table in aggregate.tables:
            columns = [column for column in story.system.schema[table].columns if not column.hidden]
            rows = story.history.initial(table)
            if not rows:
                yield f"  {table} is empty"
            for label, row in rows.items():
                unbound = [column.name for column in columns if column.name in free.get(label, ())]
                yield f"  {label} = ({', '.join(cell_text(row, column) for column in columns)}){_free(unbound)}"


def _requests(story: Story) -> Iterator[str]:
    for index, request in enumerate(story.violation.trace.requests):
        variables = [each.variable for each in used_inputs(request)]
        inputs = ", ".join(f"{each.name}={show_value(request.inputs[each.name], each.type)}" for each in variables)
        free = [each.name for each in variables if (index, each.name) in story.violation.conditions.free_inputs]
        yield f"  request {index + 1} = {request.functionality.name}({inputs}){_free(free)}"


def _free(names: list[str]) -> str:
    return f"  # free: {', '.join(names)}" if names else ""


def _step(scene: Scene, story: Story) -> Iterator[str]:
    step = scene.step
    begun = any(each.step.thread == step.thread for each in story.scenes[: scene.number - 1])
    verb = "resume" if begun else "run again, for a duplicate message," if step.duplicate else "run"
    action = f"{verb} {step.handler} of request {step.thread.request + 1} {_UNTIL[step.outcome]}"
    yield f"  {scene.number}. {action}{f' ({step.reason})' * bool(step.reason)}  # {scene.where}, {step.span}"
    for choice in step.choices:
        yield f"       stub {shown_text(choice.shown, ' to return ')}  # {choice.span}"
    for statement in scene.statements:
        if not scene.whole:
            yield f"       {statement.sql}  # {statement.span}"
        if statement.notable or not scene.whole:
            yield from (f"       expect that it {note.text}" for note in statement.notes)
    if step.crashed:
        yield f"       crash request {step.thread.request + 1}"
