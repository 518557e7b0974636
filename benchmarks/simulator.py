"""The simulator beside simavr and mspdebug on the same image, one thread: `python -m benchmarks.simulator`.

Each figure is the best of several interleaved runs, by CPU time. mspdebug's start-up is taken off.
"""

import argparse
import resource
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from random import Random

from leaklab.capture import Acquisition, Operation, SimulatorBench, generate_key
from leaklab.capture.schemes.operation import OperationTrial
from leaklab.capture.simulator import _native
from leaklab.firmware import Spec, build
from tests.simulator import mspdebug
from tests.simulator.simavr import Simavr

Timer = Callable[[], float]


def cpu_time(work: Callable[[], object]) -> float:
    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    work()
    return now() - start


def ours(ready: SimulatorBench, samples_per_cycle: float | None) -> float:
    bench = ready.fork()
    if samples_per_cycle is None:
        return cpu_time(bench.read)
    bench.arm(Acquisition(samples_per_cycle=samples_per_cycle))
    return cpu_time(lambda: deque(bench.samples(), maxlen=0))


def with_simavr(operation: Operation, trial: OperationTrial, cycles: int) -> float:
    peer = Simavr(operation.image)
    trial.prepare(peer)
    trial.start(peer)
    now = peer.run_to(0)[-1]
    return cpu_time(lambda: peer.run_to(now + cycles))


def with_mspdebug(ready: SimulatorBench) -> float:
    start, ram = ready.machine.fork(), ready.image.chip.ram
    start.run(1 << 40)  # to the trigger's rise
    goal = ready.image.symbols["hal_trigger_low"].address
    whole = cpu_time(lambda: mspdebug.run(start, ram, [f"setbreak {goal}", "run"]))
    return whole - cpu_time(lambda: mspdebug.run(start, ram, []))


def measure(spec: Spec, repeats: int) -> None:
    operation = Operation(build(spec), generate_key(spec.bits, seed=1))
    trial = operation.trial_of(operation.fixed_case(0), Random(0))
    ready = SimulatorBench()
    ready.program(operation.image)
    trial.prepare(ready)
    trial.start(ready)
    done = ready.fork()
    trial.finish(done)
    cycles = done.trigger_cycles()

    peers: dict[str, dict[str, Timer]] = {
        "avre": {"simavr": partial(with_simavr, operation, trial, cycles)},
        "cpu": {"mspdebug": partial(with_mspdebug, ready)},
    }
    peer = peers.get(spec.chip.core, {})
    timers: dict[str, Timer] = {
        **peer,
        "untraced": partial(ours, ready, None),
        "noisy trace": partial(ours, ready, 1),
        "one sample in 256 cycles": partial(ours, ready, 1 / 256),
    }
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(repeats)]
    best = {name: min(times[name] for times in rounds) for name in timers}

    print(f"{spec}, {operation.firmware.multiplier} kernels: {cycles:,} cycles")
    for name, seconds in best.items():
        ratios = "".join(f"{best[other] / seconds:7.1f} x {other}" for other in peer if other != name)
        print(f"  {name:26}{cycles / seconds / 1e6:7.0f} Mcycles/s{ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "targets", nargs="*", default=["atmega128", "cw308-xmega", "msp430f1611", "cw308-msp430"]
    )
    parser.add_argument("--bits", type=int, default=512)
    parser.add_argument("--multiplier")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"vector instructions: {_native.INSTRUCTION_SETS[0]}")
    for target in options.targets:
        measure(Spec(target=target, bits=options.bits, multiplier=options.multiplier), options.repeats)


if __name__ == "__main__":
    main()
