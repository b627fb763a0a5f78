"""Plots time against each dimension of a generated application, with the others at their defaults."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.generate import Shape, generate
from benchmarks.measure import invcheck, once

_Setting = tuple[Shape, tuple[object, ...]]  # And the options to analyze it with.
_AXES: dict[str, tuple[tuple[int, ...], Callable[[int], _Setting]]] = {
    "Services": ((5, 25, 50, 75, 100), lambda n: (Shape(services=n), ())),
    "Requests": ((1, 2, 3, 4, 5), lambda n: (Shape(), ("--requests", n))),
    "Initial rows a table": ((1, 2, 3, 4, 6), lambda n: (Shape(), ("--rows", n))),
    "Invariants a service": ((2, 4, 8, 16), lambda n: (Shape(invariants=n), ())),
    "Local transactions an invariant": ((2, 4, 6, 8), lambda n: (Shape(renamers=n // 2), ())),
    "Tables an invariant, in 2 services": ((2, 3, 4, 5), lambda n: (Shape(tables=n), ())),
    "Services an invariant, over 5 tables": ((2, 3, 4, 5), lambda n: (Shape(tables=5, spread=n), ())),
}
_MODES = {"default": (), "--assume-serial-correct": ("--assume-serial-correct",)}


def plot(file: Path, progress: Callable[[str], None]) -> None:
    figure = Figure(figsize=(12, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 4).flat
    for panel, (name, (sizes, setting)) in zip(panels, _AXES.items(), strict=True):
        for (label, mode), marker in zip(_MODES.items(), "os", strict=True):
            times = [_seconds(*setting(size), mode) for size in sizes]
            progress(f"{name}, {label}: " + ", ".join(f"{n}: {t:.1f} s" for n, t in zip(sizes, times, strict=True)))
            panel.plot(sizes, times, marker=marker, label=label)
        panel.set(xlabel=name, ylabel="Seconds", xticks=sizes, ylim=(0, None))
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "invcheck"}):
        figure.savefig(file, metadata={"Date": None})


def _seconds(shape: Shape, options: tuple[object, ...], mode: tuple[str, ...]) -> float:
    """Not a number, which is not drawn, where it gives no verdict."""
    with TemporaryDirectory() as name:
        app = generate(Path(name) / "app", shape)
        measure = once(invcheck("analyze", app, "--no-cache", *options, *mode), Path(name))
    return measure.seconds if measure.finished and not measure.statuses["unknown"] else float("nan")
