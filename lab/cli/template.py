"""`template`: on files, or on firmware at the bench."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import leaklab.traces
from leaklab import analysis
from leaklab.traces import InputError, check_output

from .attacks import Control, refuse_victim, run_attack
from .choices import Choices, takes_model
from .command import Outcome, Status, progress_bar
from .options import BenchName, Channel, Force, PlotFile, Seed
from .recorded import SamplesPerCycle, hex_or_rows
from .subject import choose_subject, takes_subject

if TYPE_CHECKING:
    from leaklab.analysis.attacks.profiled.segments import TemplateResult
    from leaklab.analysis.attacks.profiled.training import Profile


@takes_subject("nonce", values=True)
@takes_model
def template(
    choices: Choices,
    training: Annotated[
        Path | None,
        Argument(
            help="Traces with known labels, or saved templates. With --firmware: a recording, to attack with "
            "templates from the simulator. Without files: attack the bench."
        ),
    ] = None,
    attacked: Annotated[Path | None, Argument(help="Traces of the one secret that is to be read.")] = None,
    labels: Annotated[
        Path | None, Option(help="A label for each segment, or for those of each trace in turn.")
    ] = None,
    segments: Annotated[
        int | None, Option(min=1, help="The number of equal parts of a trace, each with a label. Default: 1.")
    ] = None,
    truth: Annotated[
        str | None,
        Option(help="A file of the target's labels, or with --firmware its key in hex: to rank it."),
    ] = None,
    value: Annotated[
        str | None,
        Option(help="For a recording and --firmware: aes-sbox (the default), or FILE.py:FUNCTION."),
    ] = None,
    samples_per_cycle: SamplesPerCycle = None,
    method: Annotated[
        str | None, Option(help="lda (the default), with one covariance; or gaussian, with one a class.")
    ] = None,
    points: Annotated[
        str | None, Option(help="Points of interest: the best by snr (the default) or t, or as 80:92,100.")
    ] = None,
    count: Annotated[
        int | None, Option(help="How many of the best points. Default: 300 for lda, 20 for gaussian.")
    ] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="The control: train on shuffled labels.")] = False,
    save: Annotated[
        Path | None, Option(help="Keep the templates in this file, to give later in the training's place.")
    ] = None,
    traces: Annotated[
        int | None,
        Option(help="Train on so many traces. Default: up to 120 on the bench, 2,000 for a recording."),
    ] = None,
    channel: Channel = None,
    control: Control = True,
    bench: BenchName = "simulator",
    seed: Seed = 0,
    plot: PlotFile = None,
    force: Force = False,
) -> Outcome:
    """Learn from known secrets how they show, then read an unknown one: from files, or from one new trace.

    Exits with 3 if the target does not resemble the training.
    """
    from leaklab.analysis.attacks.profiled.storage import holds_templates

    asked = {"method": method, "points": points, "count": count, "shuffle": shuffle or None}
    how: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if training and choices["firmware"] and not (attacked or labels or segments or save or how):
        settings = value or "aes-sbox", bench, traces, seed, samples_per_cycle
        return _from_simulation(choices, training, channel, truth, plot, force, *settings)
    if value or samples_per_cycle:
        raise InputError("--value and --samples-per-cycle go with one recording and its --firmware")
    if not (training or labels or truth or channel or save or (segments or 1) > 1):
        return run_attack(
            "template", choices, None, bench, seed, plot, force, traces=traces, control=control, **how
        )
    if save and not training:
        raise InputError("--save is for templates that are trained on a recording; give that, and --labels")
    is_saved = training is not None and holds_templates(training)
    if is_saved and (labels or how or save or not attacked):
        raise InputError(f"{training} holds trained templates; give a target, and no options for training")
    if not training or not (is_saved or (labels and (attacked or save))):
        raise InputError(
            "give the training traces, --labels, and the target's traces or --save; or saved templates and "
            "the target's traces; or no files, to attack RSA"
        )
    if not attacked and (truth or plot):
        raise InputError("--truth and --plot need the target's traces")
    refuse_victim(choices, traces)
    if save:
        check_output(save, force)
        if plot and plot.resolve() == save.resolve():
            raise InputError(f"--save and --plot both name {save}")

    expected = leaklab.traces.read_labels(truth) if truth else None
    with ExitStack() as stack:
        target = stack.enter_context(leaklab.open_traces(attacked, channel)) if attacked else None
        if labels:
            known, progress = (
                leaklab.traces.read_labels(labels),
                stack.enter_context(progress_bar("training")),
            )
            examples = stack.enter_context(leaklab.open_traces(training, channel))
            profile = analysis.train_templates(
                examples, known, segments=segments or 1, progress=progress, **how
            )
        else:
            profile = analysis.load_templates(training)
        result = None
        if target is not None:
            result = analysis.apply_templates(profile, target, segments=segments, curve=bool(truth))
            result = result if expected is None else result.against(expected)
    if save:
        analysis.save_templates(profile, save, force)
    if result is None:
        return _trained(profile, save)
    if plot:
        analysis.save_figure(analysis.plot_template(result), plot, force)
    status = Status.INCONCLUSIVE if result.doubt and not result.works else Status.DONE
    return Outcome({**result.to_json(), "plot": plot, "saved": save}, _text(result, truth), status)


def _from_simulation(
    choices: Choices,
    file: Path,
    channel: str | None,
    truth: str | None,
    plot: Path | None,
    force: bool,
    value: str,
    bench: str,
    count: int | None,
    seed: int,
    samples_per_cycle: float | None,
) -> Outcome:
    from leaklab.analysis.attacks.cpa.inputs import true_bytes
    from leaklab.api.simulated_templates import TRAINING, SimulatedTemplates
    from leaklab.capture.recording.annotations import require_simulator
    from leaklab.capture.subject.custom import CustomFirmware

    subject, simulator = (
        choose_subject(choices, seed),
        require_simulator(leaklab.open_bench(bench), "this training"),
    )
    assert isinstance(subject, CustomFirmware)
    simulator.program(subject.image)
    with leaklab.open_traces(file, channel) as traces, progress_bar("training") as progress:
        given: Any = truth and hex_or_rows(truth)
        count = TRAINING if count is None else count
        templates = SimulatedTemplates.train(
            subject, value, simulator.model, traces=count, seed=seed, progress=progress
        )
        width = len(templates.templates.parts)
        if given is not None:
            given = true_bytes(traces, given, width, list(range(width)), templates.hypotheses)
        result = templates.attack(traces, samples_per_cycle=samples_per_cycle, curve=given is not None)
    result = result if given is None else result.against(given)
    if plot:
        analysis.save_figure(analysis.plot_template(result), plot, force)
    return Outcome({**result.to_json(), "plot": plot}, "\n".join(result.account()))


def _trained(profile: "Profile", save: Path | None) -> Outcome:
    check = profile.checks[-1]
    text = (
        f"Saved templates to {save}. From {check.traces:,} {profile.source} traces at a time they read "
        f"{check.accuracy:.1%} of the segments held back{'' if check.works else ', no better than chance'}."
    )
    data = {"saved": save, "accuracy": round(check.accuracy, 4), "source": profile.source, "summary": text}
    return Outcome(data, text)


def _text(result: "TemplateResult", truth: str | None) -> str:
    lines = [result.summary()]
    if result.works:
        read = (
            f"labels {' '.join(map(str, result.labels))}"
            if result.value is None
            else f"value {result.value:x}"
        )
        lines.append(read)
        if result.agreeing is None:
            lines.append(
                f"That is the likeliest reading; expect {result.expected_errors:,.1f} wrong segments."
            )
    if result.agreeing is not None and result.adaptation:
        rank = f", whose rank is {result.rank}" if result.rank else ""
        lines.append(f"{result.agreeing} of {len(result.labels)} segments agree with {truth}{rank}")
    if result.curve and (needed := result.curve.traces_to_key):
        lines.append(f"From {needed:,} traces on, every run reads all of them.")
    return "\n".join([*lines, result.conclusion()] if result.works or not result.doubt else lines)


COMMANDS = {"template": template}
