"""A command for each attack of the registry, but for those that have a module of their own."""

from collections.abc import Callable
from contextlib import ExitStack
from inspect import signature
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import leaklab
from leaklab import analysis
from leaklab.attacks.registry import ATTACKS
from leaklab.traces import InputError

from .choices import OPTIONS, Choices, takes_model
from .command import Options, Outcome, progress_bar, unmodelled_lines, with_parameters
from .options import BenchName, Channel, Force, PlotFile, SampleWindow, Seed, TraceIndex
from .subject import choose_subject, takes_subject

Control = Annotated[
    bool,
    Option(help="If nothing is found, try the same on an unprotected build. Only that can show it resists."),
]

VictimFile = Annotated[Path | None, Argument(help="A file of traces, in place of a victim on the bench.")]
_ONE_TRACE: Options = {
    "trace": (TraceIndex, 0),
    "window": (SampleWindow, None),
    "public_key": (
        Annotated[Path | None, Option(help="For a file: an RSA key file. Default: the key in a capture.")],
        None,
    ),
}
_OWN_MODULES = ("spa", "template")


def run_attack(
    name: str,
    choices: Choices,
    file: Path | None,
    bench: str,
    seed: int,
    plot: Path | None = None,
    force: bool = False,
    *,
    channel: str | None = None,
    trace: int = 0,
    window: str | None = None,
    public_key: Path | None = None,
    **options: Any,
) -> Outcome:
    """On the file, whose firmware `choices` may name; or else on the bench."""
    from leaklab.attacks.runs import plot_attack
    from leaklab.attacks.victim import Recording, Rig, Victim

    victim: Victim
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar(ATTACKS[name].heading))
        if file:
            if not choices.get("firmware"):
                refuse_victim(choices)
            subject = choose_subject(choices, seed) if choices.get("firmware") else None
            key = attrgetter("n", "e")(leaklab.read_key(public_key)) if public_key else None
            traces = stack.enter_context(leaklab.open_traces(file, channel))
            victim = Recording(traces, str(file), subject, progress, trace, window, key)
        elif channel or trace or window or public_key:
            raise InputError("--channel, --trace, --window and --public-key are for a file of traces")
        else:
            victim = Rig(choose_subject(choices, seed), leaklab.open_bench(bench), seed, progress)
        given = {key: value for key, value in options.items() if value is not None}
        result = leaklab.attack(name, victim, **given)
    data = {**victim.describe(), **result.to_json(), "plot": plot}
    lines = [str(victim), *result.account()]
    colon = ":" if ATTACKS[name].one_trace else ""  # scripts may read these lines as they were released
    lines += [] if result.exponent is None else [f"exponent{colon} {result.exponent:x}"]
    lines += [f"part: {part}" for part in data.get("parts", ())]
    if plot and (figure := plot_attack(name, result)):
        analysis.save_figure(figure, plot, force)
    if ATTACKS[name].one_trace:
        data["trace"] = trace
    return Outcome(data, "\n".join([*lines, *unmodelled_lines(result.unmodelled)]))


def refuse_victim(choices: Choices, *more: object) -> None:
    if any(more) or any(
        value and value != OPTIONS.get(name, (None, None))[1]
        for name, value in choices.items()
        if name not in ("target", "variant")
    ):
        raise InputError(
            "a file takes the place of the bench; leave out the options that choose a key or firmware"
        )


def attack_command(name: str, run: Callable[..., Outcome], options: Options) -> Callable[..., Outcome]:
    """`run` takes the choices, a file, the attack's own `options`, and those that all attacks share."""
    attack, added = ATTACKS[name], dict(options)
    if attack.one_trace:
        added = {**_ONE_TRACE, **added}
    if attack.reads_files:
        added["channel"] = Channel, None
    added |= {"control": (Control, True), "bench": (BenchName, "simulator"), "seed": (Seed, 0)}
    if attack.has_plot:
        added |= {"plot": (PlotFile, None), "force": (Force, False)}
    own = list(signature(run).parameters.values())[: 2 if attack.reads_files else 1]
    return takes_subject("nonce", values=True)(takes_model(with_parameters(run, own, added)))


def _command(name: str) -> Callable[..., Outcome]:
    def run(choices: Choices, file: VictimFile = None, **arguments: Any) -> Outcome:
        return run_attack(name, choices, file, **arguments)

    run.__doc__ = ATTACKS[name].help
    options = {
        key: (Annotated[each.kind, Option(help=each.help, min=each.limits.get("ge"))], each.default)
        for key, each in ATTACKS[name].options.items()
    }
    return attack_command(name, run, options)


COMMANDS = {name: _command(name) for name in ATTACKS if name not in _OWN_MODULES}
