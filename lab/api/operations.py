"""The everyday calls: prepare an operation, run it once, record it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from leaklab.capture import Bench, Campaign, Operation, generate_key, read_key, run_trial
from leaklab.capture.schemes import Key
from leaklab.capture.subject.base import Subject
from leaklab.capture.subject.hexadecimal import parse_hex
from leaklab.firmware import CLOCK_HZ, Spec, build
from leaklab.traces import (
    InputError,
    Progress,
    TraceSet,
    Window,
    atomic_output,
    check_output,
    guarding_inputs,
    open_traces,
)

from .benches import open_bench, unmodelled_on
from .cluster import Cluster, capture_on


def prepare(
    *,
    key: Key | Path | str | None = None,
    bits: int | None = None,
    seed: int = 0,
    input: int | str | None = None,
    nonce: int | str | None = None,
    **choices: Any,
) -> Operation:
    """Build the firmware that `choices` describe (see `Spec`), for a key.

    The key sets the size. Without one, `bits` and `seed` make one. Numbers given as text are hex.
    """
    scheme = choices.get("scheme", Spec.scheme)
    if key is None:
        key = generate_key(bits, seed, scheme)
    loaded = read_key(key, scheme) if isinstance(key, Path | str) else key
    if bits not in (None, loaded.bits):
        raise InputError(f"the key has {loaded.bits} bits, not {bits}; leave out --bits")
    numbers = [
        parse_hex(value, name) if isinstance(value, str) else value
        for name, value in (("the input", input), ("the nonce", nonce))
    ]
    return Operation(build(Spec(bits=loaded.bits, **choices)), loaded, *numbers)


def save_image(operation: Operation, folder: Path | str, force: bool = False) -> dict[str, Path]:
    """Write the ELF and HEX files, and the `kernels.S` that findings cite. Returns the paths by suffix."""
    spec, image = operation.spec, operation.image
    parts = [f"{spec.scheme}{spec.bits}", *(["crt"] if spec.crt else []), spec.op, spec.variant, spec.target]
    contents = {"elf": image.elf, "hex": image.hex().encode(), "kernels.S": image.kernels.assembly.encode()}
    paths = {suffix: Path(folder) / f"{'-'.join(parts)}.{suffix}" for suffix in contents}
    for path in paths.values():
        check_output(path, force)
    for suffix, path in paths.items():
        with atomic_output(path, force) as scratch:
            scratch.write_bytes(contents[suffix])
    return paths


@dataclass(frozen=True)
class Execution:
    output: bytes  # ours, most significant byte first; a user's as the firmware gives it
    cycles: int  # from the input in RAM to the output in RAM
    ram_bytes: int  # with the peak stack
    flash_bytes: int
    source: str  # of the cycle count
    input: bytes = b""
    fields: Mapping[str, bytes] = field(default_factory=dict)  # what went in, by name
    unmodelled: tuple[str, ...] = ()  # what the simulator was told to let through

    @property
    def value(self) -> int:
        return int.from_bytes(self.output)

    @property
    def seconds(self) -> float:
        """At the CW308's 7.37 MHz."""
        return self.cycles / CLOCK_HZ

    def to_json(self) -> dict[str, Any]:
        return {
            **asdict(self),
            "input": self.input.hex(),
            "output": self.output.hex(),
            "fields": {name: value.hex() for name, value in self.fields.items()},
            "seconds": self.seconds,
        }


def execute(operation: Subject[Any], bench: Bench | str | Path = "simulator", seed: int = 0) -> Execution:
    """Run a subject once on its fixed values. The result of our own is checked against Python integers."""
    bench, image, trial = open_bench(bench), operation.image, operation.fixed_trial(seed)
    bench.program(image)
    run = run_trial(bench, trial)
    assert run.output is not None and run.cycles is not None  # only a window halts a run
    # A board cannot see its stack; the simulator runs the same image.
    stack = run.peak_stack
    ram = execute(operation, seed=seed).ram_bytes if stack is None else image.static_bytes + stack
    source = bench.settings().get("cycle_counts", bench.source)  # a Nano cannot time the trigger
    fields = operation.inputs(operation.fixed(seed))
    return Execution(
        run.output, run.cycles, ram, image.flash_bytes, source, trial.input, fields, unmodelled_on(bench)
    )


@guarding_inputs()
def record(
    subject: Subject[Any],
    out: Path | str,
    *,
    traces: int = 1,
    plan: str = "repeat",
    phase: str = "core",
    iterations: Window | str | None = None,
    function: str | None = None,
    calls: Window | str | None = None,
    window: Window | str | None = None,
    seed: int = 0,
    samples_per_cycle: float | None = None,
    store_key: bool = False,
    annotate: bool = False,
    bench: Bench | str | Path = "simulator",
    resume: bool = False,
    force: bool = False,
    cluster: str | Cluster | None = None,
    progress: Progress | None = None,
) -> TraceSet:
    """Capture traces into the HDF5 file `out`, and open it. `cluster` is a Dask scheduler's address.

    With `function`, each trace runs from the first of its `calls` to the return of the last, and `window`
    counts from there.
    """
    campaign = Campaign.parse(
        subject,
        traces=traces,
        plan=plan,
        phase=phase,
        iterations=iterations,
        function=function,
        calls=calls,
        window=window,
        seed=seed,
        samples_per_cycle=samples_per_cycle,
        store_key=store_key,
        annotate=annotate,
    )
    capture_on(cluster, campaign, open_bench(bench), Path(out), resume=resume, force=force, progress=progress)
    return open_traces(out)
