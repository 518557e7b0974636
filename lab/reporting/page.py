"""Running an experiment and rendering its report."""

import base64
import io
import json
import platform
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from plotly.offline import get_plotlyjs

from leaklab.api.benches import open_bench
from leaklab.capture import Bench, Operation, SimulatorBench
from leaklab.firmware import TOOLCHAINS
from leaklab.traces import InputError, atomic_output, check_output, guarding_inputs, scratch_folder

from ..experiments.config import Experiment, load_experiment
from ..experiments.results import Results, Row
from ..experiments.runner import Tasks, evaluate
from ..experiments.survey import survey_of
from .explorer import explorer
from .overview import Moment, overview
from .protection import plot_protection


@guarding_inputs()
def report(
    experiment: Experiment | str | Path | None = None,
    out: Path | str = "report.html",
    *,
    firmware: Path | str | None = None,
    force: bool = False,
    tasks: Tasks = lambda name: nullcontext(),
) -> Results:
    """Run the experiment and write all that it found into the one HTML file `out`.

    By default that is the shipped `report`, or for the config of a user's `firmware` its `survey_of`.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is one HTML file: end {out} in .html")
    check_output(out, force)
    experiment = choose_experiment(experiment, firmware)
    if experiment.settings.keep_traces:
        raise InputError("a report keeps no traces; set keep_traces = false, or use `leaklab run`")

    bench = open_bench(experiment.bench)
    with scratch_folder(out.with_suffix(".traces")) as scratch:
        results = evaluate(experiment, bench, Path(scratch), tasks)
    page = _render(results, bench)
    with atomic_output(out, force) as partial:
        partial.write_text(page, encoding="utf-8")
    return results


def choose_experiment(
    experiment: Experiment | str | Path | None, firmware: Path | str | None, **changes: Any
) -> Experiment:
    """`changes` are those of `load_experiment`."""
    if experiment is None and firmware is not None:
        survey = survey_of(firmware, changes.pop("target", None), changes.pop("call", None))
        return load_experiment(survey, **changes)
    if isinstance(experiment, Experiment) and firmware is None and not changes:
        return experiment
    return load_experiment(experiment or "report", firmware=firmware, **changes)


def _picture(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="webp", pil_kwargs={"quality": 85})
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"


def _explorer(row: Row, bench: Bench, seed: int) -> dict[str, Any] | None:
    if not isinstance(bench, SimulatorBench):
        return None  # only the simulator knows which function runs at a sample
    moments = [Moment("start of core" if row.operation.has_phases else "start", "core", 0)]
    moments += [
        Moment(f"{name}, largest |t|", *found.peak) for name, found in row.findings.items() if found.peak
    ]
    return explorer(overview(row.operation, bench, seed, moments), row.operation.image)


def _render(results: Results, bench: Bench) -> str:
    experiment = results.experiment
    built = [row.operation.image for row in results.rows if isinstance(row.operation, Operation)]
    toolchains = [TOOLCHAINS[name] for name in dict.fromkeys(image.chip.architecture for image in built)]
    versions = {
        **{name: metadata.version(name) for name in ("leaklab", "numpy", "scipy", "scikit-learn")},
        "Python": platform.python_version(),
        **{each.command: each.version() for each in toolchains},
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["picture"] = _picture
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        results=results,
        experiment=experiment,
        protection=plot_protection(results) if len(results.rows) > 1 or built else None,
        explorers=[_explorer(row, bench, experiment.settings.seed) for row in results.rows],
        versions=versions,
        bench=json.dumps(bench.settings(), indent=2),
        plotly=get_plotlyjs(),
    )
