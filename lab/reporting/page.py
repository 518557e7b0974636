"""Running an experiment and rendering its report."""

import base64
import io
import platform
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from plotly.offline import get_plotlyjs

from leaklab.capture import SimulatorBench
from leaklab.traces import (
    InputError,
    check_output,
    guarding_inputs,
    scratch_folder,
    write_text,
)

from ..cost.chart import plot_overhead
from ..experiments.config import Experiment, load_experiment
from ..experiments.results import Results, Row
from ..experiments.runner import Tasks, evaluate, victims_of
from ..experiments.survey import survey_of
from .explorer import explorer
from .findings import overall, sentences
from .overview import Moment, overview


@guarding_inputs()
def report(
    experiment: Experiment | str | Path | None = None,
    out: Path | str = "report.html",
    *,
    firmware: Path | str | None = None,
    recordings: Sequence[Path | str] = (),
    force: bool = False,
    tasks: Tasks = lambda name: nullcontext(),
) -> Results:
    """Run the experiment and write all that it found into the one HTML file `out`.

    By default that is the shipped `report`, or the `survey_of` a user's `firmware` and `recordings`.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is one HTML file: end {out} in .html")
    check_output(out, force)
    experiment = choose_experiment(experiment, firmware, recordings)
    if experiment.settings.keep_traces:
        raise InputError("a report keeps no traces; set keep_traces = false, or use `leaklab run`")

    with victims_of(experiment) as victims, scratch_folder(out.with_suffix(".traces")) as scratch:
        results = evaluate(experiment, victims, Path(scratch), tasks)
    page = _render(results)
    write_text(out, page, force)
    return results


def choose_experiment(
    experiment: Experiment | str | Path | None,
    firmware: Path | str | None,
    recordings: Sequence[Path | str] = (),
    **changes: Any,
) -> Experiment:
    """`changes` are those of `load_experiment`."""
    if experiment is None and (firmware is not None or recordings):
        survey = survey_of(firmware, changes.pop("target", None), changes.pop("call", None), recordings)
        return load_experiment(survey, **changes)
    return load_experiment(experiment or "report", firmware=firmware, recordings=recordings, **changes)


def _picture(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="webp", pil_kwargs={"quality": 85})
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"


def _explorer(row: Row) -> dict[str, Any] | None:
    if not (row.cost and isinstance(bench := (rig := row.victim.rig).bench, SimulatorBench)):
        return None  # only the simulator knows which function runs at a sample
    moments = [Moment("start of core" if rig.subject.has_phases else "start", "core", 0)]
    moments += [
        Moment(f"{name}, largest |t|", *found.peak) for name, found in row.findings.items() if found.peak
    ]
    return explorer(overview(rig.subject, bench, rig.seed, moments), rig.subject.image)


def _render(results: Results) -> str:
    versions = {name: metadata.version(name) for name in ("leaklab", "numpy", "scipy")}
    versions["Python"] = platform.python_version()
    for row in results.rows:
        versions |= row.operation.built_with if row.operation else {}
    costs = results.costs()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["picture"] = _picture
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        results=results,
        experiment=results.experiment,
        overall=overall(results.rows),
        sentences=sentences,
        costs=plot_overhead(costs) if costs and len(costs.rows) > 1 else None,
        explorers=[_explorer(row) for row in results.rows],
        versions=versions,
        plotly=get_plotlyjs(),
    )
