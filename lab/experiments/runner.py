"""Running an experiment and writing its files."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from leaklab.analysis.plots.canvas import save_figure
from leaklab.attacks.runs import Memo
from leaklab.attacks.victim import Recording, Rig, Victim
from leaklab.traces import (
    InputError,
    NotApplicableError,
    Progress,
    atomic_output,
    check_output,
    guarding_inputs,
    json_value,
    open_traces,
    scratch_folder,
    write_text,
)

from ..cost.chart import plot_overhead
from .config import Experiment, load_experiment
from .results import Results, Row, cell_name
from .step import Finding, Step

# Opens a progress report for the task that it is given the name of.
Tasks = Callable[[str], AbstractContextManager[Progress | None]]


@contextmanager
def victims_of(experiment: Experiment) -> Iterator[dict[str, Victim]]:
    """Each row's, by the words that tell it from the others."""
    folder, settings, bench = experiment.folder, experiment.settings, experiment.open_bench()
    victims: list[Victim] = []
    with ExitStack() as files:
        for variant in experiment.variants():
            subject = variant.subject(folder, settings.seed)
            if variant.recording:
                traces = files.enter_context(open_traces(folder / variant.recording, variant.channel))
                victims.append(Recording(traces, str(variant.recording), subject))
            elif subject:
                victims.append(Rig(subject, bench, settings.seed))
        words = [each.title for each in victims]
        differing = [column for column in (0, 1) if len({row[column] for row in words}) > 1]
        names = [" ".join(row[column] for column in (*differing, 2)) for row in words]
        cells = _cell_names(experiment, names) or names
        if twice := [name for name, count in Counter(cells).items() if count > 1]:
            raise InputError(
                f"{twice[0]} comes twice: list each variant once, and give like steps a `name` each"
            )
        yield dict(zip(names, victims, strict=True))


def _cell_names(experiment: Experiment, rows: Iterable[str]) -> list[str]:
    return [cell_name(row, step.heading) for row in rows for step in experiment.settings.steps]


def evaluate(experiment: Experiment, victims: dict[str, Victim], scratch: Path, tasks: Tasks) -> Results:
    """Run every step on every variant. Traces that are to be kept are left in `scratch`."""
    settings, rows = experiment.settings, []
    memo: Memo | None = None if settings.keep_traces else {}
    for name, victim in victims.items():
        findings = {}
        for step in settings.steps:
            victim.trace_file = scratch / f"{cell_name(name, step.heading)}.h5"
            with tasks(f"{name}: {step.heading}") as victim.progress:
                findings[step.heading] = _finding(step, victim, memo)
            if not settings.keep_traces:
                victim.trace_file.unlink(missing_ok=True)
        cost = victim.cost()  # which also programs the bench, and so chooses its model
        described = json.dumps(victim.settings, indent=2, default=str)
        rows.append(Row(name, victim, cost, findings, victim.model, described, victim.unmodelled))
    return Results(experiment, tuple(rows))


def _finding(step: Step, victim: Victim, memo: Memo | None) -> Finding:
    try:
        return step.run(victim, memo)
    except NotApplicableError as reason:
        return Finding(None, "does not apply", f"{str(reason)[0].upper()}{str(reason)[1:]}.")
    except InputError as error:
        error.args = (f"{victim}, {step.heading}: {error}",)
        raise


def _save(results: Results, folder: Path, force: bool) -> None:
    for row in results.rows:
        for heading, found in row.findings.items():
            if figure := found.figure:
                title = f"{row.victim}\n{figure.get_suptitle()}"
                figure.suptitle(title, fontweight="bold", parse_math=False)
                save_figure(figure, folder / f"{cell_name(row.name, heading)}.png", force)
    if costs := results.costs():
        save_figure(plot_overhead(costs), folder / "cost.png", force)
    texts = {
        "results.json": json.dumps(results.to_json(), indent=2, default=json_value),
        "results.md": results.table().markdown(),
    }
    for name, text in texts.items():
        write_text(folder / name, text, force)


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
    with victims_of(experiment) as victims:
        cells = [name + suffix for name in _cell_names(experiment, victims) for suffix in suffixes]
        for name in ("results.json", "results.md", "cost.png", *cells):
            check_output(folder / name, force)
        with scratch_folder(folder / "traces") as scratch:
            results = evaluate(experiment, victims, Path(scratch), tasks)
            for kept in Path(scratch).glob("*.h5"):
                with atomic_output(folder / kept.name, force) as partial:
                    kept.replace(partial)
    _save(results, folder, force)
    return replace(results, folder=folder)


def demo(out: Path | str | None = None, *, force: bool = False, **firmware: Any) -> Results:
    """The shipped experiment `demo`; `firmware` may choose its target, key or size."""
    return run_experiment(load_experiment("demo", **firmware), out, force=force)
