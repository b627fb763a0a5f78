"""What `invcheck init` tells of its draft."""

from collections.abc import Iterator

from invcheck.explain.terminal import Line, Styled, Tone
from invcheck.explain.wording import counted
from invcheck.inference.draft import Draft


def summary_lines(draft: Draft) -> Iterator[Line]:
    services = draft.manifest["services"]
    yield [Styled("Services", Tone.STRONG)]
    for name, spec in services.items():
        yield [f"  {name}: {', '.join(spec.get('tables') or spec.get('packages', ())) or 'no tables'}"]
    for note in draft.notes:
        yield [Styled(f"  {note.span}: {note.message}", Tone.FAINT)]
    if any("packages" in spec for spec in services.values()):
        yield ["  These are the Spring Modulith modules, each as if it had a database of its own."]
    if len(services) == 1:
        yield ['  To try a decomposition, share the "tables" out among several services.']

    yield []
    if draft.proposals:
        yield [Styled("Proposed invariants", Tone.STRONG), ": keep those that you agree with"]
    else:
        yield ['The code suggests no invariant. Add yours to "invariants": docs/manifest.md has examples.']
    for each in draft.proposals:
        yield ["  ", Styled(each.name, Tone.STRONG), f"  {each.kind.value}, {each.pattern.label}"]
        yield [f"    {each.rule}"]
        yield [Styled(f"    {each.evidence}", Tone.FAINT)]

    yield []
    if facts := draft.manifest.get("assume"):
        yield [f'"assume" has {counted(len(facts), "fact")} about the initial rows, worked out from the code.']
    read, found = sum(each.analyzed for each in draft.functionalities), len(draft.functionalities)
    why = " `invcheck inspect` says what stops the others." * (read < found)
    yield [f"{read} of {found} functionalities can be analyzed.{why}"]
