"""Guards against a pass that is empty: rules that nothing satisfies, and functionalities that can do nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from invcheck.runtime import Dispatcher, Workspace, statements_in
from invcheck_ir.expr import TRUE, ColumnRef, Select
from invcheck_ir.program import Assume, Functionality, executions, instructions
from invcheck_ir.source import Diagnostic, InputError
from invcheck_ir.system import Rule, System
from invcheck_ir.values import Row
from invcheck_ir.walk import aliases_in, find
from invcheck_smt import Clash, Obstacle, Run, obstacle, survey


@dataclass(frozen=True)
class _Survey:
    label = "Checking that the rules can hold"
    size = 1

    def run(self, workspace: Workspace) -> tuple[Mapping[str, tuple[Row, ...]], list[Clash]] | str:
        return survey(workspace.initial(), workspace.timeout)

    def undecided(self, reason: str) -> tuple[Mapping[str, tuple[Row, ...]], list[Clash]] | str:
        return reason


@dataclass(frozen=True)
class _Trial:
    functionality: Functionality

    @property
    def label(self) -> str:
        return f"Checking that {self.functionality.name} can write"

    @property
    def size(self) -> int:
        return statements_in(self.functionality)

    def run(self, workspace: Workspace) -> Obstacle | None:
        return obstacle(Run(workspace.initial(), [self.functionality]), workspace.timeout)

    def undecided(self, reason: str) -> Obstacle | None:
        return None


def check_rules(system: System, dispatcher: Dispatcher) -> tuple[Mapping[str, tuple[Row, ...]], list[Diagnostic]]:
    """A smallest valid initial database, and warnings. Rules that contradict each other are bad input."""
    if not system.invariants:
        return {}, []
    (answer,) = dispatcher.run([_Survey()])
    if isinstance(answer, str):
        message = f"could not tell whether the rules contradict each other: {answer}"
        return {}, [
            Diagnostic("undecided", message, system.invariants[0].rule.span, "raise --timeout, or lower --rows")
        ]
    rules = {rule: rule for rule in (*system.assumptions, *(each.rule for each in system.invariants))}
    rows, clashes = answer[0], [replace(each, rules=tuple(map(rules.__getitem__, each.rules))) for each in answer[1]]
    first_of_each = {clash.rules: clash for clash in reversed(clashes) if clash.rules}
    kept = [clash for clash in clashes if first_of_each.get(clash.rules) is clash]
    if errors := [_describe(clash, system, "contradiction") for clash in kept if _is_contradiction(clash, system)]:
        raise InputError(*errors)
    return rows, [_describe(clash, system, "empty-table") for clash in kept if any(find(clash.rules, ColumnRef))]


def check_functionalities(
    system: System, functionalities: Sequence[Functionality], dispatcher: Dispatcher
) -> Iterator[Diagnostic]:
    """Warnings. An `assume` that no input meets is bad input."""
    analyzed = [each for each in functionalities if each.analyzed]
    readers = [each for each in analyzed if all(isinstance(e.sql.statement, Select) for e in executions(each.body))]
    tried = [each for each in analyzed if each not in readers or each.precondition != TRUE]
    for each, found in zip(tried, dispatcher.run([_Trial(each) for each in tried]), strict=True):
        if found is Obstacle.PRECONDITION:
            message = f"no input of {each.name} satisfies its `assume`"
            raise InputError(Diagnostic("contradiction", message, each.span, "mend that `assume` in the manifest"))
        if each in readers:
            continue
        if found is Obstacle.LOOP_BOUND:
            loop = next(step.span for step in instructions(each.body) if isinstance(step, Assume) and step.loop)
            message = f"{each.name} can never commit a write within {system.bounds.loop} rounds of its loops"
            yield Diagnostic("never-writes", message, loop, "raise --loop")
        elif found:
            message = f"{each.name} can never commit a write when it runs alone on a valid initial database"
            yield Diagnostic("never-writes", message, each.span, "check its conditions against `assume` and --rows")
    if readers:
        message = f"these functionalities never write, so they break nothing: {', '.join(r.name for r in readers)}"
        yield Diagnostic(
            "read-only", message, readers[0].span, "if one should write, see what `invcheck inspect` shows"
        )


def _is_contradiction(clash: Clash, system: System) -> bool:
    """One rule may keep a table empty on purpose, by counting its rows or by denying its key."""
    if clash.table is None or len(clash.rules) > 1:
        return True
    rule = clash.rules[0]
    tables = aliases_in(rule)
    about_values = any(
        c.column not in system.schema[tables[c.alias]].primary_key for c in find(rule, ColumnRef) if c.alias in tables
    )
    return about_values and not any(find(rule, Select))


def _describe(clash: Clash, system: System, code: str) -> Diagnostic:
    names = " and ".join(_name(rule, system) for rule in clash.rules)
    verb = "cannot all hold" if len(clash.rules) > 1 else "cannot hold"
    where = f"with a row in {clash.table}" if clash.table else "at all"
    message = f"{names} {verb} in an initial database {where}, given the schema and {system.bounds.rows} rows a table"
    return Diagnostic(code, message, clash.rules[-1].span, "mend the rules, or raise --rows if they need more rows")


def _name(rule: Rule, system: System) -> str:
    invariant = next((each for each in system.invariants if each.rule == rule), None)
    return f"invariant '{invariant.name}'" if invariant else f"assumption '{rule.text}'"
