"""What `invcheck init` tells of its draft."""

from collections.abc import Iterator

from invcheck.explain.terminal import Line, Styled, Tone
from invcheck.inference.draft import Draft


def summary_lines(draft: Draft) -> Iterator[Line]:
    services = draft.manifest["services"]
    yield [Styled("Services", Tone.STRONG)]
    for name, spec in services.items():
        yield [f"  {name}: {', '.join(spec['tables']) or 'no tables'}"]
        if spec["tables"] and (database := draft.databases.get(name)):
            yield [Styled(f"    {database.product}, {database.isolation.value} ({database.evidence})", Tone.FAINT)]
    for module, reason in draft.left_out.items():
        yield [Styled(f"  left out: {module}, since {reason}", Tone.FAINT)]
    if not draft.databases:
        yield [
            '  Nothing names the database, so transactions are taken as serializable. Set "database" to change that.'
        ]
    if len(services) == 1:
        yield ['  To try a decomposition, share the "tables" out among several services.']

    yield []
    if draft.proposals:
        yield [Styled("Proposed invariants", Tone.STRONG), ": keep those that you agree with"]
    else:
        yield ['The code suggests no invariant. Add yours to "invariants": docs/manifest.md has examples.']
    for each in draft.proposals:
        yield ["  ", Styled(each.name, Tone.STRONG), f"  {each.kind.value}, {each.pattern.value}"]
        yield [f"    {each.rule}"]
        yield [Styled(f"    {each.evidence}", Tone.FAINT)]

    yield []
    if "bounds" in draft.manifest:
        yield ['To keep the first run short, "bounds" allows 1 initial row a table.']
        yield ["Raise it to 2 before you rely on a verdict: a bug in a transfer, say, may need two accounts."]
    read, found = sum(each.analyzed for each in draft.functionalities), len(draft.functionalities)
    why = " `invcheck inspect` says what stops the others." * (read < found)
    yield [f"{read} of {found} functionalities can be analyzed.{why}"]
