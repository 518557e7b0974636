"""Running an experiment and writing its files."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from leaklab.analysis.plots.canvas import save_figure
from leaklab.api.benches import open_bench
from leaklab.api.operations import execute
from leaklab.capture import Bench, Operation, Subject
from leaklab.traces import InputError, Progress, atomic_output, check_output, guarding_inputs, scratch_folder

from ..cost.chart import plot_overhead
from ..cost.overhead import Overhead, cost_of
from .config import Experiment, load_experiment
from .results import Results, Row, cell_name
from .step import Setting

# Opens a progress report for the task that it is given the name of.
Tasks = Callable[[str], AbstractContextManager[Progress | None]]


def _subjects(experiment: Experiment) -> list[tuple[str, Subject[Any]]]:
    """Each row's operation, with the words that tell it from the others."""
    operations = [each.subject(experiment.folder, experiment.settings.seed) for each in experiment.variants()]
    words = [each.title for each in operations]
    differing = [column for column in (0, 1) if len({row[column] for row in words}) > 1]
    return [
        (" ".join(row[column] for column in (*differing, 2)), each)
        for row, each in zip(words, operations, strict=True)
    ]


def _cell_names(experiment: Experiment, subjects: list[tuple[str, Subject[Any]]]) -> list[str]:
    names = [cell_name(row, step.heading) for row, _ in subjects for step in experiment.settings.steps]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{twice[0]} comes twice: list each variant once, and give like steps a `name` each")
    return names


def evaluate(experiment: Experiment, bench: Bench, scratch: Path, tasks: Tasks) -> Results:
    """Run every step on every variant. Traces that are to be kept are left in `scratch`."""
    settings, subjects, rows = experiment.settings, _subjects(experiment), []
    _cell_names(experiment, subjects)
    for name, operation in subjects:
        findings = {}
        for step in settings.steps:
            trace_file = scratch / f"{cell_name(name, step.heading)}.h5"
            with tasks(f"{name}: {step.heading}") as progress:
                findings[step.heading] = step.run(
                    Setting(operation, bench, settings.seed, trace_file, progress)
                )
            if not settings.keep_traces:
                trace_file.unlink(missing_ok=True)
        rows.append(Row(name, operation, execute(operation, bench, settings.seed), findings))
    return Results(experiment, tuple(rows), bench.source)


def _save(results: Results, folder: Path, force: bool) -> None:
    for row in results.rows:
        for heading, found in row.findings.items():
            if figure := found.figure:
                title = f"{row.operation}\n{figure.get_suptitle()}"
                figure.suptitle(title, fontweight="bold", parse_math=False)
                save_figure(figure, folder / f"{cell_name(row.name, heading)}.png", force)
    ours = [(row.operation, row.cost) for row in results.rows if isinstance(row.operation, Operation)]
    if ours:
        costs = Overhead(tuple(cost_of(operation.firmware, cost) for operation, cost in ours))
        save_figure(plot_overhead(costs), folder / "cost.png", force)
    texts = {
        "results.json": json.dumps(results.to_json(), indent=2),
        "results.md": results.table().markdown(),
    }
    for name, text in texts.items():
        with atomic_output(folder / name, force) as partial:
            partial.write_text(text, encoding="utf-8")


@guarding_inputs()
def run_experiment(
    experiment: Experiment | str | Path,
    out: Path | str | None = None,
    *,
    force: bool = False,
    tasks: Tasks = lambda name: nullcontext(),
) -> Results:
    """Run it, and put its plots and summaries into `out`, by default results/NAME."""
    if not isinstance(experiment, Experiment):
        experiment = load_experiment(experiment)
    folder = Path(out or Path("results") / experiment.name)
    suffixes = (".png", ".h5") if experiment.settings.keep_traces else (".png",)
    cells = [name + suffix for name in _cell_names(experiment, _subjects(experiment)) for suffix in suffixes]
    for name in ("results.json", "results.md", "cost.png", *cells):
        check_output(folder / name, force)

    bench = open_bench(experiment.bench)
    with scratch_folder(folder / "traces") as scratch:
        results = evaluate(experiment, bench, Path(scratch), tasks)
        for kept in Path(scratch).glob("*.h5"):
            with atomic_output(folder / kept.name, force) as partial:
                kept.replace(partial)
    _save(results, folder, force)
    return replace(results, folder=folder)


def demo(out: Path | str | None = None, *, force: bool = False, **firmware: Any) -> Results:
    """The shipped experiment `demo`; `firmware` may choose its target, key or size."""
    return run_experiment(load_experiment("demo", **firmware), out, force=force)
