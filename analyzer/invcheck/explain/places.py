"""Short names for places in the source. In a Maven project the folders alone would fill a line."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from invcheck_ir.source import Span
from invcheck_ir.trace import Step


@dataclass(frozen=True)
class Places:
    short: Mapping[str, str]  # By path: the name of the file, where no other has it.

    @staticmethod
    def of(steps: Iterable[Step]) -> "Places":
        spans = (span for step in steps for span in (step.span, *(event.span for event in step.events)))
        names = {span.path: span.path.rpartition("/")[2] for span in spans}
        counts = Counter(names.values())
        return Places({path: name for path, name in names.items() if counts[name] == 1 and name != path})

    def name(self, span: Span) -> str:
        return str(replace(span, path=self.short.get(span.path, span.path)))


def file_and_line(span: Span) -> str:
    return str(span).rpartition("/")[2]
